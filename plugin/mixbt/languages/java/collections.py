"""The views of Java's lists, sets, queues and maps, written from the fields of JDK 8 to 25."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain as joined

from mixbt.languages.parts import (
    Pair,
    Parts,
    buckets,
    cells,
    chain,
    counted,
    expect,
    in_order,
    indexed,
    keys,
    misfit,
    stretch,
    walked_entries,
    walked_items,
)
from mixbt.languages.views import view_of
from mixbt.model.values import NULL, Array, Entries, Items, Object, Value, View

# The hashes of ConcurrentHashMap's special nodes.
_MOVED, _TREE = -1, -2
_MAX_RESIZES = 32
_MAX_WRAPPERS = 16
_U32 = 0xFFFFFFFF

_Bucket = Callable[[Array, int], Iterable[Parts]]


def _whole(field: str, parts: Parts) -> Items:
    array = parts.array(field)
    return stretch(array, array.length)


def _first_of(field: str, count: str, parts: Parts) -> Items:
    return stretch(parts.array(field), parts.number(count))


def _array_deque(parts: Parts) -> Items:
    array, head = parts.array("elements"), parts.number("head")
    return stretch(array, (parts.number("tail") - head) % max(array.length, 1), head)


def _items_from(first: Value) -> Iterator[Value]:
    return (node["item"] for node in chain(first, "next"))


def _linked(count: str, parts: Parts) -> Items:
    return walked_items(parts.number(count), lambda: _items_from(parts["first"]))


def _blocking_queue(parts: Parts) -> Items:
    length = parts.child("count").number("value")
    return walked_items(length, lambda: _items_from(parts.child("head")["next"]))


def _concurrent_queue(parts: Parts) -> Items:
    """A node with no item has been taken out. In a deque, `head` may lag behind the first node."""

    def walk() -> Iterator[Value]:
        first = parts.child("head")
        if "prev" in first:
            *_, first = chain(first.object, "prev")
        return (item for item in _items_from(first.object) if item != NULL)

    return walked_items(counted(walk()), walk)


def _one_or_two(parts: Parts) -> Items:
    """The view of an immutable collection of one or two elements.

    `List.of` and `Set.of` mark a missing second element with null, or with one bare Object.
    """
    first, second = parts["e0"], parts["e1"]
    if isinstance(second, Object) and second.type.name == "java.lang.Object":
        mark = parts.object.type.static(_IMMUTABLE.rstrip("$"), "EMPTY")
        second = NULL if expect(mark, Object).address == second.address else second
    return indexed(1 if second == NULL else 2, (first, second).__getitem__)


def _pairs(nodes: Iterable[Parts]) -> Iterator[Pair]:
    return ((node["key"], node["val" if "val" in node else "value"]) for node in nodes)


def _bucket(table: Array, index: int) -> Iterator[Parts]:
    return chain(table.element(index), "next")


def _concurrent_bucket(table: Array, index: int, resizes: int = 0) -> Iterator[Parts]:
    """While the map grows, a bucket that has been moved leads to two of the next table."""
    first = table.element(index)
    if first == NULL:
        return
    node = Parts(first)
    if node.number("hash") == _MOVED:
        larger = node.array("nextTable")
        if resizes == _MAX_RESIZES or larger.length != 2 * table.length:
            raise misfit()
        for half in (index, index + table.length):
            yield from _concurrent_bucket(larger, half, resizes + 1)
    elif node.number("hash") == _TREE:
        yield from chain(node["first"], "next")
    elif node.number("hash") >= 0:
        yield from chain(first, "next")


def _likely(table: Array, bucket: _Bucket, key: str | int) -> Iterator[Pair]:
    """The entries in the bucket of a String, an Integer or a Long that is not negative."""
    if isinstance(key, str):
        code = 0
        for unit in memoryview(key.encode("utf-16-le", "surrogatepass")).cast("H"):
            code = 31 * code + unit & _U32
    else:
        code = (key if key < 0 else key ^ key >> 32) & _U32
    return _pairs(bucket(table, (code ^ code >> 16) & table.length - 1) if table.length else ())


def _hash_map(parts: Parts) -> Entries:
    table = parts.array("table")

    def nodes() -> Iterator[Parts]:
        if parts.object.type.is_a("java.util.LinkedHashMap"):
            return chain(parts["head"], "after")
        return joined.from_iterable(chain(first, "next") for first in cells(table))

    entries = walked_entries(parts.number("size"), lambda: _pairs(nodes()))
    return entries._replace(likely=partial(_likely, table, _bucket))


def _concurrent_map(parts: Parts) -> Entries:
    table = parts.array("table")
    counters = cells(parts.array("counterCells"))
    length = parts.number("baseCount") + sum(Parts(counter).number("value") for counter in counters)

    def walk() -> Iterator[Pair]:
        for index in buckets(table):
            yield from _pairs(_concurrent_bucket(table, index))

    return walked_entries(length, walk)._replace(likely=partial(_likely, table, _concurrent_bucket))


def _hashtable(parts: Parts) -> Entries:
    table = parts.array("table")

    def walk() -> Iterator[Pair]:
        for index in buckets(table):
            yield from _pairs(_bucket(table, table.length - 1 - index))

    return walked_entries(parts.number("count"), walk)


def _tree_map(parts: Parts) -> Entries:
    return walked_entries(parts.number("size"), lambda: _pairs(in_order(parts["root"], "left", "right")))


def _skip_list(parts: Parts) -> Entries:
    """The first node and the markers have no key, and a removed node has no value."""

    def walk() -> Iterator[Pair]:
        first = NULL if parts["head"] == NULL else parts.child("head")["node"]
        return (pair for pair in _pairs(chain(first, "next")) if NULL not in pair)

    return walked_entries(counted(walk()), walk)


def _flat_map(parts: Parts) -> Entries:
    """Keys and values take turns in one table."""
    table = parts.array("table")

    def walk() -> Iterator[Pair]:
        for index in buckets(table):
            if index % 2 and (key := table.element(index - 1)) != NULL:
                yield key, table.element(index)

    return walked_entries(parts.number("size"), walk)


def _single_entry(key: str, value: str, parts: Parts) -> Entries:
    return walked_entries(1, lambda: [(parts[key], parts[value])])


def _wrapped(field: str, parts: Parts) -> View | None:
    """The view of the collection that does the work. Wrappers are few, unless they form a cycle."""
    for _ in range(_MAX_WRAPPERS):
        inner = expect(parts[field], Object)
        outer = next((name for name in _WRAPPERS if inner.type.is_a(name)), None)
        if outer is None:
            return view_of(inner)
        field, parts = _WRAPPERS[outer], Parts(inner)
    raise misfit()


def _keys_in(field: str, parts: Parts) -> Items:
    if not expect(parts[field], Object).type.is_a(_UTIL + "AbstractMap"):
        raise misfit()
    return keys(view_of(parts[field]))


def _properties(parts: Parts) -> View | None:
    return _concurrent_map(parts.child("map")) if "map" in parts else _hashtable(parts)


_UTIL, _CONCURRENT = "java.util.", "java.util.concurrent."
_HELPER, _IMMUTABLE = "java.util.Collections$", "java.util.ImmutableCollections$"
_WRAPPERS = {
    _HELPER + "UnmodifiableCollection": "c",
    _HELPER + "SynchronizedCollection": "c",
    _HELPER + "UnmodifiableMap": "m",
    _HELPER + "SynchronizedMap": "m",
    _CONCURRENT + "CopyOnWriteArraySet": "al",
}

VIEWS: dict[str, Callable[[Parts], View | None]] = {
    **{name: partial(_wrapped, field) for name, field in _WRAPPERS.items()},
    _UTIL + "ArrayList": partial(_first_of, "elementData", "size"),
    _UTIL + "Vector": partial(_first_of, "elementData", "elementCount"),
    _UTIL + "PriorityQueue": partial(_first_of, "queue", "size"),
    _UTIL + "Arrays$ArrayList": partial(_whole, "a"),
    _UTIL + "ArrayDeque": _array_deque,
    _UTIL + "LinkedList": partial(_linked, "size"),
    _UTIL + "HashSet": partial(_keys_in, "map"),
    _UTIL + "TreeSet": partial(_keys_in, "m"),
    _UTIL + "HashMap": _hash_map,
    _UTIL + "TreeMap": _tree_map,
    _UTIL + "Hashtable": _hashtable,
    _UTIL + "Properties": _properties,
    _UTIL + "IdentityHashMap": _flat_map,
    _CONCURRENT + "CopyOnWriteArrayList": partial(_whole, "array"),
    _CONCURRENT + "PriorityBlockingQueue": partial(_first_of, "queue", "size"),
    _CONCURRENT + "ArrayBlockingQueue": lambda parts: stretch(
        parts.array("items"), parts.number("count"), parts.number("takeIndex")
    ),
    _CONCURRENT + "LinkedBlockingQueue": _blocking_queue,
    _CONCURRENT + "LinkedBlockingDeque": partial(_linked, "count"),
    _CONCURRENT + "ConcurrentLinkedQueue": _concurrent_queue,
    _CONCURRENT + "ConcurrentLinkedDeque": _concurrent_queue,
    _CONCURRENT + "ConcurrentHashMap": _concurrent_map,
    _CONCURRENT + "ConcurrentHashMap$KeySetView": partial(_keys_in, "map"),
    _CONCURRENT + "ConcurrentSkipListMap": _skip_list,
    _CONCURRENT + "ConcurrentSkipListSet": partial(_keys_in, "m"),
    _HELPER + "SetFromMap": partial(_keys_in, "m"),
    _HELPER + "EmptyList": lambda _: walked_items(0, tuple),
    _HELPER + "EmptySet": lambda _: walked_items(0, tuple),
    _HELPER + "EmptyMap": lambda _: walked_entries(0, tuple),
    _HELPER + "SingletonList": lambda parts: indexed(1, lambda _: parts["element"]),
    _HELPER + "SingletonSet": lambda parts: indexed(1, lambda _: parts["element"]),
    _HELPER + "SingletonMap": partial(_single_entry, "k", "v"),
    _IMMUTABLE + "List12": _one_or_two,
    _IMMUTABLE + "Set12": _one_or_two,
    _IMMUTABLE + "ListN": partial(_whole, "elements"),
    _IMMUTABLE + "SetN": lambda parts: walked_items(
        parts.number("size"), lambda: cells(parts.array("elements"))
    ),
    _IMMUTABLE + "Map1": partial(_single_entry, "k0", "v0"),
    _IMMUTABLE + "MapN": _flat_map,
}
