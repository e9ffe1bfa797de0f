"""Where a method keeps its arguments and locals at one pc, and what their types are."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mixbt.formats.dotnet import debug_info, signatures
from mixbt.formats.dotnet.debug_info import PROLOG, Home
from mixbt.model.arch import WORD, Registers
from mixbt.model.errors import TargetError
from mixbt.model.rules import Location, stored_at
from mixbt.model.values import Variable
from mixbt.runtimes.clr.code.machine import Machine
from mixbt.runtimes.clr.code.places import Code
from mixbt.runtimes.clr.heap.loaded_types import Scope
from mixbt.runtimes.clr.heap.type_system import Method
from mixbt.runtimes.clr.heap.values import Load, Shape, Values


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
    def __init__(
        self,
        values: Values,
        machine: Machine,
        code: Code,
        method: Method,
        is_root: Callable[[Location], bool],
    ) -> None:
        self._is_root = is_root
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
        first = self._signature.has_this + len(self._signature.parameters)
        homes = dict(self._homes())
        if assembly.pdb:
            names = assembly.pdb.local_names(row, max(0, self._code.il_offset or 0))
        else:
            names = {slot: f"slot{slot}" for slot in range(len(types)) if first + slot in homes}
        return [
            self._settle(name, self._values.shape(types[slot], self._scope), homes.get(first + slot))
            for slot, name in sorted(names.items())
            if slot < len(types)
        ]

    def hoisted_in_scope(self) -> set[int]:
        pdb = self._assembly.pdb
        return pdb.hoisted_in_scope(self._method.row, max(0, self._code.il_offset or 0)) if pdb else set()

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
        local = home and self._at_home(name, shape, home)
        if home is None or local is None:
            return Local(name, shape)
        # A collection during a call does not update a reference that dies with the call.
        if local.shape.is_reference and home.end <= self._code.offset:
            place = Location(local.held_in[0]) if local.base is None else stored_at(local.base, local.offset)
            if not self._is_root(place):
                return Local(name, shape)
        return local

    def _at_home(self, name: str, shape: Shape, home: Home) -> Local | None:
        code, registers, arch = self._code, self._machine.registers, self._machine.arch
        if home.kind in (debug_info.REGISTER_BYREF, debug_info.STACK_BYREF):
            shape = self._values.by_reference(shape)
        if home.kind in (debug_info.STACK, debug_info.STACK_BYREF):
            # Past the processor's registers comes REGNUM_AMBIENT_SP.
            base = registers[home.register] if home.register < len(registers) else arch.sp
            return Local(name, shape, base, home.operand) if code.frame_is_whole else None
        if home.kind not in (debug_info.REGISTER, debug_info.REGISTER_BYREF, debug_info.REGISTER_PAIR):
            return None
        numbers = (home.register, home.operand) if home.kind == debug_info.REGISTER_PAIR else (home.register,)
        if max(numbers) >= len(registers) or (shape.size or 0) > WORD * len(numbers):
            return None
        held_in = tuple(registers[number] for number in numbers)
        survives = code.interrupted or set(held_in) <= set(arch.callee_saved)
        return Local(name, shape, held_in=held_in) if survives else None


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
