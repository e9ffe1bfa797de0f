"""Who owns an object's monitor (oti/ObjectMonitor.hpp), and which monitors a thread's frames have taken."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.model.arch import WORD_MASK
from mixbt.model.errors import TargetError
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.j9.layout import constants
from mixbt.runtimes.j9.services import Services

_MAX_TABLES = 1024
_DETACHED = 1
"""From JDK 24 on, the owner of each monitor that an unmounted virtual thread holds."""


class Monitors:
    """A thread is given by the address of its J9VMThread, or, if unmounted, of its J9VMContinuation."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._vm, self._target, self._memory = services.vm, services.vm.target, services.memory
        self._read_word = self._memory.u32 if self._vm.compressed_references else self._memory.u64

    def lock_word(self, instance: int) -> int:
        """An object with no room for one, such as an array, has it in the VM's tables once it is locked."""
        offset = self._vm.field(self._services.heap.class_of(instance).address, "J9Class", "lockOffset")
        if offset != WORD_MASK:
            return self._read_word(instance + offset)
        entry = self._table_entries().get(instance)
        if entry is None:
            return 0
        return self._read_word(entry + self._vm.blob.offset("J9ObjectMonitor", "alternateLockword"))

    def owner(self, instance: int) -> int | None:
        word = self.lock_word(instance)
        if word & constants.LOCK_INFLATED:
            inflated = word - constants.LOCK_INFLATED
            monitor = self._vm.field(inflated, "J9ObjectMonitor", "monitor")
            if self._vm.field(monitor, "J9ThreadAbstractMonitor", "owner") == _DETACHED:
                return self._vm.field(inflated, "J9ObjectMonitor", "ownerContinuation") or None
            return self.raw_owner(monitor)
        # A lock that is reserved for a thread, or is learning whether to be, names it even while it is free.
        if word & constants.LOCK_LEARNING and not word & constants.LOCK_LEARNING_DEPTH:
            return None
        if word & constants.LOCK_RESERVED and not word & constants.LOCK_DEPTH:
            return None
        return word & ~constants.LOCK_BITS or None

    def object_of(self, inflated: int) -> int:
        """The object of a J9ObjectMonitor."""
        monitor = self._vm.field(inflated, "J9ObjectMonitor", "monitor")
        return self._vm.field(monitor, "J9ThreadAbstractMonitor", "userData")

    def raw_owner(self, monitor: int) -> int | None:
        """The owner of a monitor of the thread library, if that is a Java thread."""
        return self._by_os_thread().get(self._vm.field(monitor, "J9ThreadAbstractMonitor", "owner"))

    def entered_by_interpreter(self, thread: int, structure: str) -> dict[int, list[int]]:
        """The objects of interpreted `synchronized` blocks, newest first, by each frame's `a0`."""
        vm = self._vm
        first = vm.optional(thread, structure, "monitorEnterRecords")
        if not first:
            return {}
        end = vm.field(vm.field(thread, structure, "stackObject"), "J9JavaStack", "end")
        read = vm.record("J9MonitorEnterRecord", object="Q", arg0EA="Q", next="Q")
        entered: dict[int, list[int]] = {}
        for record in follow(first, lambda at: read(at)[2], "the list of entered monitors"):
            instance, distance, _ = read(record)
            entered.setdefault(end - distance, []).append(instance)
        return entered

    @per_stop
    def _by_os_thread(self) -> dict[int, int]:
        threads = self._services.threads.addresses()
        found = {self._vm.field(thread, "J9VMThread", "osThread"): thread for thread in threads}
        found.pop(0, None)
        return found

    @per_stop
    def _table_entries(self) -> dict[int, int]:
        """Each J9ObjectMonitor, by its object."""
        vm = self._vm
        count = vm.own("monitorTableCount")
        if count > _MAX_TABLES:
            raise TargetError("the VM's tables of monitors are damaged")
        entries = {}
        for table in self._memory.words(vm.own("monitorTables"), count):
            for entry in self._elements(vm.field(table, "J9HashTable", "listNodePool")):
                entries[self.object_of(entry)] = entry
        return entries

    def _elements(self, pool: int) -> Iterator[int]:
        return (element for element, is_in_use in self._vm.pool_elements(pool) if is_in_use)
