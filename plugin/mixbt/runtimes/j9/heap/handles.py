"""JNI handles (vm/jnicsup.cpp). One is the address of a word, on a Java stack or in a pool."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.model.values import DELETED_HANDLE, Slot, Value
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.j9.services import Services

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


def pooled_locals(services: Services, thread: int) -> Iterator[Slot]:
    """The local handles of the innermost native call that did not fit on its frame."""
    vm = services.vm
    for frame in _frames(services, thread):
        for cell, is_in_use in vm.pool_elements(vm.field(frame, "J9JNIReferenceFrame", "references")):
            if is_in_use and (word := vm.memory.u64(cell)):
                yield Slot(cell, word, "JNI local", services.heap.value(word))
        if vm.field(frame, "J9JNIReferenceFrame", "type") == _MADE_BY_THE_VM:
            return


def _frames(services: Services, thread: int) -> Iterator[int]:
    vm = services.vm
    first = vm.field(thread, "J9VMThread", "jniLocalReferences")
    return follow(first, lambda at: vm.field(at, "J9JNIReferenceFrame", "previous"), "the list of JNI frames")
