"""All that follows from a pc alone. It is worked out once, since every frame of every walk needs it."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from mixbt.formats.dotnet.debug_info import DebugInfo
from mixbt.lookup.index import Lookup
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.model.frames import STUB, Site
from mixbt.model.rules import UnwindRule
from mixbt.process.target import Target
from mixbt.runtimes.clr.code.assemblies import base_name
from mixbt.runtimes.clr.code.code_map import Body, CodeMap, ColdCodeError, Stub
from mixbt.runtimes.clr.code.machine import machine_for
from mixbt.runtimes.clr.heap.type_system import CANON, Method, TypeSystem
from mixbt.runtimes.clr.layout.discovery import Layout

NAME = "clr"
DOUBLE_MAPPED = "/memfd:doublemapper"
"""Holds the JIT's code and the runtime's types, unless DOTNET_EnableWriteXorExecute is 0."""

_FIRST_PACKED_BOUNDS = 10
UNKNOWN_METHOD = "<unknown method>"


class Code(NamedTuple):
    """A position in a method's code."""

    body: Body
    offset: int
    """Of the pc, from the start of the method."""
    interrupted: bool
    frame_is_whole: bool
    method: Method | None
    debug_info: DebugInfo | None
    il_offset: int | None


class Place:
    def __init__(
        self, site: Site, rule: UnwindRule, code: Code | None = None, note: str | None = None
    ) -> None:
        self.site = site
        self.rule = rule
        self.code = code
        self.note = note
        self.is_shared = CANON in site.function
        self.details: object = None
        """What `contents` has worked out for this place."""


class Places:
    def __init__(self, target: Target, lookup: Lookup, layout: Layout) -> None:
        self._lookup = lookup
        self.target = target
        self.layout = layout
        self.machine = machine_for(target.arch, target.memory)
        self.code_map = CodeMap(target.memory, layout, self.machine)
        self.types = TypeSystem(target, layout)
        self.lasting: dict[int, Place | None] = {}
        """For the process, by pc, which is negated if the frame was interrupted. None is native code."""
        # Code that can be freed, and addresses that may yet become code.
        self._passing: dict[int, Place | None] = target.stop_cache()

    def at(self, pc: int, interrupted: bool) -> Place | None:
        key = -pc if interrupted else pc
        for known in (self.lasting, self._passing):
            if key in known:
                return known[key]
        address = pc if interrupted else pc - 1
        if module := self.target.module_at(address):
            if self.lacks_unwind_data(address):
                return None
            self.lasting[key] = self._hijack_stub(address) if module is self.layout.module else None
            return self.lasting[key]
        try:
            found = self.code_map.find(address)
            place = found and self._new_place(found, pc, interrupted)
        except TargetError as error:
            raise TargetError(self._explain(error, address)) from None
        is_dynamic = place and place.code and not (place.code.method and place.code.method.row)
        (self._passing if found is None or found.collectible or is_dynamic else self.lasting)[key] = place
        return place

    def is_return_address(self, address: int) -> bool:
        """Whether it follows a call in managed code."""
        try:
            return self.at(address, False) is not None and self.machine.follows_call(address)
        except TargetError:
            return False

    def lacks_unwind_data(self, address: int) -> bool:
        """Whether this is such code in the runtime's own library. Its write barriers are."""
        library = self.layout.module
        try:
            return library.covers(address) and bool(library.file) and not self._lookup.unwind_source(address)
        except TargetError:
            return False

    def _hijack_stub(self, address: int) -> Place | None:
        try:
            function = self._lookup.function_bounds(address)
            is_stub = function and self.machine.is_hijack_stub(function.start)
            rule = self._lookup.unwind_rule(address) if is_stub else None
        except TargetError:
            return None
        if rule is None:
            return None
        cfa = rule.cfa._replace(offset=rule.cfa.offset - WORD)
        saved = tuple((number, place._replace(offset=place.offset + WORD)) for number, place in rule.saved)
        return Place(
            Site(NAME, STUB, "wait for a collection"), rule._replace(cfa=cfa, saved=saved, source=NAME)
        )

    @cached_property
    def _lacks_jit_memory(self) -> bool:
        mapped = [mapping for mapping in self.target.mappings if mapping.path.startswith(DOUBLE_MAPPED)]
        return bool(mapped) and not any(self.target.memory.readable(mapping.start) for mapping in mapped)

    def _explain(self, error: TargetError, address: int) -> str:
        if self.target.live or isinstance(error, ColdCodeError):
            return str(error)
        mapping = self.target.mapping_at(address)
        if self._lacks_jit_memory:
            why = self.target.why_absent("set bit 1 of coredump_filter, as in 0x33, and dump again")
            problem = f"the core lacks the JIT's memory; {why}"
        elif mapping and mapping.path.endswith(".dll"):
            state = (
                "is missing" if isinstance(error, UnreadableMemoryError) else "is damaged or is another build"
            )
            problem = f"{mapping.path} {state}; put the target's copy at the same path under a sysroot"
        else:
            return str(error)
        self.target.report(problem)
        return problem

    def _new_place(self, found: Body | Stub, pc: int, interrupted: bool) -> Place:
        if isinstance(found, Stub):
            return Place(Site(NAME, STUB, found.name), self.machine.stub_rule(pc))
        rule, is_whole = self.machine.rule(found.function, pc, interrupted, found.cold_code)
        code = Code(found, pc - found.start, interrupted, is_whole, None, None, None)
        # With no name, a frame still unwinds.
        try:
            method = self.types.method(found.method_desc)
            site = Site(NAME, STUB if method.is_il_stub else found.kind, method.name)
            code = code._replace(method=method)
            if not method.row:
                return Place(site, rule, code)
            assembly = method.owner.assembly
        except TargetError as error:
            note = f"a method cannot be named: {self._explain(error, pc)}"
            return Place(Site(NAME, found.kind, UNKNOWN_METHOD), rule, code, note)
        site = site._replace(module=assembly.name)
        try:
            code = self._with_il_offset(code)
            if code.il_offset is not None:
                # Code that belongs to no statement counts as the method's start, as in the runtime's traces.
                il_offset = max(0, code.il_offset)
                site = site._replace(offset=f"IL_{il_offset:04x}")
                site = self._with_line(site, method, il_offset)
        except TargetError as error:
            self.target.report(f"the line in {site.function} cannot be read: {error}")
        return Place(site, rule, code)

    def _with_il_offset(self, code: Code) -> Code:
        position = code.body.debug_info()
        if position is None:
            return code
        info = DebugInfo(self.target.memory.read, position, self.layout.major >= _FIRST_PACKED_BOUNDS)
        return code._replace(debug_info=info, il_offset=info.il_offset(code.offset - (not code.interrupted)))

    def _with_line(self, site: Site, method: Method, il_offset: int) -> Site:
        assembly = method.owner.assembly
        pdb = None if assembly.problem else assembly.pdb
        point = pdb.point_at(method.row, il_offset) if pdb else None
        if pdb is None or point is None:
            return site
        path = pdb.document(point.document)
        return site._replace(file=base_name(path), line=point.line, column=point.column, source_path=path)
