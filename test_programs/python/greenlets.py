"""Waits in a greenlet, after another has overwritten the stack on which it was started."""

import ctypes
import faulthandler
import sys

import greenlet

library = ctypes.CDLL(sys.argv[1])
main = greenlet.getcurrent()


def report(_item):
    faulthandler.dump_traceback(sys.stdout); library.ready_and_park()  # noqa: E702  # fmt: skip


def work():
    main.switch()
    sorted([1], key=report)


worker = greenlet.greenlet(work)
sorted([1], key=lambda _: worker.switch())
worker.switch()
