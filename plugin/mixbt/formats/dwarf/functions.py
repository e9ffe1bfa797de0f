"""The function, its inlined callees and the source lines at an address, from a file's DWARF."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from struct import Struct
from typing import NamedTuple

from mixbt.formats.dwarf.forms import read_value
from mixbt.formats.dwarf.lines import LineTable
from mixbt.formats.dwarf.sections import unit_length
from mixbt.formats.dwarf.units import DebugFile, Entry, Unit
from mixbt.formats.reader import ByteReader

_CLASSES = ("DW_TAG_class_type", "DW_TAG_structure_type", "DW_TAG_union_type")
_DIALECTS_OF_C = (0x01, 0x02, 0x0C, 0x1D, 0x2C)
"""DW_LANG_C89, C, C99, C11 and C17, in which no function has a scope in its name."""
MAX_NESTING = 256
_MAX_ORIGINS = 8
_MAX_OVERLAP = 16
_RANGES = {32: Struct("<II"), 64: Struct("<QQ")}
_LARGEST_SEARCHED_WHOLE = 32 << 20

_Span = tuple[int, int, int]
"""Start, offset, end. Of equal claims the highest offset wins: so the last alias of a function, as in GDB.

The offsets of units are negated, since the linker keeps the first copy of an inline function."""


class Scope(NamedTuple):
    name: str | None
    """Mangled, if the file has it so."""
    file: str | None
    line: int | None


class DebugInfo:
    def __init__(
        self,
        file: DebugFile,
        complete: Callable[[Unit], Unit | None] = lambda unit: unit,
        fills_gaps: bool = True,
    ) -> None:
        """`complete` gives the unit that holds another's entries: itself, unless the DWARF is split."""
        self._file = file
        self._complete = complete
        self._fills_gaps = fills_gaps
        self._completed: dict[Unit, Unit | None] = {}
        self._lines: dict[Unit, LineTable | None] = {}
        self._functions: dict[tuple[Unit, bool], list[_Span]] = {}

    def scopes(self, address: int) -> list[Scope]:
        """The functions at an address, innermost first; all but the last were inlined.

        Empty if no unit covers the address.
        """
        offset = _covering(self._listed_units[0], address)
        if offset is None:
            offset = _covering(self._unlisted_units, address)
        if offset is None:
            return []
        unit = self._file.unit(offset)
        if unit not in self._completed:
            self._completed[unit] = self._complete(unit)
        entries = self._completed[unit]
        if entries is None:
            # The line may be that of an inlined function, which cannot be told.
            return []
        if unit not in self._lines:
            table = unit.root.number("DW_AT_stmt_list")
            self._lines[unit] = None if table is None else LineTable(unit, table, self._fills_gaps)
        lines = self._lines[unit]
        file, line = lines.place(address) if lines else (None, None)
        function = self._function(entries, address)
        if function is None:
            return [Scope(None, file, line)]
        scopes = []
        for entry in reversed([function, *_inlined(function, address)]):
            scopes.append(Scope(_name(entry), file, line))
            file = lines.file(entry.number("DW_AT_call_file")) if lines else None
            line = entry.number("DW_AT_call_line") or None
        return scopes

    @cached_property
    def _listed_units(self) -> tuple[list[_Span], set[int]]:
        section = self._file.section("aranges")
        reader = ByteReader(section.read(0, section.size) if section.size else b"")
        spans: list[_Span] = []
        offsets = set()
        pair = _RANGES[self._file.elf.bits]
        while not reader.at_end:
            start = reader.position
            length, offset_size = unit_length(reader)
            end = reader.position + length
            reader.skip(2)  # The version.
            offset = read_value(reader, offset_size)
            reader.skip(2 + (start - reader.position - 2) % pair.size)
            ranges = pair.iter_unpack(reader.take((end - reader.position) // pair.size * pair.size))
            spans += [(low, -offset, low + size) for low, size in ranges if low > 1 and size]
            offsets.add(offset)
            reader.position = end
        return sorted(spans), offsets

    @cached_property
    def _unlisted_units(self) -> list[_Span]:
        """Clang lists no unit in `.debug_aranges`. A large file of GCC's alone is taken to list all."""
        size, listed = self._file.section("info").size, self._listed_units[1]
        compilers = bytes(self._file.elf.section_data(".comment") or b"")
        if listed and size > _LARGEST_SEARCHED_WHOLE and b"clang" not in compilers:
            return []
        offsets = [offset for offset in self._file.unit_offsets(size)[:-1] if offset not in listed]
        code_of = self._file.code_of_unit
        return sorted((start, -offset, end) for offset in offsets for start, end in code_of(offset))

    def _function(self, unit: Unit, address: int) -> Entry | None:
        # Few functions lie within classes or other functions, and looking there means decoding everything.
        for thorough in (False, True):
            if (unit, thorough) not in self._functions:
                self._functions[unit, thorough] = sorted(_functions(unit.root, thorough))
            position = _covering(self._functions[unit, thorough], address)
            if position is not None:
                return Entry(unit, position)
        return None


def _covering(spans: list[_Span], address: int) -> int | None:
    index = bisect_right(spans, (address + 1,))
    nearest = reversed(spans[max(0, index - _MAX_OVERLAP) : index])
    return next((abs(offset) for _, offset, end in nearest if address < end), None)


def _functions(root: Entry, thorough: bool) -> Iterator[_Span]:
    unit = root.unit
    containers = (
        "DW_TAG_namespace",
        "DW_TAG_module",
        *(("DW_TAG_subprogram", "DW_TAG_lexical_block", *_CLASSES) if thorough else ()),
    )
    pending = [(root, 0)]
    while pending:
        parent, depth = pending.pop()
        for position, kind in zip(*unit.children(parent)):
            if kind.has_code and kind.tag == "DW_TAG_subprogram":
                yield from ((start, position, end) for start, end in Entry(unit, position).ranges())
            if kind.has_children and kind.tag in containers and depth < MAX_NESTING:
                pending.append((Entry(unit, position), depth + 1))


def _inlined(function: Entry, address: int) -> Iterator[Entry]:
    """Outermost first."""
    caller = function
    for _ in range(MAX_NESTING):
        callee = next(_inlined_directly(caller, address, 0), None)
        if callee is None:
            return
        yield callee
        caller = callee


def _inlined_directly(parent: Entry, address: int, depth: int) -> Iterator[Entry]:
    """In the cold part of a function, GCC may give one address to several blocks, so each is searched."""
    for position, kind in zip(*parent.unit.children(parent)):
        if kind.tag not in ("DW_TAG_inlined_subroutine", "DW_TAG_lexical_block"):
            continue
        entry = Entry(parent.unit, position)
        covers = any(start <= address < end for start, end in entry.ranges())
        if kind.tag == "DW_TAG_inlined_subroutine":
            if covers:
                yield entry
        elif (covers or not kind.has_code) and depth < MAX_NESTING:
            yield from _inlined_directly(entry, address, depth + 1)


def _name(entry: Entry) -> str | None:
    """An inlined or out-of-line copy of a function leaves its name to the entries that it refers to."""
    name = None
    for _ in range(_MAX_ORIGINS):
        if linkage_name := entry.string("DW_AT_linkage_name") or entry.string("DW_AT_MIPS_linkage_name"):
            return linkage_name
        name = name or entry.string("DW_AT_name")
        origin = entry.reference("DW_AT_abstract_origin") or entry.reference("DW_AT_specification")
        if origin is None:
            break
        entry = origin
    return name and "::".join([*_enclosing_names(entry), name])


def _enclosing_names(entry: Entry) -> list[str]:
    """As in GDB, a function or a class without a name cuts off the scopes around it."""
    names: list[str] = []
    unit, parent = entry.unit, entry.unit.root
    if parent.number("DW_AT_language") in _DIALECTS_OF_C:
        return names
    for _ in range(MAX_NESTING):
        positions = unit.children(parent)[0]
        index = bisect_right(positions, entry.position)
        if not index or positions[index - 1] == entry.position:
            break
        parent = Entry(unit, positions[index - 1])
        name = (parent.reference("DW_AT_specification") or parent).string("DW_AT_name")
        if parent.abbreviation.tag == "DW_TAG_namespace":
            names.append(name or "(anonymous namespace)")
        elif parent.abbreviation.tag in _CLASSES and name:
            names.append(name)
        else:
            names.clear()
    return names
