"""Follows code from a stopped instruction, working out only what it does to the stack.

Where no table describes a frame, some path still leads to a return or to a call that is described, and what
the path pushes and pops on the way tells where the caller's state is now.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mixbt.arch.decoders import decoder_for
from mixbt.arch.instructions import (
    ALIGN,
    BRANCH,
    CALL,
    COPY,
    JUMP,
    LOAD,
    NEXT,
    RETURN,
    STORE,
    Effect,
    Instruction,
)
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.log import dropped
from mixbt.model.rules import ABSOLUTE, UNDEFINED, Location, UnwindRule
from mixbt.process.target import Target

MAX_INSTRUCTIONS = 5000

_FICTITIOUS_STACK_SPACING = 1 << 32


class Known(NamedTuple):
    number: int
    origin: Location | None
    """How to get it from the stopped frame. None for a stack pointer that is only good for matching a pop
    with its push."""

    def plus(self, offset: int) -> Known:
        number, origin = self.number + offset, self.origin
        if origin is None or not offset:
            return Known(number, origin)
        if origin.load:
            return Known(number, Location(ABSOLUTE, number))
        return Known(number, Location(origin.base, origin.offset + offset))


class Machine:
    """The registers and the stack as they will be. None is a value that is not known."""

    def __init__(self, target: Target, frame: MachineFrame, bases: tuple[int, ...]) -> None:
        self._target, self._memory, self._arch, self._frame = target, target.memory, target.arch, frame
        self._registers: dict[int, Known | None] = {}
        self._stores: dict[int, Known | None] = {}
        # Other registers may have been changed by instructions whose effects are not followed.
        self._bases = bases

    def fork(self) -> Machine:
        twin = Machine(self._target, self._frame, self._bases)
        twin._registers, twin._stores = self._registers.copy(), self._stores.copy()
        return twin

    def register(self, number: int, offset: int = 0) -> Known | None:
        if number in self._registers:
            value = self._registers[number]
        else:
            registers = self._frame.registers
            value = Known(registers[number], Location(number)) if number in registers else None
        return value and value.plus(offset)

    def load(self, base: int, offset: int) -> Known | None:
        address = self.register(base, offset) if base in self._bases else None
        if address is None or address.number in self._stores:
            return address and self._stores[address.number]
        if address.origin is None or not self._memory.readable(address.number, self._arch.pointer_size):
            return None
        place = Location(ABSOLUTE, address.number) if address.origin.load else address.origin
        return Known(self._memory.pointer(address.number), place._replace(load=True))

    def assign(self, number: int, value: Known | None) -> None:
        self._registers[number] = value

    def slot_of(self, number: int) -> int | None:
        """Where the value that the register had at the start was first stored, if it is still there."""
        stores = self._stores.items()
        return next(
            (address for address, value in stores if value and value.origin == Location(number)), None
        )

    def rule(self, source: str, pc: Known | None, sp: Known | None, fp: Known | None) -> UnwindRule | None:
        """The rule for the stopped frame, given its caller's registers as they will be."""
        if pc is None or sp is None or pc.origin is None or sp.origin is None:
            return None
        values = {number: self.register(number) for number in self._arch.callee_saved} | {self._arch.fp: fp}
        origins = (
            (number, (value and value.origin) or Location(UNDEFINED)) for number, value in values.items()
        )
        saved = tuple((number, origin) for number, origin in origins if origin != Location(number))
        return UnwindRule(sp.origin, pc.origin, saved, source)

    def execute(self, instruction: Instruction) -> None:
        for effect in instruction.effects:
            self._apply(effect)
        if instruction.flow == CALL:
            arch = self._arch
            scratch = set(range(len(arch.register_names))) - {arch.sp, *arch.callee_saved}
            self._registers.update(dict.fromkeys(scratch))

    def _apply(self, effect: Effect) -> None:
        action, register, base, offset = effect
        value = None
        if action == STORE or register is None:
            if base in self._bases and (address := self.register(base, offset)):
                self._stores[address.number] = None if register is None else self.register(register)
            return
        if action == COPY:
            value = self.register(base, offset)
        elif action == LOAD:
            value = self.load(base, offset)
        elif action == ALIGN and (source := self.register(base)):
            value = Known(
                source.number & offset, source.origin and Location(ABSOLUTE, source.number & offset)
            )
        if value is None and register == self._arch.sp:
            value = Known(-_FICTITIOUS_STACK_SPACING * (len(self._stores) + 1), None)
        self._registers[register] = value


