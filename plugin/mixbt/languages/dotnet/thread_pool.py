"""The counts of .NET's thread pool (PortableThreadPool.cs, ThreadPoolWorkQueue.cs)."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mixbt.languages.dotnet.tasks import number
from mixbt.languages.statics import static_field
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.model.tasks import Pool
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Array, Object, Value

_MAX_QUEUES = 10_000


def pool(statics_of: Callable[[str], Object], workers: Sequence[ManagedThread]) -> Pool:
    instance = static_field(statics_of("System.Threading.PortableThreadPool"), "ThreadPoolInstance")
    counts = number(_object(instance, "_separated", "counts"), "_data") or 0
    work = _object(static_field(statics_of("System.Threading.ThreadPool"), "s_workQueue"))
    shared = [work.field("workItems"), work.field("highPriorityWorkItems")]
    queued = sum(map(_shared_length, [*shared, *_elements(work.field("_assignableWorkItemQueues"))]))
    if "_nextWorkItemToProcess" in work.field_names():
        # .NET 9 keeps the next item aside, out of every queue.
        queued += isinstance(work.field("_nextWorkItemToProcess"), Object)
    with dropping(TargetError):
        lists = "System.Threading.ThreadPoolWorkQueue.WorkStealingQueueList"
        for own in _elements(static_field(statics_of(lists), "s_queues")):
            queued += max(0, (number(own, "m_tailIndex") or 0) - (number(own, "m_headIndex") or 0))
    return Pool(workers, counts & 0xFFFF, counts >> 32 & 0xFFFF, queued)


def _object(value: Value, *path: str) -> Object:
    if not isinstance(value, Object):
        raise TargetError("the thread pool's records cannot be read")
    return _object(value.field(path[0]), *path[1:]) if path else value


def _elements(array: Value) -> list[Object]:
    children = array.children(0, _MAX_QUEUES) if isinstance(array, Array) else []
    return [value for _, value in children if isinstance(value, Object)]


def _shared_length(queue: Value) -> int:
    """The length of a ConcurrentQueue. The tail of a frozen segment is too high by twice its capacity."""
    segment, length = _object(queue).field("_head"), 0
    for _ in range(_MAX_QUEUES):
        if not isinstance(segment, Object):
            break
        ends = _object(segment, "_headAndTail")
        count = (number(ends, "Tail") or 0) - (number(ends, "Head") or 0)
        length += count % (2 * ((number(segment, "_slotsMask") or 0) + 1))
        segment = segment.field("_nextSegment")
    return length
