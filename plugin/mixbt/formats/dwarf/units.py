"""The units of `.debug_info` and their entries, in DWARF 2 to 5. Only what is asked for is decoded.

The units of pyelftools inflate every section whole and decode every entry that
they pass, which takes seconds in a large file.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property

from mixbt.formats.dwarf import forms
from mixbt.formats.dwarf.abbreviations import Abbreviation, Abbreviations
from mixbt.formats.dwarf.forms import form_sizes, read_value
from mixbt.formats.dwarf.sections import DebugSection, unit_length
from mixbt.formats.elf.file import Elf
from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError

# DW_RLE_*
_END, _BASE_X, _STARTX_ENDX, _STARTX_LENGTH, _OFFSET_PAIR, _BASE, _START_END, _START_LENGTH = range(8)

_EXTRA_HEADER = {2: 12, 4: 8, 5: 8, 6: 12}
"""By DW_UT_*: the identifiers that type units and split units have."""
_USUAL_ROOT_SIZE = 512
_RANGES_WINDOW, _MAX_WINDOW = 256, 1 << 22


class DebugFile:
    def __init__(
        self, elf: Elf, find_supplement: Callable[[], Elf | None] = lambda: None, suffix: str = ""
    ) -> None:
        """`suffix` ends the name of each section."""
        self.elf = elf
        self._suffix = suffix
        self._find_supplement = find_supplement
        self._sections: dict[str, DebugSection] = {}
        self._units: dict[int, Unit] = {}
        self._unit_offsets = [0]

    def section(self, kind: str) -> DebugSection:
        if kind not in self._sections:
            self._sections[kind] = DebugSection(self.elf, f".debug_{kind}{self._suffix}")
        return self._sections[kind]

    @cached_property
    def supplement(self) -> DebugFile | None:
        elf = self._find_supplement()
        return DebugFile(elf) if elf else None

    def unit(self, offset: int) -> Unit:
        if offset not in self._units:
            self._units[offset] = Unit(self, offset)
        return self._units[offset]

    def code_of_unit(self, offset: int) -> list[tuple[int, int]]:
        """The ranges of a unit's code. The unit is not kept, and mostly only its start is read."""
        try:
            unit = Unit(self, offset, limit=_USUAL_ROOT_SIZE)
        except TargetError:
            unit = Unit(self, offset)
        return unit.root.ranges()

    def unit_offsets(self, past: int) -> list[int]:
        """The offsets of the units from the first, up to and including the one that follows offset `past`."""
        info, offsets = self.section("info"), self._unit_offsets
        while offsets[-1] <= past and offsets[-1] < info.size:
            offsets.append(info.unit_end(offsets[-1]))
        return offsets

    def entry(self, offset: int) -> Entry:
        offsets = self.unit_offsets(offset)
        start = offsets[bisect_right(offsets, offset) - 1]
        return Entry(self.unit(start), offset - start)


