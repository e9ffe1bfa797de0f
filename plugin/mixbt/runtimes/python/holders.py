"""Who has a `threading.Lock`. It records no owner, but the frames of threads show their `with` blocks."""

from __future__ import annotations

from mixbt.languages.python.library import address_of, attribute, library_variable
from mixbt.model.threads import ManagedThread
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.python.stack.threads import Threads
from mixbt.runtimes.python.vm import Vm


class Holders:
    def __init__(self, vm: Vm, threads: Threads) -> None:
        self._target, self._threads = vm.target, threads

    def of_lock(self, lock: int) -> ManagedThread | None:
        """The only thread that is in a `with` block of a lock."""
        threads = self._in_blocks().get(lock, [])
        return threads[0] if len(threads) == 1 and threads[0].tid else None

    @per_stop
    @on_error({})
    def _in_blocks(self) -> dict[int, list[ManagedThread]]:
        found: dict[int, list[ManagedThread]] = {}
        for thread in self._threads.listed():
            frames = list(self._threads.frames(thread))
            # A condition gives up its lock for as long as it waits.
            conditions = (library_variable(frame, "threading.py", "wait", "self") for frame in frames)
            given_up = {address_of(attribute(condition, "_lock")) for condition in conditions}
            for each in {each for frame in frames for each in frame.entered()} - given_up:
                found.setdefault(each, []).append(thread)
        return found
