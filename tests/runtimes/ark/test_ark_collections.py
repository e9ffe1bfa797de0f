"""Map, Set and typed arrays, laid out as Ark's source describes them. No capture holds an instance."""

import struct
from types import SimpleNamespace

import pytest
from elftools.elf.elffile import ELFFile

from mixbt.model.errors import TargetError
from mixbt.runtimes.ark.heap import collections
from mixbt.runtimes.ark.heap.objects import Heap
from tests.support import ark

HOLE, STORE, STACK = 5, 64, 8 << 20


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


def words_of(core):
    with core.open("rb") as file:
        for segment in ELFFile(file).iter_segments("PT_LOAD"):
            for index, (word,) in enumerate(struct.iter_unpack("<Q", segment.data())):
                yield segment["p_vaddr"] + 8 * index, word


@pytest.mark.parametrize(
    ("name", "typed_array_size"), [("3.2.0-asm-values", 64), ("5.0.3-asm-nested", 64), ("7.0-asm-values", 56)]
)
def test_the_hidden_classes_in_a_real_heap_have_the_names_and_sizes_that_the_views_expect(
    name, typed_array_size
):
    """The VM makes them at its start. A typed array is a word longer in the releases where it has a name."""
    capture = ark.Capture(name)
    session = capture.session()
    heap, memory = Heap(session.target), session.target.memory
    words = {address: word & (1 << 48) - 1 for address, word in words_of(capture.core().path) if word >> 20}
    sp = int(capture.case["registers"]["rsp"], 16)
    assert any(heap.recognise(word) for address, word in words.items() if address >= sp)
    release, sizes = heap.release, {}
    root = next(word for address, word in words.items() if word == address and heap._type(word, release))
    for hidden_class in (address for address, word in words.items() if word == root and address < sp - STACK):
        kind = memory.u8(hidden_class + release.class_bits)
        prototype = memory.u64(hidden_class + release.class_prototype)
        if release.types.functions.stop <= kind < release.types.proxy:
            title = heap.function_name(heap._property(prototype, "constructor", release))
            if title in collections.CLASSES:
                sizes[title] = 8 * (memory.u32(hidden_class + release.class_bits + 4) >> 10 & 0x1F)

    assert sizes == {
        title: 40 if title in ("Map", "Set") else typed_array_size for title in collections.CLASSES
    }
