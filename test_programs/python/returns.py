"""Calls C for a debugger to stop at, and comes back."""

import ctypes
import sys

library = ctypes.CDLL(sys.argv[1])


def measure(text):
    count = len(text)
    library.parked()
    return count


measure("tea")
