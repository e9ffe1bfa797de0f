"""ELF files: headers, segments, sections and notes. Constants are those of the gABI and glibc's elf.h.

Loading the plugin reads these for every library, and importing pyelftools' ELF reader alone takes longer than
loading may.
"""

from __future__ import annotations

import io
import mmap
import os
import stat
from collections.abc import Iterator, Sequence
from functools import cached_property
from struct import Struct
from typing import NamedTuple

from mixbt.formats.elf.dynamic import DynamicSymbols
from mixbt.formats.reader import ByteReader, Bytes
from mixbt.model.errors import TargetError

MAGIC = b"\x7fELF"
HEADER_SIZE = 64
ET_REL, ET_EXEC, ET_DYN, ET_CORE = 1, 2, 3, 4
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE = 1, 2, 3, 4
PT_GNU_EH_FRAME, PT_GNU_RELRO, PT_GNU_SFRAME = 0x6474E550, 0x6474E552, 0x6474E554
PT_ARM_EXIDX = 0x70000001
PF_X, PF_W = 1, 2
SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_NOBITS, SHT_DYNSYM = 1, 2, 3, 8, 11
SHF_COMPRESSED = 0x800
PN_XNUM = SHN_XINDEX = 0xFFFF
NT_GNU_BUILD_ID = 3
ELFCOMPRESS_ZLIB, ELFCOMPRESS_ZSTD = 1, 2

MAX_SECTION_SIZE = 2 << 30
_MAX_SECTION_NAME = 256
_MAX_BUILD_ID_NOTES = 1 << 16
_NO_WAITING = getattr(os, "O_NONBLOCK", 0)
_LARGEST_COPIED_FILE = 64 << 10
"""Smaller files are read, not mapped: each map holds a file descriptor."""

_MACHINES = {
    3: "EM_386",
    8: "EM_MIPS",
    20: "EM_PPC",
    21: "EM_PPC64",
    22: "EM_S390",
    40: "EM_ARM",
    62: "EM_X86_64",
    183: "EM_AARCH64",
    243: "EM_RISCV",
    258: "EM_LOONGARCH",
}
_BITS = {1: 32, 2: 64}
_BYTE_ORDERS = {1: "<", 2: ">"}
_FILE_HEADER = {32: "16xHH4xIII4x2xHHHHH", 64: "16xHH4xQQQ4x2xHHHHH"}
_PROGRAM_HEADER = {32: "III4xIIII", 64: "IIQQ8xQQQ"}
_SECTION_HEADER = {32: "IIIIIIII4xI", 64: "IIQQQQII8xQ"}
_COMPRESSION_HEADER = {32: "II4x", 64: "I4xQ8x"}


class Header(NamedTuple):
    bits: int
    byte_order: str
    machine: str
    type: int
    entry: int
    segments_offset: int
    sections_offset: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_section: int


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int = 0


class Section(NamedTuple):
    name: str
    type: int
    address: int
    offset: int
    size: int
    flags: int = 0
    link: int = 0
    info: int = 0
    entry_size: int = 0


class Note(NamedTuple):
    owner: bytes
    type: int
    data: bytes


def open_regular(path: str) -> io.BufferedReader:
    """Checks before it opens: merely opening a FIFO or a device can block or have effects."""
    try:
        mode = os.stat(path).st_mode
        if not stat.S_ISREG(mode):
            raise TargetError(f"{path} is {'a directory' if stat.S_ISDIR(mode) else 'not a regular file'}")
        return open(path, "rb", opener=lambda name, flags: os.open(name, flags | _NO_WAITING))
    except OSError as error:
        raise TargetError(f"cannot open {path}: {error.strerror}") from None
    except ValueError:
        raise TargetError(f"{path!r} is not a file name") from None


def map_regular(path: str) -> bytes | mmap.mmap:
    with open_regular(path) as file:
        try:
            size = os.fstat(file.fileno()).st_size
            if size <= _LARGEST_COPIED_FILE:
                return file.read(size)
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError as error:
            raise TargetError(f"cannot read {path}: {error.strerror}") from None


