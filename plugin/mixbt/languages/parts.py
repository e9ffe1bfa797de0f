"""The tools from which views are made. Each raises TargetError where an object is not as expected."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from mixbt.model.errors import TargetError, UnavailableError
from mixbt.model.values import NULL, Array, Entries, Items, Object, Unavailable, Value

MAX_STEPS = 200_000
"""No walk goes through more nodes or entries, where there is no way to jump to one."""
_MAX_BUCKETS = 1 << 22
_MAX_UNCOUNTED = 20_000
_PAGE = 256

Pair = tuple[Value, Value]
_Element = TypeVar("_Element")
_Kind = TypeVar("_Kind")


def misfit() -> TargetError:
    return TargetError("the collection's fields do not fit together: it is being changed, or is damaged")


def expect(value: Value, kind: type[_Kind]) -> _Kind:
    if isinstance(value, Unavailable):
        raise UnavailableError(f"a part of the object is not known: {value.reason}", value.reason)
    if not isinstance(value, kind):
        raise misfit()
    return value


class Parts:
    """The fields of one object of a library's class. Those of a subclass do not hide them."""

    def __init__(self, value: Value) -> None:
        self.object = expect(value, Object)
        members = self.object.members() if self.object.members else ()
        self._readers = {member.name: member.read for member in reversed(members)}

    def __contains__(self, name: str) -> bool:
        return name in self._readers

    def __getitem__(self, name: str) -> Value:
        if "::" in name:
            return self.object.field(name)
        if name not in self._readers:
            raise misfit()
        return self._readers[name]()

    def number(self, name: str) -> int:
        return expect(self[name], int)

    def child(self, name: str) -> Parts:
        return Parts(self[name])

    def array(self, name: str) -> Array:
        """An array, which is empty if the field is null."""
        value = self[name]
        return Array(self.object.type, 0, 0, lambda _: None) if value == NULL else expect(value, Array)


def buckets(table: Array) -> Iterator[int]:
    """The indexes of a hash table."""
    yield from range(min(table.length, _MAX_BUCKETS))
    if table.length > _MAX_BUCKETS:
        raise TargetError(f"only the first {_MAX_BUCKETS:,} buckets of a table are searched")


def cells(table: Array) -> Iterator[Value]:
    """The elements that are not null."""
    return (value for value in map(table.element, buckets(table)) if value != NULL)


def chain(first: Value, link: str) -> Iterator[Parts]:
    """The nodes of a linked list, up to a null."""
    seen: set[int | None] = set()
    while first != NULL:
        node = _unseen(first, seen)
        yield node
        first = node[link]


def in_order(root: Value, left: str, right: str) -> Iterator[Parts]:
    """The nodes of a binary tree, from left to right. Its leaves are null."""
    seen: set[int | None] = set()
    above: list[Parts] = []
    while root != NULL or above:
        if root == NULL:
            yield above[-1]
            root = above.pop()[right]
        else:
            above.append(_unseen(root, seen))
            root = above[-1][left]


def _unseen(value: Value, seen: set[int | None]) -> Parts:
    node = Parts(value)
    if node.object.address in seen:
        raise misfit()
    if len(seen) > MAX_STEPS:
        raise _too_far()
    seen.add(node.object.address)
    return node


def _too_far() -> TargetError:
    return TargetError(f"only the first {MAX_STEPS:,} elements of this kind of collection are searched")


def indexed(length: int, element: Callable[[int], Value]) -> Items:
    """A view in which any element is reached at once."""
    if length < 0:
        raise misfit()
    return Items(length, lambda start: map(element, range(start, length)))


def stretch(array: Array, length: int, first: int = 0) -> Items:
    """A run of `length` elements of an array. At its end they go on from its start, as in a ring buffer."""
    if length > array.length or not 0 <= first <= array.length:
        raise misfit()
    return indexed(length, lambda index: array.element((first + index) % array.length))


def walked(length: int, walk: Callable[[], Iterable[_Element]]) -> Callable[[int], Iterator[_Element]]:
    """The `read_from` of a collection that must be gone through from its start."""
    if length < 0:
        raise misfit()

    def checked() -> Iterator[_Element]:
        count = 0
        for count, element in enumerate(walk(), 1):
            if count > length:
                raise misfit()
            if count > MAX_STEPS:
                raise _too_far()
            yield element
        if count != length:
            raise misfit()

    def read_from(start: int) -> Iterator[_Element]:
        if start >= MAX_STEPS:
            raise _too_far()
        return islice(checked(), start, None)

    return read_from


def walked_items(length: int, walk: Callable[[], Iterable[Value]]) -> Items:
    return Items(length, walked(length, walk))


def walked_entries(length: int, walk: Callable[[], Iterable[Pair]]) -> Entries:
    return Entries(length, walked(length, walk))


def counted(walk: Iterable[object]) -> int:
    """The length of a collection that does not record it."""
    count = sum(1 for _ in islice(walk, _MAX_UNCOUNTED + 1))
    if count > _MAX_UNCOUNTED:
        raise TargetError(f"the collection has more than {_MAX_UNCOUNTED:,} elements, and no count of them")
    return count


def window(view: object, first: int, length: int) -> Items:
    """The view of a part of a list."""
    if not isinstance(view, Items) or not 0 <= first <= first + length <= view.length:
        raise misfit()
    return Items(length, lambda start: islice(view.read_from(first + start), max(length - start, 0)))


def backwards(view: object) -> Items:
    """The view of a list from its end. It is read in pages, since a linked one can only be read forwards."""
    if not isinstance(view, Items):
        raise misfit()

    def read_from(start: int) -> Iterator[Value]:
        for end in range(view.length - start, 0, -_PAGE):
            first = max(end - _PAGE, 0)
            yield from reversed(list(islice(view.read_from(first), end - first)))

    return Items(view.length, read_from)


def side_by_side(names: Array, held: Array, length: int) -> Entries:
    """The view of a map that has its keys in one array and its values in another."""
    columns = stretch(names, length), stretch(held, length)
    return Entries(length, lambda start: zip(columns[0].read_from(start), columns[1].read_from(start)))


def values(entries: object) -> Items:
    """The view of the values of a map."""
    if not isinstance(entries, Entries):
        raise misfit()
    return Items(entries.length, lambda start: (value for _, value in entries.read_from(start)))


def keys(entries: object) -> Items:
    """The view of a set that is kept in a map."""
    if not isinstance(entries, Entries):
        raise misfit()
    return Items(entries.length, lambda start: (key for key, _ in entries.read_from(start)))
