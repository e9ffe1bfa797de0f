"""The way into the plugin. Like the loaders that call it, it is written so that any Python can read it."""

import re
import sys

import gdb

GDB_RELEASE = int(re.findall(r"(\d+)\.\d", gdb.VERSION)[0])

_OLDEST_GDB, _OLDEST_PYTHON = 12, (3, 9)
_TOO_OLD = (
    "mixbt: not loaded: it needs GDB 12 and Python 3.9 or later, and this is GDB {} with Python {}.{}. "
    "The command line needs no debugger: run `mixbt core CORE` or `mixbt pid PID`.\n"
)


def enter(checkout):  # type: (str) -> None
    if GDB_RELEASE < _OLDEST_GDB or sys.version_info < _OLDEST_PYTHON:
        sys.stderr.write(_TOO_OLD.format(GDB_RELEASE, *sys.version_info[:2]))
        return
    from mixbt.adapters.dependencies import find_dependencies

    if find_dependencies(checkout):
        from mixbt.adapters.gdb.startup import load

        load()
