"""The lines that commands give. A very long one may come in parts, so that it is never held whole."""

from collections.abc import Iterable, Iterator

_LINES_PER_BATCH = 512


class LinePart(str):
    """Text that the next item of the output continues, with no line break between them."""

    __slots__ = ()


def whole_lines(output: Iterable[str]) -> Iterator[str]:
    """The output, with each line in one piece."""
    parts: list[str] = []
    for text in output:
        if isinstance(text, LinePart):
            parts.append(text)
        else:
            yield "".join([*parts, text]) if parts else text
            parts.clear()


def in_batches(output: Iterable[str]) -> Iterator[str]:
    """The output with its line breaks, in pieces of a size that is worth one write.

    A line that comes in parts is finished before the command goes on, so that no warning lands inside it.
    """
    batch: list[str] = []
    is_in_line = False
    for text in output:
        is_part = isinstance(text, LinePart)
        batch.append(text)
        if is_part or is_in_line or len(batch) == _LINES_PER_BATCH:
            yield "\n".join(batch if is_part else [*batch, ""])
            batch.clear()
        is_in_line = is_part
    if batch:
        yield "\n".join([*batch, ""])
