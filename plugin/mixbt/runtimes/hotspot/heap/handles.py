"""JNI handles (runtime/jniHandles.hpp). One is the address of a cell, with its kind in the low bits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.log import dropping
from mixbt.model.values import DELETED_HANDLE, Slot, Unavailable, Value
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.hotspot.stack.zero_frames import CALL_WRAPPER
from mixbt.runtimes.hotspot.vm import Vm

_TAGS, _WEAK = 3, 1
_CLEARED = Unavailable("collected or deleted")
_ENTRY = "entry"
# The VM's tables lack JavaCallWrapper's _thread and _handles, and JNIHandleBlock's _pop_frame_link.
_BEFORE_ANCHOR, _AFTER_NEXT = 4 * WORD, 2 * WORD

FramesOf = Callable[[int], Iterable[ManagedFrame]]
"""Gives the frames of the JavaThread at an address."""


class _Call(NamedTuple):
    """The local handles of one call into C."""

    first_block: int
    sp: int
    """That of the frame along with which a collector updates them."""


def referent(vm: Vm, handle: int, frames_of: FramesOf) -> Value:
    cell, tag = handle & ~_TAGS, handle & _TAGS
    if not vm.memory.u64(cell):
        return _CLEARED if tag == _WEAK else DELETED_HANDLE
    if vm.threads.owning(cell):
        return vm.heap.root_value(vm.memory.u64(cell), cell)
    for thread in () if tag else vm.threads:
        for call in _calls(vm, thread.address, frames_of):
            for cells, in_use in _blocks(vm, call):
                if cell in cells:
                    return _local(vm, call, cell) if cell in in_use else DELETED_HANDLE
    address = vm.heap.handle(cell)
    if not address:
        # ZGC gives even null a colour.
        return _CLEARED if tag == _WEAK else DELETED_HANDLE
    return DELETED_HANDLE if address == _deleted_mark(vm) else vm.heap.value(address)


def local_handles(vm: Vm, thread: int, frames: Sequence[ManagedFrame]) -> Iterator[Slot]:
    """The local handles of the native call that is the last of a thread's innermost frames."""
    *callees, frame = frames[-2:]
    if frame.site.kind != "native" or (callees and callees[0].site.kind != _ENTRY):
        return
    call = _outer_call(vm, thread, callees[0]) if callees else _innermost_call(vm, thread)
    for _, in_use in _blocks(vm, call):
        for cell in in_use:
            if (value := _local(vm, call, cell)) != DELETED_HANDLE:
                yield Slot(cell, vm.memory.u64(cell), "JNI local", value)


def _calls(vm: Vm, thread: int, frames_of: FramesOf) -> Iterator[_Call]:
    """Each call that has handles, as far as the stack can be walked."""
    yield _innermost_call(vm, thread)
    with dropping(TargetError):
        yield from (
            _outer_call(vm, thread, frame) for frame in frames_of(thread) if frame.site.kind == _ENTRY
        )


def _innermost_call(vm: Vm, thread: int) -> _Call:
    first = vm.structs.read(thread, "JavaThread", "_active_handles")
    return _Call(first, vm.memory.u64(vm.threads.anchor_of(thread)))


def _outer_call(vm: Vm, thread: int, entry: ManagedFrame) -> _Call:
    """The call that entered Java at a frame. Its JavaCallWrapper keeps its handles meanwhile."""
    is_zero = not vm.structs.has("JavaFrameAnchor", "_last_Java_fp")
    place = CALL_WRAPPER if is_zero else vm.platform.call_wrapper
    wrapper = vm.memory.u64((entry.fp or 0) + place)
    owner, first = vm.memory.words(
        wrapper + vm.structs.offset("JavaCallWrapper", "_anchor") - _BEFORE_ANCHOR, 2
    )
    if owner != thread:
        raise TargetError("the handles of this call are in a layout that is not known")
    return _Call(first, entry.sp or 0)


def _local(vm: Vm, call: _Call, cell: int) -> Value:
    """A deleted cell is null, or the mark, or a link in the list of free cells."""
    word = vm.memory.u64(cell)
    is_link = word & 1 or (vm.release == 8 and not vm.heap.holds(word))
    if not word or is_link or word == _deleted_mark(vm):
        return DELETED_HANDLE
    return vm.heap.root_value(word, call.sp)


def _blocks(vm: Vm, call: _Call) -> Iterator[tuple[range, range]]:
    """The cells of each block, and those in use. After a block that is not full, all are left-overs.

    `PushLocalFrame` begins a new list of blocks, whose first one leads to the list before it.
    """
    structs, what = vm.structs, "the list of JNI handles"
    size = structs.constant("JNIHandleBlock::block_size_in_oops")
    link = structs.offset("JNIHandleBlock", "_next") + _AFTER_NEXT
    for first in follow(call.first_block, lambda block: vm.memory.u64(block + link), what):
        top = size
        for block in follow(first, structs.reader("JNIHandleBlock", "_next"), what):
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
