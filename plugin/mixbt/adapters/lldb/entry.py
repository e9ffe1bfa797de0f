"""The way into the plugin. Like the loaders that call it, it is written so that any Python can read it."""

from mixbt.adapters.lldb.release import lldb_release
from mixbt.adapters.release import can_load

_OLDEST_LLDB = 15


def enter(debugger, names, checkout):  # type: (object, dict[str, object], str) -> None
    if can_load("LLDB", lldb_release(), _OLDEST_LLDB, checkout):
        from mixbt.adapters.lldb.startup import load

        load(debugger, names)
