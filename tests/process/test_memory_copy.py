"""Which changes to a process spoil what was read from an earlier copy of its memory."""

import ctypes
import mmap
from struct import Struct

import pytest

from mixbt.model.arch import PAGE
from mixbt.process.memory import Memory
from mixbt.process.sources.live.memory_copy import MemoryCopy

# Each reader, with the bytes that it depends on.
READS = {
    "an integer": (lambda memory, at: memory.u32(at), 4),
    "a structure": (lambda memory, at: memory.unpack(Struct("<3Q"), at), 24),
    "bytes": (lambda memory, at: memory.read(at, 100), 100),
    "more than a page": (lambda memory, at: memory.read(at, PAGE + 50), PAGE + 50),
}
TEXT = (lambda memory, at: memory.terminated(at), 11)


def is_spoiled(read, start, changed, *, cached):
    region = mmap.mmap(-1, 3 * PAGE)
    region[start : start + 10] = b"some text!"
    base = ctypes.addressof(ctypes.c_char.from_buffer(region))
    with open("/proc/self/mem", "rb") as file:
        earlier = MemoryCopy(file.fileno(), (), lambda _: True)
        memory = Memory(earlier.read, PAGE)
        memory.log = earlier.reads
        if cached:
            memory.u8(base)
        before = len(earlier.reads)
        read(memory, base + start)
        region[changed] ^= 1
        later = MemoryCopy(file.fileno(), earlier.used, lambda _: True)
        later.take(b"", ())
        unchanged = later.unchanged_reads(earlier, ())
    assert unchanged >= before
    return unchanged < len(earlier.reads)


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("start", [64, PAGE - 2])
@pytest.mark.parametrize(("read", "size"), READS.values(), ids=list(READS))
def test_only_a_change_to_the_bytes_that_were_read_counts(read, size, start, cached):
    places = (start - 1, start, start + size - 1, start + size)

    assert [is_spoiled(read, start, place, cached=cached) for place in places] == [False, True, True, False]


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("start", [64, PAGE - 2])
def test_a_string_depends_on_its_end_too(start, cached):
    read, size = TEXT
    places = (start - 1, start, start + size - 1, start + 200)

    assert [is_spoiled(read, start, place, cached=cached) for place in places] == [False, True, True, False]
