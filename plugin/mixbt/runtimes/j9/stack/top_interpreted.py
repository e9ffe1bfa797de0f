"""Where the walk may start in a thread that is in or under the bytecode loop (vm/BytecodeInterpreter.hpp)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mixbt.model.arch import WORD
from mixbt.model.frames import MachineFrame
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.j9.code.methods import Method
from mixbt.runtimes.j9.layout.constants import (
    CALLED_BY_COMPILED_CODE,
    JIT_CALL_IN,
    RETURNED_TO_BY_COMPILED_CODE,
)
from mixbt.runtimes.j9.stack.frames import J2I_FRAME, PLAIN_FRAME, InterpretedFrame
from mixbt.runtimes.j9.stack.trial import IN_TRANSIT, Candidates, Start, Trial
from mixbt.runtimes.j9.stack.walk import Compiled, Interpreted

_LONGEST_CALL = 5
_LOOP_WORDS = 256
_RECORD_SEARCH_WORDS = 512
_FRAMES_OF_HELPERS = 4


class _Registers(NamedTuple):
    """The first members of the interpreter's C++ object, after the VM and the thread."""

    a0: int
    literals: int
    next_action: int = 0
    send_method: int = 0


class Loop:
    def __init__(self, trial: Trial, called: Sequence[MachineFrame], *, reached_host: bool) -> None:
        """If the host was reached, `called` ends with the loop and `bytecodeLoop`."""
        self._trial = trial
        self._vm = trial.vm
        self._frame = None
        if reached_host:
            self._frame = called[-2] if len(called) > 1 else None
        elif called and self._is_near_host(called[0]):
            self._frame = called[0]
        self._is_running = self._frame is not None and self._frame.interrupted
        self._is_outside = reached_host and self._frame is None

    def starts(self) -> Candidates:
        saved = self._trial.saved
        # The loop loads the thread's copy as it starts, and stores it as it ends.
        state = (not self._is_outside and self._find_registers()) or _Registers(saved.a0, saved.literals)
        if self._is_running or self._is_outside:
            yield from ((start, None) for start in self._just_entered(state))
        method = self._method(state.literals)
        if self._is_written_back(state.a0, method):
            yield saved, None
        for address in dict.fromkeys(
            (state.literals, state.send_method, *self._methods_recorded_for(state.a0))
        ):
            yield from self._if_called(state.a0, self._method(address))
        yield from ((start, None) for start in self._between_frames(state, method))
        yield from ((start, IN_TRANSIT) for start in self._callers_above(state.a0))

    def _is_written_back(self, a0: int, method: Method | None) -> bool:
        """Whether the thread's copy leads to the loop's own frame. Small helpers are called without one."""
        if self._is_running and method:
            return False
        # A helper may have pushed frames of its own.
        recent = self._trial.frames(self._trial.saved)[: 1 if self._is_running else _FRAMES_OF_HELPERS]
        frame = next((each for each in recent if getattr(each, "a0", 0) == a0), None)
        if frame is None or method is None:
            return frame is not None
        pcs = self._possible_pcs(method) - {method.code}
        near = any(0 <= pc - (frame.pc or 0) <= _LONGEST_CALL for pc in pcs)
        return frame.method is method and (near or not pcs)

    def _possible_pcs(self, method: Method) -> set[int]:
        """The values that may be the bytecode pointer.

        Which register holds the pc is the C compiler's choice.
        """
        return set(filter(method.holds, self._frame.registers.values())) if self._frame else set()

    def _is_near_host(self, frame: MachineFrame) -> bool:
        """Whether a frame of the VM's library is just under the host.

        Without unwind tables, it is then taken to be the loop.
        """
        module_at = self._vm.target.module_at
        near = 0 < self._trial.entries[0].sp - frame.sp < _LOOP_WORDS * WORD
        return near and module_at(frame.pc) is module_at(self._vm.own("bytecodeLoop"))

    def _find_registers(self) -> _Registers | None:
        """The interpreter's own state. It is a local of `bytecodeLoop`, which no blob describes."""
        trial = self._trial
        words = self._vm.memory.words(trial.entries[0].sp - _LOOP_WORDS * WORD, _LOOP_WORDS)
        for index in reversed(range(_LOOP_WORDS - 6)):
            if (
                words[index : index + 2] == (self._vm.address, trial.thread)
                and words[index + 2] in trial.stack
            ):
                return _Registers(*words[index + 2 : index + 6])
        return None

    def _just_entered(self, state: _Registers) -> Iterator[Start]:
        """The starts for when compiled code has handed over, and the loop has not yet acted on it."""
        trial, action = self._trial, self._trial.field("returnValue")
        if action in CALLED_BY_COMPILED_CODE and not self._has_j2i_frame():
            yield trial.caller_at(trial.saved.sp or 0, trial.spilled_link())
        elif action in RETURNED_TO_BY_COMPILED_CODE and state.a0 == trial.saved.a0 != trial.i2j.a0:
            yield trial.i2j

    def _has_j2i_frame(self) -> bool:
        """Whether the interpreter has a frame on top of the compiled code that it last called."""
        return 0 < self._trial.field("j2iFrame") < (self._trial.i2j.sp or 0)

    def _between_frames(self, state: _Registers, method: Method | None) -> Iterator[Start]:
        trial, vm = self._trial, self._vm
        if state.a0 == trial.i2j.a0 and trial.field("returnValue") in RETURNED_TO_BY_COMPILED_CODE:
            yield trial.i2j
        if method is None:
            # A native method that compiled code has called, and that has pushed no frame (j2iTransition).
            yield Compiled(state.literals, state.a0)
            if not state.literals and self._is_call_in(state.a0):
                yield Interpreted(None, state.a0, 0, vm.own("callInReturnPC"))
        if self._has_j2i_frame():
            # The frame is linked before the loop's registers point at it.
            called = self._method(state.send_method)
            if called and trial.field("returnValue") in CALLED_BY_COMPILED_CODE:
                a0 = trial.field("j2iFrame") + called.frame_slots * WORD
                if state.a0 in (a0, trial.saved.a0):
                    yield Interpreted(None, a0, called.address, None)
        elif method:
            # It is unlinked before they stop pointing at it.
            record = state.a0 - (method.frame_slots - 1) * WORD - vm.blob.size(J2I_FRAME)
            if record in trial.stack:
                read = vm.record(J2I_FRAME, specialFrameFlags="Q", returnAddress="Q", taggedReturnSP="Q")
                flags, pc, sp = read(record)
                if flags == JIT_CALL_IN:
                    yield Compiled(pc, sp & -WORD)

    def _is_call_in(self, a0: int) -> bool:
        """The method that C code called has returned, and its record is still there."""
        pc = self._vm.own("callInReturnPC")
        below = range(a0, a0 - _RECORD_SEARCH_WORDS * WORD, -WORD)
        return any(state.a0 == a0 and state.pc == pc for state in self._records(below))

    @on_error(None)
    def _method(self, address: int) -> Method | None:
        method = self._trial.services.methods.at(address)
        return None if method.is_native else method

    def _if_called(self, a0: int, method: Method | None) -> Candidates:
        if method is None:
            return
        pcs = self._possible_pcs(method)
        if len(pcs) > 1:
            pcs.discard(method.code)
        one_line = len({method.site("interpreted", pc - method.code).line for pc in pcs}) == 1
        start = Interpreted(None, a0, method.address, min(pcs) if one_line else None)
        if self._was_called(start):
            yield start, None

    @on_error(False)
    def _was_called(self, start: Interpreted) -> bool:
        """Whether the caller of the frame at `start` does call its method.

        Half-way through a call or a return, the address and the method may be those of two frames.
        """
        frames = self._trial.frames(start)
        if len(frames) < 2 or frames[0].method is None:
            return False
        caller = frames[1]
        if not isinstance(caller, InterpretedFrame) or caller.bci is None:
            return True
        return self._trial.services.code_of(caller.method).may_call(caller.bci, frames[0].method)

    def _records(self, addresses: range) -> Iterator[Interpreted]:
        """What could be the record of a frame, in which it keeps the registers of its caller."""
        read = self._vm.record(PLAIN_FRAME, savedCP="Q", savedPC="Q", savedA0="Q")
        stack = self._trial.stack
        for address in addresses:
            if address in stack and address + 2 * WORD in stack:
                literals, pc, a0 = read(address)
                if address < a0 < stack.stop:
                    yield Interpreted(None, a0 & -WORD, literals, pc)

    def _methods_recorded_for(self, a0: int) -> Iterator[int]:
        below = range(a0, a0 - _RECORD_SEARCH_WORDS * WORD, -WORD)
        return (state.literals for state in self._records(below) if state.a0 == a0)

    def _callers_above(self, a0: int) -> Iterator[Start]:
        """The starts that the frame records above `a0` lead to.

        An unwritten slot may hold an old record, so the frame that one names is not trusted.
        """
        for state in self._records(range(a0, a0 + _RECORD_SEARCH_WORDS * WORD, WORD)):
            frames = self._trial.frames(state)
            if len(frames) > 1 and isinstance(frames[1], InterpretedFrame) and self._was_called(state):
                yield Interpreted(frames[1].sp, frames[1].a0, frames[1].method.address, frames[1].pc)
