"""One step from a value to a part of it: a field, an element, or the value of a key."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Union

from mixbt.languages.parts import MAX_STEPS, Pair, expect, keys, values
from mixbt.languages.views import plain, summary_of, view_of
from mixbt.model.errors import NoFieldError, TargetError
from mixbt.model.values import (
    DOTNET,
    JAVA,
    JS,
    NULL,
    Array,
    Character,
    EmptyNullable,
    Entries,
    Enum,
    Items,
    Literal,
    ManagedType,
    Negative,
    Object,
    String,
    Unavailable,
    Value,
)

Key = Union[str, int, float, Object, Literal]
"""A string also finds a character or a member of an enum, if no string matches. An object finds itself,
and a struct finds one with the same fields.
"""

_LENGTHS = ("length", "Length", "size", "Count", "length()", "size()", "Count()")
_SIDES = {
    (DOTNET, "Keys"): keys,
    (DOTNET, "Values"): values,
    (JAVA, "keySet()"): keys,
    (JAVA, "values()"): values,
}
_NULLABLE = "System.Nullable`1"
_PROPERTIES = {
    _NULLABLE: {"HasValue": "hasValue", "Value": "value"},
    "System.Collections.Generic.KeyValuePair`2": {"Key": "key", "Value": "value"},
    "System.Collections.Generic.LinkedListNode`1": {"Value": "item"},
}
"""The properties of .NET's library that only give a field."""
_ALWAYS_SEARCHED = 5000
"""A map up to this size is searched in full, which also finds keys of other types."""
_LISTED_KEYS = 20
_MAX_LISTED_KEY = 60
_MAX_STRUCT_DEPTH = 8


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
    if name in _PROPERTIES[_NULLABLE] and _may_be_nullable(value):
        return _nullable_property(value, name)
    if isinstance(value, Object) and (side := _SIDES.get((value.type.language, name))):
        entries = view_of(value)
        if isinstance(entries, Entries):
            kind = ManagedType(name.removesuffix("()"), value.type.language)
            return Object(kind, None, tuple, lambda: side(entries))
    for holder in _holders(value):
        if name in _properties(holder):
            return holder.field(_properties(holder)[name])
        with suppress(NoFieldError):
            return holder.field(name)
    sized = _sized(value)
    if name in _LENGTHS and sized is not None:
        return sized.length
    names = ", ".join(field_names(value)) or "none"
    if name.endswith("()"):
        raise NoFieldError(f"{name} cannot be called, since no code runs; {_title(value)} has {names}")
    raise NoFieldError(f"{_title(value)} has no field {name}; it has {names}")


def field_names(value: Value) -> list[str]:
    """The names that `field` takes. Of those for a length, it has the one that the language uses."""
    names = [name for holder in _holders(value) for name in (*holder.field_names(), *_properties(holder))]
    sized = _sized(value)
    if isinstance(sized, (Array, String)):
        names.append("Length" if sized.type.language == DOTNET else "length")
    elif sized is not None and isinstance(value, Object):
        names.append(_length_name(value.type))
    return list(dict.fromkeys(names))


def _sized(value: Value) -> Array | String | Items | Entries | None:
    inner = plain(value)
    sized = inner if isinstance(inner, (Array, String)) else view_of(inner)
    return sized if isinstance(sized, (Array, String, Items, Entries)) else None


def _length_name(kind: ManagedType) -> str:
    if kind.language == DOTNET:
        return "Length" if kind.is_struct and "Segment" not in kind.name else "Count"
    return "size" if kind.language == JAVA or not kind.name.endswith("Array") else "length"


def _properties(holder: Object) -> dict[str, str]:
    return _PROPERTIES.get(holder.type.name.partition("[")[0], {})


def _may_be_nullable(value: Value) -> bool:
    """A `Nullable` that holds a number, a character or a member of an enum is read as just that."""
    if isinstance(value, Enum):
        return value.instance.type.language == DOTNET
    if isinstance(value, Object):
        return value.type.name.startswith(_NULLABLE)
    return isinstance(value, (int, float, Character, EmptyNullable))


def _nullable_property(value: Value, name: str) -> Value:
    has_value = not isinstance(value, EmptyNullable)
    if isinstance(value, Object):
        has_value, value = expect(value.field("hasValue"), bool), value.field("value")
    if name == "HasValue":
        return has_value
    if not has_value:
        raise TargetError("the Nullable has no value")
    return value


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
        raise NoElementError(f"{_title(value)} takes a whole number for an index")
    names = ", ".join(field_names(value))
    raise NoElementError(f"{_title(value)} has no elements" + (f"; its fields are {names}" if names else ""))


def got(value: Value, key: Key) -> Value:
    """The element that a collection's `get` would give."""
    if not isinstance(view_of(value), (Items, Entries)):
        raise TargetError(f"get() of {_title(value)} cannot be called, since no code runs")
    return element(value, key)


