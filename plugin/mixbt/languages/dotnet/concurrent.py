"""The views of the collections of `System.Collections.Concurrent`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from mixbt.languages.dotnet.hashes import hash_codes, is_predictable
from mixbt.languages.parts import (
    Pair,
    Parts,
    cells,
    chain,
    counted,
    expect,
    indexed,
    misfit,
    walked_entries,
    walked_items,
)
from mixbt.model.values import Entries, Items, Unavailable, Value, View

_WRAP = 1 << 32
_NOT_YET_WRITTEN = Unavailable("being added")


def _dictionary(parts: Parts) -> Entries:
    tables = parts.child("_tables")
    table = tables.array("_buckets")

    def nodes(bucket: Value) -> Iterator[Parts]:
        return chain(Parts(bucket)["_node"], "_next")

    def pairs(bucket: Value) -> Iterator[Pair]:
        return ((node["_key"], node["_value"]) for node in nodes(bucket))

    def likely(key: str | int) -> Iterator[Pair]:
        for code in hash_codes(key, tables["_comparer"]) if table.length else ():
            yield from pairs(table.element(code % table.length))

    def is_hashed_as_expected(key: str | int) -> bool:
        first = next((node for bucket in cells(table) for node in nodes(bucket)), None)
        return first is not None and is_predictable(
            tables["_comparer"], (first["_key"], first["_hashcode"]), key
        )

    length = sum(expect(count, int) for count in cells(tables.array("_countPerLock")))
    entries = walked_entries(length, lambda: (pair for bucket in cells(table) for pair in pairs(bucket)))
    return entries._replace(likely=likely, is_hashed_as_expected=is_hashed_as_expected)


def _joined(pieces: Sequence[Items]) -> Items:
    def read_from(start: int) -> Iterator[Value]:
        for piece in pieces:
            yield from piece.read_from(start)
            start = max(start - piece.length, 0)

    return Items(sum(piece.length for piece in pieces), read_from)


def _segment(parts: Parts) -> Items:
    """A ring of slots. To close it, the queue moves its tail on by twice its size."""
    slots, ends = parts.array("_slots"), parts.child("_headAndTail")
    head = ends.number("Head")
    length = (ends.number("Tail") - head) % _WRAP
    if length > slots.length:
        length -= 2 * slots.length
    if length > slots.length:
        raise misfit()

    def element(index: int) -> Value:
        slot = Parts(slots.element((head + index) % slots.length))
        is_written = (slot.number("SequenceNumber") - head - index) % _WRAP == 1
        return slot["Item"] if is_written else _NOT_YET_WRITTEN

    return indexed(length, element)


def _share_of_bag(parts: Parts) -> Items:
    """What one thread has put in, the newest first."""
    array, tail = parts.array("_array"), parts.number("_tailIndex")
    length = tail - parts.number("_headIndex")
    if length > array.length:
        raise misfit()
    return indexed(length, lambda index: array.element((tail - 1 - index) % array.length))


def _stack(parts: Parts) -> Items:
    def walk() -> Iterator[Value]:
        return (node["_value"] for node in chain(parts["_head"], "_next"))

    return walked_items(counted(walk()), walk)


_CONCURRENT = "System.Collections.Concurrent.Concurrent"

VIEWS: dict[str, Callable[[Parts], View | None]] = {
    _CONCURRENT + "Dictionary`2": _dictionary,
    _CONCURRENT + "Queue`1": lambda parts: _joined([*map(_segment, chain(parts["_head"], "_nextSegment"))]),
    _CONCURRENT + "Stack`1": _stack,
    _CONCURRENT + "Bag`1": lambda parts: _joined(
        [*map(_share_of_bag, chain(parts["_workStealingQueues"], "_nextQueue"))]
    ),
}
