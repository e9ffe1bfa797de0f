"""Tells whether a debugger is new enough. Any Python can read this module."""

import sys

_OLDEST_PYTHON = (3, 9)
_TOO_OLD = (
    "mixbt: not loaded: it needs {0} {1} and Python 3.9 or later, and this is {0} {2} with Python {3}.{4}. "
    "The command line needs no debugger: run `mixbt core CORE` or `mixbt pid PID`.\n"
)


def can_load(debugger, release, oldest, checkout):  # type: (str, int, int, str) -> bool
    """Whether the plugin can run here. If not, this has printed one line on why."""
    if release < oldest or sys.version_info < _OLDEST_PYTHON:
        sys.stderr.write(_TOO_OLD.format(debugger, oldest, release, *sys.version_info[:2]))
        return False
    from mixbt.adapters.dependencies import find_dependencies

    return find_dependencies(checkout)