def from_end(value: Value, count: int) -> Value:
    """The element that C# writes as `[^count]`."""
    sized = _sized(value)
    if sized is None or isinstance(sized, Entries) or (isinstance(sized, Array) and sized.dimensions):
        raise NoElementError(f"{_title(value)} is no list, so it takes no index from its end")
    if not 0 < count <= sized.length:
        raise NoElementError(f"index ^{count} is outside the {sized.length} elements of this {_title(value)}")
    return element(value, sized.length - count)


def key_of(value: Value) -> Key | None:
    """What finds this value among the keys of a map."""
    value = plain(value)
    if isinstance(value, String):
        return value.prefix(value.length)
    if isinstance(value, Character):
        return Letter(chr(value.code))
    if isinstance(value, Enum):
        return _MemberName(value.name)
    return value if isinstance(value, (int, float, Object, Literal)) else None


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
    """An element, or if more dimensions follow, a row."""
    indexes, *rest = array.dimensions
    if index not in indexes:
        raise NoElementError(
            f"index {index} is outside {indexes.start} to {indexes.stop - 1} in this {_title(array)}"
        )
    return (array.row if rest else array.element)(index - indexes.start)


def _look_up(view: Entries, key: Key, title: str) -> Value:
    of_another_kind = []
    for candidate, value in _candidates(view, key):
        if _matches(candidate, key):
            is_exact = isinstance(key, Object) or isinstance(plain(candidate), Literal)
            if is_exact or _kind(key_of(candidate)) is _kind(key):
                return value
            of_another_kind.append(value)
    if of_another_kind:
        return of_another_kind[0]
    if view.length > MAX_STEPS and not _is_settled_by_hash(view, key):
        raise TargetError(
            f"the key is not among the first {MAX_STEPS:,} of this {title}, and no more are searched"
        )
    if isinstance(key, Object):
        wanted = "key with the same fields" if key.type.is_struct else "key that is this very object"
    else:
        wanted = f"key {_spelled(key)}"
    listed = ", ".join(_spelled_keys(islice(view.read_from(0), _LISTED_KEYS))) or "none"
    raise NoElementError(f"{title} has no {wanted}; it has {listed}{'...' * (view.length > _LISTED_KEYS)}")


def _candidates(view: Entries, key: Key) -> Iterator[Pair]:
    """The entries that may have a key, the most likely first."""
    if view.likely and isinstance(key, (str, int)):
        yield from view.likely(key)
    if not _is_settled_by_hash(view, key):
        yield from islice(view.read_from(0), MAX_STEPS)


def _is_settled_by_hash(view: Entries, key: Key) -> bool:
    """Whether the map is large, and cannot have the key outside its `likely` entries."""
    if view.length <= _ALWAYS_SEARCHED or view.is_hashed_as_expected is None:
        return False
    if not isinstance(key, (str, int)) or _kind(key) not in (str, int):
        return False
    first, _ = next(view.read_from(0))
    return _kind(key_of(first)) is _kind(key) and view.is_hashed_as_expected(key)


def _kind(key: Key | None) -> type:
    if isinstance(key, float):
        return float
    return int if isinstance(key, Negative) else type(key)


def _matches(candidate: Value, key: Key) -> bool:
    if isinstance(candidate, Unavailable):
        raise TargetError(f"a key of the map is not known: {candidate.reason}")
    if isinstance(key, Object):
        return _is_same(candidate, key, _MAX_STRUCT_DEPTH)
    candidate = plain(candidate)
    if isinstance(candidate, String) and not (isinstance(key, str) and candidate.length <= 2 * len(key)):
        return False
    if isinstance(candidate, Literal):
        return candidate == key or (candidate != NULL and candidate.text == str(key))
    return key_of(candidate) == key


def _is_same(one: Value, other: Value, depth: int) -> bool:
    """Whether two values are one object, or are structs, strings or numbers with the same contents."""
    for each in (one, other):
        if each is None or isinstance(each, Unavailable):
            raise TargetError(f"a part of a key is not known: {each.reason if each else 'optimized out'}")
    if not (isinstance(one, (Object, Array)) and isinstance(other, (Object, Array))):
        return not isinstance(one, (Object, Array)) and key_of(one) == key_of(other)
    if isinstance(one, Array) or isinstance(other, Array) or not one.type.is_struct:
        return bool(one.address) and one.address == other.address
    if one.type.name != other.type.name or not depth:
        return False
    pairs = zip(one.fields(), other.fields())
    return all(_is_same(first.value, second.value, depth - 1) for first, second in pairs)


def _spelled_keys(pairs: Iterable[Pair]) -> Iterator[str]:
    for key, _ in pairs:
        found = key.prefix(min(key.length, _MAX_LISTED_KEY)) if isinstance(key, String) else key_of(key)
        yield _spelled(found) if isinstance(found, (str, int, float, Literal)) else _title(plain(key))


def _spelled(key: str | float | Literal) -> str:
    if isinstance(key, Literal):
        return key.text
    return f'"{key}"' if isinstance(key, str) else str(key)


def _title(value: Value) -> str:
    if isinstance(value, Enum):
        return value.instance.type.name
    if isinstance(value, (Object, Array, String)):
        return value.type.name
    return value.text if isinstance(value, Literal) else "a primitive value"
