"""The ring of J9VMThreads, and which of the target's threads each of them is."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from mixbt.formats.java.names import modified_utf8
from mixbt.model.threads import ManagedThread
from mixbt.process.thread_ids import ThreadTable, listed_ids, pthread_span
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.j9.layout.vm import Vm

_MAX_THREADS = 200_000


class Threads:
    def __init__(self, vm: Vm) -> None:
        self._vm = vm
        self._target = vm.target
        self._by_recorded_id: dict[int | None, int] = {}
        self._newest: tuple[int, int | None] | None = None

    def __iter__(self) -> Iterator[ManagedThread]:
        recorded = {thread: self._recorded_id(thread) for thread in self.addresses()}
        if self._ids_differ:
            recorded = listed_ids(self._target, recorded, lambda thread: self.find(thread.tid))
        return (ManagedThread(tid, self._name(thread), thread) for thread, tid in recorded.items())

    def find(self, tid: int) -> int | None:
        """The J9VMThread of one of the target's threads."""
        if not self._ids_differ:
            return self._with_recorded_id(tid)
        if (own_id := self._target.own_id(tid)) != tid:
            return self._with_recorded_id(own_id)
        native = self._target.thread(tid)
        if native and native.thread_pointer:
            return self._by_thread_pointer().owning(native.thread_pointer)
        # The only thread of a dump that the VM wrote is a copy of the one that J9RAS names.
        alone = len(self._target.thread_ids()) == 1
        return self._with_recorded_id(self._vm.field(self._vm.ras, "J9RAS", "tid") if alone else tid)

    @cached_property
    def _ids_differ(self) -> bool:
        """Whether the recorded thread ids are not the target's.

        That is so in another PID namespace, and in the VM's own dumps, which are of a forked child.
        """
        return self._vm.field(self._vm.ras, "J9RAS", "pid") not in self._target.thread_ids()

    def _with_recorded_id(self, tid: int) -> int | None:
        """The J9VMThread that has recorded this id.

        Between single steps this reads a few words, not the whole ring.
        """
        known = self._by_recorded_id.get(tid)
        if known is not None and self._is_thread(known) and self._recorded_id(known) == tid:
            return known
        main = self._vm.own("mainThread")
        if not main:
            return None
        last = self._vm.field(main, "J9VMThread", "linkPrevious")
        newest = last, self._recorded_id(last)
        # A thread that was created but has not yet run has no id.
        starting = self._target.live and None in self._by_recorded_id
        if known is not None or newest != self._newest or starting:
            self._newest, self._by_recorded_id = newest, {}
            for thread in self.addresses():
                self._by_recorded_id[self._recorded_id(thread)] = thread
        return self._by_recorded_id.get(tid)

    @per_stop
    def _by_thread_pointer(self) -> ThreadTable[int]:
        offset = self._vm.blob.offset("J9Thread", "handle")
        return ThreadTable({each: pthread_span(self._os_word(each, offset)) for each in self.addresses()})

    def _is_thread(self, thread: int) -> bool:
        vm = self._vm
        return vm.memory.readable(thread) and vm.field(thread, "J9VMThread", "javaVM") == vm.address

    def addresses(self) -> Iterator[int]:
        """The address of every J9VMThread. If the ring is broken, the rest are found the other way round."""
        first = self._vm.own("mainThread")
        seen: set[int] = set()
        for link in ("linkNext", "linkPrevious") if first else ():
            thread = self._vm.field(first, "J9VMThread", link) if seen else first
            while thread not in seen and len(seen) < _MAX_THREADS and self._is_thread(thread):
                seen.add(thread)
                yield thread
                thread = self._vm.field(thread, "J9VMThread", link)
            if thread == first and seen:
                return
            self._target.report(f"OpenJ9's ring of threads breaks off at {thread:#x}; some may be missing")

    def _recorded_id(self, thread: int) -> int | None:
        return self._os_word(thread, self._id_offset) or None

    @cached_property
    def _id_offset(self) -> int:
        return self._vm.field(self._vm.ras, "J9RAS", "idOffset")

    @on_error(0)
    def _os_word(self, thread: int, offset: int) -> int:
        """A word of the thread's OS record. Zero if it has ended, and is kept for reuse with none."""
        return self._vm.memory.u64(self._vm.field(thread, "J9VMThread", "osThread") + offset)

    @on_error(None)
    def _name(self, thread: int) -> str | None:
        vm = self._vm
        name = vm.field(vm.field(thread, "J9VMThread", "omrVMThread"), "OMR_VMThread", "threadName")
        return modified_utf8(vm.memory.terminated(name))
