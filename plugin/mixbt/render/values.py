"""The one printer for the values of every runtime."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mixbt.model.errors import TargetError
from mixbt.model.log import dropped
from mixbt.model.values import (
    Array,
    Character,
    Enum,
    Literal,
    Object,
    String,
    Summary,
    Unavailable,
    Value,
    Variable,
    unreadable,
)
from mixbt.render.text import printable, quoted

MAX_ELEMENTS = 100_000
"""Holds even where the debugger's own limit is off: a damaged length must not stall a backtrace."""

_BRIEF_ELEMENTS = 8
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


def read_variables(read: Callable[[], Sequence[Variable]]) -> Sequence[Variable]:
    """The variables that `read` gives, or none if it fails: the frame is still worth showing."""
    try:
        return read()
    except TargetError as error:
        dropped(error)
        return ()


def format_value(value: Value, limits: Limits, *, nested: bool = False) -> str:
    """The text of a value. It is an UnknownText if nothing is known of the value."""
    if value is None:
        return _OPTIMIZED_OUT
    if type(value) in (int, float):
        return repr(value)
    try:
        return _format(value, limits, nested)
    except TargetError as error:
        return _format(unreadable(error), limits, nested)


def format_arguments(arguments: Sequence[Variable], limits: Limits) -> str:
    return ", ".join([f"{printable(name)}={format_value(value, limits)}" for name, value in arguments])


def format_variable(variable: Variable, limits: Limits) -> str:
    return f"{printable(variable.name)} = {format_value(variable.value, limits)}"


def children(value: Array | Object, limit: int) -> Sequence[Variable]:
    """The first elements, or the fields."""
    if isinstance(value, Object):
        return read_variables(value.fields)
    return value.children(0, min(limit, MAX_ELEMENTS))


def _format(value: Value, limits: Limits, nested: bool) -> str:
    if isinstance(value, String):
        count = min(value.length, limits.characters, MAX_ELEMENTS)
        return quoted(value.prefix(count)) + ("..." if count < value.length else "")
    if isinstance(value, Object):
        return _format_object(value, limits, nested)
    if isinstance(value, Array):
        return _format_array(value, limits, nested)
    if isinstance(value, Unavailable):
        return UnknownText(f"<{printable(value.reason)}>")
    if isinstance(value, Enum):
        return printable(value.name)
    if isinstance(value, Literal):
        return printable(value.text)
    if isinstance(value, Character):
        return quoted(chr(value.code), "'") if 0 <= value.code <= _LAST_CODE_POINT else _NOT_A_CHARACTER
    return repr(value).lower() if isinstance(value, bool) else repr(value)


def _format_object(value: Object, limits: Limits, nested: bool) -> str:
    if value.view and isinstance(view := value.view(), Summary):
        return _format(view.value, limits, nested)
    name = printable(value.type.name)
    if nested or limits.brief or value.members is None:
        return f"{name} {{...}}" if value.address is None else f"{name}@{value.address:#x}"
    fields = value.fields()
    parts = [
        f"{printable(field.name)} = {format_value(field.value, limits, nested=True)}"
        for field in fields[: limits.elements]
    ]
    return _braced(name, parts, len(fields))


def _format_array(value: Array, limits: Limits, nested: bool) -> str:
    element, brackets, rest = printable(value.type.name).rpartition("[]")
    name = (
        f"{element}[{value.length}]"
        if brackets and not rest
        else f"{element}{brackets}{rest}({value.length})"
    )
    if nested:
        return name
    limit = min(limits.elements, _BRIEF_ELEMENTS) if limits.brief else limits.elements
    parts = [format_value(child.value, limits, nested=True) for child in children(value, limit)]
    return _braced(name, parts, value.length)


def _braced(name: str, parts: list[str], total: int) -> str:
    return f"{name} {{{', '.join(parts)}{'...' if len(parts) < total else ''}}}"
