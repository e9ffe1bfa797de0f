"""Decodes `co_linetable`, as CPython's Objects/lnotab_notes.txt and InternalDocs/code_objects.md give it."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.model.errors import TargetError

Ranges = Iterator[tuple[int, "int | None"]]
"""The offset at which each stretch of bytecode ends, with its line if it has one."""

CODE_UNIT = 2
_NO_LINE_3_10 = -128
_ONE_LINE_FORMS, _NO_COLUMNS, _LONG_FORM, _NO_LOCATION = range(10, 13), 13, 14, 15
_MAX_VARINT_BYTES = 6


def ranges_3_10(table: bytes, line: int) -> Ranges:
    """Each pair of bytes is a length and a change of line."""
    end = 0
    for length, change in zip(table[::2], memoryview(table).cast("b")[1::2]):
        end += length
        if change == _NO_LINE_3_10:
            yield end, None
        else:
            line += change
            yield end, line


def ranges(table: bytes, line: int) -> Ranges:
    """The ranges of a line table, from 3.11 on.

    Only the first byte of an entry has its top bit set, so columns need no decoding.
    """
    end = 0
    for index, first in enumerate(table):
        if not first & 0x80:
            continue
        form = first >> 3 & 15
        end += ((first & 7) + 1) * CODE_UNIT
        if form in (_NO_COLUMNS, _LONG_FORM):
            line += _signed_varint(table[index + 1 : index + 1 + _MAX_VARINT_BYTES])
        elif form in _ONE_LINE_FORMS:
            line += form - _ONE_LINE_FORMS.start
        yield end, None if form == _NO_LOCATION else line


def _signed_varint(data: bytes) -> int:
    value = 0
    for index, byte in enumerate(data):
        value |= (byte & 63) << 6 * index
        if not byte & 64:
            return -(value >> 1) if value & 1 else value >> 1
    raise TargetError("a code object's line table is damaged")
