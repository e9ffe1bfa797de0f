"""How these decoders get their bytes: piecemeal, since images are large and may be only partly there."""

from __future__ import annotations

from collections.abc import Callable
from mmap import mmap
from struct import Struct

from mixbt.model.errors import TargetError

Read = Callable[[int, int], bytes]
"""Exactly so many bytes at a position, or TargetError."""

_U32 = Struct("<I")


def reader_of(data: bytes | mmap) -> Read:
    def read(position: int, size: int) -> bytes:
        if position < 0 or size < 0 or position + size > len(data):
            raise TargetError(f"the data ends before the record at offset {position:#x} does")
        return data[position : position + size]

    return read


def read_record(read: Read, layout: Struct, position: int) -> tuple[int, ...]:
    return layout.unpack(read(position, layout.size))


def read_u32(read: Read, position: int) -> int:
    return read_record(read, _U32, position)[0]
