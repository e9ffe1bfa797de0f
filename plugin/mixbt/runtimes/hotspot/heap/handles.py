"""JNI handles (runtime/jniHandles.hpp). One is the address of a cell, with its kind in the low bits."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.model.arch import WORD
from mixbt.model.values import DELETED_HANDLE, Slot, Unavailable, Value
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.hotspot.vm import Vm

_TAGS, _WEAK = 3, 1
_CLEARED = Unavailable("collected or deleted")


def referent(vm: Vm, handle: int) -> Value:
    cell, tag = handle & ~_TAGS, handle & _TAGS
    if not vm.memory.u64(cell):
        return _CLEARED if tag == _WEAK else DELETED_HANDLE
    if vm.threads.owning(cell):
        return vm.heap.root_value(vm.memory.u64(cell), cell)
    for thread in () if tag else vm.threads:
        for cells, in_use in _blocks(vm, thread.address):
            if cell in cells:
                return _local(vm, thread.address, cell) if cell in in_use else DELETED_HANDLE
    address = vm.heap.handle(cell)
    if not address:
        # ZGC gives even null a colour.
        return _CLEARED if tag == _WEAK else DELETED_HANDLE
    return DELETED_HANDLE if address == _deleted_mark(vm) else vm.heap.value(address)


def local_handles(vm: Vm, thread: int) -> Iterator[Slot]:
    """The local handles of the thread's innermost native call."""
    for _, in_use in _blocks(vm, thread):
        for cell in in_use:
            if (value := _local(vm, thread, cell)) != DELETED_HANDLE:
                yield Slot(cell, vm.memory.u64(cell), "JNI local", value)


def _local(vm: Vm, thread: int, cell: int) -> Value:
    """A deleted cell is null, or the mark, or a link in the list of free cells."""
    word = vm.memory.u64(cell)
    is_link = word & 1 or (vm.release == 8 and not vm.heap.holds(word))
    if not word or is_link or word == _deleted_mark(vm):
        return DELETED_HANDLE
    return vm.heap.root_value(word, vm.memory.u64(vm.threads.anchor_of(thread)))


def _blocks(vm: Vm, thread: int) -> Iterator[tuple[range, range]]:
    """The cells of each block, and those in use. After a block that is not full, all are left-overs."""
    structs = vm.structs
    size = structs.constant("JNIHandleBlock::block_size_in_oops")
    first = structs.read(thread, "JavaThread", "_active_handles")
    top = size
    for block in follow(first, structs.reader("JNIHandleBlock", "_next"), "the list of JNI handles"):
        start = block + structs.offset("JNIHandleBlock", "_handles")
        top = structs.read(block, "JNIHandleBlock", "_top") if top == size else 0
        cells = range(start, start + WORD * size, WORD)
        yield cells, cells[: max(top, 0)]


def _deleted_mark(vm: Vm) -> int | None:
    """JDK 8 puts one real object into each handle that is deleted."""
    structs = vm.structs
    return (
        structs.static("JNIHandles", "_deleted_handle")
        if structs.has("JNIHandles", "_deleted_handle")
        else None
    )
