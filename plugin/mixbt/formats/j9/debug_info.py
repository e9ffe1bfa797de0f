"""The compressed line and variable tables of a ROM method (runtime/util/optinfo.c)."""

from collections.abc import Iterator
from typing import NamedTuple

from mixbt.formats.reader import ByteReader, Bytes, signed
from mixbt.model.errors import TargetError

MAX_VARIABLE_SIZE = 25
"""The longest encoding, and three self-relative pointers."""

_HAS_GENERIC_SIGNATURE = 0x10000  # J9_ROMCLASS_OPTINFO_VARIABLE_TABLE_HAS_GENERIC


class VariableRow(NamedTuple):
    start: int
    length: int
    slot: int
    name: int
    """This and `signature` are offsets from the start of the table to UTF-8 records."""
    signature: int


def line_rows(table: Bytes, count: int) -> Iterator[tuple[int, int]]:
    """(first bytecode index, line), by rising index."""
    reader = ByteReader(table)
    bci = line = 0
    for _ in range(count):
        first = reader.u8()
        if first < 0x80:
            bci += first >> 2
            line += first & 3
        elif first < 0xC0:
            value = first << 8 | reader.u8()
            bci += value >> 9 & 0x1F
            line += signed(value, 9)
        elif first < 0xE0:
            value = first << 16 | reader.u16()
            bci += value >> 14 & 0x7F
            line += signed(value, 14)
        elif first < 0xF0:
            bci += reader.u16()
            line += reader.u16() - ((first & 1) << 16)
        else:
            raise TargetError(f"a line table holds the unknown code {first:#x}")
        if line < 0:
            raise TargetError("a line table leads to a negative line")
        yield bci, line


def variable_rows(reader: ByteReader, count: int) -> Iterator[VariableRow]:
    slot = start = length = 0
    for _ in range(count):
        slot_step, start_step, length_step = _variable_steps(reader)
        slot, start, length = slot + slot_step, start + start_step, length + length_step
        name = reader.position + reader.i32()
        signature = reader.position + reader.i32()
        if length & _HAS_GENERIC_SIGNATURE:
            length &= ~_HAS_GENERIC_SIGNATURE
            reader.skip(4)
        yield VariableRow(start, length, slot, name, signature)


def _variable_steps(reader: ByteReader) -> tuple[int, int, int]:
    first = reader.u8()
    if first < 0x80:
        return first >> 6, 0, signed(first, 6)
    if first < 0xC0:
        return first >> 5 & 1, signed(first, 5), reader.i8()
    if first < 0xE0:
        value = first << 16 | reader.u16()
        return first >> 4 & 1, signed(value >> 11, 9), signed(value, 11)
    if first < 0xF0:
        length = signed(first << 16 | reader.u16(), 18)
        return first >> 2 & 3, reader.i16(), length
    if first == 0xF0:
        return reader.i32(), reader.i32(), reader.i32()
    raise TargetError(f"a variable table holds the unknown code {first:#x}")
