"""Split DWARF: the entries that a skeleton unit has left to a `.dwo` file or a `.dwp` package.

This is DWARF 5, sections 7.3.2 and 7.3.5, and the GNU extension to DWARF 4 that they grew from.
"""

from __future__ import annotations

from struct import Struct

from mixbt.formats.dwarf.sections import DebugSection
from mixbt.formats.dwarf.units import DebugFile, Unit
from mixbt.formats.elf.file import Elf
from mixbt.formats.reader import ByteReader

_INDEX_HEADER = Struct("<H2xIII")
_COLUMNS = {1: "info", 3: "abbrev", 6: "str_offsets", 8: "rnglists"}
"""By DW_SECT_*. Version 2 of the index gives 8 another meaning, but its units use no such section."""
# The headers before a split unit's own tables, with offsets of 4 and of 8 bytes.
_STRING_OFFSETS_HEADER = {4: 8, 8: 16}
_RANGE_LISTS_HEADER = {4: 12, 8: 20}


def split_file_name(unit: Unit) -> str | None:
    """The `.dwo` file that a skeleton names; None for an ordinary unit."""
    return unit.root.string("DW_AT_dwo_name") or unit.root.string("DW_AT_GNU_dwo_name")


def split_unit(skeleton: Unit, elf: Elf) -> Unit | None:
    """The skeleton's other half, if this file or package holds it."""
    starts = _package_offsets(elf, _identifier(skeleton))
    if starts is None:
        return None
    file = DebugFile(elf, suffix=".dwo")
    offset = starts.get("info", 0)
    # Type units may come first.
    while offset < file.section("info").size:
        unit = _SplitUnit(file, offset, skeleton, starts)
        if _identifier(unit) == _identifier(skeleton):
            return unit
        offset += len(unit.data)
    return None


class _SplitUnit(Unit):
    def __init__(self, file: DebugFile, offset: int, skeleton: Unit, starts: dict[str, int]) -> None:
        self._skeleton = skeleton
        self._starts = starts
        super().__init__(file, offset, starts.get("abbrev", 0))

    def indexed_address(self, index: int) -> int:
        return self._skeleton.indexed_address(index)

    def range_list(self, form: str, offset: int) -> list[tuple[int, int]]:
        if self.version == 5:
            return super().range_list(form, offset)
        return self._skeleton.range_list(form, offset + self._skeleton.base("DW_AT_GNU_ranges_base"))

    def base_address(self) -> int:
        return self._skeleton.base_address()

    def base(self, attribute: str) -> int:
        if attribute == "DW_AT_rnglists_base":
            return self._starts.get("rnglists", 0) + _RANGE_LISTS_HEADER[self.offset_size]
        header = _STRING_OFFSETS_HEADER[self.offset_size] if self.version == 5 else 0
        return self._starts.get("str_offsets", 0) + header


def _identifier(unit: Unit) -> int | None:
    return unit.identifier if unit.version == 5 else unit.root.number("DW_AT_GNU_dwo_id")


def _package_offsets(elf: Elf, identifier: int | None) -> dict[str, int] | None:
    """Where a unit's part of each section starts. Empty for a `.dwo` file; None if a package lacks it."""
    index = DebugSection(elf, ".debug_cu_index")
    if not index.size:
        return {}
    reader = ByteReader(index.read(0, index.size))
    _, columns, _, slots = reader.unpack(_INDEX_HEADER)
    identifiers = [each for (each,) in Struct("<Q").iter_unpack(reader.take(8 * slots))]
    rows = [each for (each,) in Struct("<I").iter_unpack(reader.take(4 * slots))]
    row = dict(zip(identifiers, rows)).get(identifier)
    if not row:
        return None
    kinds = [reader.u32() for _ in range(columns)]
    reader.skip(4 * columns * (row - 1))
    offsets = {kind: reader.u32() for kind in kinds}
    return {name: offsets[kind] for kind, name in _COLUMNS.items() if kind in offsets}
