"""JNI handles (vm/jnicsup.cpp). One is the address of a word, on a Java stack or in a pool."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mixbt.model.frames import ManagedFrame
from mixbt.model.values import DELETED_HANDLE, Slot, Value
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.j9.layout.constants import HAS_JNI_POOL
from mixbt.runtimes.j9.services import Services
from mixbt.runtimes.j9.stack.frames import SpecialFrame

_MADE_BY_THE_VM = 0
"""JNIFRAME_TYPE_INTERNAL: the first frame of references of a call. PushLocalFrame makes any others."""


def referent(services: Services, handle: int) -> Value:
    vm = services.vm
    pools = [vm.own("jniGlobalReferences"), vm.own("jniWeakGlobalReferences")]
    for thread in services.threads:
        pools += (
            vm.field(frame, "J9JNIReferenceFrame", "references")
            for frame in _frames(services, thread.address)
        )
    word = vm.memory.u64(handle)
    if not word or any((handle, False) in vm.pool_elements(pool) for pool in pools):
        return DELETED_HANDLE
    return services.heap.value(word)


def pooled_locals(services: Services, thread: int, frames: Sequence[ManagedFrame]) -> Iterator[Slot]:
    """The local handles that did not fit on the last of a thread's innermost frames.

    The pools of all calls are in one list, in which the last of each call is the one that the VM made.
    """
    if not _has_pool(frames[-1]):
        return
    vm, callees = services.vm, sum(map(_has_pool, frames[:-1]))
    for record in _frames(services, thread):
        pool = vm.field(record, "J9JNIReferenceFrame", "references")
        for cell, is_in_use in () if callees else vm.pool_elements(pool):
            if is_in_use and (word := vm.memory.u64(cell)):
                yield Slot(cell, word, "JNI local", services.heap.value(word))
        if vm.field(record, "J9JNIReferenceFrame", "type") == _MADE_BY_THE_VM:
            if not callees:
                return
            callees -= 1


def _has_pool(frame: ManagedFrame) -> bool:
    return isinstance(frame, SpecialFrame) and bool(frame.flags & HAS_JNI_POOL)


def _frames(services: Services, thread: int) -> Iterator[int]:
    vm = services.vm
    first = vm.field(thread, "J9VMThread", "jniLocalReferences")
    return follow(first, lambda at: vm.field(at, "J9JNIReferenceFrame", "previous"), "the list of JNI frames")
