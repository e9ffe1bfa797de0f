"""The one printer for the values of every runtime."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from mixbt.languages.views import summary_of, view_of
from mixbt.model.errors import TargetError
from mixbt.model.log import dropped, dropping
from mixbt.model.values import (
    Array,
    Character,
    Entries,
    Enum,
    Items,
    Literal,
    Object,
    String,
    Unavailable,
    Value,
    Variable,
    unreadable,
)
from mixbt.render.text import printable, quoted

MAX_ELEMENTS = 100_000
"""Holds even where the debugger's own limit is off: a damaged length must not stall a backtrace."""

_BRIEF_ELEMENTS = 8
_MAX_SUMMARIES = 8
_LAST_CODE_POINT = 0x10FFFF


class UnknownText(str):
    """The text of a value that is not known: the reason, in angle brackets."""

    __slots__ = ()

    @property
    def reason(self) -> str:
        return self[1:-1]


_OPTIMIZED_OUT = UnknownText("<optimized out>")
_NOT_A_CHARACTER = UnknownText("<not a character>")


class Limits(NamedTuple):
    """How much of a value is printed."""

    elements: int = 200
    characters: int = 200
    brief: bool = False
    """As on a backtrace's line: few elements, and no fields."""
    depth: int = 1
    """How many levels of objects and collections are opened."""
    width: int | None = 600
    """After so many characters no further element or field is begun. None where one value was asked for."""


def read_variables(read: Callable[[], Sequence[Variable]]) -> Sequence[Variable]:
    """The variables that `read` gives, or none if it fails: the frame is still worth showing."""
    try:
        return read()
    except TargetError as error:
        dropped(error)
        return ()


def format_value(value: Value, limits: Limits, *, nested: bool = False) -> str:
    """The text of a value. It is an UnknownText if nothing is known of the value."""
    if type(value) in (int, float):
        return repr(value)
    return _Printer(limits).text(value, 0 if nested else limits.depth)


def format_arguments(arguments: Sequence[Variable], limits: Limits) -> str:
    return ", ".join([f"{printable(name)}={format_value(value, limits)}" for name, value in arguments])


def format_variable(variable: Variable, limits: Limits) -> str:
    return f"{printable(variable.name)} = {format_value(variable.value, limits)}"


class _Printer:
    """Prints one value. All its levels share one allowance, so that a deep or wide one ends in good time."""

    __slots__ = ("_limits", "_open", "_parts_left", "_summaries", "_written")

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._parts_left = MAX_ELEMENTS
        self._written = self._summaries = 0
        self._open: set[int | None] = set()
        """The addresses of the objects that are being printed, which a cycle leads back to."""

    def text(self, value: Value, depth: int) -> str:
        try:
            if isinstance(value, Object):
                return self._object(value, depth)
            if isinstance(value, Array):
                return self._array(value, depth)
            return _scalar(value, self._limits)
        except TargetError as error:
            return _scalar(unreadable(error), self._limits)

    def _object(self, value: Object, depth: int) -> str:
        name = printable(value.type.name)
        if self._summaries < _MAX_SUMMARIES and (summary := summary_of(value)):
            self._summaries += 1
            text = self.text(summary.value, depth)
            self._summaries -= 1
            return text if summary.is_bare else f"{name} {text}"
        if not depth or self._limits.brief or value.members is None or value.address in self._open:
            return f"{name} {{...}}" if value.address is None else f"{name}@{value.address:#x}"
        self._open |= {value.address} - {None}
        try:
            return self._collection(name, value, depth) or self._fields(name, value, depth)
        finally:
            self._open.discard(value.address)

    def _collection(self, name: str, value: Object, depth: int) -> str | None:
        """The text of a collection. None if the object has no such view, or its elements do not fit it."""
        view, inner = view_of(value), partial(self.text, depth=depth - 1)
        with dropping(TargetError):
            if isinstance(view, Items):
                return self._braced(f"{name} ({view.length})", map(inner, view.read_from(0)), view.length)
            if isinstance(view, Entries):
                pairs = (f"{inner(key)}: {inner(held)}" for key, held in view.read_from(0))
                return self._braced(f"{name} ({view.length})", pairs, view.length)
        return None

    def _fields(self, name: str, value: Object, depth: int) -> str:
        fields = value.fields()
        parts = (f"{printable(field)} = {self.text(held, depth - 1)}" for field, held in fields)
        return self._braced(name, parts, len(fields))

    def _array(self, value: Array, depth: int) -> str:
        name = printable(value.type.name)
        if value.dimensions:
            name = f"{name.rpartition('[')[0]}[{','.join(map(_extent, value.dimensions))}]"
        else:
            name = f"{name[:-2]}[{value.length}]" if name.endswith("[]") else f"{name}({value.length})"
        return self._elements(name, value, depth) if depth else name

    def _elements(self, name: str, value: Array, depth: int) -> str:
        """Each row of an array of several dimensions has braces of its own."""
        if len(value.dimensions) > 1 and value.length:
            count = len(value.dimensions[0])
            parts = (self._elements("", value.row(index), depth).lstrip() for index in range(count))
        else:
            count = value.length
            parts = (self.text(value.children(index, 1)[0].value, depth - 1) for index in range(count))
        return self._braced(name, islice(parts, _BRIEF_ELEMENTS if self._limits.brief else None), count)

    def _braced(self, name: str, parts: Iterator[str], total: int) -> str:
        shown: list[str] = []
        written = self._written
        while (
            len(shown) < self._limits.elements
            and self._has_room()
            and (part := next(parts, None)) is not None
        ):
            shown.append(part)
            self._parts_left -= 1
            self._written = written = written + len(part) + len(", ")
        return f"{name} {{{', '.join(shown)}{'...' if len(shown) < total else ''}}}"

    def _has_room(self) -> bool:
        return self._parts_left > 0 and (self._limits.width is None or self._written < self._limits.width)


def _extent(indexes: range) -> str:
    """The length of a dimension, or if it does not begin at 0, its first and last index."""
    return f"{indexes.start}..{indexes.stop - 1}" if indexes.start else str(len(indexes))


def _scalar(value: Value, limits: Limits) -> str:
    if value is None:
        return _OPTIMIZED_OUT
    if isinstance(value, String):
        count = min(value.length, limits.characters, MAX_ELEMENTS)
        return quoted(value.prefix(count)) + ("..." if count < value.length else "")
    if isinstance(value, Unavailable):
        return UnknownText(f"<{printable(value.reason)}>")
    if isinstance(value, Enum):
        return printable(value.name)
    if isinstance(value, Literal):
        return printable(value.text)
    if isinstance(value, Character):
        return quoted(chr(value.code), "'") if 0 <= value.code <= _LAST_CODE_POINT else _NOT_A_CHARACTER
    return repr(value).lower() if isinstance(value, bool) else repr(value)