def parse_header(data: Bytes, name: str) -> Header:
    if data[: len(MAGIC)] != MAGIC:
        raise TargetError(f"{name} is not an ELF file")
    if len(data) < HEADER_SIZE:
        raise TargetError(f"{name} is truncated within its ELF header")
    bits, order = _BITS.get(data[4]), _BYTE_ORDERS.get(data[5])
    if bits is None or order is None:
        raise TargetError(f"{name} has a damaged ELF header")
    kind, machine, *rest = Struct(order + _FILE_HEADER[bits]).unpack_from(data)
    return Header(bits, order, _MACHINES.get(machine, f"EM_{machine}"), kind, *rest)


def parse_segments(header: Header, table: Bytes) -> list[Segment]:
    """Leaves out a last entry that is cut short."""
    layout = Struct(header.byte_order + _PROGRAM_HEADER[header.bits])
    if len(table) and header.segment_size != layout.size:
        raise TargetError(f"program headers cannot be {header.segment_size} bytes long")
    rows = layout.iter_unpack(table[: len(table) - len(table) % layout.size])
    if header.bits == 64:
        return list(map(Segment._make, rows))
    return [Segment(kind, flags, *place, alignment) for kind, *place, flags, alignment in rows]  # type: ignore[call-arg]


def parse_notes(data: Bytes, byte_order: str, alignment: int = 4) -> Iterator[Note]:
    """Stops at the first note that is empty or does not fit, as createdump's padding is."""
    layout = Struct(byte_order + "III")
    padding = 7 if alignment == 8 else 3
    position = 0
    while position + layout.size <= len(data):
        owner_size, size, kind = layout.unpack_from(data, position)
        owner = position + layout.size
        start = (owner + owner_size + padding) & ~padding
        if start + size > len(data) or not (owner_size or size or kind):
            return
        yield Note(
            bytes(data[owner : owner + owner_size]).rstrip(b"\0"), kind, bytes(data[start : start + size])
        )
        position = (start + size + padding) & ~padding


def find_build_id(notes: Bytes, byte_order: str, alignment: int) -> bytes | None:
    for note in parse_notes(notes[:_MAX_BUILD_ID_NOTES], byte_order, alignment):
        if note.owner == b"GNU" and note.type == NT_GNU_BUILD_ID:
            return note.data or None
    return None


