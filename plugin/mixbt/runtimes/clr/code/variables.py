"""Where a method keeps its arguments and locals at one pc, and what their types are."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, Protocol

from mixbt.formats.dotnet import debug_info, signatures
from mixbt.formats.dotnet.debug_info import EPILOG, NO_MAPPING, PROLOG, Home
from mixbt.formats.dotnet.il import Assignments, changeable_arguments, field_reads, reachable
from mixbt.languages.dotnet.hoisted import hoisted_number
from mixbt.model.arch import WORD, Registers
from mixbt.model.errors import TargetError, UnavailableError
from mixbt.model.rules import Location
from mixbt.model.values import Unavailable, Value, Variable, unreadable
from mixbt.runtimes.clr.code.frame_stores import follows_store_to_frame
from mixbt.runtimes.clr.code.machine import Machine
from mixbt.runtimes.clr.code.methods import Method
from mixbt.runtimes.clr.code.places import Code
from mixbt.runtimes.clr.heap.loaded_types import Scope
from mixbt.runtimes.clr.heap.values import Load, Shape, Values

_MAX_FOLLOWED = 8
_IN_FLOAT_REGISTER = Unavailable("in a floating-point register")
_REGISTER_LOST = Unavailable("register not saved")


class Standing(Enum):
    """How much of a frame the collector keeps up to date."""

    RUNNING = auto()
    HANDLING = auto()
    """An exception has unwound its callees. Only its untracked slots are sure to be updated."""
    UNWOUND = auto()

    def updates(self, is_untracked: bool) -> bool:
        return self is Standing.RUNNING or (self is Standing.HANDLING and is_untracked)


class CollectorView(Protocol):
    """What the GC info says of one place in a method."""

    def root_locations(self) -> dict[Location, bool] | None:
        """Where the references are, and whether each is untracked. None if that is not recorded."""

    def lists_calls(self) -> bool: ...


class Local(NamedTuple):
    """An argument or a local variable."""

    name: str
    shape: Shape
    base: int | None = None
    """The register at an offset from which it is stored."""
    offset: int = 0
    held_in: tuple[int, ...] = ()
    """Otherwise the registers that hold it. With neither, it is lost."""
    roots: dict[int, bool] | None = None
    """The offsets in it of the references that the collector knows of, as in `root_locations`."""
    lost: Unavailable | None = None
    """Why it is lost, unless the compiler has dropped it."""


class Planner:
    def __init__(
        self,
        values: Values,
        machine: Machine,
        code: Code,
        method: Method,
        collector: CollectorView,
    ) -> None:
        self._collector = collector
        self._values = values
        self._machine = machine
        self._code = code
        self._method = method
        self._scope = Scope(method.owner, method.arguments)
        self._assembly = method.owner.assembly
        self._signature = signatures.parse_method(self._assembly.metadata.method_signature(method.row))
        self._argument_count = self._signature.has_this + len(self._signature.parameters)

    def arguments(self) -> list[Local]:
        values, owner = self._values, self._method.owner
        declared = []
        if self._signature.has_this:
            this = values.by_reference(values.shape_of(owner)) if owner.is_value_type else values.reference
            declared.append(("this", this))
        # Hot reload can rename parameters, but cannot change their types.
        names = {} if self._assembly.is_edited else self._assembly.metadata.parameter_names(self._method.row)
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
        if not token or assembly.is_edited:
            return []
        types = signatures.parse_locals(assembly.metadata.locals_signature(token))
        first = self._argument_count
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
        pdb = None if self._assembly.is_edited else self._assembly.pdb
        row = self._method.row
        found = pdb.hoisted_in_scope(row, max(0, self._code.il_offset or 0)) if pdb else set()
        if pdb and found and not self._is_unoptimised:
            # A later variable may share the field, and optimised code may be further on than its mark says.
            for offset, token in field_reads(self._il):
                number = hoisted_number(self._assembly.metadata.field_name(token))
                if number in found and number not in pdb.hoisted_in_scope(row, offset):
                    found.discard(number)
        return found

    def _homes(self) -> Iterator[tuple[int, Home]]:
        code = self._code
        if code.debug_info and (code.frame_is_whole or code.offset == 0):
            offset = code.offset - (not code.interrupted)
            for home in code.debug_info.homes():
                # A prologue moves the arguments about, and their first homes do not follow it.
                is_settled = home.start or code.il_offset != PROLOG or code.offset == 0
                if is_settled and home.start <= offset < home.end:
                    yield home.variable, home

    def _settle(self, name: str, shape: Shape, home: Home | None) -> Local:
        if home and home.kind == debug_info.FLOAT_REGISTER:
            return Local(name, shape, lost=_IN_FLOAT_REGISTER)
        local = home and self._at_home(name, shape, home)
        if home is None or local is None or (shape.is_struct and self._may_be_split(home)):
            return Local(name, shape)
        if self._is_overdue(home.variable) or (local.held_in and self._may_be_in_frame(home)):
            return Local(name, shape)
        if not (local.shape.is_reference or local.shape.is_struct):
            return local
        local = local._replace(roots=self._roots_in(local))
        # A collection during a call does not update a reference that dies with the call.
        is_live = self._code.offset < home.end if local.roots is None else 0 in local.roots
        return local if is_live or local.shape.is_struct else Local(name, shape)

    def _may_be_split(self, home: Home) -> bool:
        """Whether the struct may not be whole at its place in the frame.

        Optimised code may keep a struct's fields elsewhere, and leave old values in the struct's home.
        """
        if self._code.offset == 0 or self._is_unoptimised:
            return False
        is_argument = home.variable < self._argument_count
        return not is_argument or self._assembly.is_edited or home.variable in self._changeable_arguments

    def _may_be_in_frame(self, home: Home) -> bool:
        """Whether the register that is given as its home may only be one that it had earlier."""
        code = self._code
        # The prologue ends where the first homes of the arguments do. Its stores are not assignments.
        if home.start == 0 or code.debug_info is None:
            return False
        if any(first.start == 0 and first.end == home.start for first in code.debug_info.homes()):
            return False
        return follows_store_to_frame(self._values.memory, self._machine.arch, code.body.start + home.start)

    def _is_overdue(self, variable: int) -> bool:
        """Whether the variable's home may still hold an earlier value than the source gives it.

        Optimised code may put off an assignment to the next statement, and compute the value where that uses
        it (jit/forwardsub.cpp). The assignment then has no mark, so it lies after the mark before this one.
        It may also drop an assignment, and go on using the variable in place of a copy of its old value.
        """
        if self._code.offset == 0 or self._is_unoptimised or self._assembly.is_edited:
            return False
        assignments = self._assignments
        if variable not in assignments.reassigned:
            return False
        il, near = self._il, self._nearby_il
        dropped = [offset for offset, assigned in self._needless if assigned == variable]
        if variable in assignments.reassigned_and_used(near):
            return True
        # Handlers follow their try blocks, and only a loop leads back.
        if len(dropped) > _MAX_FOLLOWED or any(
            at <= max(near) or near & reachable(il, at, ()) for at in dropped
        ):
            return True
        is_doubtful = dropped or variable in assignments.reassigned_and_used(range(len(il)))
        return bool(is_doubtful) and self._is_unplaced

    @cached_property
    def _assignments(self) -> Assignments:
        return Assignments(self._il, self._argument_count)

    @cached_property
    def _needless(self) -> list[tuple[int, int]]:
        return list(self._assignments.needless())

    @cached_property
    def _nearby_il(self) -> set[int]:
        """The IL offsets from the mark before this place's own, up to the marks that can follow it."""
        here, il = max(0, self._code.il_offset or 0), self._il
        marks = {mark for _, mark in self._bounds if mark >= 0}
        start = max((mark for mark in marks if mark < here), default=0)
        end = min((mark for mark in marks if mark > here), default=len(il))
        return {*range(start, end), *reachable(il, here, marks)}

    @cached_property
    def _is_unplaced(self) -> bool:
        """Whether the code here may belong to any part of the IL, and not only to what follows its mark."""
        from mixbt.runtimes.clr.code.statements import may_be_foreign, stretch_at

        code, memory, arch = self._code, self._values.memory, self._machine.arch
        offset = code.offset - (not code.interrupted)
        stretch = stretch_at(self._bounds, offset, code.function)
        if stretch.il_offset in (NO_MAPPING, EPILOG) or (stretch.il_offset == PROLOG and code.function.start):
            return True
        return may_be_foreign(memory, arch, code.body.start, code.function, stretch, offset)

    @cached_property
    def _bounds(self) -> list[tuple[int, int]]:
        return list(self._code.debug_info.bounds()) if self._code.debug_info else []

    @cached_property
    def _il(self) -> bytes:
        return self._method.il_code()

    @cached_property
    def _changeable_arguments(self) -> set[int]:
        return changeable_arguments(self._il)

    @cached_property
    def _is_unoptimised(self) -> bool:
        """Whether the method was compiled without optimisation.

        A lone variable may last to the end of optimised code too, but such code lists its calls.
        """
        count = self._code.variables_fixed_in_frame(self._machine)
        return count > 1 or (count == 1 and not self._collector.lists_calls())

    def _roots_in(self, local: Local) -> dict[int, bool] | None:
        roots = self._collector.root_locations()
        if roots is None:
            return None
        if local.base is None:
            places = enumerate(map(Location, local.held_in))
            return {WORD * index: roots[place] for index, place in places if place in roots}
        return {
            place.offset - local.offset: is_untracked
            for place, is_untracked in roots.items()
            if place.load and place.base == local.base
        }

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


