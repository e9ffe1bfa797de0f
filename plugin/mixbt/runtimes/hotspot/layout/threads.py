"""The VM's list of Java threads."""

from __future__ import annotations

from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.model.threads import Thread
from mixbt.process.target import Target
from mixbt.process.thread_ids import ThreadTable, listed_ids
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.hotspot.layout.structs import VmStructs

ANCHOR = Struct("<3Q")
"""JavaFrameAnchor: the sp, pc and fp of the last Java frame. Zero's tables leave out fp, but it is there."""

# JavaThreadState
_IN_JAVA, _BLOCKED = 8, 10
_MAX_THREADS = 1 << 20


class JavaThread(NamedTuple):
    stack_low: int
    stack_high: int
    address: int


class Threads:
    """The Java threads of this stop."""

    def __init__(self, target: Target, structs: VmStructs) -> None:
        self._target, self._memory, self._structs = target, target.memory, structs
        self._latest_table: ThreadTable[JavaThread] = ThreadTable({})
        anchor = {
            f"JavaFrameAnchor::_last_Java_{name}": WORD * index
            for index, name in enumerate(("sp", "pc", "fp"))
        }
        structs.require({"_thread_in_Java": _IN_JAVA, "_thread_blocked": _BLOCKED, **anchor})

    def __iter__(self) -> Iterator[JavaThread]:
        """Each thread that can be read, oldest first."""
        for address in self._addresses():
            try:
                yield self.at(address)
            except TargetError as error:
                self._target.report(f"a Java thread is left out: {error}")

    def at(self, address: int) -> JavaThread:
        base = self._structs.read(address, "JavaThread", "_stack_base")
        return JavaThread(base - self._structs.read(address, "JavaThread", "_stack_size"), base, address)

    def owning(self, sp: int) -> JavaThread | None:
        """The thread whose stack holds `sp`. Ids cannot tell that on Zero, or across PID namespaces."""
        # An earlier stop's table saves reading every thread, if its answer still holds.
        known = self._latest_table.owning(sp)
        with dropping(TargetError):
            if known and known.address in self._listed() and self.at(known.address) == known:
                return known
        self._latest_table = self._by_stack()
        return self._latest_table.owning(sp)

    @per_stop
    def _listed(self) -> set[int]:
        return set(self._addresses())

    @per_stop
    def _by_stack(self) -> ThreadTable[JavaThread]:
        return ThreadTable({thread: range(thread.stack_low, thread.stack_high) for thread in self})

    def with_id(self, tid: int) -> JavaThread | None:
        return self._by_id().get(self._target.own_id(tid))

    @per_stop
    def _by_id(self) -> dict[int | None, JavaThread]:
        found: dict[int | None, JavaThread] = {}
        for thread in self:
            with dropping(TargetError):
                found.setdefault(self.recorded_id(thread.address), thread)
        return found

    def recorded_id(self, thread: int) -> int | None:
        if not self._structs.has("OSThread", "_thread_id"):
            return None
        os_thread = self._structs.read(thread, "JavaThread", "_osthread")
        return self._structs.read(os_thread, "OSThread", "_thread_id") if os_thread else None

    def target_ids(self) -> dict[int, int | None]:
        """The id under which the target lists each thread's address, or else the recorded one."""

        def owner(native: Thread) -> int | None:
            thread = self.owning(native.top.sp)
            return thread and thread.address

        return listed_ids(
            self._target, {each.address: self.recorded_id(each.address) for each in self}, owner
        )

    def anchor_of(self, thread: int) -> int:
        return thread + self._structs.offset("JavaThread", "_anchor")

    def is_in_java(self, thread: int) -> bool:
        return self._structs.read(thread, "JavaThread", "_thread_state") == _IN_JAVA

    def is_blocked(self, thread: int) -> bool:
        return self._structs.read(thread, "JavaThread", "_thread_state") == _BLOCKED

    def _next(self, thread: int) -> int:
        return self._structs.read(thread, "JavaThread", "_next") if self._memory.readable(thread) else 0

    def _addresses(self) -> list[int]:
        structs = self._structs
        if structs.has("Threads", "_thread_list"):
            found: list[int] = []
            try:
                found.extend(
                    follow(structs.static("Threads", "_thread_list"), self._next, "the list of threads")
                )
            except TargetError as error:
                self._target.report(f"some Java threads may be missing: {error}")
            return found[::-1]
        listing = structs.static("ThreadsSMRSupport", "_java_thread_list")
        length = structs.read(listing, "ThreadsList", "_length") if listing else 0
        if length > _MAX_THREADS:
            raise TargetError(f"the list of Java threads claims to hold {length:,}")
        return (
            list(self._memory.words(structs.read(listing, "ThreadsList", "_threads"), length))
            if length
            else []
        )
