"""The pools of `concurrent.futures.ThreadPoolExecutor`, found from the frames of their workers."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.languages.python.library import address_of, attribute, library_variable
from mixbt.languages.views import view_of
from mixbt.model.tasks import Pool
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Items, Object
from mixbt.runtimes.python.gil import Gils
from mixbt.runtimes.python.heap.objects import Objects
from mixbt.runtimes.python.holders import POOL_FILE, Holders
from mixbt.runtimes.python.stack.threads import Threads


def pools(objects: Objects, threads: Threads, holders: Holders, gils: Gils) -> Iterator[Pool]:
    workers: dict[int, list[ManagedThread]] = {}
    for thread in threads.listed():
        for frame in threads.frames(thread):
            if reference := address_of(library_variable(frame, POOL_FILE, "_worker", "executor_reference")):
                workers.setdefault(objects.vm.field(reference, "weakref", "referent"), []).append(thread)
    busy = set(holders.of_futures().values()) if workers else set()
    for address, members in workers.items():
        executor = objects.value_at(address)
        goal, queue = attribute(executor, "_max_workers"), view_of(attribute(executor, "_work_queue"))
        if isinstance(goal, int) and isinstance(queue, Items):
            # An executor that is shutting down also queues None.
            queued = sum(isinstance(item, Object) for item in queue.read_from(0))
            working = [thread for thread in members if thread in busy]
            # A worker that waits for the GIL is only waiting for its turn.
            others = [thread for thread in working if not gils.activity(thread).wait]
            yield Pool(others, len(working), goal, queued)
