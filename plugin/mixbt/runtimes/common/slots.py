"""Lists the words of a frame, for `ManagedFrame.slots`."""

from __future__ import annotations

from collections.abc import Iterable

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.values import Slot
from mixbt.process.memory import Memory

MAX_FRAME_WORDS = 1 << 18


def word_addresses(low: int, high: int, limit: int = MAX_FRAME_WORDS) -> range:
    """The address of each word from `low` up to `high`. TargetError if there are more than `limit`."""
    if high - low > limit * WORD:
        raise TargetError(f"the frame is not listed: it has {high - low:,} bytes")
    return range(low, high, WORD)


def labelled_words(
    memory: Memory, low: int, high: int, known: Iterable[Slot], default: str, limit: int = MAX_FRAME_WORDS
) -> list[Slot]:
    """A slot for each word from `low` up to `high`, with what it holds, or None if that cannot be read.

    It has the label and value of the last of `known` that is at its address, or else the label `default`.
    """
    if high < low:
        raise TargetError(f"the frame is not listed: it starts at {low:#x} and ends at {high:#x}")
    by_place = {slot.place: slot for slot in known}
    return [
        by_place.get(at, Slot(at, None, default))._replace(word=word_at(memory, at))
        for at in word_addresses(low, high, limit)
    ]


def word_at(memory: Memory, address: int) -> int | None:
    """The word at an address, or None if it cannot be read."""
    return memory.u64(address) if memory.readable(address, WORD) else None