class Elf:
    """A file whose section table is cut off or damaged has no sections; its segments still serve."""

    def __init__(self, data: bytes | mmap.mmap, name: str, sections: Sequence[Section] | None = None) -> None:
        self.path = name
        self.data = data
        self.header = header = parse_header(data, name)
        self.bits = header.bits
        self.byte_order = header.byte_order
        self.machine = header.machine
        self.relocatable = header.type == ET_REL
        self._given_sections = sections
        self._inflated: dict[str, bytes] = {}
        size = header.segment_count * header.segment_size
        table = data[header.segments_offset : header.segments_offset + size]
        if len(table) < size:
            raise TargetError(f"{name} is truncated within its program headers")
        try:
            self.segments = parse_segments(header, table)
        except TargetError as error:
            raise TargetError(f"{name} is damaged: {error}") from None

    @classmethod
    def open(cls, path: str) -> Elf:
        return cls(map_regular(path), path)

    @cached_property
    def sections(self) -> Sequence[Section]:
        if self._given_sections is not None:
            return self._given_sections
        header = self.header
        layout = Struct(self.byte_order + _SECTION_HEADER[self.bits])
        start = header.sections_offset
        if header.section_size != layout.size or not 0 < start <= len(self.data) - layout.size:
            return []
        # Numbers too large for the file header are in section 0.
        *_, large_count, large_names_section, _, _ = layout.unpack_from(self.data, start)
        count = header.section_count or large_count
        names_section = large_names_section if header.names_section == SHN_XINDEX else header.names_section
        if start + count * layout.size > len(self.data) or names_section >= count:
            return []
        rows = list(layout.iter_unpack(self.data[start : start + count * layout.size]))
        names = rows[names_section][4]
        return [
            Section(self._name_at(names + name), kind, address, offset, size, flags, link, info, entry_size)
            for name, kind, flags, address, offset, size, link, info, entry_size in rows
        ]

    @property
    def has_lost_sections(self) -> bool:
        """Whether the file claims a section table that is cut off or damaged."""
        return self._given_sections is None and bool(self.header.sections_offset) and not self.sections

    def section(self, name: str) -> Section | None:
        return self._sections_by_name.get(name)

    def section_data(self, name: str) -> bytes | memoryview | None:
        section = self.section(name)
        if section is None or section.type == SHT_NOBITS:
            return None
        if section.offset + section.size > len(self.data):
            raise TargetError(f"{self.path} is truncated within {name}")
        stored = memoryview(self.data)[section.offset : section.offset + section.size]
        if not section.flags & SHF_COMPRESSED:
            return stored
        if name not in self._inflated:
            self._inflated[name] = self._inflate(name, stored)
        return self._inflated[name]

    def segment(self, kind: int) -> Segment | None:
        return next((segment for segment in self.segments if segment.type == kind), None)

    @cached_property
    def loads(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.type == PT_LOAD]

    def read(self, address: int, size: int) -> bytes:
        """The file's bytes at a link address."""
        for load in self.loads:
            if load.address <= address <= load.address + load.file_size - size:
                start = address - load.address + load.offset
                if start + size <= len(self.data):
                    return self.data[start : start + size]
        raise TargetError(f"{self.path} holds nothing at address {address:#x}")

    @cached_property
    def build_id(self) -> bytes | None:
        for offset, size, alignment in self._note_areas():
            if found := find_build_id(
                memoryview(self.data)[offset : offset + size], self.byte_order, alignment
            ):
                return found
        return None

    def exported(self, name: str) -> int | None:
        """The link address of a symbol that the file defines for the dynamic linker."""
        return self.dynamic.find(name) if self.dynamic else None

    @cached_property
    def dynamic(self) -> DynamicSymbols | None:
        segment = self.segment(PT_DYNAMIC)
        if segment is None or not segment.file_size:
            return None
        return DynamicSymbols(self.read, segment.address, segment.file_size, self.bits, self.byte_order)

    @cached_property
    def _sections_by_name(self) -> dict[str, Section]:
        return {section.name: section for section in reversed(self.sections)}

    def _note_areas(self) -> Iterator[tuple[int, int, int]]:
        for segment in self.segments:
            if segment.type == PT_NOTE:
                yield segment.offset, segment.file_size, segment.alignment
        # The program headers of a separate debug file need not point at its notes.
        if section := self.section(".note.gnu.build-id"):
            yield section.offset, section.size, 4

    def _name_at(self, offset: int) -> str:
        return self.data[offset : offset + _MAX_SECTION_NAME].partition(b"\0")[0].decode(errors="replace")

    def _inflate(self, name: str, stored: memoryview) -> bytes:
        import zlib

        reader = ByteReader(stored)
        method, size = reader.unpack(Struct(self.byte_order + _COMPRESSION_HEADER[self.bits]))
        if size > MAX_SECTION_SIZE:
            raise TargetError(
                f"{name} of {self.path} claims {size:,} bytes; the limit is {MAX_SECTION_SIZE:,}"
            )
        if method == ELFCOMPRESS_ZSTD:
            from mixbt.formats.compression import unpacked_chunks

            unpacked = io.BytesIO()
            for chunk in unpacked_chunks(
                io.BytesIO(stored[reader.position :]), "zstd", f"{name} of {self.path}"
            ):
                unpacked.write(chunk)
                if unpacked.tell() > size:
                    break
            if unpacked.tell() == size:
                return unpacked.getvalue()
        if method == ELFCOMPRESS_ZLIB:
            try:
                data = zlib.decompressobj().decompress(stored[reader.position :], size + 1)
            except zlib.error as error:
                raise TargetError(f"{name} of {self.path} is damaged: {error}") from None
            if len(data) == size:
                return data
        raise TargetError(f"{name} of {self.path} has a damaged compression header")
