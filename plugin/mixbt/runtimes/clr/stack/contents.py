"""What frames hold: variables, generic arguments, GC roots and labelled slots."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from mixbt.formats.dotnet.metadata import METHOD_DEF
from mixbt.languages.dotnet.hoisted import source_variables
from mixbt.lookup.evaluate import locate
from mixbt.model.arch import WORD, Registers
from mixbt.model.errors import TargetError
from mixbt.model.frames import Site
from mixbt.model.log import dropping
from mixbt.model.rules import CFA, Location, stored_at
from mixbt.model.stack_maps import Reference, StackMap
from mixbt.model.values import Slot, Variable
from mixbt.runtimes.clr.code.methods import method_at
from mixbt.runtimes.clr.code.places import NAME, Code, Place, Places
from mixbt.runtimes.clr.code.variables import Local, Planner, Standing, read_locals
from mixbt.runtimes.clr.heap.values import Values
from mixbt.runtimes.clr.stack.unwound import UnwoundFrames
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.common.slots import labelled_words, word_at

if TYPE_CHECKING:
    from mixbt.formats.dotnet.gc_info import GcInfo

MAX_SLOTS = 65536

_INTERIOR, _UNTRACKED = "interior", "untracked"


class _Details:
    """The variables and roots at one place in a method. Each part is worked out on first use."""

    def __init__(self, contents: Contents, code: Code) -> None:
        self._contents = contents
        self._machine = contents.places.machine
        self._code = code

    @cached_property
    def arguments(self) -> list[Local]:
        return self._planner.arguments() if self._planner else []

    @cached_property
    def locals(self) -> list[Local]:
        return self._planner.locals() if self._planner else []

    @cached_property
    def hoisted_in_scope(self) -> set[int]:
        return self._planner.hoisted_in_scope() if self._planner else set()

    @cached_property
    def gc_info(self) -> GcInfo:
        from mixbt.formats.dotnet.gc_info import GcInfo

        places = self._contents.places
        version = places.layout.gc_info_version
        return GcInfo(places.target.memory.read, self._code.body.gc_info(), version, self._machine.arch)

    @cached_property
    def context(self) -> Location | None:
        """Where shared generic code keeps the word that tells its instantiation."""
        info, code = self.gc_info, self._code
        if not info.context_kind or code.offset < info.prologue_size or not code.frame_is_whole:
            return None
        if info.version >= 4:
            return stored_at(self._base_register, info.context_offset)
        # The slot is relative to the caller of the main body, which a funclet does not know.
        return stored_at(CFA, info.context_offset) if code.body.function.start == code.body.start else None

    @cached_property
    def references(self) -> tuple[Reference, ...] | None:
        from mixbt.formats.dotnet import gc_info

        code, machine = self._code, self._machine
        live = self.gc_info.live_slots(code.offset, not code.interrupted) if code.frame_is_whole else None
        if live is None:
            return None
        bases = {gc_info.CALLER_SP: CFA, gc_info.SP: machine.arch.sp}
        words = {gc_info.INTERIOR: _INTERIOR, gc_info.PINNED: "pinned", gc_info.UNTRACKED: _UNTRACKED}
        references = []
        for base, offset, flags in live:
            note = " ".join(word for flag, word in words.items() if flags & flag)
            if base != gc_info.IN_REGISTER:
                references.append(
                    Reference(stored_at(bases.get(base, self._base_register), offset), note=note)
                )
            elif code.interrupted or self._register(offset) in machine.arch.callee_saved:
                references.append(Reference(Location(self._register(offset)), note=note))
        return tuple(references)

    @cached_property
    def _planner(self) -> Planner | None:
        method = self._code.method
        if method is None or not method.row or not method.owner.assembly.has_row(METHOD_DEF, method.row):
            return None
        return Planner(self._contents.values, self._machine, self._code, method, self)

    @on_error(None)
    def root_locations(self) -> dict[Location, bool] | None:
        references = self.references
        return None if references is None else {each.location: _UNTRACKED in each.note for each in references}

    @on_error(True)
    def lists_calls(self) -> bool:
        return self.gc_info.lists_calls

    @property
    def _base_register(self) -> int:
        number = self.gc_info.base_register
        return self._machine.arch.sp if number is None else self._register(number)

    def _register(self, number: int) -> int:
        if number >= len(self._machine.registers):
            raise TargetError(f"a method's GC info names register {number}")
        return self._machine.registers[number]


class Contents:
    def __init__(self, places: Places, unwound: UnwoundFrames) -> None:
        self.places = places
        self._unwound = unwound
        self.values = Values(places.target, places.types)
        self._memory = places.target.memory
        self._target = places.target

    def arguments(self, place: Place, registers: Registers) -> Sequence[Variable]:
        details = self._details(place)
        return self._read(details.arguments, place, registers) if details else ()

    def local_variables(self, place: Place, registers: Registers) -> Sequence[Variable]:
        details = self._details(place)
        if details is None:
            return ()
        variables = self._read(details.locals, place, registers)
        return source_variables(self.arguments(place, registers), variables, details.hoisted_in_scope)

    def exact_site(self, place: Place, registers: Registers) -> Site:
        """The site, with the true generic arguments in place of System.__Canon where the frame tells them."""
        with dropping(TargetError):
            is_method, context = self._generic_context(place, registers)
            if context:
                return self._instantiated(place, is_method, context)
        return place.site

    def stack_map_at(self, address: int) -> StackMap | None:
        for interrupted in (False, True):
            place = self.places.at(address, interrupted)
            details = place and self._details(place)
            is_possible = interrupted or self.places.is_return_address(address)
            if place and details and is_possible and details.references is not None:
                return StackMap(address, NAME, details.references, saved=place.rule.saved)
        return None

    def roots(self, place: Place, registers: Registers) -> Sequence[Slot]:
        details = self._details(place)
        if details is None:
            return ()
        if details.references is None:
            raise TargetError("the collector cannot stop at this instruction, so no references are recorded")
        names = dict(self._variable_places(details, registers))
        standing = self._standing(place, registers)
        roots = []
        for location, _, note in details.references:
            if not standing.updates(_UNTRACKED in note):
                continue
            where = self._where(location, place, registers)
            word = word_at(self._memory, where) if isinstance(where, int) else registers.get(location.base)
            value = None if word is None or _INTERIOR in note else self.values.object_at(word)
            label = ", ".join(filter(None, (names.get(where, "reference"), note)))
            roots.append(Slot(where, word, label, value))
        return roots

    def slots(self, place: Place, registers: Registers) -> Sequence[Slot]:
        sp = registers[self.places.machine.arch.sp]
        return labelled_words(
            self._memory,
            sp,
            self._cfa(place, registers),
            self._labels(place, registers),
            "temporary",
            MAX_SLOTS,
        )

    def _read(self, plan: list[Local], place: Place, registers: Registers) -> list[Variable]:
        return (
            read_locals(plan, registers, self.values.load, self._standing(place, registers)) if plan else []
        )

    def _standing(self, place: Place, registers: Registers) -> Standing:
        standing = Standing.RUNNING
        for thrower, handler in self._unwound.all():
            sp = registers[self.places.machine.arch.sp]
            if sp == handler:
                standing = Standing.HANDLING
            elif sp < handler and thrower < self._cfa(place, registers):
                return Standing.UNWOUND
        return standing

    def _labels(self, place: Place, registers: Registers) -> Iterator[Slot]:
        """The words of the frame whose use is known, with the more telling labels last."""
        rule, register_names = place.rule, self.places.machine.arch.register_names
        if details := self._details(place):
            if details.references:
                yield from self.roots(place, registers)
            if details.context:
                yield Slot(self._where(details.context, place, registers), None, "generic context")
            by_word: dict[int, list[tuple[Local, int]]] = {}
            for local in (*details.arguments, *details.locals):
                if local.base in registers:
                    start = registers[local.base] + local.offset
                    for word in range(
                        start & -WORD, start + min(local.shape.size or 1, WORD * MAX_SLOTS), WORD
                    ):
                        by_word.setdefault(word, []).append((local, start))
            for word, sharers in by_word.items():
                names = [
                    local.name + (f"+{word - start}" if word > start else "") for local, start in sharers
                ]
                is_alone = len(sharers) == 1 and word <= sharers[0][1]
                value = self._read([sharers[0][0]], place, registers)[0].value if is_alone else None
                yield Slot(word, None, ", ".join(names), value)
        for number, location in rule.saved:
            yield Slot(self._where(location, place, registers), None, f"saved {register_names[number]}")
        if rule.return_address:
            yield Slot(self._where(rule.return_address, place, registers), None, "return address")

    def _variable_places(self, details: _Details, registers: Registers) -> Iterator[tuple[int | str, str]]:
        for local in (*details.arguments, *details.locals):
            if local.base in registers:
                yield registers[local.base] + local.offset, local.name
            for number in local.held_in:
                yield self.places.machine.arch.register_names[number], local.name

    def _generic_context(self, place: Place, registers: Registers) -> tuple[bool, int]:
        """Whether it is a MethodDesc rather than a MethodTable, and its address, or 0."""
        from mixbt.formats.dotnet.gc_info import CONTEXT_METHOD, CONTEXT_THIS

        details = self._details(place)
        if details is None or place.code is None or place.code.method is None:
            return False, 0
        if details.context:
            kind = details.gc_info.context_kind
            if kind == CONTEXT_THIS and self._standing(place, registers) is Standing.UNWOUND:
                return False, 0
            word = locate(details.context, registers, self._cfa(place, registers), self._memory, 0)
            if kind == CONTEXT_THIS:
                return False, self.places.types.type_of(word).handle
            return kind == CONTEXT_METHOD, word
        if details.arguments and details.arguments[0].name == "this":
            this = self._read(details.arguments[:1], place, registers)[0].value
            if address := getattr(this, "address", None):
                return False, self.places.types.type_of(address).handle
        return False, 0

    @per_stop
    def _instantiated(self, place: Place, is_method: bool, context: int) -> Site:
        types = self.places.types
        shared = place.code and place.code.method
        if shared:
            exact = method_at(types, context) if is_method else shared._replace(owner=types.type(context))
            for owner in exact.owner.ancestry() if exact.row == shared.row else ():
                if (owner.module, owner.row) == (shared.owner.module, shared.owner.row):
                    return place.site._replace(function=exact._replace(owner=owner).name)
        raise TargetError("the generic context belongs to another method")

    def _details(self, place: Place) -> _Details | None:
        details = place.details
        if isinstance(details, _Details):
            return details
        if place.code is None:
            return None
        details = place.details = _Details(self, place.code)
        return details

    def _cfa(self, place: Place, registers: Registers) -> int:
        return locate(place.rule.cfa, registers, None, self._memory, 0)

    def _where(self, location: Location, place: Place, registers: Registers) -> int | str:
        if not location.load:
            return self.places.machine.arch.register_names[location.base]
        return locate(location._replace(load=False), registers, self._cfa(place, registers), self._memory, 0)
