"""The views of .NET's collections, written from the fields of .NET 8 to 10."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from mixbt.languages.dotnet import concurrent, immutable
from mixbt.languages.dotnet.hashes import hash_codes, is_predictable
from mixbt.languages.parts import (
    MAX_STEPS,
    Pair,
    Parts,
    buckets,
    chain,
    expect,
    in_order,
    indexed,
    keys,
    misfit,
    side_by_side,
    stretch,
    values,
    walked,
    walked_entries,
    walked_items,
    window,
)
from mixbt.languages.trees import towards
from mixbt.languages.views import wrapped_view
from mixbt.model.values import NULL, Array, Entries, Items, Value, View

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
    table, array = parts.array("_buckets"), parts.array("_entries")

    def likely(key: str | int) -> Iterator[Pair]:
        # While it grows, the new buckets lead into entries that are not yet in place.
        for code in hash_codes(key, parts["_comparer"]) if 0 < table.length == array.length else ():
            index = expect(table.element(code % table.length), int) - 1
            seen: set[int] = set()
            while index != _END_OF_CHAIN:
                if index in seen or len(seen) > MAX_STEPS or not 0 <= index < array.length:
                    raise misfit()
                seen.add(index)
                entry = Parts(array.element(index))
                yield _pair(entry)
                index = entry.number("next")

    def is_hashed_as_expected(key: str | int) -> bool:
        first = next(read_from(0))
        sample = first["key"], first["hashCode"]
        return table.length == array.length and is_predictable(parts["_comparer"], sample, key)

    return Entries(length, lambda start: map(_pair, read_from(start)), likely, is_hashed_as_expected)


def _pair(entry: Parts) -> Pair:
    return entry["key"], entry["value"]


def _hash_set(parts: Parts) -> Items:
    length, read_from = _entries_in_use(parts, "Next")
    return Items(length, lambda start: (entry["Value"] for entry in read_from(start)))


def _hashtable(parts: Parts) -> Entries:
    """It is gone through from its end. The key of a removed entry is the table itself."""
    table = parts.array("_buckets")

    def walk() -> Iterator[Pair]:
        for index in buckets(table):
            bucket = Parts(table.element(table.length - 1 - index))
            key = bucket["key"]
            if key != NULL and not (isinstance(key, Array) and key.address == table.address):
                yield key, bucket["val"]

    return walked_entries(parts.number("_count"), walk)


def _list(parts: Parts) -> Items:
    return stretch(parts.array("_items"), parts.number("_size"))


def _queue(parts: Parts) -> Items:
    return stretch(parts.array("_array"), parts.number("_size"), parts.number("_head"))


def _sorted_list(parts: Parts) -> Entries:
    return side_by_side(parts.array("keys"), parts.array("values"), parts.number("_size"))


def _ordered_dictionary(parts: Parts) -> Entries:
    entries = stretch(parts.array("_entries"), parts.number("_count"))
    return Entries(
        entries.length,
        lambda start: ((entry["Key"], entry["Value"]) for entry in map(Parts, entries.read_from(start))),
    )


def _side(side: Callable[[Entries], Items], whole: Callable[[Parts], Entries], parts: Parts) -> Items:
    """The view of a dictionary's keys or values."""
    return side(whole(parts.child("_dict" if "_dict" in parts else "_dictionary")))


def _linked_list(parts: Parts) -> Items:
    """The nodes form a ring."""
    count = parts.number("count")
    return walked_items(count, lambda: (node["item"] for node in islice(chain(parts["head"], "next"), count)))


def _sorted_set(parts: Parts) -> Items:
    def walk() -> Iterator[Value]:
        return (node["Item"] for node in in_order(parts["root"], "Left", "Right"))

    return walked_items(parts.number("count"), walk)


def _sorted_dictionary(parts: Parts) -> Entries:
    tree = parts.child("_set")
    pairs = _sorted_set(tree)
    return Entries(
        pairs.length,
        lambda start: (_pair(Parts(pair)) for pair in pairs.read_from(start)),
        partial(towards, tree["root"], "Left", "Right", lambda node: _pair(node.child("Item"))),
    )


