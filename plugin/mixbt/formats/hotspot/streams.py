"""HotSpot's compressed streams: line tables, field tables, scopes and oop maps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError

# utilities/unsigned5.hpp
_LOW_CODES_END = 192
_BITS_PER_BYTE = 6
_MAX_BYTES = 5
# CompressedLineNumberReadStream::read_pair
_LINES_END, _LINES_ESCAPE, _LINE_BITS = 0, 0xFF, 3
# FieldInfo::FieldFlags
_FIELD_INJECTED = 1 << 1
_FIELD_OPTIONALS = (1 << 0, 1 << 2, 1 << 4)
FIELD_CONSTANTS = {
    f"FieldInfo::FieldFlags::_ff_{name}": flag.bit_length() - 1
    for name, flag in zip(
        ("injected", "initialized", "generic", "contended"), (_FIELD_INJECTED, *_FIELD_OPTIONALS)
    )
}
"""What is assumed here, by the names that the VM's tables have for it."""
# OopMapValue
OOP, NARROW_OOP, CALLEE_SAVED, DERIVED_OOP = range(4)
_OOP_MAP_VALUE_MASK = 0xFFFF  # It is a short, which the VM writes with its sign extended.


class Stream(ByteReader):
    """UNSIGNED5 numbers. `excluded` is 1 from JDK 20 on, where the byte 0 is never used, and 0 before."""

    __slots__ = ("excluded",)

    def __init__(self, data: bytes, position: int, excluded: int) -> None:
        self.data = data
        self.position = position
        self.byte_order = "<"
        self.excluded = excluded

    def unsigned(self) -> int:
        value = 0
        for shift in range(0, _MAX_BYTES * _BITS_PER_BYTE, _BITS_PER_BYTE):
            byte = self.u8()
            value += (byte - self.excluded) << shift
            if byte < _LOW_CODES_END:
                break
        return value & 0xFFFFFFFF

    def signed(self) -> int:
        value = self.unsigned()
        return (value >> 1) ^ -(value & 1)

    def count(self) -> int:
        """The length of a list whose items each take a byte or more."""
        count = self.unsigned()
        if count > len(self.data) - self.position:
            raise TargetError(f"a list of {count} items is longer than its stream")
        return count


def line_table(stream: Stream) -> list[tuple[int, int]]:
    """Pairs of bytecode index and line, in the class file's order."""
    rows = []
    bci = line = 0
    while (byte := stream.u8()) != _LINES_END:
        if byte == _LINES_ESCAPE:
            bci += stream.signed()
            line += stream.signed()
        else:
            bci += byte >> _LINE_BITS
            line += byte & ((1 << _LINE_BITS) - 1)
        rows.append((bci, line))
    return rows


def line_at(rows: list[tuple[int, int]], bci: int) -> int | None:
    """As Method::line_number_from_bci: the first exact row, or else the last of the nearest ones before."""
    best_start, best_line = 0, None
    for start, line in rows:
        if start == bci:
            return line
        if best_start <= start < bci:
            best_start, best_line = start, line
    return best_line


class FieldInfo(NamedTuple):
    name_index: int
    descriptor_index: int
    offset: int
    access_flags: int
    injected: bool
    """Added by the VM: the indexes are into its own symbols, not the class's constant pool."""


def field_infos(stream: Stream) -> Iterator[FieldInfo]:
    """InstanceKlass::_fieldinfo_stream, of JDK 21 and later."""
    for _ in range(stream.count() + stream.count()):
        name, descriptor, offset, access_flags, flags = (stream.unsigned() for _ in range(5))
        for optional in _FIELD_OPTIONALS:
            if flags & optional:
                stream.unsigned()
        yield FieldInfo(name, descriptor, offset, access_flags, bool(flags & _FIELD_INJECTED))


class Scope(NamedTuple):
    """One method's activation within a compiled frame."""

    method_index: int
    bci: int
    """-1 while the method is being entered."""
    locals_offset: int
    stack_offset: int
    monitors_offset: int


def scopes(stream: Stream) -> list[Scope]:
    """The scopes from the innermost inlined method out to the compiled one (ScopeDesc::decode_body)."""
    found = []
    while start := stream.position:
        caller = stream.unsigned()
        method_index, bci = stream.unsigned(), stream.unsigned() - 1
        found.append(Scope(method_index, bci, stream.unsigned(), stream.unsigned(), stream.unsigned()))
        if caller >= start:
            raise TargetError("a compiled method's scopes form a cycle")
        stream.position = caller
    return found


class OopMapEntry(NamedTuple):
    kind: int
    place: int
    """A VMReg: the number of a register's half, or of a four-byte stack slot after all of those."""
    content: int | None
    """The register that is saved at `place`, or where the base of a derived pointer is."""


def oop_map(stream: Stream, count: int, type_bits: int, kinds: dict[int, int]) -> list[OopMapEntry]:
    """The entries of an oop map. `kinds` gives our kind for each of the release's own codes that matters."""
    entries = []
    for _ in range(count):
        packed = stream.unsigned() & _OOP_MAP_VALUE_MASK
        kind = kinds.get(packed & ((1 << type_bits) - 1))
        if kind is not None:
            content = stream.unsigned() if kind in (CALLEE_SAVED, DERIVED_OOP) else None
            entries.append(OopMapEntry(kind, packed >> type_bits, content))
    return entries
