"""The views of the collections of `System.Collections.Immutable` and `System.Collections.Frozen`."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from mixbt.languages.parts import (
    Pair,
    Parts,
    chain,
    counted,
    expect,
    indexed,
    misfit,
    side_by_side,
    stretch,
    walked_entries,
    walked_items,
)
from mixbt.model.values import NULL, Array, Entries, Items, Value, View

_MAX_HEIGHT = 64


def _nodes(root: Value, height: int = _MAX_HEIGHT) -> Iterator[Parts]:
    """The nodes of a tree, from left to right. Every leaf is one shared node with no children."""
    node = Parts(root)
    left = node["_left"]
    if left == NULL:
        return
    if not height:
        raise misfit()
    yield from _nodes(left, height - 1)
    yield node
    yield from _nodes(node["_right"], height - 1)


def _ranked(parts: Parts) -> Items:
    """Each node counts those under it, which leads straight to any position."""
    root = parts.child("_root")

    def element(index: int) -> Value:
        node = root
        for _ in range(_MAX_HEIGHT):
            left = node.child("_left")
            before = left.number("_count")
            if index == before:
                return node["_key"]
            node, index = (left, index) if index < before else (node.child("_right"), index - before - 1)
        raise misfit()

    return indexed(root.number("_count"), element)


def _hashed(parts: Parts) -> Iterator[Value]:
    """The tree has a node for each hash, with one element and a list of any others."""
    for node in _nodes(parts["_root"]):
        bucket = node.child("_value")
        yield bucket["_firstValue"]
        yield from (other["_key"] for other in _nodes(bucket["_additionalElements"]))


def _dictionary(parts: Parts) -> Entries:
    def walk() -> Iterator[Pair]:
        return ((pair["key"], pair["value"]) for pair in map(Parts, _hashed(parts)))

    return walked_entries(parts.number("_count"), walk)


def _sorted_dictionary(parts: Parts) -> Entries:
    return walked_entries(
        parts.number("_count"), lambda: ((node["_key"], node["_value"]) for node in _nodes(parts["_root"]))
    )


def _stacked(stack: Value) -> Iterator[Value]:
    """The last node is the empty stack."""
    return (node["_head"] for node in chain(stack, "_tail") if node["_tail"] != NULL)


def _queue(parts: Parts) -> Items:
    def walk() -> Iterator[Value]:
        yield from _stacked(parts["_forwards"])
        yield from reversed(list(_stacked(parts["_backwards"])))

    return walked_items(counted(walk()), walk)


def _whole(array: Value) -> Items:
    whole = expect(array, Array)
    return stretch(whole, whole.length)


def _frozen(field: str, parts: Parts) -> Array:
    """The keys or elements. Those of type `int` are their own hashes, and are kept only as such."""
    if parts.object.type.name.startswith(_FROZEN + "Empty"):
        return Array(parts.object.type, 0, 0, lambda _: None)
    if parts.object.type.name.startswith(_FROZEN + "Int32"):
        return parts.child("_hashTable").array("HashCodes")
    return parts.array(field)


def _frozen_dictionary(parts: Parts) -> Entries:
    names = _frozen("_keys", parts)
    return side_by_side(names, parts.array("_values") if names.length else names, names.length)


_IMMUTABLE, _FROZEN = "System.Collections.Immutable.Immutable", "System.Collections.Frozen."
_TREES: dict[str, Callable[[Parts], View]] = {
    "List`1": _ranked,
    "SortedSet`1": _ranked,
    "HashSet`1": lambda parts: walked_items(parts.number("_count"), lambda: _hashed(parts)),
    "Dictionary`2": _dictionary,
    "SortedDictionary`2": _sorted_dictionary,
}
"""The builder of each has the same fields."""

VIEWS: dict[str, Callable[[Parts], View | None]] = {
    **{_IMMUTABLE + name + nested: make for name, make in _TREES.items() for nested in ("", ".Builder")},
    _IMMUTABLE + "Array`1": lambda parts: _whole(parts["array"]),
    _IMMUTABLE + "Array`1.Builder": lambda parts: stretch(parts.array("_elements"), parts.number("_count")),
    _IMMUTABLE + "Stack`1": lambda parts: walked_items(
        counted(_stacked(parts.object)), lambda: _stacked(parts.object)
    ),
    _IMMUTABLE + "Queue`1": _queue,
    _FROZEN + "FrozenSet`1": lambda parts: _whole(_frozen("_items", parts)),
    _FROZEN + "FrozenDictionary`2": _frozen_dictionary,
}
