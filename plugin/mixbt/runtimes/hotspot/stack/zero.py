"""Zero: its Java frames are on a side stack, and are spliced in among the interpreter's C++ frames."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mixbt.lookup.evaluate import frame_address
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import MAX_FRAMES, MachineFrame, ManagedFrame
from mixbt.model.gaps import Note
from mixbt.model.log import dropped
from mixbt.model.rules import UnwindRule
from mixbt.model.runtime import NO_PC, Hosts, Step
from mixbt.runtimes.common.caches import per_object
from mixbt.runtimes.hotspot.layout.threads import ANCHOR, JavaThread
from mixbt.runtimes.hotspot.stack.zero_frames import (
    CALL_WRAPPER,
    ENTRY,
    FRAME_TYPE,
    INTERPRETER,
    Record,
    ZeroInterpretedFrame,
    frame_kinds,
    read_frames,
)
from mixbt.runtimes.hotspot.vm import Vm

# The C++ functions that each run one Java frame, and whether that is a native method's.
_RUNNERS = {"Interpreter9main_loopE": False, "Interpreter12native_entryE": True}
# JavaThread has a ZeroStack {base, top, sp, shadow size}, then the top frame.
_ZERO_STACK_WORDS = 5
_MAX_THREAD_SIZE = 1 << 16


class Run(NamedTuple):
    """The frames of one call from C++ into Java."""

    records: list[Record]
    """Innermost first, and the entry frame last if the chain got that far."""
    wrapper: int
    """An address in the native frame that made the call."""
    problem: Note | None = None


class Chain(NamedTuple):
    runs: list[Run]
    is_running: bool
    is_settled: bool
    """False while a frame is being pushed or popped, when C++ and Java frames do not pair up."""


class Role(NamedTuple):
    """What a place in the VM's C++ code is to the walk."""

    runs_native_method: bool | None
    """None for a function that runs no Java frame, and for all functions of a stripped VM."""
    rule: UnwindRule | None


