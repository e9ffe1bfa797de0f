"""Decodes `co_exceptiontable`, as CPython's InternalDocs/exception_handling.md gives it."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.runtimes.python.code.lines import CODE_UNIT

_DIGIT_BITS, _CONTINUES = 6, 64
_NUMBER_MASK = (1 << 32) - 1


def depth_at(table: bytes, offset: int) -> int:
    """How many operands the handler of an instruction keeps. It is 0 if there is no handler."""
    numbers = _numbers(table)
    for start, length, _, depth_and_flag in zip(numbers, numbers, numbers, numbers):
        if start <= offset // CODE_UNIT < start + length:
            return depth_and_flag >> 1
    return 0


def _numbers(table: bytes) -> Iterator[int]:
    number = 0
    for byte in table:
        number = (number << _DIGIT_BITS | byte % _CONTINUES) & _NUMBER_MASK
        if not byte & _CONTINUES:
            yield number
            number = 0
