"""Calls C that gives up with a fatal error. With an argument, the message is no constant."""

import ctypes
import sys

if sys.argv[2:]:
    ctypes.pythonapi.Py_FatalError(sys.argv[2].encode())
ctypes.PyDLL(sys.argv[1]).give_up(ctypes.pythonapi._Py_FatalErrorFunc)
