"""Calls work.c through ctypes. A negative round is the debugger's, and changes nothing."""

import ctypes
import sys

library = ctypes.CDLL(sys.argv[1])


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)
def callback(counter: int) -> int:
    return 7 if counter < 0 else library.inner(counter) + 1


sys.exit(library.work(callback, 12) % 100)
