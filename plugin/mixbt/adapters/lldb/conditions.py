"""Conditions of breakpoints and watchpoints, which LLDB evaluates before the plugin sees the stop."""

from __future__ import annotations

import re
from collections.abc import Iterator

import lldb

from mixbt.adapters.lldb import host

_CALLED = re.compile(r"([A-Za-z_]\w*)\s*\(")
_LITERAL = re.compile(r""""(\\.|[^"\\])*"|'(\\.|[^'\\])*'""")
_HARMLESS = re.compile(r"sizeof|alignof|void|int|memcmp|str(n?(case)?cmp|n?len|str|r?chr)")
"""These are no functions, or never reach a runtime."""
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


def in_use(target: lldb.SBTarget) -> Iterator[tuple[str, str]]:
    """Yields the owner and the text of each condition."""
    for point in target.breakpoint_iter():
        locations = point if point.GetNumLocations() <= _MAX_LOCATIONS else ()
        for text in {each.GetCondition() for each in (point, *locations)}:
            if text and point.IsEnabled():
                yield f"breakpoint {point.GetID()}", text
    for point in target.watchpoint_iter():
        if point.GetCondition() and point.IsEnabled():
            yield f"watchpoint {point.GetID()}", point.GetCondition()


def caution(owner: str, text: str) -> str | None:
    """The line to say about a condition that calls a function."""
    if all(map(_HARMLESS.fullmatch, _CALLED.findall(_LITERAL.sub("", text)))):
        return None
    return (
        f"mixbt: the condition of {owner} calls a function. If that runs managed code, LLDB cuts it off at "
        "a signal of the runtime, which may then abort. `p` makes such a call safely."
    )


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
