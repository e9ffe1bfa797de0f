"""Calls in every way, for ever. Each call names its callee on its own line."""

import ctypes
import sys

library = ctypes.CDLL(sys.argv[1])


def leaf(number=0):
    return number + 1


def produce():
    yield leaf(1)
    yield leaf(2)


def fail():
    raise KeyError(leaf())


def from_c():
    leaf()


class Made:
    def __init__(self):
        self.number = leaf()


def work(callback):
    leaf()
    sorted((1, 2), key=leaf)
    sum(produce())
    Made()  # This runs __init__.
    try:
        fail()
    except KeyError:
        leaf()
    library.call_back(callback)  # This runs from_c.


def main():
    callback = ctypes.CFUNCTYPE(None)(from_c)
    print("ready", flush=True)
    while True:
        work(callback)


main()
