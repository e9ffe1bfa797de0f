"""The watcher of each debugger, for the objects that LLDB itself makes and calls."""

from __future__ import annotations

import lldb

# Importing `typing` would double the time that loading takes.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from mixbt.adapters.lldb.startup import Watcher

WATCHERS: dict[int, Watcher] = {}
"""By the debugger's id."""


def watcher_of(debugger: lldb.SBDebugger) -> Watcher:
    return WATCHERS[debugger.GetID()]
