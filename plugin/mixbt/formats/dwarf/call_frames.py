"""Finds the one entry of `.eh_frame` or `.debug_frame` that covers an address.

The layouts are those of DWARF 5, section 6.4.1, and of the Linux Standard Base, "Exception Frames".
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from struct import Struct
from typing import NamedTuple

from mixbt.formats.reader import ByteReader, Bytes
from mixbt.model.arch import WORD_MASK
from mixbt.model.errors import TargetError

EH_FRAME = ".eh_frame"
DEBUG_FRAME = ".debug_frame"

_LENGTH_64 = 0xFFFFFFFF
_TERMINATOR_SIZE = 4
_CIE_VERSIONS = (1, 3, 4)
_MAX_PROGRAM = 256 << 10

# DW_EH_PE_*
_ABSOLUTE_POINTER, _FOUR_BYTES, _PC_RELATIVE, _OMIT = 0x00, 0x03, 0x10, 0xFF
_FORMAT_MASK, _APPLICATION_MASK = 0x0F, 0x70
_DATA_RELATIVE_INT32 = 0x3B
_FORMATS: dict[int, Callable[[ByteReader], int]] = {
    0x00: ByteReader.u64,
    0x01: ByteReader.uleb,
    0x02: ByteReader.u16,
    0x03: ByteReader.u32,
    0x04: ByteReader.u64,
    0x09: ByteReader.sleb,
    0x0A: ByteReader.i16,
    0x0B: ByteReader.i32,
    0x0C: ByteReader.i64,
}
_INDEX_VERSION = 1
_INDEX_ROW = Struct("<ii")


class Cie(NamedTuple):
    code_alignment: int
    data_alignment: int
    return_column: int
    pointer_encoding: int
    augmented: bool
    signal_frame: bool
    program: bytes


class Fde(NamedTuple):
    start: int
    end: int
    cie: Cie
    program: bytes
    source: str


class CallFrames:
    """One section, little-endian. Addresses are link addresses; `address` is that of the first byte."""

    def __init__(self, source: str, data: Bytes, address: int = 0, bits: int = 64) -> None:
        self.source = source
        self._bits = bits
        self._data = data
        self._address = address
        self._cies: dict[int, Cie] = {}
        self._index: tuple[Sequence[int], Sequence[int]] | None = None
        """The starts of the functions, sorted, and the addresses of their entries, both less `_origin`."""
        self._origin = 0

    @classmethod
    def from_header(
        cls, header: Bytes, address: int, data_from: Callable[[int], Bytes], bits: int = 64
    ) -> CallFrames | None:
        """Through `.eh_frame_hdr`. None if it has no search table of the kind that linkers write."""
        reader = ByteReader(header)
        version, frames_encoding, count_encoding, table_encoding = reader.take(4)
        if version != _INDEX_VERSION or count_encoding == _OMIT or table_encoding != _DATA_RELATIVE_INT32:
            return None
        frames_address = _pointer(reader, _sized(frames_encoding, bits), address)
        size = _pointer(reader, _sized(count_encoding, bits), address) * _INDEX_ROW.size
        reader.skip(size)
        table = memoryview(header)[reader.position - size : reader.position].cast("i")
        frames = cls(EH_FRAME, data_from(frames_address), frames_address, bits)
        frames._index, frames._origin = (table[::2], table[1::2]), address
        return frames

    def find(self, address: int) -> Fde | None:
        if self._index is None:
            rows = sorted((fde.start, self._address + offset) for offset, fde in self.entries())
            self._index = [start for start, _ in rows], [place for _, place in rows]
        starts, places = self._index
        position = bisect_right(starts, address - self._origin)
        # An empty function may share its address with the next one.
        for index in range(position - 1, max(position - 4, -1), -1):
            fde = self._entry(places[index] + self._origin - self._address)[0]
            if fde is None:
                raise TargetError(f"the index of {self.source} points at something that is not a function")
            if fde.start < fde.end:
                return fde if fde.start <= address < fde.end else None
        return None

    def entries(self) -> Iterator[tuple[int, Fde]]:
        """The entries by offset. Linkers leave the entries of discarded functions behind, at address 0."""
        offset = 0
        while offset < len(self._data):
            fde, following = self._entry(offset)
            if fde is not None and 0 < fde.start < fde.end:
                yield offset, fde
            if self.source == EH_FRAME and following - offset == _TERMINATOR_SIZE:
                return
            offset = following

    def _open(self, offset: int) -> tuple[ByteReader, int, int | None]:
        """A reader of the entry's body, its end, and the offset of its CIE unless it is one itself."""
        reader = ByteReader(self._data, offset)
        length = reader.u32()
        wide = length == _LENGTH_64
        if wide:
            length = reader.u64()
        start = reader.position
        if length > min(_MAX_PROGRAM, len(self._data) - start):
            raise TargetError(f"the entry at offset {offset:#x} of {self.source} has an impossible length")
        if length == 0:
            return reader, start, None
        if self.source == EH_FRAME:
            pointer = reader.u32()
            return reader, start + length, start - pointer if pointer else None
        pointer = reader.u64() if wide else reader.u32()
        return reader, start + length, None if pointer == (WORD_MASK if wide else _LENGTH_64) else pointer

    def _entry(self, offset: int) -> tuple[Fde | None, int]:
        reader, end, cie_offset = self._open(offset)
        if cie_offset is None:
            return None, end
        cie = self._cies.get(cie_offset) or self._cies.setdefault(cie_offset, self._cie(cie_offset))
        start = _pointer(reader, cie.pointer_encoding, self._address)
        size = _pointer(reader, cie.pointer_encoding & _FORMAT_MASK, 0)
        if cie.augmented:
            reader.skip(reader.uleb())
        return Fde(start, start + size, cie, reader.take(end - reader.position), self.source), end

    def _cie(self, offset: int) -> Cie:
        reader, end, cie_offset = self._open(offset)
        version = reader.u8()
        augmentation = reader.terminated()
        augmented = augmentation.startswith(b"z")
        if (
            cie_offset is not None
            or version not in _CIE_VERSIONS
            or (augmentation.strip(b"SB") and not augmented)
        ):
            raise TargetError(f"the common entry at offset {offset:#x} of {self.source} is of no known kind")
        if version == 4:
            reader.skip(2)  # The sizes of an address and of a segment selector.
        code_alignment, data_alignment = reader.uleb(), reader.sleb()
        return_column = reader.u8() if version == 1 else reader.uleb()
        encoding = _ABSOLUTE_POINTER
        if augmented:
            encoding = _pointer_encoding(augmentation, ByteReader(reader.take(reader.uleb())), self._bits)
        encoding = _sized(encoding, self._bits)
        program = reader.take(end - reader.position)
        signal_frame = b"S" in augmentation
        return Cie(code_alignment, data_alignment, return_column, encoding, augmented, signal_frame, program)


def _sized(encoding: int, bits: int) -> int:
    """The encoding, with a plain pointer of a 32-bit file spelled as four bytes."""
    return encoding | _FOUR_BYTES if bits == 32 and not encoding & _FORMAT_MASK else encoding


def _pointer_encoding(augmentation: bytes, reader: ByteReader, bits: int) -> int:
    for letter in augmentation.decode("latin-1"):
        if letter == "R":
            return reader.u8()
        if letter == "L":
            reader.skip(1)
        elif letter == "P":
            _pointer(reader, _sized(reader.u8(), bits) & _FORMAT_MASK, 0)
    return _ABSOLUTE_POINTER


def _pointer(reader: ByteReader, encoding: int, section_address: int) -> int:
    application = encoding & _APPLICATION_MASK
    if encoding & _FORMAT_MASK not in _FORMATS or application > _PC_RELATIVE:
        raise TargetError(f"the pointer encoding {encoding:#x} is not supported")
    base = section_address + reader.position if application else 0
    return (base + _FORMATS[encoding & _FORMAT_MASK](reader)) & WORD_MASK
