"""The views of Java's lists, sets, queues and maps, written from the fields of JDK 8 to 25."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain as joined

from mixbt.languages.parts import (
    MAX_STEPS,
    Pair,
    Parts,
    backwards,
    buckets,
    cells,
    chain,
    counted,
    expect,
    in_order,
    indexed,
    keys,
    misfit,
    side_by_side,
    stretch,
    values,
    walked_entries,
    walked_items,
    window,
)
from mixbt.languages.trees import towards
from mixbt.languages.views import view_of, wrapped_view
from mixbt.model.values import NULL, Array, Entries, Items, Object, Value, View

# The hashes of ConcurrentHashMap's special nodes.
_MOVED, _TREE = -1, -2
_MAX_RESIZES = 32
_LOOK_AHEAD = 4096
_UUID_LENGTH = 36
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
    first, second = parts["e0"], _unmasked(parts["e1"], parts, _IMMUTABLE.rstrip("$"), "EMPTY")
    return indexed(1 if second == NULL else 2, (first, second).__getitem__)


def _pair(node: Parts) -> Pair:
    return node["key"], node["val" if "val" in node else "value"]


def _pairs(nodes: Iterable[Parts]) -> Iterator[Pair]:
    return map(_pair, nodes)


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


def _hash_codes(key: str | int) -> set[int]:
    """What `hashCode` gives for the String, UUID, Integer or Long that a key may stand for."""
    if isinstance(key, int):
        return {key & _U32, (key ^ key >> 32) & _U32}
    code = 0
    for unit in memoryview(key.encode("utf-16-le", "surrogatepass")).cast("H"):
        code = 31 * code + unit & _U32
    with suppress(ValueError):
        bits = int(key.replace("-", ""), 16) if len(key) == _UUID_LENGTH else code
        return {code, (bits ^ bits >> 32 ^ bits >> 64 ^ bits >> 96) & _U32}
    return {code}


def _places(table: Array, key: str | int) -> set[int]:
    return {(code ^ code >> 16) & table.length - 1 for code in _hash_codes(key)} if table.length else set()


def _likely(table: Array, bucket: _Bucket, key: str | int) -> Iterator[Pair]:
    return _pairs(node for index in _places(table, key) for node in bucket(table, index))


def _is_filled_up_to(table: Array, key: str | int) -> bool:
    """A HashMap that grows puts its new table in use, and then fills both halves from their starts."""
    half = max(table.length // 2, 1)
    return all(
        any(table.element(each) != NULL for each in range(index, (index // half + 1) * half)[:_LOOK_AHEAD])
        for index in _places(table, key)
    )


def _hash_map(parts: Parts) -> Entries:
    table = parts.array("table")

    def nodes() -> Iterator[Parts]:
        if parts.object.type.is_a("java.util.LinkedHashMap"):
            return chain(parts["head"], "after")
        return joined.from_iterable(chain(first, "next") for first in cells(table))

    entries = walked_entries(parts.number("size"), lambda: _pairs(nodes()))
    return entries._replace(
        likely=partial(_likely, table, _bucket), is_hashed_as_expected=partial(_is_filled_up_to, table)
    )


def _concurrent_map(parts: Parts) -> Entries:
    table = parts.array("table")
    counters = cells(parts.array("counterCells"))
    length = parts.number("baseCount") + sum(Parts(counter).number("value") for counter in counters)

    def walk() -> Iterator[Pair]:
        for index in buckets(table):
            yield from _pairs(_concurrent_bucket(table, index))

    return walked_entries(length, walk)._replace(
        likely=partial(_likely, table, _concurrent_bucket), is_hashed_as_expected=lambda _: True
    )


def _hashtable(parts: Parts) -> Entries:
    table = parts.array("table")

    def walk() -> Iterator[Pair]:
        for index in buckets(table):
            yield from _pairs(_bucket(table, table.length - 1 - index))

    def likely(key: str | int) -> Iterator[Pair]:
        for code in _hash_codes(key) if table.length else ():
            yield from _pairs(_bucket(table, (code & _U32 >> 1) % table.length))

    return walked_entries(parts.number("count"), walk)._replace(likely=likely)


def _tree_map(parts: Parts) -> Entries:
    entries = walked_entries(parts.number("size"), lambda: _pairs(in_order(parts["root"], "left", "right")))
    return entries._replace(likely=partial(towards, parts["root"], "left", "right", _pair))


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


def _map_in(field: str, parts: Parts) -> View | None:
    """The view of the map that a set, or a collection of values, stands on."""
    kind = expect(parts[field], Object).type
    if not (kind.is_a(_UTIL + "AbstractMap") or kind.is_a(_UTIL + "Hashtable")):
        raise misfit()
    if "reversed" in parts and parts.number("reversed"):
        return None
    return view_of(parts[field])


def _keys_in(field: str, parts: Parts) -> Items:
    return keys(_map_in(field, parts))


def _values_in(field: str, parts: Parts) -> Items:
    return values(_map_in(field, parts))


def _sublist(parts: Parts) -> Items:
    """It is void once its list has been changed by another way."""
    whole = parts.child(next((name for name in ("root", "l") if name in parts), "this$0"))
    if "expectedArray" in parts:
        is_void = parts.array("expectedArray").address != whole.array("array").address
    else:
        is_void = "modCount" in whole and whole["modCount"] != parts["modCount"]
    if is_void or "offset" in whole:
        raise misfit()
    return window(_list_view(whole.object), parts.number("offset"), parts.number("size"))


def _list_view(value: Value) -> View | None:
    """The view of the list that another stands on. It is no wrapper, since damage could make a cycle."""
    kind = expect(value, Object).type
    is_plain = kind.is_a(_UTIL + "AbstractList") or kind.is_a(_CONCURRENT + "CopyOnWriteArrayList")
    if not (is_plain or kind.name.startswith(_IMMUTABLE)):
        raise misfit()
    return view_of(value)


def _environment(parts: Parts) -> Entries:
    """Each name and value is an object with its bytes and its text."""
    held = _hash_map(parts.child("m"))
    return Entries(
        held.length,
        lambda start: ((Parts(key)["str"], Parts(value)["str"]) for key, value in held.read_from(start)),
    )


def _unmasked(value: Value, parts: Parts, owner: str, mask: str) -> Value:
    """Null, if this is the plain object that a class keeps in its place."""
    if isinstance(value, Object) and value.type.name in ("java.lang.Object", owner + "$1"):
        return (
            NULL if expect(parts.object.type.static(owner, mask), Object).address == value.address else value
        )
    return value


def _identity_map(parts: Parts) -> Entries:
    entries, owner = _flat_map(parts), _UTIL + "IdentityHashMap"
    return Entries(
        entries.length,
        lambda start: (
            (_unmasked(key, parts, owner, "NULL_KEY"), held) for key, held in entries.read_from(start)
        ),
    )


def _weak_map(parts: Parts) -> Entries:
    """Its size still counts the keys that have been collected."""
    table = parts.array("table")

    def walk() -> Iterator[Pair]:
        for index in buckets(table):
            for node in chain(table.element(table.length - 1 - index), "Entry::next"):
                if node["referent"] != NULL:
                    yield _unmasked(node["referent"], parts, _UTIL + "WeakHashMap", "NULL_KEY"), node["value"]

    return walked_entries(counted(walk()), walk)


def _enum_map(parts: Parts) -> Entries:
    members = parts.array("keyUniverse")
    slots = side_by_side(members, parts.array("vals"), members.length)

    def walk() -> Iterator[Pair]:
        for key, held in slots.read_from(0):
            if held != NULL:
                yield key, _unmasked(held, parts, _UTIL + "EnumMap", "NULL")

    return walked_entries(parts.number("size"), walk)


def _enum_set(parts: Parts) -> Items:
    """It has a bit for each member, in one long or in an array of them."""
    members, bits = parts.array("universe"), parts["elements"]

    def has(index: int) -> bool:
        word = bits.children(index // 64, 1)[0].value if isinstance(bits, Array) else bits
        return bool(expect(word, int) >> index % 64 & 1)

    if members.length > (64 * bits.length if isinstance(bits, Array) else 64) or members.length > MAX_STEPS:
        raise misfit()
    present = list(filter(has, range(members.length)))
    return indexed(len(present), lambda index: members.element(present[index]))


def _transfer_queue(parts: Parts) -> Items:
    """Its nodes also stand for consumers that wait. On JDK 8, one that was taken may hold itself."""

    def walk() -> Iterator[Value]:
        for node in chain(parts["head"], "next"):
            item = node["item"]
            is_itself = isinstance(item, Object) and item.address == node.object.address
            if node["isData"] and item != NULL and not is_itself:
                yield item

    return walked_items(counted(walk()), walk)


def _properties(parts: Parts) -> View | None:
    return _concurrent_map(parts.child("map")) if "map" in parts else _hashtable(parts)


_UTIL, _CONCURRENT = "java.util.", "java.util.concurrent."
_HELPER, _IMMUTABLE = "java.util.Collections$", "java.util.ImmutableCollections$"
_WRAPPERS = {
    _HELPER + "UnmodifiableCollection": "c",
    _HELPER + "SynchronizedCollection": "c",
    _HELPER + "UnmodifiableMap": "m",
    _HELPER + "SynchronizedMap": "m",
    _HELPER + "CheckedCollection": "c",
    _HELPER + "CheckedMap": "m",
    _HELPER + "AsLIFOQueue": "q",
    _CONCURRENT + "CopyOnWriteArraySet": "al",
    _CONCURRENT + "DelayQueue": "q",
}
_SIDES = {
    _UTIL + "HashMap$": ("this$0", "KeySet", "Values", "EntrySet"),
    _UTIL + "LinkedHashMap$Linked": ("this$0", "KeySet", "Values", "EntrySet"),
    _UTIL + "TreeMap$": ("this$0", "KeySet", "Values", "EntrySet"),
    _UTIL + "EnumMap$": ("this$0", "KeySet", "Values", "EntrySet"),
    _UTIL + "IdentityHashMap$": ("this$0", "KeySet", "Values", "EntrySet"),
    _UTIL + "WeakHashMap$": ("this$0", "KeySet", "Values", "EntrySet"),
    _UTIL + "Hashtable$": ("this$0", "KeySet", "ValueCollection", "EntrySet"),
    _CONCURRENT + "ConcurrentHashMap$": ("map", "KeySetView", "ValuesView", "EntrySetView"),
    _CONCURRENT + "ConcurrentSkipListMap$": ("m", "KeySet", "Values", "EntrySet"),
}
"""The classes of a map's keys, values and entries, after the field in which they keep the map."""

