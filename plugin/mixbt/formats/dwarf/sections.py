"""Reads parts of debug sections. A compressed one is inflated only as far as the part that is wanted."""

from __future__ import annotations

from bisect import bisect_right
from struct import Struct
from typing import Any

from mixbt.formats.elf.file import ELFCOMPRESS_ZLIB, MAX_SECTION_SIZE, SHF_COMPRESSED, SHT_NOBITS, Elf
from mixbt.formats.reader import ByteReader, Bytes
from mixbt.model.errors import TargetError

_COMPRESSION_HEADERS = {32: Struct("<II4x"), 64: Struct("<I4xQ8x")}
_GNU_HEADER = Struct(">4xQ")
"""Of a `.zdebug_` section."""
_ZLIB_HEADER_SIZE = 2
_MIN_CHUNK, _MAX_CHUNKS = 32 << 10, 512
_LENGTH_64 = 0xFFFFFFFF
_LONGEST_LENGTH = 12
_STRING_WINDOWS = (256, 1 << 16)


class DebugSection:
    """An absent section is empty."""

    def __init__(self, elf: Elf, name: str) -> None:
        self.name = name
        self._plain: Bytes | None = None
        section = elf.section(name)
        if section and section.flags & SHF_COMPRESSED and section.type != SHT_NOBITS:
            stored = memoryview(elf.data)[section.offset : section.offset + section.size]
            header = _COMPRESSION_HEADERS[elf.bits]
            method, self.size = ByteReader(stored).unpack(header)
            if method == ELFCOMPRESS_ZLIB and self.size <= MAX_SECTION_SIZE:
                self._stream = _Stream(stored[header.size + _ZLIB_HEADER_SIZE :], self.size)
                return
        if section is None and (old_style := elf.section_data(".z" + name[1:])):
            (self.size,) = ByteReader(old_style).unpack(_GNU_HEADER)
            if self.size > MAX_SECTION_SIZE:
                raise TargetError(f"{name} claims {self.size:,} bytes; the limit is {MAX_SECTION_SIZE:,}")
            self._stream = _Stream(memoryview(old_style)[_GNU_HEADER.size + _ZLIB_HEADER_SIZE :], self.size)
            return
        self._plain = elf.section_data(name) or b""
        self.size = len(self._plain)

    def read(self, offset: int, size: int) -> bytes:
        """Less than `size` bytes at the end of the section."""
        if not 0 <= offset < self.size:
            raise TargetError(f"offset {offset:#x} is outside {self.name}")
        if self._plain is None:
            return self._stream.read(offset, min(offset + size, self.size))
        return bytes(self._plain[offset : offset + size])

    def string(self, offset: int) -> str:
        for window in _STRING_WINDOWS:
            text, zero, _ = self.read(offset, window).partition(b"\0")
            if zero:
                break
        return text.decode(errors="replace")

    def integer(self, offset: int, size: int) -> int:
        return int.from_bytes(self.read(offset, size), "little")

    def unit_end(self, offset: int) -> int:
        reader = ByteReader(self.read(offset, _LONGEST_LENGTH))
        length = unit_length(reader)[0]
        return offset + reader.position + length

    def unit(self, offset: int, limit: int | None = None) -> bytes:
        """The bytes of a unit, with its length field. At most `limit` bytes."""
        return self.read(offset, min(self.unit_end(offset) - offset, limit or self.size))


def unit_length(reader: ByteReader) -> tuple[int, int]:
    """The length that starts every unit, and the size of the offsets in that unit."""
    length = reader.u32()
    return (reader.u64(), 8) if length == _LENGTH_64 else (length, 4)


class _Stream:
    """Deflate has no random access, so the inflater's state is saved at each chunk, to come back to."""

    def __init__(self, compressed: memoryview, size: int) -> None:
        import zlib

        self._error = zlib.error
        self._compressed = compressed
        self._size = size
        self._step = max(_MIN_CHUNK, len(compressed) // _MAX_CHUNKS)
        self._starts = [0]
        self._inflaters: list[Any] = [zlib.decompressobj(-zlib.MAX_WBITS)]
        self._chunks: dict[int, bytes] = {}
        """Only those that were read from: most are merely passed."""

    def read(self, start: int, end: int) -> bytes:
        parts = []
        while start < end:
            index = bisect_right(self._starts, start) - 1
            chunk = self._chunks.get(index) or self._inflate(index)
            part = chunk[start - self._starts[index] : end - self._starts[index]]
            if part:
                self._chunks[index] = chunk
                parts.append(part)
                start += len(part)
        return b"".join(parts)

    def _inflate(self, index: int) -> bytes:
        compressed = self._compressed[index * self._step : (index + 1) * self._step]
        if not compressed:
            raise TargetError("a compressed section is shorter than it claims")
        inflater = self._inflaters[index].copy()
        try:
            chunk: bytes = inflater.decompress(compressed, self._size - self._starts[index])
        except self._error as error:
            raise TargetError(f"a compressed section is damaged: {error}") from None
        if index + 1 == len(self._starts):
            self._starts.append(self._starts[index] + len(chunk))
            self._inflaters.append(inflater)
        return chunk
