"""Finds the innermost Java frame of a thread.

The J9VMThread describes it only while the thread is at a point where the VM itself could walk its stack. The
interpreter and compiled code keep their state in registers, and leave a stale copy there. So each place where
the state may be is tried in turn, and counts only if the frames that follow from it hold together.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from mixbt.model.arch import WORD, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.gaps import Note
from mixbt.model.log import dropping
from mixbt.runtimes.common.native import UnwindError, native_frames
from mixbt.runtimes.j9.layout.constants import JIT_JNI_TYPE, JIT_RESOLVE_TYPE, MAX_FRAME_TYPE, VM_ACCESS
from mixbt.runtimes.j9.stack.hosts import Place, is_interpreter_host, place_of, signal_switch_rule
from mixbt.runtimes.j9.stack.top_compiled import starts_in_compiled_code
from mixbt.runtimes.j9.stack.top_interpreted import Loop
from mixbt.runtimes.j9.stack.trial import IN_TRANSIT, RETRY, Candidates, Start, Trial

_MAX_NATIVE_FRAMES = 512
_NO_REGISTERS = Note(
    "the innermost Java frames are uncertain: the thread was running, and the core lacks its registers"
)


def find_top(trial: Trial, tid: int | None) -> tuple[Start, Note | None]:
    """Where the walk starts, and what is missing or uncertain if it does."""
    if not trial.entries or not _may_be_running(trial):
        return trial.saved, None
    for start, doubt in _candidates(trial, tid):
        if trial.frames(start):
            return start, doubt
    raise TargetError(
        "no Java frames follow from the state of the thread, which may be between two methods", RETRY
    )


def _may_be_running(trial: Trial) -> bool:
    """A thread that waits, or is in a JNI function, has given up its claim on the heap."""
    in_native = trial.vm.optional(trial.thread, "J9VMThread", "inNative")
    return bool(trial.field("publicFlags") & VM_ACCESS) and not in_native


def _candidates(trial: Trial, tid: int | None) -> Candidates:
    if trial.entries[0].rule is None:
        yield _outside(trial), None
        return
    native = None if tid is None else trial.vm.target.thread(tid)
    if native is None:
        yield from ((start, _NO_REGISTERS) for start in _without_registers(trial))
        return
    called, host, place = _native_frames(trial, native.top)
    if place is Place.OUTSIDE or (host and trial.entries[0].sp < host.sp and host.sp not in trial.stack):
        yield _outside(trial), None
    elif _hosts_interpreter(trial, host):
        yield from Loop(trial, called, reached_host=host is not None).starts()
    else:
        yield from ((start, None) for start in starts_in_compiled_code(trial, host))
        yield trial.i2j, IN_TRANSIT


def _outside(trial: Trial) -> Start:
    """The start for C code that is about to enter Java, or has just left it.

    It pops the call-in frame before the entry.
    """
    saved = trial.saved
    return saved._replace(entry=1) if saved.pc is not None and saved.pc <= MAX_FRAME_TYPE else saved


def _native_frames(
    trial: Trial, top: MachineFrame
) -> tuple[Sequence[MachineFrame], MachineFrame | None, Place]:
    """The native frames that Java code has called, and the one that hosts that code if it is reached."""
    services = trial.services
    switch_at = partial(signal_switch_rule, services, entry=trial.entries[0], java_stack=trial.stack)
    called: list[MachineFrame] = []
    with dropping(UnwindError):
        for frame in native_frames(
            trial.vm.target, services.lookup, top, own_rule=switch_at, limit=_MAX_NATIVE_FRAMES
        ):
            place = place_of(services, frame, trial.entries[0], trial.stack)
            if place is not Place.INSIDE and switch_at(frame) is None:
                return called, frame, place
            called.append(frame)
    return called, called[-1] if called[-1].sp in trial.stack else None, Place.INSIDE


def _hosts_interpreter(trial: Trial, host: MachineFrame | None) -> bool:
    if host is not None:
        pc = host.pc
    elif trial.vm.target.arch is X86_64:
        pc = trial.vm.memory.u64(trial.entries[0].sp - WORD)
    else:
        return trial.saved.pc not in (JIT_RESOLVE_TYPE, JIT_JNI_TYPE)
    return is_interpreter_host(trial.services, pc)


def _without_registers(trial: Trial) -> Iterator[Start]:
    if trial.helper_has_frame():
        yield trial.saved
    if _hosts_interpreter(trial, None):
        yield from (start for start, _ in Loop(trial, (), reached_host=False).starts())
    else:
        yield trial.i2j