class Executed(NamedTuple):
    machine: Machine
    """After the instruction."""
    pc: int
    instruction: Instruction
    leaves: bool
    """It is a direct jump out of the code that is being followed."""


class Runner:
    def __init__(self, target: Target, *pointers: int, thumb: bool = False) -> None:
        """`pointers` are the registers, besides sp and fp, that the code never changes."""
        self._target = target
        self._bases = (target.arch.sp, target.arch.fp, *pointers)
        self._format = decoder_for(target.arch, thumb=thumb)

    def decode(self, pc: int) -> Instruction:
        instruction: Instruction = self._format.decode(self._target.memory.read(pc, self._format.MAX_SIZE))
        return instruction

    def follows_call(self, pc: int) -> bool:
        return self.call_before(pc) is not None

    def call_before(self, pc: int) -> Instruction | None:
        for size in self._format.CALL_SIZES:
            try:
                # What follows the call may not be readable.
                code = self._target.memory.read(pc - size, size)
                instruction: Instruction = self._format.decode(code.ljust(self._format.MAX_SIZE, b"\0"))
            except TargetError as error:
                dropped(error)
                continue
            if instruction.flow == CALL and instruction.size == size:
                return instruction
        return None

    def run(self, frame: MachineFrame, code: range, *, past_calls: bool = True) -> Iterator[Executed]:
        """Depth first, with a branch not taken before it is taken. No instruction is visited twice."""
        visited: set[int] = set()
        paths = [(frame.pc, Machine(self._target, frame, self._bases))]
        while paths:
            pc, machine = paths.pop()
            while pc in code and pc not in visited and len(visited) < MAX_INSTRUCTIONS:
                visited.add(pc)
                try:
                    instruction = self.decode(pc)
                except TargetError as error:
                    dropped(error)
                    break
                machine.execute(instruction)
                flow, target = instruction.flow, pc + (instruction.target or 0)
                yield Executed(machine, pc, instruction, flow == JUMP and target not in code)
                if flow == BRANCH:
                    paths.append((target, machine.fork()))
                if flow not in (NEXT, BRANCH, JUMP) and not (flow == CALL and past_calls):
                    break
                pc = target if flow == JUMP else pc + instruction.size

    def rule_from_return(self, frame: MachineFrame, code: range, source: str) -> UnwindRule | None:
        """The rule that follows from a return, for hand-written leaves.

        A call might never return, with another function after it.
        """
        arch = self._target.arch
        for machine, _, instruction, _ in self.run(frame, code, past_calls=False):
            if instruction.flow == RETURN and instruction.target is not None:
                pc = machine.register(instruction.target)
                if pc and self.follows_call(self._target.without_signature(pc.number)):
                    return machine.rule(source, pc, machine.register(arch.sp), machine.register(arch.fp))
                break
        return None

    def rules_through(
        self, record: Sequence[int], frame: MachineFrame, code: range, source: str
    ) -> Iterator[UnwindRule]:
        """The rules from the paths that return with the frame pointer and return address that `record` holds.

        One that has run past a call that never returns, into another function, does not.
        """
        arch = self._target.arch
        for machine, _, instruction, _ in self.run(frame, code):
            if instruction.flow == RETURN and instruction.target is not None:
                fp, pc = machine.register(arch.fp), machine.register(instruction.target)
                rule = machine.rule(source, pc, machine.register(arch.sp), fp)
                if rule and fp and pc and (fp.number, pc.number) == tuple(record):
                    yield rule._replace(signed_return_address=arch.marks_pointers)
