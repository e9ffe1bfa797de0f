"""The way into the plugin. Like the loaders that call it, it is written so that any Python can read it."""

from mixbt.adapters.gdb.release import GDB_RELEASE
from mixbt.adapters.release import can_load

_OLDEST_GDB = 12


def enter(checkout):  # type: (str) -> None
    if can_load("GDB", GDB_RELEASE, _OLDEST_GDB, checkout):
        from mixbt.adapters.gdb.startup import load

        load()
