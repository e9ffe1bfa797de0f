"""Managed values as Python objects, which read the target only when they are asked."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import total_ordering
from typing import Any, Generic, NoReturn, TypeVar, overload

from mixbt.api.stops import ReadsTarget, Stop
from mixbt.languages.views import summary_of, view_of, without_view
from mixbt.model import values as model
from mixbt.model.errors import NoFieldError, TargetError
from mixbt.render.values import Limits, format_value

_Raw = TypeVar("_Raw", model.Object, model.Array, model.String)
_Element = TypeVar("_Element")
_LAST_CODE_POINT = 0x10FFFF
_MEANINGS = {model.Meaning.NULL: None, model.Meaning.TRUE: True, model.Meaning.FALSE: False}


def wrap(value: model.Value, stop: Stop) -> Any:
    """The Python form of a value of the model."""
    if value is None:
        return Unknown("optimized out")
    if isinstance(value, model.Unavailable):
        return Unknown(value.reason)
    if isinstance(value, model.Literal):
        return _MEANINGS.get(value.meaning or "", Literal(value.text))
    if isinstance(value, model.Character):
        return chr(value.code) if 0 <= value.code <= _LAST_CODE_POINT else Unknown("not a character")
    if isinstance(value, model.String):
        return String(value, stop)
    if isinstance(value, model.Array):
        return Array(value, stop)
    if isinstance(value, model.Enum):
        return Enum(value, stop)
    if isinstance(value, model.Object):
        return _wrap_object(value, stop)
    if isinstance(value, model.Single):
        return float(value)
    if isinstance(value, model.Negative):
        return int(value)
    return value


def _wrap_object(value: model.Object, stop: Stop) -> Any:
    view = view_of(value)
    if isinstance(view, model.Items):
        return List(value, view, stop)
    if isinstance(view, model.Entries):
        return Map(value, view, stop)
    if view and (view.is_subclass or value.type.name.startswith("System.Nullable`1[")):
        return wrap(view.value, stop)
    if (
        view
        and view.is_bare
        and (view.value == model.NULL or isinstance(view.value, (int, float, model.Character)))
    ):
        return wrap(view.value, stop)
    return Object(value, stop)


class Unknown:
    """Stands for a value that cannot be known. Looking into it, or testing it, raises TargetError."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def _refuse(self, *_key: object) -> NoReturn:
        raise TargetError(f"the value is not known: {self.reason}")

    __getitem__ = __len__ = __iter__ = __bool__ = _refuse

    def __repr__(self) -> str:
        return f"<{self.reason}>"


class Literal:
    """A value that has only its spelling, such as `undefined`, a JS function or a native pointer."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.text


class Type(ReadsTarget):
    """The actual type of an object, array or string."""

    def __init__(self, raw: model.ManagedType, stop: Stop) -> None:
        self.name = raw.name
        self.language = raw.language
        self._raw = raw
        self._stop = stop

    @property
    def base(self) -> Type | None:
        self._stop.check("type")
        base = self._raw.base
        return None if base is None else Type(base, self._stop)

    def is_a(self, name: str) -> bool:
        """Whether this is the class of that name, or derives from it. Interfaces do not count."""
        self._stop.check("type")
        return self._raw.is_a(name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and (self.name, self.language) == (other.name, other.language)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


class _Reference(ReadsTarget, Generic[_Raw]):
    """What objects, arrays and strings share. Two are equal if they have one address in one stop."""

    def __init__(self, raw: _Raw, stop: Stop) -> None:
        self.type = Type(raw.type, stop)
        self.address: int | None = raw.address
        """None for a struct, and for an object that the compiler has done away with."""
        self._raw: _Raw = raw
        self._stop = stop

    @property
    def raw(self) -> _Raw:
        """The value in the model's terms."""
        self._stop.check("value")
        return self._raw

    def _read(self, read: Callable[[], model.Value]) -> Any:
        try:
            return wrap(read(), self._stop)
        except TargetError as error:
            return wrap(model.unreadable(error), self._stop)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Reference) or self.address is None:
            return self is other
        return self.address == other.address and self._stop.is_same(other._stop)

    def __hash__(self) -> int:
        return hash(self.address)

    def __repr__(self) -> str:
        return f"<stale {self.type.name}>" if self._stop.is_over else format_value(self._raw, Limits())


class Object(_Reference[model.Object], Mapping[str, Any]):
    """An object or struct, as a mapping from the names of its fields to their values."""

    def __getitem__(self, name: str) -> Any:
        try:
            member = self.raw.member(name)
        except NoFieldError as error:
            raise KeyError(str(error)) from None
        return self._read(member.read)

    @property
    def value(self) -> Any:
        """What a builder, an Optional, an atomic or the like holds. Any other object gives itself."""
        summary = summary_of(self.raw)
        return self if summary is None else wrap(summary.value, self._stop)

    def __iter__(self) -> Iterator[str]:
        return iter(self.raw.field_names())

    def __len__(self) -> int:
        return len(self.raw.field_names())

    def __bool__(self) -> bool:
        """True even with no fields, so that `if value:` tests for null."""
        return True


