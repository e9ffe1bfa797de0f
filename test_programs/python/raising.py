"""Crashes in C while an exception with a cause and a context is being raised."""

import ctypes
import sys


def look_up(key):
    return {}[key]


def price(key):
    try:
        look_up(key)
    except KeyError:
        int("no number")


def total():
    try:
        price("tea")
    except ValueError as error:
        raise RuntimeError("no total", 7) from error


try:
    total()
except RuntimeError as error:
    caught = error
arguments = map(ctypes.py_object, (RuntimeError, sys.argv[2] if sys.argv[2:] else caught))
ctypes.PyDLL(sys.argv[1]).crash_raising(ctypes.pythonapi.PyErr_SetObject, *arguments)