VIEWS: dict[str, Callable[[Parts], View | None]] = {
    **{name: partial(wrapped_view, _WRAPPERS, field) for name, field in _WRAPPERS.items()},
    **{
        owner + name: partial(make, field)
        for owner, (field, *names) in _SIDES.items()
        for name, make in zip(names, (_keys_in, _values_in, _map_in))
    },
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
    _UTIL + "IdentityHashMap": _identity_map,
    _UTIL + "WeakHashMap": _weak_map,
    _UTIL + "EnumMap": _enum_map,
    _UTIL + "EnumSet": _enum_set,
    _UTIL + "ArrayList$SubList": _sublist,
    _UTIL + "AbstractList$SubList": _sublist,
    _UTIL + "SubList": _sublist,
    _CONCURRENT + "CopyOnWriteArrayList$COWSubList": _sublist,
    _UTIL + "ReverseOrderListView": lambda parts: backwards(_list_view(parts["base"])),
    # It is a LinkedList, but leaves the fields of that empty.
    _UTIL + "LinkedList$ReverseOrderLinkedListView": lambda parts: backwards(
        _linked("size", parts.child("list"))
    ),
    "java.lang.ProcessEnvironment$StringEnvironment": _environment,
    # Unlike its siblings, it also serves the ranges of a map, and so has a field of its own.
    _UTIL + "TreeMap$KeySet": partial(_keys_in, "m"),
    _CONCURRENT + "LinkedTransferQueue": _transfer_queue,
    _CONCURRENT + "ScheduledThreadPoolExecutor$DelayedWorkQueue": partial(_first_of, "queue", "size"),
    **{
        f"{_CONCURRENT}atomic.Atomic{name}Array": partial(_whole, "array")
        for name in ("Integer", "Long", "Reference")
    },
    _HELPER + "CopiesList": lambda parts: indexed(parts.number("n"), lambda _: parts["element"]),
    _IMMUTABLE + "SubList": _sublist,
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
