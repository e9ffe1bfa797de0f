"""The PE container of an assembly (Microsoft's "PE Format"; ECMA-335 II.25)."""

from __future__ import annotations

from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from mixbt.formats.dotnet.access import Read, read_record, read_u32
from mixbt.model.errors import TargetError

MAX_SYMBOLS_SIZE = 256 << 20

_NEW_HEADER_POINTER = 0x3C
_FILE_HEADER = Struct("<I2xH12xH2xH")  # signature, sections, size of the optional header, its magic
_SIGNATURE = 0x4550
_TIME_STAMP, _OPTIONAL_HEADER = 8, 24
_DIRECTORIES_BY_MAGIC = {0x10B: 96, 0x20B: 112}
_MAX_SECTIONS = 96
_SECTION = Struct("<12xIII16x")  # address, size in the file, offset in the file
_DIRECTORY = Struct("<II")
_DEBUG_DIRECTORY, _CLI_DIRECTORY = 6, 14
_CLI_METADATA = 8

_DEBUG_ENTRY = Struct("<4xI2xHIII4x")  # stamp, minor version, type, size, address
_MAX_DEBUG_ENTRIES = 64
_CODE_VIEW, _EMBEDDED_PDB = 2, 17
_PORTABLE_MINOR_VERSION = 0x504D
_GUID, _PDB_PATH = slice(4, 20), slice(24, None)
_MAX_CODE_VIEW_SIZE = 8192
_EMBEDDED_HEADER_SIZE = 8

_MAX_IL_SIZE = 4 << 20
_IL_FORMAT_MASK, _IL_FAT_FORMAT = 3, 3
_IL_CODE_SIZE, _IL_LOCALS_TOKEN = 4, 8


class PdbReference(NamedTuple):
    path: str
    """Where the compiler wrote it."""
    identifier: bytes
    portable: bool


class PeImage:
    """An image at `base`: laid out by address if `mapped`, otherwise as in its file."""

    def __init__(self, read: Read, base: int, mapped: bool) -> None:
        self._read = read
        self._base = base
        self._mapped = mapped
        header = base + read_u32(read, base + _NEW_HEADER_POINTER)
        signature, count, optional_size, magic = read_record(read, _FILE_HEADER, header)
        if signature != _SIGNATURE or magic not in _DIRECTORIES_BY_MAGIC or count > _MAX_SECTIONS:
            raise TargetError("not a PE image")
        self.time_stamp = range(header + _TIME_STAMP, header + _TIME_STAMP + 4)
        """Where it is. In a deterministic build it is part of a hash of the contents."""
        self._directories = header + _OPTIONAL_HEADER + _DIRECTORIES_BY_MAGIC[magic]
        table = read(header + _OPTIONAL_HEADER + optional_size, count * _SECTION.size)
        self._sections: list[tuple[int, int, int]] = list(_SECTION.iter_unpack(table))

    def position(self, rva: int) -> int:
        if self._mapped:
            return self._base + rva
        for address, size, offset in self._sections:
            if address <= rva < address + size:
                return self._base + offset + rva - address
        raise TargetError(f"no section of the image holds address {rva:#x}")

    def metadata_position(self) -> int:
        cli_header, _ = self._directory(_CLI_DIRECTORY)
        return self.position(read_u32(self._read, self.position(cli_header) + _CLI_METADATA))

    def locals_token(self, body_rva: int) -> int:
        """The signature token of a method body's local variables; 0 if it has none."""
        body = self.position(body_rva)
        if self._read(body, 1)[0] & _IL_FORMAT_MASK != _IL_FAT_FORMAT:
            return 0
        return read_u32(self._read, body + _IL_LOCALS_TOKEN)

    def il_code(self, body_rva: int) -> bytes:
        """The instructions of a method body."""
        body = self.position(body_rva)
        first, second = self._read(body, 2)
        if first & _IL_FORMAT_MASK != _IL_FAT_FORMAT:
            return self._read(body + 1, first >> 2)
        size = read_u32(self._read, body + _IL_CODE_SIZE)
        if size > _MAX_IL_SIZE:
            raise TargetError("a method's IL is implausibly large")
        return self._read(body + 4 * (second >> 4), size)

    def pdb_references(self) -> Iterator[PdbReference]:
        """A ReadyToRun image also names a file of native symbols."""
        for stamp, minor_version, kind, size, rva in self._debug_entries():
            if kind == _CODE_VIEW:
                record = self._read(self.position(rva), min(size, _MAX_CODE_VIEW_SIZE))
                path = record[_PDB_PATH].partition(b"\0")[0].decode(errors="surrogateescape")
                identifier = record[_GUID] + stamp.to_bytes(4, "little")
                yield PdbReference(path, identifier, minor_version == _PORTABLE_MINOR_VERSION)

    def embedded_pdb(self) -> bytes | None:
        for _, _, kind, size, rva in self._debug_entries():
            if kind == _EMBEDDED_PDB:
                return inflate(
                    self._read(self.position(rva), size)[_EMBEDDED_HEADER_SIZE:], "the embedded PDB"
                )
        return None

    def _directory(self, index: int) -> tuple[int, ...]:
        return read_record(self._read, _DIRECTORY, self._directories + index * _DIRECTORY.size)

    def _debug_entries(self) -> Iterator[tuple[int, ...]]:
        rva, size = self._directory(_DEBUG_DIRECTORY)
        for index in range(min(size // _DEBUG_ENTRY.size, _MAX_DEBUG_ENTRIES)):
            yield read_record(self._read, _DEBUG_ENTRY, self.position(rva) + index * _DEBUG_ENTRY.size)


def inflate(data: bytes, what: str) -> bytes:
    import zlib

    try:
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, MAX_SYMBOLS_SIZE)
    except zlib.error as error:
        raise TargetError(f"{what} is damaged: {error}") from None
