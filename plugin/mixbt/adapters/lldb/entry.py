"""The way into the plugin. Like the loaders that call it, it is written so that any Python can read it."""

import sys

from mixbt.adapters.lldb.release import lldb_release

_OLDEST_LLDB, _OLDEST_PYTHON = 15, (3, 9)
_TOO_OLD = (
    "mixbt: not loaded: it needs LLDB 15 and Python 3.9 or later, and this is LLDB {} with Python {}.{}. "
    "The command line needs no debugger: run `mixbt core CORE` or `mixbt pid PID`.\n"
)


def enter(debugger, names, checkout):  # type: (object, dict[str, object], str) -> None
    if lldb_release() < _OLDEST_LLDB or sys.version_info < _OLDEST_PYTHON:
        sys.stderr.write(_TOO_OLD.format(lldb_release(), *sys.version_info[:2]))
        return
    from mixbt.adapters.dependencies import find_dependencies

    if find_dependencies(checkout):
        from mixbt.adapters.lldb.startup import load

        load(debugger, names)
