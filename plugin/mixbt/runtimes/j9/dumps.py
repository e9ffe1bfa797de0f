"""The dumps that the VM writes itself: cores of a forked child, killed by SIGSEGV whatever the cause."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.model.runtime import SIGABRT
from mixbt.runtimes.j9.layout.vm import Vm

if TYPE_CHECKING:
    from mixbt.runtimes.j9.stack.threads import Threads

# The crash report's text (vm/gphandle.c). J9Generic_Signal_Number, which comes first, is another number.
_SIGNAL = re.compile(rb"\bSignal_Number=([0-9a-fA-F]{1,8})\b")
_ON_ABORT_SIGNAL = 0x20000  # J9RAS_DUMP_ON_ABORT_SIGNAL, in oti/j9dump.h
# How far up the writer's stack the dump's context may be. It has been seen within 3 KiB.
_MAX_DEPTH = 64 << 10


class OwnDump(NamedTuple):
    writer: int
    """The id of the thread that forked. The dump's only thread is a copy of it."""
    crashed: int | None = None
    """The id of the thread that crashed, if one did."""
    signal: int = 0


def own_dump(vm: Vm, threads: Threads) -> OwnDump | None:
    """What the VM recorded, if it wrote this dump itself.

    J9RAS names a thread only while that writes a dump (rasdump/dmpagent.c).
    """
    tids = vm.target.thread_ids()
    writer = vm.field(vm.ras, "J9RAS", "tid")
    if vm.target.live or len(tids) != 1 or not writer or vm.field(vm.ras, "J9RAS", "pid") in tids:
        return None
    crash = vm.field(vm.ras, "J9RAS", "crashInfo")
    if not crash:
        return OwnDump(writer, writer, SIGABRT) if _is_for_abort(vm, threads) else OwnDump(writer)
    crashed, text = vm.record("J9RASCrashInfo", failingThreadID="Q", gpInfo="Q")(crash)
    signal = _SIGNAL.search(vm.memory.terminated(text))
    return OwnDump(writer, crashed, int(signal[1], 16) if signal else 0)


def _is_for_abort(vm: Vm, threads: Threads) -> bool:
    """Whether the writer is in the VM's handler of SIGABRT, which records no crash (rasdump/dmpsup.c).

    The event is named only in a J9RASdumpContext on the writer's stack, beside the VM and the thread.
    That of an abort is never left over from an earlier dump, since the process ends after it.
    """
    target = vm.target
    (tid,) = target.thread_ids()
    native = target.thread(tid)
    stack = native and target.mapping_at(native.top.sp)
    if not (native and stack):
        return False
    with dropping(TargetError):
        wanted = (vm.address, threads.find(tid), _ON_ABORT_SIGNAL)
        read = vm.record("J9RASdumpContext", javaVM="Q", onThread="Q", eventFlags="Q")
        start = native.top.sp & -WORD
        end = min(start + _MAX_DEPTH, stack.end - vm.blob.size("J9RASdumpContext"))
        return any(read(address) == wanted for address in range(start, end, WORD))
    return False
