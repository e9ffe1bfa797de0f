"""Where a method keeps its arguments and locals at one pc, and what their types are."""

from collections.abc import Iterator
from typing import NamedTuple

from mixbt.formats.dotnet import debug_info, signatures
from mixbt.formats.dotnet.debug_info import PROLOG, Home
from mixbt.model.arch import WORD, Registers
from mixbt.model.errors import TargetError
from mixbt.model.values import Variable
from mixbt.runtimes.clr.loaded_types import Scope
from mixbt.runtimes.clr.machine import Machine
from mixbt.runtimes.clr.places import Code
from mixbt.runtimes.clr.type_system import Method
from mixbt.runtimes.clr.values import Load, Shape, Values


class Local(NamedTuple):
    """An argument or a local variable."""

    name: str
    shape: Shape
    base: int | None = None
    """The register at an offset from which it is stored."""
    offset: int = 0
    held_in: tuple[int, ...] = ()
    """Otherwise the registers that hold it. With neither, it is lost."""


class Planner:
    def __init__(self, values: Values, machine: Machine, code: Code, method: Method) -> None:
        self._values = values
        self._machine = machine
        self._code = code
        self._method = method
        self._scope = Scope(method.owner, method.arguments)
        self._assembly = method.owner.assembly
        self._signature = signatures.parse_method(self._assembly.metadata.method_signature(method.row))

    def arguments(self) -> list[Local]:
        values, owner = self._values, self._method.owner
        declared = []
        if self._signature.has_this:
            this = values.by_reference(values.shape_of(owner)) if owner.is_value_type else values.reference
            declared.append(("this", this))
        names = self._assembly.metadata.parameter_names(self._method.row)
        for position, parameter in enumerate(self._signature.parameters, 1):
            declared.append(
                (names.get(position) or f"arg{position - 1}", values.shape(parameter, self._scope))
            )
        homes = dict(self._homes()) if declared else {}
        return [self._settle(name, shape, homes.get(number)) for number, (name, shape) in enumerate(declared)]

    def locals(self) -> list[Local]:
        assembly, row = self._assembly, self._method.row
        body = assembly.metadata.method_body(row)
        token = body and assembly.image.locals_token(body)
        if not token:
            return []
        types = signatures.parse_locals(assembly.metadata.locals_signature(token))
        if assembly.pdb:
            names = assembly.pdb.local_names(row, max(0, self._code.il_offset or 0))
        else:
            names = {slot: f"slot{slot}" for slot in range(len(types))}
        first = self._signature.has_this + len(self._signature.parameters)
        homes = dict(self._homes())
        return [
            self._settle(name, self._values.shape(types[slot], self._scope), homes.get(first + slot))
            for slot, name in sorted(names.items())
            if slot < len(types)
        ]

    def _homes(self) -> Iterator[tuple[int, Home]]:
        code = self._code
        # A prologue moves the arguments about, and no table follows it.
        is_settled = code.frame_is_whole and code.il_offset != PROLOG
        if code.debug_info and (is_settled or code.offset == 0):
            offset = code.offset - (not code.interrupted)
            for home in code.debug_info.homes():
                if home.start <= offset < home.end:
                    yield home.variable, home

    def _settle(self, name: str, shape: Shape, home: Home | None) -> Local:
        code, machine = self._code, self._machine
        lost = Local(name, shape)
        if home is None:
            return lost
        if home.kind in (debug_info.REGISTER_BYREF, debug_info.STACK_BYREF):
            shape = self._values.by_reference(shape)
        # What dies with the call is not updated by a collection during the call.
        if shape.is_traced and home.end <= code.offset and not self._ends_in_call(home):
            return lost
        if home.kind in (debug_info.STACK, debug_info.STACK_BYREF):
            # Past the processor's registers comes REGNUM_AMBIENT_SP.
            base = (
                machine.registers[home.register]
                if home.register < len(machine.registers)
                else machine.arch.sp
            )
            return Local(name, shape, base, home.operand) if code.frame_is_whole else lost
        if home.kind not in (debug_info.REGISTER, debug_info.REGISTER_BYREF, debug_info.REGISTER_PAIR):
            return lost
        numbers = (home.register, home.operand) if home.kind == debug_info.REGISTER_PAIR else (home.register,)
        if max(numbers) >= len(machine.registers) or (shape.size or 0) > WORD * len(numbers):
            return lost
        held_in = tuple(machine.registers[number] for number in numbers)
        if not code.interrupted and not set(held_in) <= set(machine.arch.callee_saved):
            return lost
        return Local(name, shape, held_in=held_in)

    def _ends_in_call(self, home: Home) -> bool:
        """Unoptimised code keeps every variable to its end, which may be a call that never returns."""
        return (
            home.kind == debug_info.STACK
            and self._code.body.function.end - self._code.body.start <= home.end + 1
        )


def read_locals(plan: list[Local], registers: Registers, load: Load) -> list[Variable]:
    variables = []
    for name, shape, base, offset, held_in in plan:
        try:
            if base is not None:
                value = shape.read(load, registers[base] + offset)
            else:
                value = shape.read(_from_registers(held_in, registers), 0) if held_in else None
        except (TargetError, KeyError):
            value = None
        variables.append(Variable(name, value))
    return variables


def _from_registers(numbers: tuple[int, ...], registers: Registers) -> Load:
    bits = sum(registers[number] << 8 * WORD * index for index, number in enumerate(numbers))

    def load(offset: int, size: int) -> int:
        if offset + size > WORD * len(numbers):
            raise TargetError("only a part of the value is in registers")
        return bits >> 8 * offset & (1 << 8 * size) - 1

    return load
