"""Follows one walk up one thread. Unwind data does most; the chain of Frames corrects and resumes it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from mixbt.lookup.evaluate import frame_address, unwind
from mixbt.model.arch import AARCH64, WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.gaps import Note
from mixbt.model.log import dropping
from mixbt.model.rules import ABSOLUTE, Location, UnwindRule, known_caller
from mixbt.model.runtime import Replaces, Step, Stuck
from mixbt.runtimes.clr.code.places import NAME, Code, Place
from mixbt.runtimes.clr.layout.offsets import MismatchError
from mixbt.runtimes.clr.stack.frame_chain import FAULTING, TRANSITION_FRAMES, ExplicitFrame
from mixbt.runtimes.clr.stack.frames import ClrFrame
from mixbt.runtimes.clr.stack.native_run import NativeRun
from mixbt.runtimes.clr.vm import HELPER_SITE, Vm

_UNCONFIRMED = "the line is left out: without the runtime's Frames, a call cannot be told from a fault"


class ClrCursor:
    __slots__ = (
        "_after_runtime",
        "_chain",
        "_code",
        "_hijacked",
        "_in_handler",
        "_in_managed",
        "_is_blind",
        "_known",
        "_native",
        "_next",
        "_reached",
        "_runtime",
        "_thread",
        "_tid",
    )

    def __init__(self, runtime: Vm, tid: int, thread: int = 0) -> None:
        self._runtime = runtime
        self._known = runtime.places.lasting
        self._tid = tid
        self._thread = 0
        self._in_managed = False
        # Whether the last native frame was in the runtime's library.
        self._after_runtime = False
        self._native: NativeRun | None = None
        # Whether the runtime has called a catch, finally or filter block that the walk has passed.
        self._in_handler = False
        # The last managed frame's code.
        self._code: Code | None = None
        # Whether some of the thread's Frames could not be read.
        self._is_blind = False
        # The sp of the last managed frame.
        self._reached = 0
        self._chain: Iterator[ExplicitFrame] | None = None
        self._next: ExplicitFrame | None = None
        self._hijacked: dict[int, int] = {}
        if thread:
            self._adopt(thread)

    def step(self, frame: MachineFrame) -> Step | None:
        if not self._in_managed and not frame.interrupted and (faulted := self._faulted(frame)):
            self._in_managed = True
            return faulted
        try:
            place = self._known[-frame.pc if frame.interrupted else frame.pc]
        except KeyError:
            try:
                place = self._runtime.place_of(frame)
            except TargetError as error:
                self._in_managed, self._reached = False, max(self._reached, frame.sp)
                return self._runtime.stuck(frame, error)
        if place is None:
            self._pass_native(frame)
            return None if frame.pc in self._known else self._runtime.foreign_step(frame)
        self._code = place.code
        if place.code is None and place is self._runtime.places.hijack_entry:
            return self._entering_hijack(frame, place)
        if not self._in_managed:
            self._in_managed = True
            if step := self._after_native(frame, place):
                return step
        self._reached = frame.sp
        rule = self._unhijacked(place.rule, frame) if self._hijacked else place.rule
        return Replaces._make(((ClrFrame(self._runtime, place, frame),), rule, place.note))

    def next_anchor(self, sp: int) -> MachineFrame | None:
        """The next managed frame that the runtime has recorded.

        `sp` only finds the thread: it may be on a handler's stack, or come from a damaged frame.
        """
        while explicit := self._pending(sp):
            managed = explicit.managed
            if managed and self._is_older(managed.sp, self._reached) and self._runtime.owns(managed):
                return managed
            self._next = None
        return None

    def _pass_native(self, frame: MachineFrame) -> None:
        if self._in_managed and self._code and self._code.function.start:
            self._in_handler = True
        if self._native is None or self._in_managed or frame.interrupted:
            self._native = NativeRun(frame.sp)
        else:
            self._native.add(frame)
        self._in_managed = False
        self._after_runtime = self._runtime.layout.module.covers(frame.pc)

    def _after_native(self, frame: MachineFrame, place: Place) -> Step | None:
        """The step for a managed frame that native unwinding arrived at, if the usual one will not do."""
        runtime, code = self._runtime, place.code
        recorded = self._recorded(frame)
        may_have_faulted = self._is_blind and self._after_runtime and not frame.interrupted
        if code and not frame.interrupted:
            is_abandoned = not recorded and self._is_abandoned(frame)
            is_ending = self._note_call(frame, lambda: is_abandoned or runtime.places.may_throw(code))
            # The record of a fault lasts for as long as a handler runs.
            if is_ending and is_abandoned and not self._in_handler:
                may_have_faulted |= not runtime.places.may_throw(code)
        if recorded:
            return self._corrected(recorded, place)
        return self._unconfirmed(frame, place) if may_have_faulted else None

    def _note_call(self, frame: MachineFrame, may_throw: Callable[[], bool]) -> bool:
        in_dispatch = bool(self._after_runtime and self._native and self._native.may_be_dispatch)
        return self._runtime.unwound.note_call_to_runtime(
            self._tid, frame.sp, lambda: in_dispatch or may_throw()
        )

    def _is_abandoned(self, frame: MachineFrame) -> bool:
        """Whether the runtime is at work beneath this frame, with no Frame that leads back to it.

        That is so as it begins to handle a fault, and as it leaves a catch block.
        """
        recorded = self._next and self._next.managed
        if not self._after_runtime or (recorded and recorded.sp == frame.sp):
            return False
        return bool(self._native and self._native.has_room_for_context(frame))

    def _faulted(self, frame: MachineFrame) -> Step | None:
        """The runtime's handler makes a fault look like a call, even where no call can be.

        That is at a method's first instruction, or in a helper whose return address is in a register.
        """
        runtime = self._runtime
        if not self._after_runtime or frame.pc in self._known:
            return None
        in_helper = runtime.target.arch is AARCH64 and runtime.may_be_helper(frame)
        if not in_helper and not runtime.starts_method(frame.pc):
            return None
        recorded = self._recorded(frame)
        if not recorded and not in_helper and self._is_abandoned(frame):
            # No call returns to the start of a method.
            recorded = MachineFrame(frame.pc, frame.sp, frame.registers, interrupted=True)
        if recorded:
            self._note_call(recorded, lambda: True)
            place = runtime.places.at(recorded.pc, recorded.interrupted)
            return self._corrected(recorded, place) if place else None
        # For a fault in a helper, the runtime records the helper's caller.
        caller = self._next.managed if self._next and self._next.kind == FAULTING else None
        if not in_helper or caller is None or caller.sp != frame.sp:
            return None
        rule = known_caller(caller.pc, caller.sp, caller.registers, NAME)
        return Replaces((ManagedFrame(HELPER_SITE, frame.pc, frame.sp),), rule)

    def _unconfirmed(self, frame: MachineFrame, place: Place) -> Step:
        """The step for a frame that the runtime's records cannot confirm.

        With no Frames to ask, a call into the runtime cannot be told from a fault or a stack overflow.
        """
        runtime = self._runtime
        self._reached = frame.sp
        site = place.site._replace(file=None, line=None, column=None, offset=None, source_path=None)
        shown = ManagedFrame(site._replace(uncertain=_UNCONFIRMED), frame.pc, frame.sp)
        with dropping(TargetError):
            caller = unwind(place.rule, frame, runtime.target.memory, runtime.target.arch)
            if caller and runtime.places.is_return_address(caller.pc):
                return Replaces((shown,), place.rule)
        return Stuck((shown,), Note("the caller cannot be confirmed without the runtime's Frames"))

    def _recorded(self, frame: MachineFrame) -> MachineFrame | None:
        """The runtime's record of a frame that native unwinding arrived at, if that is better."""
        while explicit := self._pending(frame.sp):
            address, kind, managed, _ = explicit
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
        return Replaces((ClrFrame(runtime, place, frame),), rule, place.note)

    def _entering_hijack(self, frame: MachineFrame, entry: Place) -> Step:
        """The step where the collector has put the address of its stub in ARM64's link register."""
        places = self._runtime.places
        self._pending(frame.sp)
        stub = (ManagedFrame(entry.site, frame.pc, frame.sp),)
        originals = {address for address in self._hijacked.values() if places.is_return_address(address)}
        if len(originals) != 1:
            return Stuck(
                stub, Note("the collector has replaced the return address, and the true one is not on record")
            )
        caller = MachineFrame(originals.pop(), frame.sp, frame.registers)
        self._in_managed = True
        if frame.interrupted:
            return Replaces(stub, known_caller(caller.pc, caller.sp, caller.registers, NAME))
        return self._corrected(caller, entry)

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
                self._is_blind |= bool(self._next and self._next.is_misfit)
        except MismatchError:
            self._is_blind = True
        except TargetError as error:
            self._runtime.target.report(f"the .NET Frames of thread {self._tid} cannot be followed: {error}")
        return self._next

    def _adopt(self, thread: int) -> None:
        self._thread = thread
        self._chain = self._runtime.explicit_frames(thread)
        self._hijacked = self._runtime.thread_list.hijacked_returns(thread)
