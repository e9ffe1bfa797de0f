"""Finds the repeats in a stack, so that a report can print each once."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

LONGEST_UNFOLDED = 20
LONGEST_PERIOD = 256


class Repeat(NamedTuple):
    """A run of `period` items from `start` that occurs so many times in a row."""

    start: int
    period: int
    times: int


def repeats(keys: Sequence[Hashable]) -> Iterator[Repeat]:
    """The repeats that cover more than LONGEST_UNFOLDED items, in order and without overlaps."""
    next_equal = _next_occurrences(keys)
    start = 0
    while start < len(keys) - LONGEST_UNFOLDED:
        repeat = _shortest_repeat_at(keys, start, next_equal)
        if repeat is None:
            start += 1
        else:
            yield repeat
            start += repeat.period * repeat.times


def _next_occurrences(keys: Sequence[Hashable]) -> list[int]:
    never = len(keys) + LONGEST_PERIOD
    following = [never] * len(keys)
    latest: dict[Hashable, int] = {}
    for index, key in enumerate(keys):
        if key in latest:
            following[latest[key]] = index
        latest[key] = index
    return following


def _shortest_repeat_at(keys: Sequence[Hashable], start: int, next_equal: list[int]) -> Repeat | None:
    again = next_equal[start]
    while (period := again - start) <= LONGEST_PERIOD:
        end = again
        while end < len(keys) and keys[end] == keys[end - period]:
            end += 1
        times = (end - start) // period
        if times > 1 and times * period > LONGEST_UNFOLDED:
            return Repeat(start, period, times)
        again = next_equal[again]
    return None
