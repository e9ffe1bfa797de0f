"""The runtime's Thread objects (vm/threads.h), and which of the target's threads each one is."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.model.log import dropping
from mixbt.process.target import Target
from mixbt.process.thread_ids import listed_ids
from mixbt.runtimes.clr.layout.discovery import Layout
from mixbt.runtimes.clr.layout.roots import THREADS, UNSTARTED_OR_DEAD, listed_threads, stack_of
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.lists import cycle_guard

# Thread::ThreadState.
_HIJACKED, _DEAD = 0x80, 0x800
_THREAD_WORDS = 128
_EXCEPTIONS = "the exceptions of .NET threads"
_TRACKER_WORDS = 16
_HANDLE_TABLE_SPAN = 1 << 32


class Threads:
    def __init__(self, target: Target, layout: Layout) -> None:
        self._target = target
        self._memory = target.memory
        self._offsets = layout.offsets
        self._store = layout.thread_store
        # Later releases describe these fields.
        self._tracker_names_thread = layout.major == 8
        # For the process: each use checks that the Thread still has that stack.
        self._by_tid: dict[int, int] = {}

    def all(self) -> Iterator[tuple[int, int]]:
        """Each running thread's address and the id that it recorded."""
        if not self._store:
            raise self._offsets.mismatch(THREADS)
        visit = cycle_guard("it")
        for thread in listed_threads(self._memory, self._offsets, self._store):
            visit(thread)
            if not self._state(thread) & UNSTARTED_OR_DEAD and (tid := self._recorded_id(thread)):
                yield thread, tid

    def stack(self, thread: int) -> range:
        return stack_of(self._memory, self._offsets, thread)

    def with_target_ids(self) -> Iterator[tuple[int, int | None]]:
        """Each Thread with the id under which the target lists it.

        In another PID namespace the recorded ids are not the target's, and then the stacks tell.
        """
        recorded = {thread: tid for tid, thread in self._by_recorded_id().items()}
        ids = listed_ids(self._target, recorded, lambda thread: self.find(thread.tid, thread.top.sp))
        return ((thread, ids.get(thread)) for thread, _ in self.all())

    def find(self, tid: int, sp: int) -> int:
        """The Thread whose stack holds `sp`; for a handler on another stack, the one with this id; or 0."""
        with dropping(TargetError):
            if (known := self._by_tid.get(tid)) and self.holds(known, sp) and not self._state(known) & _DEAD:
                return known
        listed = self._by_recorded_id()
        if not listed:
            # It is not for want of threads if this raises.
            next(self.all(), None)
        for thread in chain((listed.get(tid),), listed.values()):
            if thread and self.holds(thread, sp):
                self._by_tid[tid] = thread
                return thread
        own_id = self._target.own_id(tid)
        return (
            listed.get(own_id, 0) if own_id != tid or listed.keys() <= set(self._target.thread_ids()) else 0
        )

    def hijacked_returns(self, thread: int) -> dict[int, int]:
        """The true return address, by its slot, of any that the collector has replaced to stop the thread.

        No release publishes the place of m_pvHJRetAddr, but m_ppvHJRetAddrPtr follows it in all.
        """
        if not self._state(thread) & _HIJACKED:
            return {}
        words = self._memory.words(thread, _THREAD_WORDS)
        pairs = zip(words[1:], words)
        return {slot: address for slot, address in pairs if slot % WORD == 0 and self.holds(thread, slot)}

    def managed_object(self, thread: int) -> int:
        """The System.Threading.Thread, or 0."""
        return self._behind_handle(thread + self._offsets["Thread.GCHandle"])

    def exception(self, thread: int) -> int:
        """The one that is being thrown or handled, or 0."""
        offsets = self._offsets
        tracker = self.tracker(thread)
        if not tracker:
            return 0
        thrown = self._behind_handle(tracker + offsets["ExceptionInfo.ThrownObject"])
        return thrown or self.last_thrown(thread)

    def last_thrown(self, thread: int) -> int:
        """The newest exception, which may have been handled long ago, or 0."""
        return self._behind_handle(thread + self._offsets["Thread.LastThrownObject"])

    def tracker(self, thread: int) -> int:
        """The runtime's record of the thread's newest exception, or 0."""
        field = thread + self._offsets["Thread.ExceptionTracker"]
        if self._tracker_names_thread:
            with dropping(UnreadableMemoryError):
                self._offsets.require(_EXCEPTIONS, lambda: self._is_tracker_field(thread, field))
        return self._memory.u64(field)

    def _is_tracker_field(self, thread: int, field: int) -> bool:
        """Whether the field is the one for the thread's exception tracker.

        A tracker points back at its thread, and holds the handle of an object if it holds any.
        """
        before, tracker, after = self._memory.words(field - WORD, 3)
        if not tracker:
            return not any(self._is_tracker(word, thread) for word in (before, after))
        handle = self._offsets.field(tracker, "ExceptionInfo", "ThrownObject")
        last_thrown = self._offsets.field(thread, "Thread", "LastThrownObject")
        if not last_thrown and self._offsets.u32(thread, "Thread", "PreemptiveGCDisabled"):
            # The runtime is replacing that handle, and keeps the collector out meanwhile.
            return self._is_tracker(tracker, thread)
        # Handles of one kind share a segment of the table, and the thread has one as soon as it throws.
        is_handle = not handle or abs(handle - last_thrown) < _HANDLE_TABLE_SPAN
        return self._is_tracker(tracker, thread) and bool(last_thrown) and is_handle

    def _is_tracker(self, address: int, thread: int) -> bool:
        size = WORD * _TRACKER_WORDS
        if not address or address % WORD or not self._memory.readable(address, size):
            return False
        return thread - WORD in self._memory.words(address, _TRACKER_WORDS)

    @per_stop
    def _by_recorded_id(self) -> dict[int, int]:
        listed = {}
        with dropping(TargetError):
            for thread, tid in self.all():
                listed[tid] = thread
        return listed

    def _behind_handle(self, field: int) -> int:
        handle = self._memory.u64(field)
        return handle and self._memory.u64(handle)

    def _state(self, thread: int) -> int:
        return self._offsets.u32(thread, "Thread", "State")

    def _recorded_id(self, thread: int) -> int:
        return self._offsets.u32(thread, "Thread", "OSId")

    def holds(self, thread: int, address: int) -> bool:
        return address in self.stack(thread)
