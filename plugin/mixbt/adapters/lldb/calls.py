"""Function calls in expressions, during which a runtime may raise its own signals.

LLDB abandons a call at any signal that is set to stop, which breaks the runtime. Passing all such signals
would let a real fault kill the process. So each one is judged as it comes, and is set to pass for one stop.
"""

from __future__ import annotations

import re

import lldb

from mixbt.adapters.lldb import host, signals
from mixbt.adapters.lldb.view import View
from mixbt.walk.walker import links

_DEBUGGERS_OWN = (None, "SIGTRAP", "SIGSTOP", "SIGINT")
"""LLDB interrupts a slow call with one of the last two, and then goes on with all threads."""
_STOP_REPLY = re.compile(r"(\w\w).*?thread:(?:p\w+\.)?(\w+);")


def split_command(line: str) -> tuple[str, str]:
    """Returns the name and options of a command that takes an expression, and the expression."""
    found = re.fullmatch(r"(\S+\s+(?:-\S.*?\s)?--\s|\S+)(.*)", line, re.DOTALL)
    assert found is not None
    return found[1].rstrip(), found[2].strip()


def stopping_signals(process: lldb.SBProcess) -> dict[int, int]:
    """By thread, those at which LLDB is about to stop. It has not yet told its threads why they stopped."""
    reply = host.ask_server(process, "?", "T")
    first = _STOP_REPLY.match(reply)
    found = {int(first[2], 16): int(first[1], 16)} if first else {}
    if others := re.search(r"jstopinfo:(\w+)", reply):
        import json

        threads = json.loads(bytes.fromhex(others[1]))
        found.update({each["tid"]: each["signal"] for each in threads if each.get("signal")})
    table = process.GetUnixSignals()
    return {
        tid: each
        for tid, each in found.items()
        if table.GetSignalAsCString(each) not in _DEBUGGERS_OWN and table.GetShouldStop(each)
    }


class Passing:
    """The signals that are set to pass until the next stop."""

    def __init__(self) -> None:
        self._changed: list[tuple[lldb.SBUnixSignals, int]] = []

    def begin(self, view: View, stopping: dict[int, int], configured: set[str]) -> list[int]:
        """Lets the runtime's own signals pass. Returns the threads that have another."""
        process, table = view.process, view.process.GetUnixSignals()
        others = [
            tid
            for tid, number in stopping.items()
            if not signals.can_pass(view, process.GetThreadByID(tid), number, configured)
        ]
        for number in set(stopping.values()) - {stopping[tid] for tid in others}:
            # Otherwise LLDB would tell the debug server to pass the next one unseen.
            if table.GetShouldNotify(number):
                self._changed.append((table, number))
                table.SetShouldStop(number, False)
        return others

    def end(self) -> None:
        while self._changed:
            table, number = self._changed.pop()
            table.SetShouldStop(number, True)


def is_under_managed_code(view: View, tid: int) -> bool:
    """Whether a thread has managed frames inside a call. The code that LLDB makes for one is in no module."""
    target, has_managed = view.session.target, False
    thread = target.thread(tid)
    for link in links(view.session, thread) if thread else ():
        if link.frames:
            has_managed = True
        elif link.native and target.module_at(link.native.lookup_pc) is None:
            return has_managed
    return False
