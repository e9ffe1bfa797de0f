"""Tells the signals that a runtime raises in normal work from real faults. `process handle` cannot."""

from __future__ import annotations

from typing import NamedTuple

import lldb

from mixbt.adapters.common.signal_policy import is_runtimes_own, read_dispositions
from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.source import stop_signal
from mixbt.adapters.lldb.view import View
from mixbt.model.errors import TargetError
from mixbt.model.log import dropped

# LLDB goes on after these by itself. A step that is over has another reason than a trace.
_PASSING_EVENTS = (
    *(lldb.eStopReasonInvalid, lldb.eStopReasonNone, lldb.eStopReasonTrace),
    *(lldb.eStopReasonFork, lldb.eStopReasonVFork, lldb.eStopReasonVForkDone),
)
_INTERNAL_IDS = 1 << 31
"""LLDB's own breakpoints have negative numbers."""


class Stops(NamedTuple):
    """The threads that have a reason to stop."""

    passing: dict[int, str]
    """The name of the runtime's own signal, by thread."""
    others: list[lldb.SBThread]

    @property
    def is_routine(self) -> bool:
        return bool(self.passing) and not self.others


def sort_stops(view: View, configured: set[str]) -> Stops:
    """The signals in `configured` are those that the user has set."""
    signals, stops = view.process.GetUnixSignals(), Stops({}, [])
    for thread in view.process:
        reason = thread.GetStopReason()
        if reason in _PASSING_EVENTS or (reason == lldb.eStopReasonBreakpoint and _is_internal(thread)):
            continue
        if reason != lldb.eStopReasonSignal:
            stops.others.append(thread)
            continue
        number = thread.GetStopReasonDataAtIndex(0)
        if not signals.GetShouldStop(number):
            continue
        if can_pass(view, thread, number, configured):
            stops.passing[thread.GetThreadID()] = signals.GetSignalAsCString(number)
        else:
            stops.others.append(thread)
    return stops


def _is_internal(thread: lldb.SBThread) -> bool:
    numbers = [thread.GetStopReasonDataAtIndex(at) for at in range(0, thread.GetStopReasonDataCount(), 2)]
    return bool(numbers) and min(numbers) >= _INTERNAL_IDS


def can_pass(view: View, thread: lldb.SBThread, number: int, configured: set[str]) -> bool:
    """Whether a thread's signal is the runtime's own, and the user has not said what to do with it."""
    signals = view.process.GetUnixSignals()
    is_users = configured & {signals.GetSignalAsCString(number), str(number)}
    if is_users or signals.GetShouldSuppress(number) or not thread.IsValid():
        return False
    signal = stop_signal(thread, number)
    try:
        state = view.session.target.thread(thread.GetThreadID())
    except TargetError as error:
        dropped(error)
        return False
    dispositions = read_dispositions(host.process_status(view.process))
    return state is not None and is_runtimes_own(view.session, signal, state.top, dispositions)
