"""All that follows from a pc alone. It is worked out once, since every frame of every walk needs it."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from mixbt.formats.dotnet.debug_info import EPILOG, NO_MAPPING, PROLOG, DebugInfo
from mixbt.formats.dotnet.il import has_throw
from mixbt.formats.dotnet.portable_pdb import PortablePdb, SequencePoint
from mixbt.lookup.index import Lookup
from mixbt.model.arch import AARCH64, WORD, X86_64
from mixbt.model.errors import CutOffError, TargetError, UnreadableMemoryError
from mixbt.model.frames import STUB, Site
from mixbt.model.gaps import Note
from mixbt.model.rules import UnwindRule
from mixbt.process.target import Target
from mixbt.runtimes.clr.code.code_map import FIRST_PACKED_BOUNDS, Body, CodeMap, ColdCodeError, Stub
from mixbt.runtimes.clr.code.machine import Machine
from mixbt.runtimes.clr.code.machines import machine_for
from mixbt.runtimes.clr.code.methods import Method, method_at
from mixbt.runtimes.clr.heap.type_system import CANON, TypeSystem
from mixbt.runtimes.clr.layout.assemblies import USE_A_SYSROOT, base_name
from mixbt.runtimes.clr.layout.discovery import Layout
from mixbt.runtimes.clr.layout.offsets import MismatchError
from mixbt.runtimes.common.fallbacks import on_error

NAME = "clr"
DOUBLE_MAPPED = "/memfd:doublemapper"
"""Holds the JIT's code and the runtime's types, unless DOTNET_EnableWriteXorExecute is 0."""

_TRAPS = {X86_64.name: b"\xcc", AARCH64.name: bytes.fromhex("00003ed4")}  # int3; brk #0xf000
UNKNOWN_METHOD = "<unknown method>"
_HIJACK_SITE = Site(NAME, STUB, "wait for a collection")
_CALLS_FINALLY = "no line: the JIT's debug info does not say where the try block was left"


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

    @property
    def function(self) -> range:
        """The offsets of the main body or the funclet that it is in."""
        body = self.body
        return range(body.function.start - body.start, body.function.end - body.start)

    def variables_fixed_in_frame(self, machine: Machine) -> int:
        """How many variables have a fixed place in the frame.

        It is 0 unless they are kept as unoptimised code keeps them.
        """
        frame_register = machine.registers.index(machine.arch.fp)
        return self.debug_info.variables_fixed_in_frame(frame_register) if self.debug_info else 0


class Place:
    def __init__(
        self, site: Site, rule: UnwindRule, code: Code | None = None, note: Note | None = None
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
        self.hijack_entry = Place(_HIJACK_SITE, self.machine.leaf_rule)
        """The stub's address in place of a return address. Only the thread's record has the true one."""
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
            if module is not self.layout.module:
                self.lasting[key] = None
            elif self.machine.starts_hijack_stub(pc):
                self.lasting[key] = self.hijack_entry
            else:
                self.lasting[key] = self._hijack_stub(address)
            return self.lasting[key]
        try:
            found = self.code_map.find(address)
            place = found and self._new_place(found, pc, interrupted)
        except MismatchError:
            raise
        except TargetError as error:
            raise self._explain(error, address) from None
        is_dynamic = place and place.code and not (place.code.method and place.code.method.row)
        (self._passing if found is None or found.collectible or is_dynamic else self.lasting)[key] = place
        return place

    @on_error(False)
    def is_return_address(self, address: int) -> bool:
        """Whether it follows a call in managed code."""
        from mixbt.lookup.run_ahead import Runner

        return self.at(address, interrupted=False) is not None and Runner(self.target).follows_call(address)

    def may_throw(self, code: Code) -> bool:
        """Whether a call may be a throw: a trap follows it, or its statement has one."""
        if self._never_returns(code):
            return True
        if not (code.method and code.method.row and code.debug_info):
            return False
        start = max(0, code.il_offset or 0)
        end = min((mark for _, mark in code.debug_info.bounds() if mark > start), default=None)
        return has_throw(code.method.il_code()[start:end])

    @on_error(False)
    def lacks_unwind_data(self, address: int) -> bool:
        """Whether this is such code in the runtime's own library. Its write barriers are."""
        library = self.layout.module
        return library.covers(address) and bool(library.file) and not self._lookup.unwind_source(address)

    def _never_returns(self, code: Code) -> bool:
        trap = _TRAPS[self.target.arch.name]
        return self.target.memory.read(code.body.start + code.offset, len(trap)) == trap

    @on_error(None)
    def _hijack_stub(self, address: int) -> Place | None:
        function = self._lookup.function_bounds(address)
        is_stub = function and self.machine.is_hijack_stub(function.start)
        rule = self._lookup.unwind_rule(address) if is_stub else None
        if rule is None:
            return None
        cfa = rule.cfa._replace(offset=rule.cfa.offset - WORD)
        saved = tuple((number, place._replace(offset=place.offset + WORD)) for number, place in rule.saved)
        return Place(_HIJACK_SITE, rule._replace(cfa=cfa, saved=saved, source=NAME))

    @cached_property
    def _lacks_jit_memory(self) -> bool:
        mapped = [mapping for mapping in self.target.mappings if mapping.path.startswith(DOUBLE_MAPPED)]
        return bool(mapped) and not any(self.target.memory.readable(mapping.start) for mapping in mapped)

    def _explain(self, error: TargetError, address: int) -> TargetError:
        """The error to show for a failed read of the code's records: its likely cause, or else itself."""
        if self.target.live or isinstance(error, (ColdCodeError, CutOffError, MismatchError)):
            return TargetError(error.cause, error.remedy)
        mapping = self.target.mapping_at(address)
        if self._lacks_jit_memory:
            why = self.target.why_absent("set bit 1 of coredump_filter, as in 0x33, and dump again")
            problem = TargetError("the core lacks the JIT's memory", why)
        elif mapping and mapping.path.endswith(".dll"):
            if self._is_outside_file(error, mapping.path):
                return TargetError(
                    f"the core lacks the runtime's record of this code in {base_name(mapping.path)}"
                )
            state = "is damaged or is another build" if self.target.find_file(mapping.path) else "is missing"
            problem = TargetError(f"{mapping.path} {state}", USE_A_SYSROOT)
        else:
            return TargetError(error.cause, error.remedy)
        self.target.report(str(problem))
        return problem

    def _is_outside_file(self, error: TargetError, path: str) -> bool:
        """Whether the error is about memory that the file would not have supplied."""
        if not isinstance(error, UnreadableMemoryError):
            return False
        lacking = self.target.mapping_at(error.address)
        return lacking is None or lacking.path != path

    def _new_place(self, found: Body | Stub, pc: int, interrupted: bool) -> Place:
        if isinstance(found, Stub):
            return Place(Site(NAME, STUB, found.name), self.machine.stub_rule(pc))
        rule, is_whole = self.machine.rule(found.function, pc, interrupted, found.cold_code)
        code = Code(found, pc - found.start, interrupted, is_whole, None, None, None)
        # With no name, a frame still unwinds.
        try:
            method = method_at(self.types, found.method_desc)
            site = Site(NAME, STUB if method.is_il_stub else found.kind, method.name)
            code = code._replace(method=method)
            if not method.row:
                return Place(site, rule, code)
            assembly = method.owner.assembly
        except TargetError as error:
            note = Note.of(self._explain(error, pc), "a method cannot be named")
            return Place(Site(NAME, found.kind, UNKNOWN_METHOD), rule, code, note)
        site = site._replace(module=assembly.name)
        try:
            code = self._with_il_offset(code)
            if code.il_offset is not None:
                # Code that belongs to no statement counts as the method's start, as in the runtime's traces.
                il_offset = max(0, code.il_offset)
                site = site._replace(offset=f"IL_{il_offset:04x}")
                site = self._with_line(site, code, method)
            # Those traces have no frame for the call of a finally block.
            if code.il_offset == NO_MAPPING and self._calls_own_block(code):
                site = site._replace(line=None, column=None, offset=None, uncertain=_CALLS_FINALLY)
        except TargetError as error:
            self.target.report(f"the line in {site.function} cannot be read: {error}")
        return Place(site, rule, code)

    @on_error(False)
    def _calls_own_block(self, code: Code) -> bool:
        """Whether the frame has called a funclet of its own method, which can only be a finally block."""
        if code.interrupted:
            return False
        from mixbt.runtimes.clr.code.statements import direct_callee

        body = code.body
        callee = direct_callee(self.target.memory, self.target.arch, body.start + code.offset)
        if callee is None or callee <= body.start:
            return False
        found = self.code_map.find(callee)
        return isinstance(found, Body) and found.start == body.start

    def _with_il_offset(self, code: Code) -> Code:
        position = code.body.debug_info()
        if position is None:
            return code
        info = DebugInfo(self.target.memory.read, position, self.layout.major >= FIRST_PACKED_BOUNDS)
        return code._replace(debug_info=info, il_offset=info.il_offset(code.offset - (not code.interrupted)))

    def _with_line(self, site: Site, code: Code, method: Method) -> Site:
        assembly = method.owner.assembly
        if assembly.is_edited:
            return site._replace(
                uncertain=f"no line: hot reload has changed {base_name(assembly.name)} since its PDB was made"
            )
        if code.debug_info and not assembly.problem:
            assembly.check_code(method.row, code.debug_info)
        pdb = None if assembly.problem else assembly.pdb
        if pdb is None or not (point := pdb.point_at(method.row, max(0, code.il_offset or 0))):
            return site
        if code.interrupted:
            possible = self._possible_statements(code, method, pdb)
        elif code.il_offset == NO_MAPPING and self._never_returns(code):
            possible = self._failed_statements(code, method, pdb)
            site = site._replace(offset=None)
        else:
            # At a call, the line is that of the runtime's own traces.
            possible = [point]
        point = possible[0] if possible else point
        path = pdb.document(point.document)
        site = site._replace(file=base_name(path), source_path=path, source_record=pdb.source(point.document))
        lines = sorted({(each.document, each.line) for each in possible})
        if len(lines) == 1:
            return site._replace(line=point.line, column=point.column if len(possible) == 1 else None)
        if lines and lines[0][0] == lines[-1][0]:
            reason = f"the JIT's debug info does not tell lines {lines[0][1]} to {lines[-1][1]} apart here"
        else:
            reason = "the JIT's debug info does not say which statement this instruction belongs to"
        return site._replace(offset=None, uncertain=f"no line: {reason}")

    def _failed_statements(self, code: Code, method: Method, pdb: PortablePdb) -> list[SequencePoint]:
        """The statements whose failed checks lead to this call, which throws. Empty if it can be any.

        A method's checks of bounds or for overflow share such a call, and it belongs to no statement.
        """
        from mixbt.runtimes.clr.code.statements import branches_to_call

        found: list[SequencePoint] = []
        target, info = self.target, code.debug_info
        for offset in branches_to_call(
            target.memory, target.arch, code.body.start, code.function, code.offset
        ):
            il_offset = info.il_offset(offset) if info else None
            check = code._replace(offset=offset, interrupted=True, il_offset=il_offset)
            if not (possible := self._possible_statements(check, method, pdb)):
                return []
            found += possible
        return list(dict.fromkeys(found))

    def _is_entered_midway(self, body: Body) -> bool:
        """Whether this is code for on-stack replacement, which begins with a frame already there."""
        rule, _ = self.machine.rule(body.function, body.start, False, body.cold_code)
        return rule.cfa != self.machine.leaf_rule.cfa

    def _possible_statements(self, code: Code, method: Method, pdb: PortablePdb) -> list[SequencePoint]:
        """The statements that an interrupted instruction can belong to. Empty if it can be any."""
        from mixbt.runtimes.clr.code import statements

        points = list(pdb.points(method.row))
        if code.debug_info is None or len({(point.document, point.line) for point in points}) == 1:
            return points
        body, function, bounds = code.body, code.function, list(code.debug_info.bounds())
        stretch = statements.stretch_at(bounds, code.offset, function)
        if stretch.il_offset == PROLOG and (function.start or self._is_entered_midway(body)):
            # A catch or finally block has a prologue too, which does not say where it is in the IL.
            return []
        if stretch.il_offset == PROLOG and not code.frame_is_whole:
            return points[:1]
        if code.variables_fixed_in_frame(self.machine):
            marks = {il_offset for _, il_offset in bounds}
            # Unoptimised code is in the order of the IL, so an epilogue is that of the statement before it.
            il_offset = (code.il_offset or 0) if stretch.il_offset == EPILOG else stretch.il_offset
            return list(statements.statements_after(points, marks, il_offset))
        marks = statements.binding_marks(bounds, points, method, stretch)
        found = statements.statements_after(points, marks, stretch.il_offset)
        memory, arch = self.target.memory, self.target.arch
        if not found or statements.may_be_foreign(memory, arch, body.start, function, stretch, code.offset):
            return []
        il, own = method.il_code(), [bound for bound in bounds if bound[0] in function]
        merged = statements.statements_merged_into(found, points, marks, il, stretch.il_offset)
        return list(
            dict.fromkeys([*found, *merged, *statements.statements_put_off(found[0], points, own, il)])
        )
