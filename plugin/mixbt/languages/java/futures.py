"""Which threads are to finish a FutureTask, a ForkJoinTask or a CompletableFuture."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from mixbt.languages.java.threads import Threads, at, receiver
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.log import dropping
from mixbt.model.threads import ManagedThread
from mixbt.model.values import NULL, Array, Items, Object, Value

_PACKAGE = "java.util.concurrent."
TASK, FORKED, COMPLETABLE = (_PACKAGE + name for name in ("FutureTask", "ForkJoinTask", "CompletableFuture"))

_WORKER, _SCHEDULED = f"{_PACKAGE}ThreadPoolExecutor$Worker", f"{_PACKAGE}ScheduledThreadPoolExecutor"
_STAGE = f"{COMPLETABLE}$"
_FIRST_STAGES = (f"{_STAGE}AsyncSupply.run", f"{_STAGE}AsyncRun.run")
_NEEDS_ITS_SOURCES = (f"{_STAGE}Uni", f"{_STAGE}Bi")
"""The other stages follow whichever of their sources is first."""
_UNFINISHED = 0
_WORKER_COUNT_MASK = (1 << 29) - 1
_MAX_ITEMS, _MAX_FRAMES = 10_000, 2000


class _Pool(NamedTuple):
    workers: tuple[ManagedThread, ...] = ()
    queued: frozenset[int | None] = frozenset()
    """The addresses of the futures that cannot finish before a worker has taken something from the queue."""


class Futures:
    """The futures of one stop."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._pools: dict[int | None, _Pool] = {}

    def runners(self, future: Object) -> tuple[ManagedThread, ...]:
        """The threads that run an unfinished future's code, or that of a stage which it needs."""
        if not _is_pending(future):
            return ()
        if not future.type.is_a(TASK):
            return tuple(self._running.get(future.address, ()))
        runner = at(future, "runner")
        found = self._threads.find(runner) if isinstance(runner, Object) else None
        return (found,) if found else ()

    def fellow_workers(self, future: Object, thread: Object) -> tuple[ManagedThread, ...]:
        """All threads of this thread's executor, if the future waits in its queue and it can get no more."""
        # JDK 19 has moved a thread's Runnable into a second object.
        worker = at(thread, "holder", "task") if at(thread, "holder") else at(thread, "target")
        executor = at(worker, "this$0") if _is_a(worker, _WORKER) else None
        if not (isinstance(executor, Object) and _is_pending(future)):
            return ()
        if executor.address not in self._pools:
            self._pools[executor.address] = self._full_pool(executor)
        pool = self._pools[executor.address]
        return pool.workers if future.address in pool.queued else ()

    def _full_pool(self, executor: Object) -> _Pool:
        # A scheduled executor never grows beyond its core size, but has at least one thread.
        is_scheduled = executor.type.is_a(_SCHEDULED)
        control = at(executor, "ctl", "value")
        limit = at(executor, "corePoolSize" if is_scheduled else "maximumPoolSize")
        if not (
            isinstance(control, int) and isinstance(limit, int) and control & _WORKER_COUNT_MASK >= limit
        ):
            return _Pool()
        threads = (at(worker, "thread") for worker in _elements(at(executor, "workers")))
        workers = [
            found for each in threads if isinstance(each, Object) and (found := self._threads.find(each))
        ]
        if len(workers) != control & _WORKER_COUNT_MASK:
            return _Pool()
        queue = at(executor, "workQueue", "queue") if is_scheduled else at(executor, "workQueue")
        futures = (_future_of(each) for each in _elements(queue))
        queued = frozenset(address for future in futures for address in _dependents(future))
        return _Pool(tuple(sorted(workers, key=lambda each: each.tid or 0)), queued)

    @cached_property
    def _running(self) -> dict[int | None, dict[ManagedThread, None]]:
        """The threads that each future needs. It does not record them, but their frames hold it."""
        running: dict[int | None, dict[ManagedThread, None]] = {}
        for thread in self._threads.mounted():
            with dropping(TargetError):
                for frame in islice(self._threads.frames(thread), _MAX_FRAMES):
                    for address in _dependents(_run_by(frame)):
                        running.setdefault(address, {})[thread] = None
        return running


def has_time_limit(future: Object) -> bool:
    """Whether `orTimeout` or `completeOnTimeout` has been called. Each adds a stage that stops its timer."""
    return any(_is_a(at(stage, "fn"), f"{_STAGE}Canceller") for stage in _stages(future))


def _is_pending(future: Object) -> bool:
    if future.type.is_a(COMPLETABLE):
        return at(future, "result") == NULL
    if future.type.is_a(TASK):
        return at(future, "state") == _UNFINISHED
    status = at(future, "status")
    return isinstance(status, int) and status >= 0


def _run_by(frame: ManagedFrame) -> Value:
    """The future that a frame of the class library is working on."""
    function = frame.site.function
    if function in _FIRST_STAGES:
        # These have moved the future from their field to a local variable.
        return next((value for _, value in frame.local_variables() if _is_a(value, COMPLETABLE)), None)
    if function.startswith(_STAGE) and function.endswith(".tryFire"):
        return at(receiver(frame), "dep")
    # Any of its subtasks may finish a CountedCompleter.
    if function == f"{FORKED}.doExec" and not _is_a(task := receiver(frame), f"{_PACKAGE}CountedCompleter"):
        return task
    return None


def _future_of(queued: Value) -> Value:
    """The future that an item in an executor's queue will finish."""
    return at(queued, "dep") if isinstance(queued, Object) and queued.type.name.startswith(_STAGE) else queued


def _dependents(future: Value) -> set[int | None]:
    """The addresses of a future, and of the stages that cannot finish before it has."""
    found: set[int | None] = set()
    left = [future]
    while left and len(found) < _MAX_ITEMS:
        each = left.pop()
        if not isinstance(each, Object) or each.address in found:
            continue
        found.add(each.address)
        if each.type.is_a(COMPLETABLE) and _is_pending(each) and not has_time_limit(each):
            left += [
                at(stage, "dep") for stage in _stages(each) if stage.type.name.startswith(_NEEDS_ITS_SOURCES)
            ]
    return found


def _stages(future: Object) -> Iterator[Object]:
    """What follows a CompletableFuture. A stage with two sources has a stand-in at the second."""
    link = at(future, "stack") if future.type.is_a(COMPLETABLE) else None
    for _ in range(_MAX_ITEMS):
        if not isinstance(link, Object):
            return
        base = at(link, "base")
        yield base if isinstance(base, Object) else link
        link = at(link, "next")


def _is_a(value: Value, type_name: str) -> bool:
    return isinstance(value, Object) and value.type.is_a(type_name)


def _elements(collection: Value) -> Iterable[Value]:
    from mixbt.languages.views import view_of

    if isinstance(collection, Array):
        return (value for _, value in collection.children(0, _MAX_ITEMS))
    view = view_of(collection)
    return islice(view.read_from(0), _MAX_ITEMS) if isinstance(view, Items) else ()
