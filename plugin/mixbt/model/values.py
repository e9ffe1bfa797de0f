"""The values of managed variables. Contents are read on demand, so that print limits bound the work."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias


class Literal(NamedTuple):
    """Shown as it is spelled here: null, undefined, the name of an enum member."""

    text: str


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
    element: Callable[[int], "Value"]


class Object(NamedTuple):
    type_name: str
    address: int | None
    """None for a value type."""
    fields: Callable[[], Sequence["Variable"]] | None = None
    """None where the layout is not known."""


Value: TypeAlias = bool | int | float | Literal | Character | String | Array | Object | None
"""None is a value that cannot be known: it shows as `<optimized out>`, as does one whose reading fails."""

NULL = Literal("null")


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
