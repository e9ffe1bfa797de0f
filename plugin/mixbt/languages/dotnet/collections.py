"""The views of .NET's collections, written from the fields of .NET 8 to 10."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

from mixbt.languages.parts import (
    Pair,
    Parts,
    cells,
    chain,
    expect,
    in_order,
    indexed,
    misfit,
    stretch,
    walked,
    walked_entries,
    walked_items,
)
from mixbt.model.values import Entries, Items, Value, View

_END_OF_CHAIN = -1
_INDEX_MASK = 0x7FFFFFFF


def _stack(parts: Parts) -> Items:
    array, size = parts.array("_array"), parts.number("_size")
    if size > array.length:
        raise misfit()
    return indexed(size, lambda index: array.element(size - 1 - index))


def _entries_in_use(parts: Parts, link: str) -> tuple[int, Callable[[int], Iterator[Parts]]]:
    """The number of entries in use, and a reader of them from a position on.

    A removed entry has a link below -1.
    """
    array, count, free = parts.array("_entries"), parts.number("_count"), parts.number("_freeCount")
    if not 0 <= free <= count <= array.length:
        raise misfit()

    def entries(start: int) -> Iterator[Parts]:
        return (Parts(array.element(index)) for index in range(start, count))

    def in_use() -> Iterator[Parts]:
        return (entry for entry in entries(0) if entry.number(link) >= _END_OF_CHAIN)

    return count - free, walked(count - free, in_use) if free else entries


def _dictionary(parts: Parts) -> Entries:
    length, read_from = _entries_in_use(parts, "next")
    return Entries(length, lambda start: map(_pair, read_from(start)))


def _pair(entry: Parts) -> Pair:
    return entry["key"], entry["value"]


def _hash_set(parts: Parts) -> Items:
    length, read_from = _entries_in_use(parts, "Next")
    return Items(length, lambda start: (entry["Value"] for entry in read_from(start)))


def _concurrent_dictionary(parts: Parts) -> Entries:
    tables = parts.child("_tables")

    def walk() -> Iterator[Pair]:
        for bucket in cells(tables.array("_buckets")):
            yield from ((node["_key"], node["_value"]) for node in chain(Parts(bucket)["_node"], "_next"))

    return walked_entries(sum(expect(count, int) for count in cells(tables.array("_countPerLock"))), walk)


def _linked_list(parts: Parts) -> Items:
    """The nodes form a ring."""
    count = parts.number("count")
    return walked_items(count, lambda: (node["item"] for node in islice(chain(parts["head"], "next"), count)))


def _sorted_set(parts: Parts) -> Items:
    def walk() -> Iterator[Value]:
        return (node["Item"] for node in in_order(parts["root"], "Left", "Right"))

    return walked_items(parts.number("count"), walk)


def _sorted_dictionary(parts: Parts) -> Entries:
    pairs = _sorted_set(parts.child("_set"))
    return Entries(pairs.length, lambda start: (_pair(Parts(pair)) for pair in pairs.read_from(start)))


def _memory(parts: Parts) -> Items:
    """The top bit of the index says that the array is pinned."""
    array, first, length = (
        parts.array("_object"),
        parts.number("_index") & _INDEX_MASK,
        parts.number("_length"),
    )
    if first + length > array.length:
        raise misfit()
    return stretch(array, length, first)


_GENERIC = "System.Collections.Generic."

VIEWS: dict[str, Callable[[Parts], View | None]] = {
    _GENERIC + "List`1": lambda parts: stretch(parts.array("_items"), parts.number("_size")),
    _GENERIC + "Queue`1": lambda parts: stretch(
        parts.array("_array"), parts.number("_size"), parts.number("_head")
    ),
    _GENERIC + "Stack`1": _stack,
    _GENERIC + "LinkedList`1": _linked_list,
    _GENERIC + "Dictionary`2": _dictionary,
    _GENERIC + "HashSet`1": _hash_set,
    _GENERIC + "SortedSet`1": _sorted_set,
    # It shares the tree of another set, and shows only a part of that.
    _GENERIC + "SortedSet`1.TreeSubSet": lambda _: None,
    _GENERIC + "SortedDictionary`2": _sorted_dictionary,
    "System.Collections.Concurrent.ConcurrentDictionary`2": _concurrent_dictionary,
    "System.Memory`1": _memory,
    "System.ReadOnlyMemory`1": _memory,
}
