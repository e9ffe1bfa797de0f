"""The parts of a value, one level at a time, as an editor's tree shows them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from mixbt.languages.views import plain, view_of, without_view
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.model.values import Array, Entries, Items, Object, Value, Variable, unreadable
from mixbt.render.text import printable
from mixbt.render.values import Limits, format_value

_KEYS = Limits(characters=60)


def child_count(value: Value) -> int:
    """How many elements or fields a value has. It reads none of them."""
    value = plain(value)
    sized = value if isinstance(value, Array) else view_of(value)
    if isinstance(sized, (Array, Items, Entries)):
        return sized.length
    with dropping(TargetError):
        return len(value.members()) if isinstance(value, Object) and value.members else 0
    return 0


def has_elements(value: Value) -> bool:
    """Whether the children are elements, of which there may be many, and not fields."""
    value = plain(value)
    return isinstance(value, Array) or isinstance(view_of(value), (Items, Entries))


def children(value: Value, start: int = 0) -> Iterator[Variable]:
    """The children from a position on, each read as it is taken. After one that fails, all say why."""
    position = start
    try:
        for child in _children(plain(value), start):
            yield child
            position += 1
    except TargetError as error:
        reason = unreadable(error)
        yield from (Variable(f"[{index}]", reason) for index in range(position, child_count(value)))


def _children(value: Value, start: int) -> Iterator[Variable]:
    view = view_of(value)
    if isinstance(view, Items):
        for index, element in enumerate(view.read_from(start), start):
            yield Variable(f"[{index}]", element)
    elif isinstance(view, Entries):
        for key, held in view.read_from(start):
            yield Variable(f"[{format_value(key, _KEYS, nested=True)}]", held)
    elif isinstance(value, (Array, Object)):
        for index in range(start, child_count(value)):
            yield from (Variable(printable(name), held) for name, held in value.children(index, 1))


class Pager:
    """Gives the children of one value by position. To take them in order costs one pass.

    After a collection's elements comes one more child, which has its own fields.
    """

    def __init__(self, value: Value) -> None:
        self._value = plain(value)
        self._position = -1
        self._rest: Iterator[Variable] = iter(())

    @cached_property
    def count(self) -> int:
        return child_count(self._value) + (self._raw is not None)

    def child(self, index: int) -> Variable:
        if self._raw is not None and index == self.count - 1:
            return Variable("[raw]", self._raw)
        if index != self._position:
            self._rest = children(self._value, index)
        self._position = index + 1
        return next(self._rest, Variable(f"[{index}]", None))

    @cached_property
    def _raw(self) -> Object | None:
        value = self._value
        return without_view(value) if isinstance(value, Object) and has_elements(value) else None
