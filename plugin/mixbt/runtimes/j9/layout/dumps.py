"""The dumps that the VM writes itself: cores of a forked child, killed by SIGSEGV whatever the cause."""

from __future__ import annotations

import re
from typing import NamedTuple

from mixbt.runtimes.j9.layout.vm import Vm

# The crash report's text (vm/gphandle.c). J9Generic_Signal_Number, which comes first, is another number.
_SIGNAL = re.compile(rb"\bSignal_Number=([0-9a-fA-F]{1,8})\b")


class OwnDump(NamedTuple):
    writer: int
    """The id of the thread that forked. The dump's only thread is a copy of it."""
    crashed: int | None = None
    """The id of the thread that crashed, if one did."""
    signal: int = 0


def own_dump(vm: Vm) -> OwnDump | None:
    """What the VM recorded, if it wrote this dump itself.

    J9RAS names a thread only while that writes a dump (rasdump/dmpagent.c).
    """
    tids = vm.target.thread_ids()
    writer = vm.field(vm.ras, "J9RAS", "tid")
    if vm.target.live or len(tids) != 1 or not writer or vm.field(vm.ras, "J9RAS", "pid") in tids:
        return None
    crash = vm.field(vm.ras, "J9RAS", "crashInfo")
    if not crash:
        return OwnDump(writer)
    crashed, text = vm.record("J9RASCrashInfo", failingThreadID="Q", gpInfo="Q")(crash)
    signal = _SIGNAL.search(vm.memory.terminated(text))
    return OwnDump(writer, crashed, int(signal[1], 16) if signal else 0)
