"""An ELF file as it is loaded in the target's memory, which stands in for the file when that is absent."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from mixbt.formats.elf import file as elf
from mixbt.formats.elf.dynamic import DT_STRSZ, DT_STRTAB, DT_SYMTAB, DynamicSymbols
from mixbt.formats.elf.file import Elf, Section, Segment
from mixbt.model.arch import PAGE
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.model.log import dropping
from mixbt.process.source import Mapping

Read = Callable[[int, int], bytes]

MAX_IMAGE_SIZE = 256 << 20
_MAX_SEGMENTS = 256
_MAX_NOTES_SIZE = 4096
_EH_FRAME_HDR_START = b"\x01\x1b"
"""Version 1, then a signed 4-byte pc-relative pointer to .eh_frame, as every linker writes it."""
_SECTION_FIELDS = {32: (slice(32, 36), slice(48, 52)), 64: (slice(40, 48), slice(60, 64))}
"""In the file header: the offset of the section table, and the two numbers that end the header."""


def link_base(loads: Sequence[Segment]) -> int:
    """The link address of the file's first byte."""
    return loads[0].address - loads[0].offset


def link_end(loads: Sequence[Segment]) -> int:
    return max(load.address + load.memory_size for load in loads)


class Image:
    """Raises TargetError unless the headers of a loadable file can be read at `start`."""

    def __init__(self, read: Read, start: int, name: str, mappings: Sequence[Mapping] = ()) -> None:
        """`mappings` are the file's own. They lead to a table of segments that does not follow the header."""
        self._read = read
        self._name = name
        self.start = start
        self.header = header = elf.parse_header(read(start, elf.HEADER_SIZE), name)
        size = min(header.segment_count, _MAX_SEGMENTS) * header.segment_size
        offset = header.segments_offset
        # patchelf may move the table to the file's end, which is loaded at another distance from the start.
        is_moved = offset >= PAGE
        address = (is_moved and _address_of(offset, mappings)) or start + offset
        self._segment_table = read(address, min(size, 4 * PAGE))
        self.segments = elf.parse_segments(header, self._segment_table)
        self.loads = [segment for segment in self.segments if segment.type == elf.PT_LOAD]
        if is_moved and not any(0 <= offset - load.offset < load.file_size for load in self.loads):
            raise UnreadableMemoryError(address)
        if not self.loads or header.type not in (elf.ET_EXEC, elf.ET_DYN):
            raise TargetError(f"{name} is not a program or a library")
        self.bias = start - link_base(self.loads)

    @cached_property
    def build_id(self) -> bytes | None:
        for segment in self._segments_of(elf.PT_NOTE):
            with dropping(TargetError):
                notes = self._read_linked(segment.address, min(segment.file_size, _MAX_NOTES_SIZE))
                if found := elf.find_build_id(notes, self.header.byte_order, segment.alignment):
                    return found
        return None

    @cached_property
    def symbols(self) -> DynamicSymbols | None:
        for segment in self._segments_of(elf.PT_DYNAMIC):
            with dropping(TargetError):
                return DynamicSymbols(
                    self._read_linked,
                    segment.address,
                    segment.file_size,
                    self.header.bits,
                    self.header.byte_order,
                    self.bias,
                )
        return None

    def whole_file(self, size: int) -> Elf:
        """The image as a whole file, for the vDSO, which is mapped with its section headers."""
        return Elf(self._read(self.start, min(size, MAX_IMAGE_SIZE)), self._name)

    def rebuilt_file(self) -> Elf | None:
        """A file with those unwind tables and exported symbols that memory holds in full; None if none."""
        data = bytearray()
        sections = [Section("", 0, 0, 0, 0)]
        for group in (self._eh_frame, self._sframe, self._exidx, self._symbol_tables):
            with dropping(TargetError):
                for section, content in [self._fetch(section) for section in group(len(sections))]:
                    _place(data, section.offset, content)
                    sections.append(section)
        if len(sections) == 1:
            return None
        with dropping(TargetError):
            _place(data, 0, self._read(self.start, elf.HEADER_SIZE))
            if self.header.segments_offset < MAX_IMAGE_SIZE:
                _place(data, self.header.segments_offset, self._segment_table)
            for field in _SECTION_FIELDS[self.header.bits]:
                data[field] = bytes(field.stop - field.start)
            rebuilt = Elf(bytes(data), self._name, sections)
            rebuilt.build_id = self.build_id
            rebuilt.dynamic = self.symbols
            return rebuilt
        return None

    def _segments_of(self, kind: int) -> Iterator[Segment]:
        return (segment for segment in self.segments if segment.type == kind)

    def _read_linked(self, address: int, size: int) -> bytes:
        return self._read(address + self.bias, size)

    def _load_at(self, address: int) -> Segment:
        for load in self.loads:
            if load.address <= address < load.address + load.file_size:
                return load
        raise TargetError(f"{self._name} loads nothing at {address:#x}")

    def _fetch(self, section: Section) -> tuple[Section, bytes]:
        load = self._load_at(section.address)
        offset = section.address - load.address + load.offset
        if offset + section.size > MAX_IMAGE_SIZE:
            raise TargetError(f"{self._name} is too large to be read from memory")
        return section._replace(offset=offset), self._read_linked(section.address, section.size)

    def _eh_frame(self, _: int) -> Iterator[Section]:
        for segment in self._segments_of(elf.PT_GNU_EH_FRAME):
            start = self._read_linked(segment.address, 8)
            if start.startswith(_EH_FRAME_HDR_START):
                table = segment.address + 4 + int.from_bytes(start[4:], "little", signed=True)
                load = self._load_at(table)
                yield Section(".eh_frame_hdr", elf.SHT_PROGBITS, segment.address, 0, segment.file_size)
                # Nothing records the size of .eh_frame; it ends itself with a zero.
                yield Section(".eh_frame", elf.SHT_PROGBITS, table, 0, load.address + load.file_size - table)
            return

    def _sframe(self, _: int) -> Iterator[Section]:
        for segment in self._segments_of(elf.PT_GNU_SFRAME):
            yield Section(".sframe", elf.SHT_PROGBITS, segment.address, 0, segment.file_size)
            return

    def _exidx(self, _: int) -> Iterator[Section]:
        for segment in self._segments_of(elf.PT_ARM_EXIDX) if self.header.machine == "EM_ARM" else ():
            # Nothing records where .ARM.extab is, but linkers put it in the same segment.
            load = self._load_at(segment.address)
            yield Section(".ARM.extab", elf.SHT_PROGBITS, load.address, 0, load.file_size)
            return

    def _symbol_tables(self, index: int) -> Iterator[Section]:
        symbols = self.symbols
        if symbols and symbols.tags.keys() >= {DT_SYMTAB, DT_STRTAB, DT_STRSZ}:
            tags, size = symbols.tags, symbols.symbol_size
            yield Section(".dynstr", elf.SHT_STRTAB, tags[DT_STRTAB], 0, tags[DT_STRSZ])
            yield Section(
                ".dynsym",
                elf.SHT_DYNSYM,
                tags[DT_SYMTAB],
                0,
                symbols.count() * size,
                link=index,
                entry_size=size,
            )


def _address_of(offset: int, mappings: Sequence[Mapping]) -> int | None:
    """Where a file's byte is mapped. The holes between segments map the file too, but they come earlier."""
    for mapping in reversed(mappings):
        if not mapping.is_outline and 0 <= offset - mapping.offset < mapping.end - mapping.start:
            return mapping.start + offset - mapping.offset
    return None


def _place(data: bytearray, offset: int, content: bytes) -> None:
    data += bytes(max(0, offset - len(data)))
    data[offset : offset + len(content)] = content
