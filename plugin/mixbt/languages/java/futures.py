"""Which thread is to finish a java.util.concurrent.FutureTask."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from mixbt.model.values import Array, Items, Object, Value

TASK = "java.util.concurrent.FutureTask"

_WORKER = "java.util.concurrent.ThreadPoolExecutor$Worker"
_SCHEDULED = "java.util.concurrent.ScheduledThreadPoolExecutor"
_UNFINISHED = 0
_WORKER_COUNT_MASK = (1 << 29) - 1
_MAX_QUEUED = 10_000


def runner(task: Object) -> Object | None:
    """The java.lang.Thread that is running an unfinished task."""
    thread = _at(task, "runner")
    return thread if isinstance(thread, Object) and _at(task, "state") == _UNFINISHED else None


def is_queued_behind(task: Object, thread: Object) -> bool:
    """Whether an unfinished task is in the queue of an executor that can have no thread but this one."""
    # JDK 19 has moved a thread's Runnable into a second object.
    worker = _at(thread, "holder", "task") if _at(thread, "holder") else _at(thread, "target")
    if not (isinstance(worker, Object) and worker.type.name == _WORKER and _at(task, "state") == _UNFINISHED):
        return False
    executor, control = _at(worker, "this$0"), _at(worker, "this$0", "ctl", "value")
    if not (isinstance(executor, Object) and isinstance(control, int) and control & _WORKER_COUNT_MASK == 1):
        return False
    # A scheduled executor never grows beyond its core size.
    if executor.type.is_a(_SCHEDULED):
        if _at(executor, "corePoolSize") not in (0, 1):
            return False
        queued = _at(executor, "workQueue", "queue")
    elif _at(executor, "maximumPoolSize") == 1:
        queued = _at(executor, "workQueue")
    else:
        return False
    return any(isinstance(each, Object) and each.address == task.address for each in _elements(queued))


def _elements(collection: Value) -> Iterable[Value]:
    from mixbt.languages.views import view_of

    if isinstance(collection, Array):
        return (value for _, value in collection.children(0, _MAX_QUEUED))
    view = view_of(collection)
    return islice(view.read_from(0), _MAX_QUEUED) if isinstance(view, Items) else ()


def _at(value: Value, *path: str) -> Value:
    """The value at the end of a path of the library's own fields. None if there is no such path."""
    for name in path:
        if not isinstance(value, Object) or name not in value.field_names():
            return None
        value = value.field(name, inherited=True)
    return value
