"""The values of managed variables. Contents are read on demand, so that print limits bound the work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from struct import pack, unpack
from typing import NamedTuple, Union

from mixbt.model.errors import NotInCoreError, TargetError, UnavailableError, UnreadableMemoryError


class Literal(NamedTuple):
    """Shown as it is spelled here: null, undefined, the name of an enum member."""

    text: str


class Unavailable(NamedTuple):
    """A value that cannot be known, though the compiler has kept it. It shows as its reason in brackets."""

    reason: str


class Character(NamedTuple):
    code: int


class String(NamedTuple):
    length: int
    prefix: Callable[[int], str]
    """Gives the first so many characters."""


class Array(NamedTuple):
    type_name: str
    """As the language spells it, such as `int[]`."""
    length: int
    element: Callable[[int], Value]


class Object(NamedTuple):
    type_name: str
    address: int | None
    """None for a value type."""
    fields: Callable[[], Sequence[Variable]] | None = None
    """None where the layout is not known."""


Value = Union[bool, int, float, Literal, Character, String, Array, Object, Unavailable, None]
"""None is a value that the compiler has not kept at this place: it shows as `<optimized out>`."""

BEING_MOVED = Unavailable("being moved by the collector")

NULL = Literal("null")

_FLOAT32_DIGITS = 9


def unreadable(error: TargetError) -> Unavailable:
    """What stands for a value whose read has failed."""
    if isinstance(error, UnavailableError):
        return Unavailable(str(error))
    if isinstance(error, NotInCoreError):
        return Unavailable("not in the core")
    if isinstance(error, UnreadableMemoryError):
        return Unavailable("unreadable memory")
    return Unavailable("cannot be decoded")


def float32(bits: int) -> float:
    """The shortest decimal that names this single-precision number: 0.1, not 0.10000000149011612."""
    data = pack("<I", bits & 0xFFFFFFFF)
    exact: float = unpack("<f", data)[0]
    for digits in range(1, _FLOAT32_DIGITS + 1):
        short = float(f"{exact:.{digits}g}")
        try:
            if pack("<f", short) == data:
                return short
        except OverflowError:
            continue
    return exact


def float64(bits: int) -> float:
    value: float = unpack("<d", pack("<Q", bits))[0]
    return value


class Variable(NamedTuple):
    name: str
    value: Value


class Slot(NamedTuple):
    """One labelled word of a frame, or one GC root."""

    place: int | str
    """An address, or the name of a register."""
    word: int | None
    label: str
    value: Value = None
    """What the word means, if that adds something."""
