"""What the collector is doing and has done, which says whether a reference can be followed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from mixbt.model.arch import WORD_MASK
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.j9.layout.vm import Vm

# The ends of the names of the states in which a thread copies or slides objects, or mends references to them.
# The balanced collector's copying counts as a scavenge.
_MOVING_STATES = ("_GC_SCAVENGE", "_GC_COMPACT", "_GC_COMPACT_FIX_HEAP_FOR_WALK")
# J9VMSTATE_MAJOR and J9VMSTATE_GC: the part of a state that says whose work a thread does.
_COMPONENT, _COLLECTOR = 0xFFFF0000, 0x20000


class Collector:
    def __init__(self, vm: Vm, threads: Callable[[], Iterable[int]]) -> None:
        self._vm, self._target = vm, vm.target
        self._threads = threads

    def has_left_alone(self, address: int) -> bool:
        """Whether no collection so far could have moved or freed an object at the address."""
        if self._collections("globalGCStats", "MM_GlobalGCStats", "gcCount"):
            return False
        if self._collections("globalVLHGCStats", "MM_GlobalVLHGCStats", "gcCount"):
            return False
        if not self._collections("scavengerStats", "MM_ScavengerStats", "_gcCount"):
            return True
        read = self._vm.record("J9VMThread", lowTenureAddress="Q", highTenureAddress="Q")
        low, high = read(self._vm.own("mainThread"))
        return low <= address < high

    @per_stop
    def is_moving_objects(self) -> bool:
        """Whether a collection is moving objects.

        A reference may then lead to a copy that is half made, or to another object that has slid there.
        """
        vm = self._vm
        if not vm.optional(vm.address, "J9JavaVM", "exclusiveAccessState"):
            return False
        states = vm.blob.constants("J9ModroncoreConstants")
        moving = {state for name, state in states.items() if name.endswith(_MOVING_STATES)}
        if not moving:
            # Without the names, whatever has halted the threads may be a collection.
            return True
        return not moving.isdisjoint(self._states())

    def is_collecting(self) -> bool:
        """Whether a collection has halted the threads, or the concurrent scavenger is within a cycle."""
        vm = self._vm
        if vm.optional(vm.own("mainThread"), "J9VMThread", "readBarrierRangeCheckTop"):
            return True
        is_halted = vm.optional(vm.address, "J9JavaVM", "exclusiveAccessState")
        return bool(is_halted) and any(state & _COMPONENT == _COLLECTOR for state in self._states())

    def _states(self) -> Iterator[int]:
        vm = self._vm
        records = (vm.field(thread, "J9VMThread", "omrVMThread") for thread in self._threads())
        return (vm.field(record, "OMR_VMThread", "vmState") for record in records if record)

    def _collections(self, member: str, structure: str, counter: str) -> int:
        """A collector that is not in use may leave its counter all ones."""
        vm = self._vm
        statistics = vm.own("gcExtensions") + vm.blob.offset("MM_GCExtensionsBase", member)
        return vm.field(statistics, structure, counter) % WORD_MASK