class Zero:
    """The reader of Zero's side stacks. It lives as long as the process."""

    def __init__(self, vm: Vm) -> None:
        self.vm = vm
        self._kinds = frame_kinds(vm.release)
        self._stack_offset: int | None = None

    @per_object
    def role_at(self, pc: int) -> Role:
        symbol = self.vm.lookup.symbol(pc)
        found = (native for name, native in _RUNNERS.items() if symbol and name in symbol.name)
        return Role(next(found, None), self.vm.lookup.unwind_rule(pc))

    def chain(self, thread: JavaThread) -> Chain:
        vm = self.vm
        sp, _, fp = vm.memory.unpack(ANCHOR, vm.threads.anchor_of(thread.address))
        is_settled, is_running = sp != 0, vm.threads.is_in_java(thread.address)
        if not is_settled:
            sp, fp = self._top(thread)
        if is_running and not fp:
            return Chain(
                [Run([], thread.stack_high, Note("the top of Zero's stack cannot be found"))],
                is_running=True,
                is_settled=False,
            )
        return Chain(list(self._runs(thread, min(sp, fp), fp)), is_running, is_settled)

    def frames(self, address: int) -> Iterator[ManagedFrame]:
        chain = self.chain(self.vm.threads.at(address))
        for run in chain.runs:
            for record in run.records:
                yield from read_frames(self.vm, record, chain.is_running)
            if run.problem:
                raise TargetError(*run.problem)

    def _runs(self, thread: JavaThread, sp: int, fp: int) -> Iterator[Run]:
        memory = self.vm.memory
        records: list[Record] = []
        try:
            for depth in range(MAX_FRAMES):
                if not fp and not records:
                    return
                kind = self._kinds.get(memory.u64(fp + FRAME_TYPE)) if sp <= fp < thread.stack_high else None
                if kind is None:
                    break
                records.append(Record(kind, sp, fp, is_top=depth == 0))
                if kind == ENTRY:
                    yield Run(records, memory.u64(fp + CALL_WRAPPER))
                    records = []
                sp, fp = fp + WORD, memory.u64(fp)
            problem = Note(
                f"the chain of Zero frames breaks off at {fp:#x}, where there is no frame of a known type"
            )
        except TargetError as error:
            problem = Note.of(error)
        yield Run(records, thread.stack_high, problem)

    def _top(self, thread: JavaThread) -> tuple[int, int]:
        """The side stack's pointer and top frame, which the tables leave out."""
        memory = self.vm.memory
        if self._stack_offset is None:
            self._stack_offset = self._find_stack(thread)
        if self._stack_offset is None:
            return 0, 0
        _, _, sp, _, fp = memory.words(thread.address + self._stack_offset, _ZERO_STACK_WORDS)
        return sp, fp

    def _find_stack(self, thread: JavaThread) -> int | None:
        vm = self.vm
        words = vm.memory.words(thread.address, min(vm.structs.size("JavaThread"), _MAX_THREAD_SIZE) // WORD)
        offsets = []
        for index in range(len(words) - _ZERO_STACK_WORDS + 1):
            base, top, sp, _, fp = words[index : index + _ZERO_STACK_WORDS]
            is_stack = thread.stack_low <= base < sp <= top < thread.stack_high and base < fp < top
            if (
                is_stack
                and vm.memory.readable(fp + FRAME_TYPE, WORD)
                and vm.memory.u64(fp + FRAME_TYPE) in self._kinds
            ):
                offsets.append(index * WORD)
        return offsets[0] if len(offsets) == 1 else None


class ZeroCursor:
    """One walk up one thread of Zero.

    With symbols, each Java frame goes before the C++ frame that runs it. Without, all those of one call into
    Java go before the C++ frame that made it, which is told by its addresses alone.
    """

    def __init__(self, zero: Zero, tid: int) -> None:
        self._zero, self._vm = zero, zero.vm
        self._tid = tid
        self._thread: JavaThread | None = None
        self._chain = Chain([], is_running=False, is_settled=False)
        self._run = self._record = 0

    def step(self, frame: MachineFrame) -> Step | None:
        if frame.pc == NO_PC and not frame.interrupted:
            self._run, self._record = self._next_with_frames()
            return self._finish_run() if self._run < len(self._chain.runs) else None
        module = self._vm.module
        if not module.start <= frame.pc < module.end or not self._start(frame.sp):
            return None
        if self._run == len(self._chain.runs):
            return None
        runs_native, rule = self._zero.role_at(frame.lookup_pc)
        if runs_native is not None:
            return self._paired(runs_native) if self._run or self._chain.is_settled else None
        top = frame_address(rule, frame, self._vm.memory) if rule else frame.sp
        return self._finish_run() if top > self._chain.runs[self._run].wrapper else None

    def next_anchor(self, sp: int) -> MachineFrame | None:
        if not self._start(sp) and self._thread is None:
            native = self._vm.target.thread(self._tid)
            if native is None or not self._start(native.top.sp):
                return None
        index, _ = self._next_with_frames()
        if index == len(self._chain.runs):
            return None
        wrapper = self._chain.runs[index].wrapper
        return MachineFrame(NO_PC, wrapper, {self._vm.arch.sp: wrapper})

    def _start(self, sp: int) -> bool:
        """Whether `sp` is on the stack of a Java thread, whose frames are then known."""
        if self._thread is None:
            self._thread = self._vm.threads.owning(sp)
            if self._thread is not None:
                self._chain = self._zero.chain(self._thread)
        return self._thread is not None and self._thread.stack_low <= sp < self._thread.stack_high

    def _next_with_frames(self) -> tuple[int, int]:
        runs, first = self._chain.runs, self._record
        for index in range(self._run, len(runs)):
            if runs[index].problem or any(record.kind != ENTRY for record in runs[index].records[first:]):
                return index, first
            first = 0
        return len(runs), 0

    def _paired(self, runs_native: bool) -> Step | None:
        records = self._chain.runs[self._run].records
        end = self._record
        while end < len(records) and records[end].kind != INTERPRETER:
            end += 1
        if end == len(records):
            return None
        try:
            own = ZeroInterpretedFrame(self._vm, records[end], self._chain.is_running)
            above = [frame for record in records[self._record : end] for frame in self._shown(record)]
        except TargetError as error:
            dropped(error)
            # The end of the run reports it.
            return None
        if own.method.is_native != runs_native:
            return None
        self._record = end + 1
        return Hosts([*above, own])

    def _finish_run(self) -> Step:
        run = self._chain.runs[self._run]
        frames: list[ManagedFrame] = []
        problem = run.problem
        for record in run.records[self._record :]:
            try:
                frames += self._shown(record)
            except TargetError as error:
                problem = Note.of(error, "Java frames are missing")
                break
        self._run, self._record = self._run + 1, 0
        return Hosts(frames, note=problem)

    def _shown(self, record: Record) -> list[ManagedFrame]:
        return [
            frame
            for frame in read_frames(self._vm, record, self._chain.is_running)
            if not frame.site.internal
        ]
