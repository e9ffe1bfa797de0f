"""Map, Set and typed arrays, laid out as Ark's source describes them. No capture holds one."""

import struct
from types import SimpleNamespace

import pytest

from mixbt.model.errors import TargetError
from mixbt.runtimes.ark.heap import collections

HOLE, STORE = 5, 64


def memory_of(own_fields, store):
    """An object at address 0, whose first own field points at `store`."""
    data = (bytes(32) + struct.pack("<Q", STORE) + own_fields).ljust(STORE, b"\0") + store
    return SimpleNamespace(
        u32=lambda at: struct.unpack_from("<I", data, at)[0],
        u64=lambda at: struct.unpack_from("<Q", data, at)[0],
        words=lambda at, count: struct.unpack_from(f"<{count}Q", data, at),
        unpack=lambda layout, at: layout.unpack_from(data, at),
    )


def test_a_map_skips_deleted_entries_and_is_no_set():
    header = [0xFFFF << 48 | number for number in (2, 1, 4)]
    words = [*header, *[HOLE] * 5, 10, 11, HOLE, *[HOLE] * 3, 20, 21, HOLE, *[HOLE] * 3]
    memory = memory_of(b"", struct.pack(f"<8xI4x{len(words)}Q", len(words), *words))

    assert list(collections.linked_table(memory, 0, True, int).read_from(0)) == [(10, 11), (20, 21)]
    with pytest.raises(TargetError):
        collections.linked_table(memory, 0, False, int)


def test_a_typed_array_in_the_heap():
    memory = memory_of(struct.pack("<3I", 6, 0, 3), struct.pack("<8x2I3h", 3, 2, 1, -2, 3))

    view = collections.typed_array(memory, 0, "Int16Array", lambda _: False, int, has_name=False)

    assert list(view.read_from(0)) == [1, -2, 3]