class Unit:
    """Positions count from the start of the unit."""

    def __init__(
        self, file: DebugFile, offset: int, abbreviations_start: int = 0, limit: int | None = None
    ) -> None:
        """With a `limit`, only so many of its bytes are read."""
        self.file = file
        self.offset = offset
        self.data = file.section("info").unit(offset, limit)
        reader = ByteReader(self.data)
        self.offset_size = unit_length(reader)[1]
        self.version = reader.u16()
        if self.version == 5:
            kind, self.address_size = reader.take(2)
            table = read_value(reader, self.offset_size)
            self.identifier = int.from_bytes(reader.take(_EXTRA_HEADER.get(kind, 0)), "little")
        else:
            table, self.address_size = read_value(reader, self.offset_size), reader.u8()
        if not 2 <= self.version <= 5 or self.address_size not in (4, 8):
            raise TargetError(f"the unit at offset {offset:#x} is not DWARF 2 to 5")
        self.sizes = form_sizes(self.version, self.offset_size, self.address_size)
        self.abbreviations = Abbreviations(file.section("abbrev"), abbreviations_start + table, self.sizes)
        self._children: dict[int, tuple[list[int], list[Abbreviation]]] = {}
        self.root = Entry(self, reader.position)

    def children(self, parent: Entry) -> tuple[list[int], list[Abbreviation]]:
        """The positions and kinds of an entry's children."""
        if parent.position not in self._children:
            try:
                found = self._scan(parent.end) if parent.abbreviation.has_children else ([], [])
            except (IndexError, ValueError):
                raise TargetError(f"an entry runs past the end of the unit at {self.offset:#x}") from None
            self._children[parent.position] = found
        return self._children[parent.position]

    def _scan(self, position: int) -> tuple[list[int], list[Abbreviation]]:
        """Passes over tens of thousands of entries in a large unit, so it makes few calls."""
        data, known = self.data, self.abbreviations
        reader = ByteReader(data)
        positions, kinds = [], []
        depth = 0
        while depth >= 0 and position < len(data):
            start, code = position, data[position]
            position += 1
            if code >= 0x80:
                reader.position = start
                code, position = reader.uleb(), reader.position
            if not code:
                depth -= 1
                continue
            abbreviation = known[code]
            if not depth:
                positions.append(start)
                kinds.append(abbreviation)
            for size in abbreviation.sizes:
                if size >= 0:
                    position += size
                elif size == forms.TEXT:
                    position = data.index(0, position) + 1
                else:
                    reader.position = position
                    read_value(reader, size)
                    position = reader.position
            if abbreviation.ends_in_sibling:
                position = max(position, int.from_bytes(data[position - 4 : position], "little"))
            elif abbreviation.has_children:
                depth += 1
        return positions, kinds

    def string(self, form: str, value: int, data: bytes) -> str | None:
        """The string that an attribute gives. `data` holds the value, if the string is written in place."""
        file = self.file
        if form == "DW_FORM_string":
            return ByteReader(data, value).terminated().decode(errors="replace")
        if form in forms.STRING_INDEXES:
            place = self.base("DW_AT_str_offsets_base") + value * self.offset_size
            return file.section("str").string(file.section("str_offsets").integer(place, self.offset_size))
        if form in forms.SUPPLEMENT_STRINGS:
            return file.supplement.section("str").string(value) if file.supplement else None
        if form in ("DW_FORM_strp", "DW_FORM_line_strp"):
            return file.section("str" if form == "DW_FORM_strp" else "line_str").string(value)
        return None

    def indexed_address(self, index: int) -> int:
        base = self.base("DW_AT_addr_base") or self.base("DW_AT_GNU_addr_base")
        return self.file.section("addr").integer(base + index * self.address_size, self.address_size)

    def range_list(self, form: str, offset: int) -> list[tuple[int, int]]:
        section = self.file.section("rnglists" if self.version == 5 else "ranges")
        if form == "DW_FORM_rnglistx":
            base = self.base("DW_AT_rnglists_base")
            offset = base + section.integer(base + offset * self.offset_size, self.offset_size)
        decode = self._ranges if self.version == 5 else self._old_ranges
        window = _RANGES_WINDOW
        while True:
            try:
                return list(decode(ByteReader(section.read(offset, window)), self.base_address()))
            except TargetError:
                if window > min(_MAX_WINDOW, section.size):
                    raise
                window *= 8

    def _ranges(self, reader: ByteReader, base: int) -> Iterator[tuple[int, int]]:
        while (kind := reader.u8()) != _END:
            if kind == _OFFSET_PAIR:
                yield base + reader.uleb(), base + reader.uleb()
                continue
            if kind > _START_LENGTH:
                raise TargetError(f"range list entries of kind {kind} are not supported")
            start = self._address(reader) if kind >= _BASE else self.indexed_address(reader.uleb())
            if kind in (_BASE, _BASE_X):
                base = start
            elif kind in (_START_LENGTH, _STARTX_LENGTH):
                yield start, start + reader.uleb()
            else:
                yield (
                    start,
                    self._address(reader) if kind == _START_END else self.indexed_address(reader.uleb()),
                )

    def _old_ranges(self, reader: ByteReader, base: int) -> Iterator[tuple[int, int]]:
        while (pair := (self._address(reader), self._address(reader))) != (0, 0):
            if pair[0] == (1 << 8 * self.address_size) - 1:
                base = pair[1]
            else:
                yield base + pair[0], base + pair[1]

    def _address(self, reader: ByteReader) -> int:
        return read_value(reader, self.address_size)

    def base_address(self) -> int:
        return self.root.address("DW_AT_low_pc")

    def base(self, attribute: str) -> int:
        """The offset at which the unit's part of a table starts."""
        return self.root.number(attribute) or 0


class Entry:
    """A debugging information entry."""

    __slots__ = ("abbreviation", "end", "position", "unit", "values")

    def __init__(self, unit: Unit, position: int) -> None:
        self.unit = unit
        self.position = position
        reader = ByteReader(unit.data, position)
        self.abbreviation = kind = unit.abbreviations[reader.uleb()]
        self.values = dict(zip(kind.head_names, zip(kind.head_forms, reader.unpack(kind.head))))
        for name, form, constant in kind.tail:
            self.values[name] = form, read_value(reader, unit.sizes[form]) + constant
        self.end = reader.position

    def number(self, attribute: str) -> int | None:
        return self.values[attribute][1] if attribute in self.values else None

    def string(self, attribute: str) -> str | None:
        return self.unit.string(*self.values[attribute], self.unit.data) if attribute in self.values else None

    def address(self, attribute: str) -> int:
        form, value = self.values.get(attribute, ("DW_FORM_addr", 0))
        return self.unit.indexed_address(value) if form in forms.ADDRESS_INDEXES else value

    def reference(self, attribute: str) -> Entry | None:
        form, value = self.values.get(attribute, ("", 0))
        unit = self.unit
        if form in forms.UNIT_REFERENCES:
            return Entry(unit, value)
        if form in forms.SUPPLEMENT_REFERENCES:
            return unit.file.supplement.entry(value) if unit.file.supplement else None
        return unit.file.entry(value) if form == "DW_FORM_ref_addr" else None

    def ranges(self) -> list[tuple[int, int]]:
        """The ranges of the entry's code. Linkers move those of discarded functions to address 0 or 1."""
        if "DW_AT_ranges" in self.values:
            found = self.unit.range_list(*self.values["DW_AT_ranges"])
        elif "DW_AT_high_pc" in self.values:
            start, form = self.address("DW_AT_low_pc"), self.values["DW_AT_high_pc"][0]
            is_address = form == "DW_FORM_addr" or form in forms.ADDRESS_INDEXES
            found = [(start, self.address("DW_AT_high_pc") + (0 if is_address else start))]
        else:
            return []
        return [(start, end) for start, end in found if 1 < start < end]
