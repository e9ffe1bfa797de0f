"""The map from an address in one of the JIT's heaps to the start of its code (inc/nibblemapmacros.h)."""

from __future__ import annotations

from collections.abc import Callable

_MAX_METHOD_SIZE = 64 << 20
_BYTES_PER_MAP_WORD, _BYTES_PER_NIBBLE, _CODE_ALIGNMENT = 256, 32, 4
_FIRST_POINTER_NIBBLE = 9


def nearest_start(u32: Callable[[int], int], nibbles: int, offset: int) -> int | None:
    """The last start of a code block at or before `offset`."""
    last = offset // _BYTES_PER_MAP_WORD
    for index in range(last, max(-1, last - _MAX_METHOD_SIZE // _BYTES_PER_MAP_WORD), -1):
        word = u32(nibbles + 4 * index)
        # From .NET 10 on, a word that lies wholly inside a method points to its start.
        if word & 15 >= _FIRST_POINTER_NIBBLE:
            return (word & ~15) + _CODE_ALIGNMENT * ((word & 15) - _FIRST_POINTER_NIBBLE)
        bucket = (index + 1) * _BYTES_PER_MAP_WORD
        while word:
            bucket -= _BYTES_PER_NIBBLE
            start = bucket + _CODE_ALIGNMENT * ((word & 15) - 1)
            if word & 15 and start <= offset:
                return start
            word >>= 4
    return None
