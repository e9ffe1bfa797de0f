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
        return self._is_in_breakpoint(process) and scripts_result() is None

    def in_its_thread(self, process: lldb.SBProcess) -> AbstractContextManager[None]:
        """Selects the command's thread for a while."""
        if self._is_in_breakpoint(process):
            return host.selecting(_thread_of_command(process))
        return host.selecting(self._hooked_thread or process.GetSelectedThread())

    def _is_in_breakpoint(self, process: lldb.SBProcess) -> bool:
        is_over = self._past_breakpoints.get(process.GetUniqueID()) == process.GetStopID()
        if is_over or not self._has_hook(process.GetTarget()):
            return False
        return any(each.GetStopReason() in _HITS for each in process)


def _thread_of_command(process: lldb.SBProcess) -> lldb.SBThread:
    """A nested command acts on the same thread as the outer one."""
    found = re.search(r"thread #(\d+)", host.run(process.GetTarget().GetDebugger(), "thread info") or "")
    if found:
        return process.GetThreadByIndexID(int(found[1]))
    return next(each for each in process if each.GetStopReason() in _HITS)