def read_locals(plan: list[Local], registers: Registers, load: Load, standing: Standing) -> list[Variable]:
    variables = []
    for local in plan:
        value: Value = local.lost
        try:
            if local.base is not None:
                address = registers[local.base] + local.offset
                value = local.shape.read(_guarded(load, local, address, standing), address)
            elif local.held_in:
                in_registers = _from_registers(local.held_in, registers)
                value = local.shape.read(_guarded(in_registers, local, 0, standing), 0)
        except TargetError as error:
            value = unreadable(error)
        except KeyError:
            value = _REGISTER_LOST
        variables.append(Variable(local.name, value))
    return variables


def _guarded(load: Load, local: Local, start: int, standing: Standing) -> Load:
    """A loader that refuses the references of a variable that the collector does not keep up to date."""
    roots = local.roots
    if standing is Standing.RUNNING and (roots is None or not local.shape.is_struct):
        return load

    def checked(address: int, size: int, is_reference: bool = False) -> int:
        bits = load(address, size)
        if is_reference and bits:
            if not standing.updates(roots is not None and roots.get(address - start, False)):
                raise UnavailableError("may be stale after a throw")
            if roots is not None and address - start not in roots:
                raise UnavailableError("optimized out")
        return bits

    return checked


def _from_registers(numbers: tuple[int, ...], registers: Registers) -> Load:
    bits = sum(registers[number] << 8 * WORD * index for index, number in enumerate(numbers))

    def load(address: int, size: int, is_reference: bool = False) -> int:
        if address + size > WORD * len(numbers):
            raise UnavailableError("optimized out")
        return bits >> 8 * address & (1 << 8 * size) - 1

    return load
