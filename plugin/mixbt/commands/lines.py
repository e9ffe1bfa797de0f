"""The lines that commands give. A very long one may come in parts, so that it is never held whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

_LINES_PER_BATCH = 512


class LongLine:
    """One line, in parts that are made as they are written. Making them must not read the target."""

    def __init__(self, parts: Iterable[str]) -> None:
        self.parts = parts

    def __str__(self) -> str:
        return "".join(self.parts)


def in_batches(lines: Iterable[str | LongLine]) -> Iterator[str]:
    """The lines with their line breaks, in pieces of a size that is worth one write."""
    remaining = iter(lines)
    while batch := list(islice(remaining, _LINES_PER_BATCH)):
        plain: list[str] = []
        for line in batch:
            if isinstance(line, LongLine):
                yield "\n".join([*plain, ""])
                yield from line.parts
                plain = [""]
            else:
                plain.append(line)
        yield "\n".join([*plain, ""])