class Enum(Object):
    """A member of an enum. `str()` gives its name."""

    def __init__(self, raw: model.Enum, stop: Stop) -> None:
        super().__init__(raw.instance, stop)
        self.name = raw.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Enum) and (self.type.name, self.name) == (other.type.name, other.name)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


class Array(_Reference[model.Array], Sequence[Any]):
    """An array, as a flat sequence. A .NET array of several dimensions also takes `[row, column]`."""

    @overload
    def __getitem__(self, index: int | tuple[int, ...]) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...
    def __getitem__(self, index: int | slice | tuple[int, ...]) -> Any:
        raw = self.raw
        if isinstance(index, tuple):
            return self._in_grid(index)
        if isinstance(index, slice):
            return [self[each] for each in range(raw.length)[index]]
        if not -raw.length <= index < raw.length:
            raise IndexError(f"index {index} is outside the {raw.length} elements of this {raw.type.name}")
        return self._read(lambda: raw.element(index % raw.length))

    def _in_grid(self, indexes: tuple[int, ...]) -> Any:
        dimensions, position = self.raw.dimensions, 0
        if len(indexes) != len(dimensions) or not all(map(range.__contains__, dimensions, indexes)):
            raise IndexError(f"{list(indexes)} is outside this {self.type.name}")
        for dimension, index in zip(dimensions, indexes):
            position = position * len(dimension) + index - dimension.start
        return self[position]

    def __len__(self) -> int:
        return self.raw.length


class _Collection(_Reference[model.Object]):
    @property
    def fields(self) -> Object:
        """The object with the fields in which the elements are kept."""
        return Object(without_view(self.raw), self._stop)

    def _checked(self, elements: Iterator[_Element]) -> Iterator[_Element]:
        self._stop.check("value")
        for element in elements:
            yield element
            self._stop.check("value")


class List(_Collection, Sequence[Any]):
    """A list, set, queue, span or typed array, as a sequence."""

    def __init__(self, raw: model.Object, view: model.Items, stop: Stop) -> None:
        super().__init__(raw, stop)
        self._view = view

    def __getitem__(self, index: Any) -> Any:
        positions = range(len(self))
        if isinstance(index, slice):
            return [self[each] for each in positions[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is outside the {len(self)} elements of this {self.type.name}")
        return self._read(lambda: next(self._view.read_from(positions[index]), None))

    def __iter__(self) -> Iterator[Any]:
        return (wrap(each, self._stop) for each in self._checked(self._view.read_from(0)))

    def __len__(self) -> int:
        self._stop.check("value")
        return self._view.length


class Map(_Collection, Mapping[Any, Any]):
    """A map or dictionary, as a mapping. A `str` also finds a character or a member of an enum."""

    def __init__(self, raw: model.Object, view: model.Entries, stop: Stop) -> None:
        super().__init__(raw, stop)
        self._view = view

    def __getitem__(self, key: Any) -> Any:
        from mixbt.languages.navigation import NoElementError, element

        if not isinstance(key, (str, int, String)):
            for candidate, value in self.items():
                if _is_key(candidate, key):
                    return value
            raise KeyError(key)
        try:
            return wrap(element(self.raw, key if isinstance(key, int) else str(key)), self._stop)
        except NoElementError as error:
            raise KeyError(str(error)) from None

    def items(self) -> Iterator[tuple[Any, Any]]:  # type: ignore[override]
        """The keys with their values, read in one pass."""
        pairs = self._checked(self._view.read_from(0))
        return ((wrap(key, self._stop), wrap(value, self._stop)) for key, value in pairs)

    def values(self) -> Iterator[Any]:  # type: ignore[override]
        return (value for _, value in self.items())

    def __iter__(self) -> Iterator[Any]:
        return (key for key, _ in self.items())

    def __len__(self) -> int:
        self._stop.check("value")
        return self._view.length


def _is_key(candidate: Any, key: Any) -> bool:
    """A tuple or bytes finds the sequence that has its contents."""
    if isinstance(key, (tuple, bytes)) and isinstance(candidate, (Array, List)):
        is_alike = candidate.type.is_a("tuple" if isinstance(key, tuple) else "bytes")
        return is_alike and len(candidate) == len(key) and all(map(_is_key, candidate, key))
    return bool(candidate == key)


@total_ordering
class String(_Reference[model.String]):
    """A string. `str()` gives its text, and it equals a Python string with that text."""

    def prefix(self, count: int) -> str:
        """The first so many UTF-16 units, without reading the rest."""
        return self.raw.prefix(max(0, min(count, len(self))))

    def __len__(self) -> int:
        """The length in UTF-16 units, as the program counts."""
        return self.raw.length

    def __str__(self) -> str:
        return self.prefix(len(self))

    def __getitem__(self, index: int | slice) -> str:
        return str(self)[index]

    def __iter__(self) -> Iterator[str]:
        return iter(str(self))

    def __contains__(self, part: str) -> bool:
        return part in str(self)

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (str, String)) and str(self) == str(other)

    def __lt__(self, other: object) -> bool:
        return str(self) < str(other) if isinstance(other, (str, String)) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))
