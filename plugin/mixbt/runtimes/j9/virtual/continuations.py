"""The collector's lists of every jdk.internal.vm.Continuation (gc_base/ContinuationObjectList.hpp)."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.model.errors import TargetError
from mixbt.model.values import Object
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.j9.layout.vm import Vm
from mixbt.runtimes.j9.services import Services

CONTINUATION = "jdk.internal.vm.Continuation"

_EXTENSIONS, _LIST, _BUFFER = "MM_GCExtensions", "MM_ContinuationObjectList", "MM_ContinuationObjectBuffer"


def are_listed(vm: Vm) -> bool:
    """Whether the collector keeps the lists, which an option can turn off, and the blob describes them."""
    if not (vm.blob.fields(_LIST) and vm.blob.fields(_BUFFER)):
        return False
    has_option = "continuationListOption" in vm.blob.fields(_EXTENSIONS)
    return not has_option or bool(vm.u32(vm.own("gcExtensions"), _EXTENSIONS, "continuationListOption"))


def continuations(services: Services) -> Iterator[Object]:
    """Each continuation once. Finished ones stay in the lists until a collection frees them."""
    vm, heap, lists = services.vm, services.heap, list(shared_lists(services.vm))
    heads = [vm.field(each, _LIST, "_head") for each in lists]
    heads += [vm.field(each, _BUFFER, "_head") for each in thread_buffers(services)]
    if not any(heads) and not any(vm.field(each, _LIST, "_priorHead") for each in lists):
        return
    if heap.collector.is_collecting():
        raise TargetError("a collection is under way, and rebuilds the lists of them")
    barrier = vm.field(vm.own("gcExtensions"), _EXTENSIONS, "accessBarrier")
    link = vm.field(barrier, "MM_ObjectAccessBarrier", "_continuationLinkOffset")
    seen: set[int] = set()
    for head in heads:
        for address in follow(head, lambda at: heap.pointer(at + link), "a list of continuations"):
            # While a thread hands its buffer over, both that and a list lead to the same objects.
            if address in seen:
                break
            seen.add(address)
            value = heap.value(address)
            if not (isinstance(value, Object) and value.type.is_a(CONTINUATION)):
                raise TargetError(f"a list of continuations leads to {address:#x}, which is not one")
            yield value


def shared_lists(vm: Vm) -> Iterator[int]:
    first, previous = vm.field(vm.own("gcExtensions"), _EXTENSIONS, "continuationObjectLists"), 0
    for each in follow(first, lambda at: vm.field(at, _LIST, "_nextList"), "the collector's list of lists"):
        if vm.field(each, _LIST, "_previousList") != previous:
            raise TargetError(f"the list of continuations at {each:#x} does not point back")
        yield each
        previous = each


def thread_buffers(services: Services) -> Iterator[int]:
    """Each thread keeps the continuations that it has made to itself, often until the next collection."""
    vm = services.vm
    for thread in services.threads.addresses():
        # A thread that is starting or ending may lack any of these.
        record = vm.field(thread, "J9VMThread", "omrVMThread")
        environment = record and vm.field(record, "OMR_VMThread", "_gcOmrVMThreadExtensions")
        if not environment:
            continue
        delegate = environment + vm.blob.offset("MM_EnvironmentBase", "_delegate")
        own = delegate + vm.blob.offset("MM_EnvironmentDelegate", "_gcEnv")
        if buffer := vm.field(own, "GC_Environment", "_continuationObjectBuffer"):
            if vm.field(buffer, _BUFFER, "_extensions") != vm.own("gcExtensions"):
                raise TargetError(f"the buffer of continuations at {buffer:#x} is not the collector's")
            yield buffer
