"""One step from a value to a part of it: a field, an element, or the value of a key."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Union

from mixbt.languages.parts import MAX_STEPS, Pair
from mixbt.languages.views import plain, summary_of, view_of
from mixbt.model.errors import NoFieldError, TargetError
from mixbt.model.values import (
    JS,
    NULL,
    Array,
    Character,
    Entries,
    Enum,
    Items,
    Literal,
    Negative,
    Object,
    String,
    Unavailable,
    Value,
)

Key = Union[str, int, Object, Literal]
"""A string also finds a character or a member of an enum, if no string matches. An object finds itself."""

_LENGTHS = ("length", "Length", "size", "Count")
_LISTED_KEYS = 20
_MAX_LISTED_KEY = 60


class Letter(str):
    """A key that is a character."""

    __slots__ = ()


class _MemberName(str):
    """A key that is a member of an enum."""

    __slots__ = ()


class NoElementError(TargetError):
    """A collection has no such index or key."""


def field(value: Value, name: str) -> Value:
    """A field of an object, or of what it wraps; or the length of an array, string or collection."""
    for holder in _holders(value):
        if name in holder.field_names():
            return holder.field(name)
    inner = plain(value)
    sized = inner if isinstance(inner, (Array, String)) else view_of(inner)
    if name in _LENGTHS and isinstance(sized, (Array, String, Items, Entries)):
        return sized.length
    names = ", ".join(field_names(value)) or "none"
    raise NoFieldError(f"{_title(value)} has no field {name}; it has {names}")


def field_names(value: Value) -> list[str]:
    """The names that `field` takes."""
    names = [name for holder in _holders(value) for name in holder.field_names()]
    return list(dict.fromkeys([*names, _LENGTHS[0]] if isinstance(value, (Array, String)) else names))


def element(value: Value, key: Key) -> Value:
    """An element by its position, or in a map, the value of a key."""
    value = plain(value)
    view = view_of(value)
    if isinstance(view, Entries):
        return _look_up(view, key, _title(value))
    if isinstance(key, int):
        if isinstance(value, Array) and value.dimensions:
            return _in_first_dimension(value, key)
        if isinstance(value, Array):
            return value.element(_checked(key, value.length, value))
        if isinstance(view, Items):
            return next(view.read_from(_checked(key, view.length, value)), None)
        if isinstance(value, String):
            return _character(value, _checked(key, value.length, value))
    if isinstance(value, Object) and value.type.language == JS and isinstance(key, (str, int)):
        return field(value, str(key))
    if view or isinstance(value, (Array, String)):
        raise NoElementError(f"{_title(value)} takes a number for an index")
    names = ", ".join(field_names(value))
    raise NoElementError(f"{_title(value)} has no elements" + (f"; its fields are {names}" if names else ""))


def key_of(value: Value) -> Key | None:
    """What finds this value among the keys of a map."""
    value = plain(value)
    if isinstance(value, String):
        return value.prefix(value.length)
    if isinstance(value, Character):
        return Letter(chr(value.code))
    if isinstance(value, Enum):
        return _MemberName(value.name)
    if isinstance(value, Literal):
        return value if value.meaning else None
    return value if isinstance(value, (int, Object)) else None


def _holders(value: Value) -> Iterator[Object]:
    """The object, and then the one that it wraps."""
    summary = summary_of(value)
    for each in (value, summary.value) if summary else (value,):
        if isinstance(each, Enum):
            yield each.instance
        elif isinstance(each, Object):
            yield each


def _character(text: String, index: int) -> Character:
    if text.type.indexing.counts_code_points:
        return Character(ord(text.prefix(index + 1)[index]))
    units = text.prefix(index + 2).encode("utf-16-le")
    return Character(int.from_bytes(units[2 * index : 2 * index + 2], "little"))


def _checked(index: int, length: int, value: Value) -> int:
    """The position that an index stands for."""
    if -length <= index < 0 and isinstance(value, (Object, Array, String)):
        index += length if value.type.indexing.counts_from_end else 0
    if not 0 <= index < length:
        raise NoElementError(f"index {index} is outside the {length} elements of this {_title(value)}")
    return index


def _in_first_dimension(array: Array, index: int) -> Value:
    """An element, or if more dimensions follow, a row. A row is no object, and has no address."""
    indexes, *rest = array.dimensions
    if index not in indexes:
        raise NoElementError(
            f"index {index} is outside {indexes.start} to {indexes.stop - 1} in this {_title(array)}"
        )
    position, length = index - indexes.start, array.length // len(indexes)
    if not rest:
        return array.element(position)
    kind = array.type._replace(name=array.type.name.removesuffix(",]") + "]")
    return Array(kind, 0, length, lambda each: array.element(position * length + each), tuple(rest))


def _look_up(view: Entries, key: Key, title: str) -> Value:
    likely = view.likely(key) if view.likely and isinstance(key, (str, int)) else ()
    of_another_kind = []
    for pairs in (likely, islice(view.read_from(0), MAX_STEPS)):
        for candidate, value in pairs:
            if _matches(candidate, key):
                if (
                    isinstance(key, Object)
                    or isinstance(candidate, Literal)
                    or _kind(key_of(candidate)) is _kind(key)
                ):
                    return value
                of_another_kind.append(value)
    if of_another_kind:
        return of_another_kind[0]
    if view.length > MAX_STEPS:
        raise TargetError(
            f"the key is not among the first {MAX_STEPS:,} of this {title}, and no more are searched"
        )
    wanted = "such key" if isinstance(key, Object) else f"key {_spelled(key)}"
    listed = ", ".join(_spelled_keys(islice(view.read_from(0), _LISTED_KEYS))) or "none"
    raise NoElementError(f"{title} has no {wanted}; it has {listed}{'...' * (view.length > _LISTED_KEYS)}")


def _kind(key: Key | None) -> type:
    return int if isinstance(key, Negative) else type(key)


def _matches(candidate: Value, key: Key) -> bool:
    if isinstance(candidate, Unavailable):
        raise TargetError(f"a key of the map is not known: {candidate.reason}")
    if isinstance(key, Object):
        return isinstance(candidate, Object) and key.address is not None and candidate.address == key.address
    candidate = plain(candidate)
    if isinstance(candidate, String) and not (isinstance(key, str) and candidate.length <= 2 * len(key)):
        return False
    if isinstance(candidate, Literal):
        return candidate == key or (candidate != NULL and candidate.text == key)
    return key_of(candidate) == key


def _spelled_keys(pairs: Iterable[Pair]) -> Iterator[str]:
    for key, _ in pairs:
        found = key.prefix(min(key.length, _MAX_LISTED_KEY)) if isinstance(key, String) else key_of(key)
        yield _spelled(found) if isinstance(found, (str, int)) else _title(plain(key))


def _spelled(key: str | int | Literal) -> str:
    if isinstance(key, Literal):
        return key.text
    return f'"{key}"' if isinstance(key, str) else str(key)


def _title(value: Value) -> str:
    if isinstance(value, Enum):
        return value.instance.type.name
    if isinstance(value, (Object, Array, String)):
        return value.type.name
    return value.text if isinstance(value, Literal) else "a primitive value"
