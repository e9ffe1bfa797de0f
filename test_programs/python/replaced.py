"""Forks, and starts itself anew in the child. Each time it calls C for a debugger to stop at."""

import ctypes
import os
import sys

library = ctypes.CDLL(sys.argv[1])


def report(who):
    library.parked()


if len(sys.argv) > 2:
    report("new program")
else:
    report("parent")
    if os.fork() == 0:
        report("child")
        os.execv(sys.executable, [sys.executable, "-B", *sys.argv, "again"])
    os.wait()