def _part_of(array: Array, first: int, length: int) -> Items:
    return window(stretch(array, array.length), first, length)


def _memory(parts: Parts) -> Items:
    """The top bit of the index says that the array is pinned."""
    return _part_of(parts.array("_object"), parts.number("_index") & _INDEX_MASK, parts.number("_length"))


_GENERIC = "System.Collections.Generic."
_WRAPPERS = {
    "System.Collections.ObjectModel.Collection`1": "items",
    "System.Collections.ObjectModel.ReadOnlyCollection`1": "list",
    "System.Collections.ObjectModel.ReadOnlyDictionary`2": "m_dictionary",
    "System.Collections.ObjectModel.ReadOnlyDictionary`2.KeyCollection": "_collection",
    "System.Collections.ObjectModel.ReadOnlyDictionary`2.ValueCollection": "_collection",
    "System.Collections.ObjectModel.ReadOnlySet`1": "_set",
    "System.Collections.Concurrent.BlockingCollection`1": "_collection",
    "System.Collections.Specialized.StringCollection": "data",
    # The C# compiler makes these for collection expressions.
    "<>z__ReadOnlyArray`1": "_items",
    "<>z__ReadOnlyList`1": "_items",
    # These derive from the class that they wrap, and leave its fields empty.
    **{
        f"System.Collections.ArrayList.{name}": "_list"
        for name in ("IListWrapper", "SyncArrayList", "FixedSizeArrayList", "ReadOnlyArrayList")
    },
    "System.Collections.Hashtable.SyncHashtable": "_table",
    "System.Collections.Queue.SynchronizedQueue": "_q",
    "System.Collections.Stack.SyncStack": "_s",
    "System.Collections.SortedList.SyncSortedList": "_list",
}
_DICTIONARIES = {
    "Dictionary`2": (_dictionary, "Collection"),
    "SortedDictionary`2": (_sorted_dictionary, "Collection"),
    "OrderedDictionary`2": (_ordered_dictionary, "Collection"),
    "SortedList`2": (_sorted_list, "List"),
}
"""The view of each, and how the names of the classes of its keys and values end."""

VIEWS: dict[str, Callable[[Parts], View | None]] = {
    **concurrent.VIEWS,
    **immutable.VIEWS,
    **{name: partial(wrapped_view, _WRAPPERS, field) for name, field in _WRAPPERS.items()},
    **{_GENERIC + name: whole for name, (whole, _) in _DICTIONARIES.items()},
    **{
        f"{_GENERIC}{name}.{start}{ending}": partial(_side, side, whole)
        for name, (whole, ending) in _DICTIONARIES.items()
        for start, side in (("Key", keys), ("Value", values))
    },
    _GENERIC + "List`1": _list,
    _GENERIC + "Queue`1": _queue,
    _GENERIC + "Stack`1": _stack,
    _GENERIC + "LinkedList`1": _linked_list,
    _GENERIC + "HashSet`1": _hash_set,
    _GENERIC + "SortedSet`1": _sorted_set,
    # It shares the tree of another set, and shows only a part of that.
    _GENERIC + "SortedSet`1.TreeSubSet": lambda _: None,
    _GENERIC + "PriorityQueue`2": lambda parts: stretch(parts.array("_nodes"), parts.number("_size")),
    "<>z__ReadOnlySingleElementList`1": lambda parts: indexed(1, lambda _: parts["_item"]),
    "System.Collections.ArrayList": _list,
    # It derives from ArrayList, and leaves the fields of that empty.
    "System.Collections.ArrayList.Range": lambda _: None,
    "System.Collections.Queue": _queue,
    "System.Collections.Stack": _stack,
    "System.Collections.SortedList": _sorted_list,
    "System.Collections.Hashtable": _hashtable,
    "System.ArraySegment`1": lambda parts: _part_of(
        parts.array("_array"), parts.number("_offset"), parts.number("_count")
    ),
    "System.Memory`1": _memory,
    "System.ReadOnlyMemory`1": _memory,
}
