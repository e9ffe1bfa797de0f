"""Follows generated code from a stopped instruction, working out only what it does to the stack.

HotSpot records a frame's layout at its calls alone. From anywhere else, some path leads to such a call or to
a return, and what the path pushes and pops on the way tells where the caller's state is now.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mixbt.formats import aarch64_instructions, x86_64_instructions
from mixbt.formats.instructions import ALIGN, BRANCH, CALL, COPY, JUMP, LOAD, NEXT, STORE, Effect, Instruction
from mixbt.model.arch import WORD_MASK, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.rules import ABSOLUTE, Location
from mixbt.runtimes.hotspot.vm import Vm

MAX_INSTRUCTIONS = 5000

_FICTITIOUS_STACK_SPACING = 1 << 32


class Known(NamedTuple):
    number: int
    origin: Location | None
    """How to get it from the stopped frame. None for a stack pointer that is only good for matching a pop
    with its push."""

    def plus(self, offset: int) -> "Known":
        number, origin = self.number + offset, self.origin
        if origin is None or not offset:
            return Known(number, origin)
        return Known(
            number,
            Location(ABSOLUTE, number) if origin.load else Location(origin.base, origin.offset + offset),
        )


class Machine:
    """The registers and the stack as they will be. None is a value that is not known."""

    def __init__(self, vm: Vm, frame: MachineFrame) -> None:
        self._vm, self._frame = vm, frame
        self._registers: dict[int, Known | None] = {}
        self._stores: dict[int, Known | None] = {}
        # Other registers may have been changed by instructions whose effects are not followed.
        self._bases = (vm.arch.sp, vm.arch.fp, vm.platform.thread)
        self.first_safepoint: int | None = None

    def fork(self) -> "Machine":
        twin = Machine(self._vm, self._frame)
        twin._registers, twin._stores = self._registers.copy(), self._stores.copy()
        twin.first_safepoint = self.first_safepoint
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
        if address.origin is None or not self._vm.memory.readable(address.number, 8):
            return None
        place = Location(ABSOLUTE, address.number) if address.origin.load else address.origin
        return Known(self._vm.memory.u64(address.number), place._replace(load=True))

    def execute(self, instruction: Instruction) -> None:
        for effect in instruction.effects:
            self._apply(effect)
        if instruction.flow == CALL:
            arch = self._vm.arch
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
            value = source.plus((source.number & offset) - source.number)
            if value.origin is not None:
                value = Known(value.number, Location(ABSOLUTE, value.number & WORD_MASK))
        if value is None and register == self._vm.arch.sp:
            value = Known(-_FICTITIOUS_STACK_SPACING * (len(self._stores) + 1), None)
        self._registers[register] = value


class Executed(NamedTuple):
    machine: Machine
    """After the instruction."""
    pc: int
    instruction: Instruction
    leaves: bool
    """It is a direct jump out of the code that is being followed."""


def decoder(vm: Vm) -> Callable[[int], Instruction]:
    module = x86_64_instructions if vm.arch is X86_64 else aarch64_instructions
    cache: dict[int, Instruction] = vm.target.stop_cache()

    def instruction_at(pc: int) -> Instruction:
        if pc not in cache:
            cache[pc] = module.decode(vm.memory.read(pc, module.MAX_SIZE))
        return cache[pc]

    return instruction_at


def run_ahead(
    vm: Vm, decode: Callable[[int], Instruction], frame: MachineFrame, code: range
) -> Iterator[Executed]:
    """Depth first, with a branch not taken before it is taken. No instruction is visited twice."""
    visited: set[int] = set()
    paths = [(frame.pc, Machine(vm, frame))]
    while paths:
        pc, machine = paths.pop()
        while pc in code and pc not in visited and len(visited) < MAX_INSTRUCTIONS:
            visited.add(pc)
            try:
                instruction = decode(pc)
            except TargetError:
                break
            machine.execute(instruction)
            flow, target = instruction.flow, pc + (instruction.target or 0)
            yield Executed(machine, pc, instruction, flow == JUMP and target not in code)
            if flow == BRANCH:
                paths.append((target, machine.fork()))
            if flow not in (NEXT, BRANCH, CALL, JUMP):
                break
            pc = target if flow == JUMP else pc + instruction.size
