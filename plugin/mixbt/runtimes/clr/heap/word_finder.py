"""Finds the words of a block of memory that are in a set, with no step of Python for each word."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from mixbt.model.arch import WORD

_GROUPS = 8
_SIFTED_BYTES = 3
_ANY_GROUP = bytes([0] + [1] * 255)


class WordFinder:
    """The wanted words are put in eight groups, one for each bit of a byte.

    For each of a word's lowest bytes, a table gives the groups in which some member has that byte. Only
    the few words that fit one group in all those bytes are looked up in the set.
    """

    def __init__(self, wanted: Collection[int]) -> None:
        self._wanted = frozenset(wanted)
        self._tables = [bytearray(256) for _ in range(_SIFTED_BYTES)]
        for rank, word in enumerate(sorted(self._wanted)):
            for table, byte in zip(self._tables, word.to_bytes(WORD, "little")):
                table[byte] |= 1 << rank * _GROUPS // len(self._wanted)

    def offsets(self, data: bytes) -> Iterator[int]:
        """Where the wanted words are. The block's length is a whole number of words."""
        groups = -1
        for position, table in enumerate(self._tables):
            groups &= int.from_bytes(data[position::WORD].translate(table), "little")
        words = memoryview(data).cast("Q")
        fitting = groups.to_bytes(len(words), "little").translate(_ANY_GROUP)
        index = fitting.find(1)
        while index >= 0:
            if words[index] in self._wanted:
                yield index * WORD
            index = fitting.find(1, index + 1)
