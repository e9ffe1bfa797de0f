"""The DDR blob (`j9ddr.dat`), in which each build of OpenJ9 describes its own structures.

The writer is omr/ddr/lib/ddr-blobgen/java/genBinaryBlob.cpp. Only the structures asked for are decoded.
"""

from collections.abc import Iterator
from struct import Struct

from mixbt.formats.reader import ByteReader, Bytes
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError

HEADER = Struct("<IxBxxIII")  # version, pointer size, bytes of structures, bytes of strings, structures
_STRUCTURE = Struct("<5I")  # name, superclass, size, fields, constants
_FIELD = Struct("<I4xI")  # name, offset
_FIELD_TYPE = Struct("<II4x")  # name, type
_CONSTANT = Struct("<IQ")
_VERSION = 1
_MAX_SIZE = 64 << 20
_MAX_STRUCTURE_SIZE = 1 << 20


def blob_size(header: Bytes) -> int:
    version, pointer_size, structure_bytes, string_bytes, _ = ByteReader(header).unpack(HEADER)
    size = HEADER.size + structure_bytes + string_bytes
    if version != _VERSION or size > _MAX_SIZE:
        raise TargetError("the DDR blob is damaged or of an unknown version")
    if pointer_size != WORD:
        raise TargetError("the DDR blob is not that of a 64-bit VM")
    return size


class Blob:
    def __init__(self, data: Bytes) -> None:
        if len(data) < blob_size(data):
            raise TargetError("the DDR blob is truncated")
        self._data = data
        reader = ByteReader(data)
        _, _, structure_bytes, _, count = reader.unpack(HEADER)
        self._strings = HEADER.size + structure_bytes
        self._positions: dict[bytes, int] = {}
        self._fields: dict[str, dict[str, int]] = {}
        self._constants: dict[str, dict[str, int]] = {}
        for _ in range(count):
            position = reader.position
            name, _, _, fields, constants = reader.unpack(_STRUCTURE)
            reader.position += fields * _FIELD.size + constants * _CONSTANT.size
            if reader.position > self._strings:
                raise TargetError("the DDR blob's structures overrun its strings")
            # Some generators repeat a name, for a declaration with no members.
            if fields or constants:
                self._positions.setdefault(self._string(name), position)

    def fields(self, structure: str) -> dict[str, int]:
        """Offsets by name; empty if this build has no such structure."""
        if structure not in self._fields:
            self._fields[structure] = dict(self._members(structure, _FIELD))
            if any(offset > _MAX_STRUCTURE_SIZE for offset in self._fields[structure].values()):
                raise TargetError(f"the DDR blob's description of {structure} is damaged")
        return self._fields[structure]

    def constants(self, structure: str) -> dict[str, int]:
        if structure not in self._constants:
            self._constants[structure] = dict(self._members(structure, _CONSTANT))
        return self._constants[structure]

    def bit_widths(self, structure: str) -> dict[str, int]:
        """The widths of the bit fields, whose types are spelled like `uint32_t:13`."""
        types = ((name, self._string(text)) for name, text in self._members(structure, _FIELD_TYPE))
        widths = ((name, text.partition(b":")[2]) for name, text in types)
        return {name: int(width) for name, width in widths if width.isdigit()}

    def offset(self, structure: str, field: str) -> int:
        offset = self.fields(structure).get(field)
        if offset is None:
            raise TargetError(f"this build's DDR blob does not describe {structure}.{field}")
        return offset

    def size(self, structure: str) -> int:
        position = self._positions.get(structure.encode())
        size: int = 0 if position is None else _STRUCTURE.unpack_from(self._data, position)[2]
        if not 0 < size <= _MAX_STRUCTURE_SIZE:
            raise TargetError(f"this build's DDR blob does not give the size of {structure}")
        return size

    def _members(self, structure: str, layout: Struct) -> Iterator[tuple[str, int]]:
        position = self._positions.get(structure.encode())
        if position is None:
            return
        reader = ByteReader(self._data, position)
        _, _, _, count, constant_count = reader.unpack(_STRUCTURE)
        if layout is _CONSTANT:
            reader.skip(count * _FIELD.size)
            count = constant_count
        for name, value in layout.iter_unpack(reader.take(count * layout.size)):
            yield self._string(name).decode("latin-1"), value

    def _string(self, offset: int) -> bytes:
        start = self._strings + offset + 2
        length = int.from_bytes(self._data[start - 2 : start], "little")
        return bytes(self._data[start : start + min(length, 256)])
