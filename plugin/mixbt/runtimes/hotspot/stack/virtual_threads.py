"""The virtual threads that no carrier is running. The VM keeps no list of them, but the class library does
(jdk.internal.vm.ThreadContainers), for its own thread dumps."""

from collections.abc import Iterator

from mixbt.languages.java.threads import MAX_UNMOUNTED
from mixbt.model.errors import TargetError
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.hotspot.vm import Vm

_VIRTUAL_THREAD = "java/lang/VirtualThread"
_CONTAINERS = "jdk/internal/vm/ThreadContainers"
_ROOT_CONTAINER = f"{_CONTAINERS}$RootContainer$TrackingRootContainer"
_THREAD_SETS = {
    "java/util/concurrent/ThreadPerTaskExecutor": "threads",
    "jdk/internal/misc/ThreadFlock": "threads",
    "jdk/internal/vm/SharedThreadContainer": "virtualThreads",
}
_MAP = "java/util/concurrent/ConcurrentHashMap"


def unmounted_threads(vm: Vm) -> Iterator[int]:
    if not _are_in_use(vm):
        return
    heap = vm.heap
    seen: set[int] = set()
    for members in _thread_sets(vm):
        for thread in _members(vm, members):
            if thread in seen or not heap.is_instance(thread, _VIRTUAL_THREAD):
                continue
            seen.add(thread)
            if len(seen) > MAX_UNMOUNTED:
                raise TargetError(f"only {MAX_UNMOUNTED:,} virtual threads are listed")
            if not vm.memory.u8(heap.cell(continuation_of(vm, thread), "mounted")):
                yield thread


def virtual_name(vm: Vm, thread: int) -> str:
    """A virtual thread's name. Most have none, and are known by their addresses."""
    return vm.heap.text(vm.heap.child(thread, "name")) or f"virtual thread {thread:#x}"


def continuation_of(vm: Vm, thread: int) -> int:
    return vm.heap.child(thread, "cont", own=True)


def _are_in_use(vm: Vm) -> bool:
    """Whether the class VirtualThread has been initialised.

    It is sought as a subclass of a subclass of Thread, which is cheaper than a search of all classes.
    """
    thread = vm.heap.well_known("Thread")
    if not thread:
        return False
    kin = (klass for child in _subclasses(vm, thread) for klass in _subclasses(vm, child))
    return any(
        vm.metadata.internal_name(klass) == _VIRTUAL_THREAD and vm.heap.is_initialised(klass) for klass in kin
    )


def _linked(vm: Vm, first: int, type_name: str, link: str) -> Iterator[int]:
    return follow(first, vm.structs.reader(type_name, link), "a list of classes")


def _subclasses(vm: Vm, klass: int) -> Iterator[int]:
    return _linked(vm, vm.structs.read(klass, "Klass", "_subklass"), "Klass", "_next_sibling")


def _thread_sets(vm: Vm) -> Iterator[int]:
    heap, read = vm.heap, vm.structs.read
    boot_loader = read(heap.well_known("Thread"), "Klass", "_class_loader_data")
    for klass in _linked(vm, read(boot_loader, "ClassLoaderData", "_klasses"), "Klass", "_next_link"):
        name = vm.metadata.internal_name(klass)
        if name == _ROOT_CONTAINER and vm.heap.is_initialised(klass):
            yield heap.load(heap.static_cell(klass, "VTHREADS"))
        elif name == _CONTAINERS and vm.heap.is_initialised(klass):
            for reference in _members(vm, heap.load(heap.static_cell(klass, "CONTAINER_REGISTRY"))):
                container = heap.child(reference, "referent")
                field = container and _THREAD_SETS.get(vm.metadata.internal_name(heap.klass(container)))
                if field:
                    yield heap.child(container, field)


def _members(vm: Vm, key_set: int) -> Iterator[int]:
    """The keys in a ConcurrentHashMap's key set. While it grows, its entries are in two tables."""
    heap = vm.heap
    if not key_set:
        return
    mapping = heap.child(key_set, "map")
    seen: set[int] = set()
    for table in filter(None, (heap.child(mapping, name) for name in ("table", "nextTable"))):
        for node in heap.elements(table):
            at = heap.child(node, "first") if node and heap.is_instance(node, f"{_MAP}$TreeBin") else node
            while at and at not in seen:
                seen.add(at)
                if key := heap.child(at, "key"):
                    yield key
                at = heap.child(at, "next")
