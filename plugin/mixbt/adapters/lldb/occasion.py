"""Tells an override where its command comes from, which LLDB does not.

At a stop LLDB runs the breakpoint's commands, then the stop hooks, and only then selects the thread that has
stopped. Until then a command acts on another thread than the selected one.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.overrides import scripts_result

_HITS = (lldb.eStopReasonBreakpoint, lldb.eStopReasonWatchpoint)


class Occasion:
    """One for each debugger. It knows only as much as the plugin's stop hook has told it."""

    def __init__(self, has_hook: Callable[[lldb.SBTarget], bool]) -> None:
        self._has_hook = has_hook
        self._past_breakpoints: dict[int, int] = {}
        """For each process, its last stop at which the breakpoints' commands are known to be over."""
        self._hooked_thread: lldb.SBThread | None = None

    def breakpoints_are_over(self, process: lldb.SBProcess) -> None:
        self._past_breakpoints[process.GetUniqueID()] = process.GetStopID()

    @contextmanager
    def hooks_of(self, thread: lldb.SBThread) -> Iterator[None]:
        self._hooked_thread = thread
        try:
            yield
        finally:
            self._hooked_thread = None

    def must_not_answer(self, process: lldb.SBProcess) -> bool:
        """Whether LLDB would take a command that an override carries out for a failure, and skip the next."""
        return bool(self._hits_in_progress(process)) and scripts_result() is None

    def in_its_thread(self, process: lldb.SBProcess) -> AbstractContextManager[None]:
        """Selects the command's thread for a while."""
        hits = self._hits_in_progress(process)
        if hits:
            return host.selecting(_thread_of_command(process, hits) if len(hits) > 1 else hits[0])
        return host.selecting(self._hooked_thread or process.GetSelectedThread())

    def _hits_in_progress(self, process: lldb.SBProcess) -> list[lldb.SBThread]:
        """The threads at a breakpoint or watchpoint, while the commands of those may be running."""
        is_over = self._past_breakpoints.get(process.GetUniqueID()) == process.GetStopID()
        if is_over or not self._has_hook(process.GetTarget()):
            return []
        return [each for each in process if each.GetStopReason() in _HITS]


def _thread_of_command(process: lldb.SBProcess, hits: list[lldb.SBThread]) -> lldb.SBThread:
    """A nested command acts on the same thread as the outer one."""
    found = re.search(r"thread #(\d+)", host.run(process.GetTarget().GetDebugger(), "thread info") or "")
    return process.GetThreadByIndexID(int(found[1])) if found else hits[0]
