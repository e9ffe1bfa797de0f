"""Inflated monitors, and who owns an object's lock (runtime/objectMonitor.hpp, oops/markWord.hpp)."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.hotspot.vm import Vm

ANONYMOUS = 1
"""The owner of a monitor that a contender has inflated, until the true owner notices."""
_BEING_DEFLATED = 2
_LOCK_MASK, _THIN, _INFLATED = 3, 0, 2
_BIAS_MASK, _BIASED, _BIAS_THREAD_ALIGNMENT = 7, 5, 1 << 10
_WEAK_TAG_MASK = 3
_MAX_LOCK_STACK = 64
_WAITER_WORDS = 8


class Monitors:
    """Threads are given by the addresses of their JavaThreads."""

    def __init__(self, vm: Vm) -> None:
        self._vm, self._target = vm, vm.target
        self._structs, self._memory = vm.structs, vm.memory
        self.records_ids = vm.structs.has("JavaThread", "_monitor_owner_id", "_lock_id")
        """Whether an owner is a Java thread id, as from JDK 24 on, and not an address."""

    def pending(self, thread: int) -> int:
        """The monitor that a thread is entering, or 0."""
        return self._structs.read(thread, "JavaThread", "_current_pending_monitor")

    def waited(self, thread: int) -> int:
        """The monitor that a thread has given up in order to wait, or 0."""
        return self._structs.read(thread, "JavaThread", "_current_waiting_monitor")

    def object_of(self, monitor: int) -> int:
        cell = monitor + self._structs.offset("ObjectMonitor", "_object")
        # From JDK 16 on, the field is a weak handle.
        if not self._structs.has("ObjectSynchronizer", "gBlockList", "g_block_list"):
            cell = self._memory.u64(cell) & ~_WEAK_TAG_MASK
        return self._vm.heap.handle(cell)

    def raw_owner(self, monitor: int) -> int:
        """0, ANONYMOUS, a Java thread id, a JavaThread, or an address in the owner's stack."""
        owner = self._memory.u64(monitor + self._structs.offset("ObjectMonitor", "_owner"))
        return 0 if owner == _BEING_DEFLATED else owner

    def thread_at(self, address: int) -> int | None:
        """The thread that an address stands for: its record, or a place in its stack."""
        if address in self._all_threads():
            return address
        thread = self._vm.threads.owning(address)
        return thread.address if thread else None

    def thin_owner(self, instance: int) -> int | None:
        """The thread that has an object on its lock stack, as from JDK 21 on."""
        return self._lock_stacks().get(instance)

    def header_owner(self, instance: int) -> tuple[int | None, int]:
        """What an object's header says of its lock: the thread of a thin lock, and any monitor."""
        if thread := self.thin_owner(instance):
            return thread, 0
        mark = self._memory.u64(instance)
        if mark & _BIAS_MASK == _BIASED:
            return self.thread_at(mark & -_BIAS_THREAD_ALIGNMENT), 0
        if mark & _LOCK_MASK == _THIN:
            return self.thread_at(mark), 0
        if mark & _LOCK_MASK != _INFLATED:
            return None, 0
        if self._structs.flag("UseObjectMonitorTable") or not self._memory.readable(mark - _INFLATED):
            return None, self._by_object().get(instance, 0)
        return None, mark - _INFLATED

    def of_unmounted(self, virtual_thread: int) -> int:
        """The monitor at which a virtual thread has left its carrier, or 0.

        The tables do not describe its ObjectWaiter, of which only one word can lead to a monitor.
        """
        heap = self._vm.heap
        if not heap.has_field(virtual_thread, "objectWaiter"):
            return 0
        waiter = self._memory.u64(heap.cell(virtual_thread, "objectWaiter"))
        words = self._memory.words(waiter, _WAITER_WORDS) if waiter else ()
        return next((word for word in words if word in self._in_use()), 0)

    @per_stop
    def _all_threads(self) -> set[int]:
        return {thread.address for thread in self._vm.threads}

    @per_stop
    def _in_use(self) -> set[int]:
        structs = self._structs
        head = structs.read(structs.address("ObjectSynchronizer", "_in_use_list"), "MonitorList", "_head")
        return set(follow(head, structs.reader("ObjectMonitor", "_next_om"), "the list of monitors"))

    @per_stop
    def _by_object(self) -> dict[int, int]:
        found = {}
        for monitor in self._in_use():
            with dropping(TargetError):
                found[self.object_of(monitor)] = monitor
        return found

    @per_stop
    def _lock_stacks(self) -> dict[int, int]:
        found: dict[int, int] = {}
        for thread in self._all_threads() if self._structs.has("JavaThread", "_lock_stack") else ():
            with dropping(TargetError):
                found.update(dict.fromkeys(self._lock_stack(thread), thread))
        return found

    def _lock_stack(self, thread: int) -> Iterator[int]:
        structs = self._structs
        stack = thread + structs.offset("JavaThread", "_lock_stack")
        base = stack + structs.offset("LockStack", "_base[0]")
        # The top is an offset from the start of the thread.
        cells = range(base, thread + structs.read(stack, "LockStack", "_top"), WORD)
        if len(cells) > _MAX_LOCK_STACK:
            raise TargetError(f"the lock stack of the thread at {thread:#x} is damaged")
        return (self._vm.heap.root(self._memory.u64(cell)) for cell in cells)
