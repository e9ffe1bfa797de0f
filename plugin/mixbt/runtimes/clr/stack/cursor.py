"""Follows one walk up one thread. Unwind data does most; the chain of Frames corrects and resumes it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from mixbt.lookup.evaluate import frame_address, unwind
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.rules import ABSOLUTE, Location, UnwindRule, known_caller
from mixbt.model.runtime import Step
from mixbt.runtimes.clr.code.places import NAME, Place
from mixbt.runtimes.clr.stack.frame_chain import FAULTING, TRANSITION_FRAMES, ExplicitFrame
from mixbt.runtimes.clr.stack.frames import ClrFrame

if TYPE_CHECKING:
    from mixbt.runtimes.clr.runtime import ClrRuntime


class ClrCursor:
    __slots__ = (
        "_chain",
        "_hijacked",
        "_in_managed",
        "_known",
        "_next",
        "_reached",
        "_runtime",
        "_thread",
        "_tid",
    )

    def __init__(self, runtime: ClrRuntime, tid: int, thread: int = 0) -> None:
        self._runtime = runtime
        self._known = runtime.places.lasting
        self._tid = tid
        self._thread = 0
        self._in_managed = False
        # The sp of the last managed frame.
        self._reached = 0
        self._chain: Iterator[ExplicitFrame] | None = None
        self._next: ExplicitFrame | None = None
        self._hijacked: dict[int, int] = {}
        if thread:
            self._adopt(thread)

    def step(self, frame: MachineFrame) -> Step | None:
        try:
            place = self._known[-frame.pc if frame.interrupted else frame.pc]
        except KeyError:
            try:
                place = self._runtime.place_of(frame)
            except TargetError as error:
                self._in_managed, self._reached = False, max(self._reached, frame.sp)
                return self._runtime.stuck(frame, error)
        if place is None:
            self._in_managed = False
            return None
        if not self._in_managed:
            self._in_managed = True
            if not frame.interrupted and place.code:
                may_throw = partial(self._runtime.places.may_throw, place.code)
                self._runtime.unwound.note_call_to_runtime(self._tid, frame.sp, may_throw)
            if recorded := self._recorded(frame):
                return self._corrected(recorded, place)
        self._reached = frame.sp
        rule = self._unhijacked(place.rule, frame) if self._hijacked else place.rule
        return Step((ClrFrame(self._runtime, place, frame),), rule, place.note)

    def next_anchor(self, sp: int) -> MachineFrame | None:
        """`sp` only finds the thread: it may be on a handler's stack, or come from a damaged frame."""
        while explicit := self._pending(sp):
            managed = explicit.managed
            if managed and self._is_older(managed.sp, self._reached) and self._runtime.owns(managed):
                return managed
            self._next = None
        return None

    def _recorded(self, frame: MachineFrame) -> MachineFrame | None:
        """For a frame that native unwinding arrived at, the runtime's record of it, if that is better."""
        while explicit := self._pending(frame.sp):
            address, kind, managed = explicit
            if managed:
                # A fault leaves no signal frame, and the handler of an overflow runs on a stack of its own.
                if (
                    kind == FAULTING
                    and managed.pc == frame.pc
                    and (frame.sp == managed.sp or frame.sp > address)
                ):
                    self._next = None
                    return managed
                if managed.sp == frame.sp and managed.pc == frame.pc and kind in TRANSITION_FRAMES:
                    self._next = None
                    # The unwind data of some of the runtime's assembly stubs loses registers.
                    return None if managed.registers.items() <= frame.registers.items() else managed
                if managed.sp == frame.sp or self._is_older(managed.sp, frame.sp):
                    break
            self._next = None
        return None

    def _is_older(self, sp: int, reached: int) -> bool:
        """Whether the frame at `sp` is still to come. A fiber's stack may lie above those that led to it."""
        holds, mapping_at = self._runtime.thread_list.holds, self._runtime.target.mapping_at
        if not reached:
            return True
        if holds(self._thread, reached):
            return sp > reached and holds(self._thread, sp)
        return sp > reached or holds(self._thread, sp) or mapping_at(sp) != mapping_at(reached)

    def _corrected(self, frame: MachineFrame, presumed: Place) -> Step:
        runtime = self._runtime
        place = runtime.places.at(frame.pc, frame.interrupted) or presumed
        self._reached = frame.sp
        caller = unwind(place.rule, frame, runtime.target.memory, runtime.target.arch)
        rule = known_caller(caller.pc, caller.sp, caller.registers, NAME) if caller else place.rule
        return Step((ClrFrame(runtime, place, frame),), rule, place.note)

    def _unhijacked(self, rule: UnwindRule, frame: MachineFrame) -> UnwindRule:
        runtime = self._runtime
        stored = rule.return_address
        if stored and stored.load:
            slot = frame_address(rule, frame, runtime.target.memory) + stored.offset
            original = self._hijacked.get(slot & -WORD, 0)
            is_return_address = runtime.places.is_return_address
            if is_return_address(original) and not is_return_address(runtime.target.memory.u64(slot)):
                return rule._replace(return_address=Location(ABSOLUTE, original))
        return rule

    def _pending(self, sp: int) -> ExplicitFrame | None:
        """The innermost Frame that the walk has not passed. A damaged chain just ends: unwind data may do."""
        try:
            if self._chain is None:
                self._chain = iter(())
                if thread := self._runtime.thread_list.find(self._tid, sp):
                    self._adopt(thread)
            if self._next is None:
                self._next = next(self._chain, None)
        except TargetError as error:
            self._runtime.target.report(f"the .NET Frames of thread {self._tid} cannot be followed: {error}")
        return self._next

    def _adopt(self, thread: int) -> None:
        self._thread = thread
        self._chain = self._runtime.frame_chain.of(thread)
        self._hijacked = self._runtime.thread_list.hijacked_returns(thread)
