"""Joins what the runtimes and the C library each know of a thread's wait."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from mixbt.languages.c.futex import can_read_calls
from mixbt.languages.c.pthreads import Pthreads
from mixbt.lookup.demangle import demangle
from mixbt.lookup.index import Lookup
from mixbt.model.capabilities import Locks, NamedLocks
from mixbt.model.errors import TargetError
from mixbt.model.locks import RUNNING, Activity
from mixbt.model.log import dropped, dropping
from mixbt.model.runtime import Runtime
from mixbt.process.target import Target
from mixbt.walk.known_thread import KnownThread


class Activities:
    def __init__(self, target: Target, lookup: Lookup, runtimes: Callable[[], Iterable[Runtime]]) -> None:
        self._target, self._lookup, self._runtimes = target, lookup, runtimes
        self._pthreads = Pthreads(target, self._lock_name)

    def of(self, thread: KnownThread) -> Activity:
        """A runtime's answer, unless the thread has left it and waits for a lock or a thread in C."""
        managed = self.in_runtime(thread)
        if managed.wait or managed.state not in (None, RUNNING):
            return managed
        native = self._in_c_library(thread)
        if managed.state and not native.wait:
            return managed._replace(problem=managed.problem or native.problem)
        return managed._replace(
            state=native.state, wait=native.wait, problem=managed.problem or native.problem
        )

    def in_runtime(self, thread: KnownThread) -> Activity:
        """What the runtimes say of a thread.

        Of several runtimes, the one in which the thread waits has the say.
        """
        found = []
        for runtime, record in thread.managed:
            try:
                if isinstance(runtime, Locks):
                    found.append(runtime.activity(record))
            except TargetError as error:
                dropped(error)
                found.append(Activity(problem=str(error)))
        return min(found, key=lambda each: (not each.wait, each.state in (None, RUNNING)), default=Activity())

    def _in_c_library(self, thread: KnownThread) -> Activity:
        target = self._target
        if not can_read_calls(target):
            return Activity(problem=f"pthread locks are not read on {target.arch.name}")
        if thread.native is not None:
            return self._pthreads.activity(thread.native)
        if thread.tid is None:
            return Activity()
        return Activity(problem="pthread locks are found from registers, which the target lacks")

    def _lock_name(self, address: int) -> str | None:
        for runtime in self._runtimes():
            with dropping(TargetError):
                if isinstance(runtime, NamedLocks) and (name := runtime.lock_name(address)):
                    return name
        symbol = self._lookup.symbol(address)
        if symbol is None or not symbol.size:
            return None
        return demangle(symbol.name) + (f"+{address - symbol.start}" if address > symbol.start else "")
