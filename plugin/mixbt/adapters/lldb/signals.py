"""Tells the signals that a runtime raises in normal work from real faults. `process handle` cannot."""

from __future__ import annotations

import lldb

from mixbt.adapters.common.signal_policy import numbers_of
from mixbt.adapters.lldb.view import View
from mixbt.model.errors import TargetError
from mixbt.runtimes import KNOWN

_NO_REASON = (lldb.eStopReasonInvalid, lldb.eStopReasonNone)


def expected_signal(view: View, configured: set[str]) -> str | None:
    """Its name, if the process has stopped for nothing else. The user has set those in `configured`."""
    signals = view.process.GetUnixSignals()
    found = None
    for thread in view.process:
        reason = thread.GetStopReason()
        if reason in _NO_REASON:
            continue
        if reason != lldb.eStopReasonSignal:
            return None
        number = thread.GetStopReasonDataAtIndex(0)
        if not signals.GetShouldStop(number):
            continue
        found = signals.GetSignalAsCString(number)
        if found in configured or str(number) in configured or signals.GetShouldSuppress(number):
            return None
        if not any(number in numbers_of(signs, musl=False) for signs in KNOWN) or not _is_expected(
            view, thread, number
        ):
            return None
    return found


def _is_expected(view: View, thread: lldb.SBThread, number: int) -> bool:
    view.refresh()
    info = thread.GetSiginfo()
    address = None
    # Only a signal from the kernel has an address.
    if info.GetChildMemberWithName("si_code").GetValueAsSigned() > 0:
        address = info.GetValueForExpressionPath("._sifields._sigfault.si_addr").GetValueAsUnsigned()
    try:
        state = view.session.target.thread(thread.GetThreadID())
        runtimes = view.session.runtimes
        return state is not None and any(each.expects_signal(number, state.top, address) for each in runtimes)
    except TargetError:
        return False
