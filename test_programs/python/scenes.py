"""Parks one thread in each kind of place, prints faulthandler's view of them all, and waits."""

import asyncio
import ctypes
import faulthandler
import os
import sys
import threading
import time

library = ctypes.CDLL(sys.argv[1])
finish = os.abort if sys.argv[2:] else library.ready_and_park
CALLBACK = ctypes.CFUNCTYPE(None)


def park():
    library.park()


def plain(depth):
    if depth:
        return plain(depth - 1)
    return park()


def through_c():
    library.call_back(CALLBACK(called_back))


def called_back():
    sorted([1], key=sort_key)


def sort_key(_item):
    park()


def numbers():
    yield from inner_numbers()


def inner_numbers():
    yield 1
    park()


def in_generator():
    return [
        number + 1  # The comprehension spans lines.
        for number in numbers()
    ]


def catching():
    try:
        yield
    except KeyError:
        park()


def delegating():
    yield from catching()


def in_throw():
    generator = delegating()
    next(generator)
    generator.throw(KeyError())


async def fetch():
    await asyncio.sleep(0)
    park()


async def serve():
    await fetch()


def in_coroutine():
    asyncio.run(serve())


class Größe:
    @property
    def 値(self):
        park()


def in_property():
    return Größe().値


def started_by_c():
    park()


def report(count):
    while library.parked() < count:
        time.sleep(0.01)
    faulthandler.dump_traceback(sys.stdout); finish()  # noqa: E702  # fmt: skip


SCENES = (lambda: plain(3), through_c, in_generator, in_throw, in_coroutine, in_property)
for scene in SCENES:
    threading.Thread(target=scene, daemon=True).start()
entry = CALLBACK(started_by_c)
library.start_thread(entry)
report(len(SCENES) + 1)
