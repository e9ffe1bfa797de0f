"""Shows the plugin the stops that happen inside a function call, for which LLDB runs no stop hook.

At every stop, before it decides anything, LLDB asks an operating-system plug-in for more threads. Ours adds
none. It only uses that moment.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.watchers import WATCHERS

SETTING = "target.process.python-os-plugin-path"

_FILE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "loaders", "mixbt_lldb_stops.py")
_STATE_THREAD = b"intern-state\n"


def install(debugger: lldb.SBDebugger) -> bool:
    """For the present process and later ones. Returns False if the user has such a plug-in already."""
    present = (host.run(debugger, f"settings show {SETTING}") or "").partition("=")[2].strip()
    if not present:
        host.run(debugger, f'settings set --global {SETTING} "{_FILE}"')
    return not present or os.path.basename(_FILE) in present


@contextmanager
def selection_kept(process: lldb.SBProcess) -> Iterator[None]:
    """On loading a plug-in, LLDB lists its threads and frames anew."""
    thread = process.GetSelectedThread()
    number = thread.GetSelectedFrame().GetFrameID()
    yield
    process.SetSelectedThread(thread)
    if number:
        thread.SetSelectedFrame(number)


class EveryStop:
    """What LLDB asks of an operating-system plug-in. It makes one for each process."""

    def __init__(self, process: lldb.SBProcess) -> None:
        self._process = process
        self._watcher = WATCHERS.get(process.GetTarget().GetDebugger().GetID())

    def get_thread_info(self) -> list[object]:
        if self._watcher is None:
            return []
        self._watcher.stop_passing()
        if _is_state_thread():
            # A stop in a call leaves this number as it is.
            key, stop = self._process.GetUniqueID(), self._process.GetStopID()
            if self._watcher.last_stops.get(key) == stop:
                self._watcher.on_stop_in_call(self._process)
            self._watcher.last_stops[key] = stop
        return []

    def get_register_info(self) -> None:
        return None

    def get_register_data(self, _tid: int) -> None:
        return None

    def create_thread(self, _tid: int, _context: int) -> None:
        return None


def _is_state_thread() -> bool:
    """Whether this is the thread that decides about stops. Any other could wait forever for LLDB's lock."""
    try:
        with open("/proc/thread-self/comm", "rb") as name:
            return name.read() == _STATE_THREAD
    except OSError:
        # Not Linux. Another thread gets here only if it wins a narrow race.
        return True
