"""Places each run of Python frames before the C frame that holds its mark."""

from __future__ import annotations

from bisect import bisect_left
from functools import cached_property

from mixbt.lookup.evaluate import frame_address
from mixbt.lookup.index import Lookup
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.gaps import Note
from mixbt.model.runtime import NO_PC, Hosts, Step
from mixbt.runtimes.python.stack.runs import Run, Runs
from mixbt.runtimes.python.stack.threads import Threads
from mixbt.runtimes.python.stack.trampolines import trampoline_step
from mixbt.runtimes.python.vm import Vm

_BEYOND_EVERY_STACK = 1 << 62


class PythonCursor:
    """One walk up one thread. It needs no symbol, since only the interpreter's C frames hold marks."""

    def __init__(self, vm: Vm, lookup: Lookup, threads: Threads, runs: Runs, tid: int) -> None:
        self._vm, self._lookup, self._threads, self._reader, self._tid = vm, lookup, threads, runs, tid
        self._next = 0

    def step(self, frame: MachineFrame) -> Step | None:
        if frame.pc == NO_PC and not frame.interrupted:
            anchor = self.next_anchor(frame.sp)
            return self._take(self._next) if anchor and anchor.sp == frame.sp else None
        module = self._vm.build.module
        if not module.start <= frame.pc < module.end:
            return self._outside_interpreter(frame)
        if self._next == len(self._runs):
            return None
        position = bisect_left(self._marks, (frame.sp, 0))
        rule = self._lookup.unwind_rule(frame.lookup_pc) if position < len(self._marks) else None
        if rule is None:
            return None
        mark, index = self._marks[position]
        if index < self._next or mark >= frame_address(rule, frame, self._vm.memory):
            return None
        return self._take(index)

    def next_anchor(self, sp: int) -> MachineFrame | None:
        if self._next == len(self._runs):
            return None
        place = self._runs[self._next].mark or _BEYOND_EVERY_STACK + self._next
        return MachineFrame(NO_PC, place, {self._vm.target.arch.sp: place})

    def _outside_interpreter(self, frame: MachineFrame) -> Step | None:
        if self._vm.target.module_at(frame.lookup_pc) is None:
            return trampoline_step(self._vm, frame)
        greenlets = self._reader.greenlets
        if greenlets.are_loaded() and self._next == len(self._runs):
            return greenlets.base(frame, has_called_python=bool(self._runs))
        return None

    @cached_property
    def _runs(self) -> list[Run]:
        return self._threads.runs_by_id(self._tid)

    @cached_property
    def _marks(self) -> list[tuple[int, int]]:
        return sorted((run.mark, index) for index, run in enumerate(self._runs) if run.mark)

    def _take(self, last: int) -> Hosts:
        """The frames of a run, after those of any that the walk has passed by."""
        frames: list[ManagedFrame] = []
        note = None
        for run in self._runs[self._next : last + 1]:
            try:
                frames.extend(self._reader.frames(run))
            except TargetError as error:
                note = Note.of(error, "Python frames are missing")
        self._next = last + 1
        return Hosts(frames, note=note)
