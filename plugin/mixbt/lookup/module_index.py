"""All that one module's files say of its code. Each table is opened when it is first needed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from mixbt.formats import tables
from mixbt.formats.dwarf import call_frame_rows
from mixbt.formats.dwarf.call_frames import DEBUG_FRAME, EH_FRAME, CallFrames, Fde
from mixbt.formats.elf.file import Elf
from mixbt.formats.elf.symbols import Symbol, SymbolTable, symbol_at
from mixbt.lookup.debug_files import DebugFiles, embedded_symbols, has_debug_info
from mixbt.lookup.demangle import bare_name, demangle, why_mangled
from mixbt.model.errors import TargetError
from mixbt.model.frames import NATIVE, Site
from mixbt.model.rules import UNDEFINED, Location, UnwindRule
from mixbt.model.search import bisect_right
from mixbt.model.stack_maps import StackMap
from mixbt.process.target import Target

if TYPE_CHECKING:
    from mixbt.formats.dwarf.functions import DebugInfo, Scope
    from mixbt.formats.elf.exidx import ExceptionIndex
    from mixbt.formats.llvm_stack_maps import LlvmStackMaps
    from mixbt.formats.sframe import SFrame

GO = "Go's .debug_frame"
"""The source of the entries that Go's linker writes, which say less than a rule needs."""
_GO_DATA_ALIGNMENT = -4  # cmd/link/internal/ld/dwarf.go
_Result = TypeVar("_Result")


class ModuleIndex:
    """Addresses are link addresses. A damaged table is reported once, and counts as absent."""

    def __init__(
        self, target: Target, elf: Elf, path: str, debug_files: DebugFiles, *, fills_gaps: bool = True
    ) -> None:
        """`fills_gaps` is as for a LineTable."""
        self._fills_gaps = fills_gaps
        self._target = target
        self._elf = elf
        self._path = path
        self._debug_files = debug_files
        self._reported: set[str] = set()
        self._rows: dict[int, list[tuple[int, UnwindRule]]] = {}

    def unwind_entry(self, address: int) -> Fde | UnwindRule | None:
        """A DWARF entry, whose program has yet to be run, or else the rule of ARM's table or SFrame."""
        for frames in self._call_frames():
            fde = self._checked(frames.source, frames.find, address)
            if fde is not None:
                return fde._replace(source=GO) if self._is_go(fde) else fde
        if self._exidx:
            return self._checked(".ARM.exidx", self._exidx.rule_at, address)
        rule = self._checked(".sframe", self._sframe.rule_at, address) if self._sframe else None
        if rule is None:
            return None
        # SFrame does not say where the other callee-saved registers went.
        arch = self._target.arch
        lost = tuple((number, Location(UNDEFINED)) for number in arch.callee_saved if number != arch.fp)
        return rule._replace(saved=rule.saved + lost)

    def function_bounds(self, address: int) -> range | None:
        entry = self.unwind_entry(address)
        if isinstance(entry, Fde):
            return range(entry.start, entry.end)
        if self._exidx:
            return self._exidx.bounds(address) if entry else None
        function = self._sframe.function_at(address) if self._sframe else None
        return function and range(function.start, function.start + function.size)

    def dwarf_rule(self, fde: Fde, address: int) -> UnwindRule | None:
        rows = self._rows.get(fde.start)
        if rows is None:
            rows = self._rows[fde.start] = call_frame_rows.rows(fde, self._target.arch)
        index = bisect_right(rows, address, key=lambda row: row[0])
        return rows[index - 1][1] if index else None

    def symbol(self, address: int) -> Symbol | None:
        symbol = self._checked("symbol table", symbol_at, self._symbol_tables, address)
        if symbol is None or symbol.size:
            return symbol
        # A symbol without a size reaches no further than its section.
        sections = (section for section in self._elf.sections if section.address)
        inside = any(each.address <= symbol.start <= address < each.address + each.size for each in sections)
        return symbol if inside else None

    def scopes(self, address: int) -> list[Scope]:
        info = self._debug_info
        return (info and self._checked("debug information", info.scopes, address)) or []

    def sites(self, address: int) -> list[Site]:
        """The functions inlined at the address, innermost first, and then the function itself."""
        sites = [
            Site(NATIVE, "inlined", bare_name(name) if name else "", file, line)
            for name, file, line in self.scopes(address)
        ]
        outermost = sites.pop() if sites else Site(NATIVE, NATIVE, "")
        name = outermost.function
        if not name and (symbol := self.symbol(address)):
            name = demangle(symbol.name)
        if name and name[0] == "_" and (problem := why_mangled(name)):
            self._target.report(problem)
        return [*sites, outermost._replace(function=name, kind=NATIVE)]

    def stack_map(self, address: int) -> StackMap | None:
        return self._stack_maps.stack_map_at(address) if self._stack_maps else None

    def _is_go(self, fde: Fde) -> bool:
        """The C code in the same file has entries of its own."""
        looks_like_go = fde.source == DEBUG_FRAME and fde.cie.data_alignment == _GO_DATA_ALIGNMENT
        return looks_like_go and self._elf.section(".go.buildinfo") is not None

    def _call_frames(self) -> Iterator[CallFrames]:
        if self._eh_frame:
            yield self._eh_frame
        if self._debug_frame:
            yield self._debug_frame

    @cached_property
    def _debug_file(self) -> Elf | None:
        return self._checked(".gnu_debuglink", self._debug_files.separate, self._elf, self._path)

    @cached_property
    def _debug_info(self) -> DebugInfo | None:
        elf = self._elf if has_debug_info(self._elf) else self._debug_file
        if (damaged := elf or self._elf).has_lost_sections:
            self._target.report(
                f"the section table of {damaged.path} is damaged, so its debug information is lost"
            )
        if elf is None:
            return None
        from mixbt.formats.dwarf.functions import DebugInfo
        from mixbt.formats.dwarf.units import DebugFile

        files = self._debug_files
        return DebugInfo(
            DebugFile(elf, lambda: files.supplement(elf)),
            lambda unit: files.completed(unit, self._elf),
            self._fills_gaps,
        )

    @cached_property
    def _eh_frame(self) -> CallFrames | None:
        return self._checked(EH_FRAME, tables.open_eh_frame, self._elf)

    @cached_property
    def _debug_frame(self) -> CallFrames | None:
        elf = self._elf if self._elf.section(DEBUG_FRAME) else self._debug_file
        return self._checked(DEBUG_FRAME, tables.open_debug_frame, elf) if elf else None

    @cached_property
    def _exidx(self) -> ExceptionIndex | None:
        return tables.open_exidx(self._elf)

    @cached_property
    def _sframe(self) -> SFrame | None:
        return self._checked(".sframe", tables.open_sframe, self._elf)

    @cached_property
    def _stack_maps(self) -> LlvmStackMaps | None:
        return self._checked(".llvm_stackmaps", tables.open_llvm_stack_maps, self._elf)

    @cached_property
    def _symbol_tables(self) -> list[SymbolTable]:
        files = [self._elf]
        if self._elf.section(".symtab") is None:
            fuller = self._debug_file or self._checked(".gnu_debugdata", embedded_symbols, self._elf)
            files += [fuller] if fuller else []
        return (
            self._checked("symbol table", lambda: [t for elf in files for t in SymbolTable.all_of(elf)]) or []
        )

    def _checked(self, what: str, read: Callable[..., _Result], *arguments: object) -> _Result | None:
        try:
            return read(*arguments)
        except TargetError as error:
            if what not in self._reported:
                self._reported.add(what)
                self._target.report(f"the {what} of {self._path} cannot be used: {error}")
            return None
