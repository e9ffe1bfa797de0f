"""Conditions of breakpoints and watchpoints, which LLDB evaluates before the plugin sees the stop."""

from __future__ import annotations

import lldb

from mixbt.adapters.lldb import host

_MAX_LOCATIONS = 16
"""Beyond these, only the breakpoint's own condition is read, so that stops stay quick."""
_READ, _WRITE, _RUN = lldb.ePermissionsReadable, lldb.ePermissionsWritable, lldb.ePermissionsExecutable
_RESERVE = {
    _READ | _WRITE: 32 << 20,
    _READ | _RUN: 1 << 20,
    _READ | _WRITE | _RUN: 1 << 16,
    _READ: 1 << 16,
}
"""Bytes by permission. The condition of one location takes half a megabyte. Unused pages cost nothing."""


def are_in_use(target: lldb.SBTarget) -> bool:
    for point in target.breakpoint_iter():
        locations = point if point.GetNumLocations() <= _MAX_LOCATIONS else ()
        if point.IsEnabled() and any(each.GetCondition() for each in (point, *locations)):
            return True
    return any(point.GetCondition() and point.IsEnabled() for point in target.watchpoint_iter())


def reserve_memory(process: lldb.SBProcess) -> bool:
    """Has LLDB allocate what conditions will need, while that spoils no signal. Returns whether it has.

    LLDB keeps the pages that it has once allocated, and serves later expressions from them.
    """
    quiet = next((each for each in process if each.GetStopReason() != lldb.eStopReasonSignal), None)
    if quiet is None:
        return False
    host.spare_other_signals(quiet)
    if not host.server_allocates(process):
        return False
    for permissions, size in _RESERVE.items():
        address = process.AllocateMemory(size, permissions, lldb.SBError())
        if address == lldb.LLDB_INVALID_ADDRESS:
            return False
        process.DeallocateMemory(address)
    return True
