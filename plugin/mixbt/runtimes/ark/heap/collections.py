"""The views of Map, Set and typed arrays (linked_hash_table.h, js_typed_array.h, js_arraybuffer.h).

The class's name only says what to look for: each view stands only if the object's own sizes agree.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from struct import Struct

from mixbt.languages.parts import indexed, misfit, walked_entries, walked_items
from mixbt.model.arch import WORD
from mixbt.model.values import Literal, ManagedType, Value, View
from mixbt.process.memory import Memory

_OWN_FIELDS = 32
"""Where a JSObject ends."""
_LENGTH, _DATA = 8, 16
_TABLE_HEADER = 4
_HOLE, _INT_TAG = 5, 0xFFFF
_SIZES = Struct("<3I")
_TYPED_ARRAYS = {
    f"{name}Array": Struct(f"<{code}")
    for name, code in {
        "Int8": "b",
        "Uint8": "B",
        "Uint8Clamped": "B",
        "Int16": "h",
        "Uint16": "H",
        "Int32": "i",
        "Uint32": "I",
        "Float32": "f",
        "Float64": "d",
        "BigInt64": "q",
        "BigUint64": "Q",
    }.items()
}
CLASSES = frozenset(("Map", "Set", *_TYPED_ARRAYS))
_MAX_BASES = 64


def class_with_view(kind: ManagedType | None) -> str | None:
    """The name of the built-in class with a view that a class is, or derives from."""
    for _ in range(_MAX_BASES):
        if kind is None:
            break
        if kind.name in CLASSES:
            return kind.name
        kind = kind.base
    return None


def linked_table(memory: Memory, address: int, is_map: bool, value: Callable[[int], Value]) -> View:
    """The view of a Map or a Set.

    After the header come the buckets, and then the entries in the order of their making.
    """
    table = memory.u64(address + _OWN_FIELDS)
    header = memory.words(table + _DATA, 3)
    count, deleted, capacity = (word - (_INT_TAG << 48) for word in header)
    width = 3 if is_map else 2
    if memory.u32(table + _LENGTH) != _TABLE_HEADER + capacity * (1 + width):
        raise misfit()
    if min(count, deleted) < 0 or count + deleted > capacity:
        raise misfit()
    first = table + _DATA + WORD * (_TABLE_HEADER + capacity)

    def entries() -> Iterator[tuple[int, ...]]:
        rows = (memory.words(first + WORD * width * index, 2) for index in range(count + deleted))
        return (row for row in rows if row[0] != _HOLE)

    if is_map:
        return walked_entries(count, lambda: ((value(key), value(held)) for key, held in entries()))
    return walked_items(count, lambda: (value(key) for key, _ in entries()))


def typed_array(
    memory: Memory,
    address: int,
    name: str,
    is_object: Callable[[int], bool],
    number: Callable[[float], Value],
    *,
    has_name: bool,
) -> View:
    """The view of a typed array.

    Its bytes are in an ArrayBuffer, which is a JS object, or for a small one in a ByteArray.

    Before 7.0 it `has_name`: a string before its sizes.
    """
    element = _TYPED_ARRAYS[name]
    store = memory.u64(address + _OWN_FIELDS)
    size, offset, length = memory.unpack(_SIZES, address + _OWN_FIELDS + WORD * (2 if has_name else 1))
    if size != length * element.size:
        raise misfit()
    if is_object(store):
        room = memory.u32(store + _OWN_FIELDS + WORD)
        data = memory.u64(memory.u64(store + _OWN_FIELDS) + WORD) if length else 0
    else:
        room, data = memory.u32(store + _LENGTH) * memory.u32(store + _LENGTH + 4), store + _DATA
    if offset + size > room:
        raise misfit()

    def read(index: int) -> Value:
        (found,) = memory.unpack(element, data + offset + index * element.size)
        return Literal(f"{found}n") if name.startswith("Big") else number(found)

    return indexed(length, read)
