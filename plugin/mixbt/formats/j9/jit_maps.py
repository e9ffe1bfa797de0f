"""The maps that follow a compiled method's stack atlas (runtime/compiler/runtime/MethodMetaData.[ch])."""

from __future__ import annotations

from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from mixbt.formats.reader import ByteReader, signed

MAX_ENTRY_OVERHEAD = 16 + 256
"""The most that an entry takes besides its two sets of slot bits."""
CALL_INDEX_BITS, BYTECODE_INDEX_BITS = 13, 17
HAS_MONITOR_MASK = 2
"""The bit of an inlined call's TR_ByteCodeInfo that says that its mask of monitors is valid."""

_HEADS = {False: Struct("<HI"), True: Struct("<II")}
_REGISTER_WORDS = Struct("<4xI")
_POSITION_ONLY = 1  # TR_ByteCodeInfo._doNotProfile
_INTERNAL_POINTERS = 1 << 31  # INTERNAL_PTR_REG_MASK
_MONITORS_FOLLOW = 0x80


class Liveness(NamedTuple):
    position: int
    """Where the entry lies, from the first."""
    registers: int
    slots: int
    """A bit for each mapped slot: arguments, then locals."""
    pinned_registers: bytes
    """Registers that point into arrays, in the form that `pinned_groups` reads."""
    monitors: int = 0
    """A bit for each slot that holds a locked object."""


class MapEntry(NamedTuple):
    code_offset: int
    place: int
    """A TR_ByteCodeInfo."""
    liveness: Liveness | None
    """That of the last entry that had any."""


def split_place(place: int) -> tuple[int, int]:
    """The index of the inlined call that the place is in, or -1; and its bytecode index."""
    return signed(place >> 2, CALL_INDEX_BITS), signed(place >> 2 + CALL_INDEX_BITS, BYTECODE_INDEX_BITS)


def map_entries(
    reader: ByteReader, count: int, map_bytes: int, *, wide_offsets: bool, internal_pointers: bool
) -> Iterator[MapEntry]:
    liveness = None
    for _ in range(count):
        position = reader.position
        code_offset, place = reader.unpack(_HEADS[wide_offsets])
        if not place & _POSITION_ONLY:
            (registers,) = reader.unpack(_REGISTER_WORDS)
            pinned = b""
            if internal_pointers and registers & _INTERNAL_POINTERS:
                pinned = reader.take(reader.u8())
            bits = reader.take(map_bytes)
            slots, monitors = int.from_bytes(bits, "little"), 0
            if bits and bits[-1] & _MONITORS_FOLLOW:
                monitors = int.from_bytes(reader.take(map_bytes), "little")
                slots &= (1 << 8 * map_bytes - 1) - 1
            liveness = Liveness(position, registers & ~_INTERNAL_POINTERS, slots, pinned, monitors)
        yield MapEntry(code_offset, place, liveness)


def pinned_groups(reader: ByteReader) -> Iterator[tuple[int, bytes]]:
    """The slot of each pinning array, with the slots or registers that point into it."""
    for _ in range(reader.u8()):
        yield reader.u8(), reader.take(reader.u8())
