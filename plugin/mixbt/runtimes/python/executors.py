"""Each `ThreadPoolExecutor` and the futures that it runs, found from the frames of its workers."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from mixbt.languages.python.library import address_of, attribute, is_library_frame, library_variable
from mixbt.languages.views import view_of
from mixbt.model.locks import CANCELLATION, Wait
from mixbt.model.tasks import Pool
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Items, Object
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.python.gil import Gils
from mixbt.runtimes.python.heap.objects import Objects
from mixbt.runtimes.python.stack.threads import Threads

_FILE = "concurrent/futures/thread.py"
_MAX_SEARCHED = 10_000


class _Executor(NamedTuple):
    workers: tuple[ManagedThread, ...]
    limit: int
    queued: int
    futures: set[int | None]
    """The addresses of the futures in its queue."""


class Executors:
    def __init__(self, objects: Objects, threads: Threads, gils: Gils) -> None:
        self._objects, self._target = objects, objects.vm.target
        self._threads, self._gils = threads, gils

    def wait_for(self, future: Object) -> Wait | None:
        """None unless a worker runs the future, or it is queued where no further worker can start."""
        name = f"{future.type.name}@{future.address:#x}"
        if worker := self._running().get(future.address):
            return Wait("task", name, f"{name}, which {worker.tid} runs", (worker,), is_lock=False)
        for executor in self._executors():
            if future.address in executor.futures and len(executor.workers) >= executor.limit:
                wait = Wait("task", name, f"{name}, which is queued in a full executor", executor.workers)
                return wait._replace(
                    is_lock=False, unless=(CANCELLATION,), needs_one=len(executor.workers) > 1
                )
        return None

    def pools(self) -> Iterator[Pool]:
        busy = set(self._running().values())
        for executor in self._executors():
            working = [thread for thread in executor.workers if thread in busy]
            # A worker that waits for the GIL is only waiting for its turn.
            others = [thread for thread in working if not self._gils.activity(thread).wait]
            yield Pool(others, len(working), executor.limit, executor.queued)

    @per_stop
    def _running(self) -> dict[int | None, ManagedThread]:
        """The worker that runs each future, by the future's address."""
        return {
            address_of(frame.attribute_of_self("future")): thread
            for thread in self._threads.listed()
            for frame in self._threads.found_frames(thread)
            if is_library_frame(frame, _FILE, "run")
        }

    @per_stop
    def _executors(self) -> list[_Executor]:
        workers: dict[int, list[ManagedThread]] = {}
        for thread in self._threads.listed():
            for frame in self._threads.found_frames(thread):
                if weak := address_of(library_variable(frame, _FILE, "_worker", "executor_reference")):
                    workers.setdefault(self._objects.vm.field(weak, "weakref", "referent"), []).append(thread)
        found = []
        for address, members in workers.items():
            executor = self._objects.value_at(address)
            limit, queue = attribute(executor, "_max_workers"), view_of(attribute(executor, "_work_queue"))
            if isinstance(limit, int) and isinstance(queue, Items):
                items = islice(queue.read_from(0), _MAX_SEARCHED)
                futures = [address_of(attribute(item, "future")) for item in items]
                # An executor that is shutting down also queues None.
                found.append(
                    _Executor(tuple(members), limit, queue.length - futures.count(None), set(futures))
                )
        return found
