"""Waits as Java's class library makes them, on any JVM: monitors, `join` and java.util.concurrent."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from mixbt.languages.java import futures
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame, Site
from mixbt.model.locks import CANCELLATION, FOREIGN_UNLOCK, INTERRUPT, Wait
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Array, Enum, Object, String, Unavailable, Value

ThreadFinder = Callable[[Object], "ManagedThread | None"]
"""From a java.lang.Thread to the runtime's record of it, if it is running or listed."""

_THREAD, _VIRTUAL_THREAD = "java.lang.Thread", "java.lang.VirtualThread"
_OWNABLE = "java.util.concurrent.locks.AbstractOwnableSynchronizer"
_QUEUED = "java.util.concurrent.locks.AbstractQueued"
_READ_WRITE = "java.util.concurrent.locks.ReentrantReadWriteLock$Sync"
_OWNER_CHECKING = "java.util.concurrent.locks.Reentrant"
_LATCH = "java.util.concurrent.CountDownLatch$Sync"
_VIRTUAL_THREAD_ENDED = 99
_MAX_QUEUE = 10_000
_MAX_WAITING_FRAMES = 16
_MAX_NAME = 200


def spelled(value: Value) -> str:
    """An object as lock lines name it: `shop.Ledger@0xffd1a9a8`."""
    value = value.instance if isinstance(value, Enum) else value
    if not isinstance(value, (Object, Array, String)) or value.address is None:
        raise _unreadable(value)
    return f"{value.type.name}@{value.address:#x}"


def entering(monitor: Value, owner: ManagedThread | None, class_name: str | None = None) -> Wait:
    """The wait to enter a monitor. `class_name` is for the monitor of a java.lang.Class."""
    name = spelled(monitor)
    description = f"the monitor of {name}" + (f" ({class_name}.class)" if class_name else "")
    return Wait("monitor", name, description, (owner,) if owner else ())


def initialising(class_name: str, initialiser: ManagedThread) -> Wait:
    return Wait("class-init", class_name, f"the initialisation lock of {class_name}", (initialiser,))


def in_wait(monitor: Value, frames: Iterable[ManagedFrame], find: ThreadFinder, *, timed: bool) -> Wait:
    """The wait of a thread in `Object.wait`. Its frames are walked only if the monitor is a Thread's."""
    is_thread = isinstance(monitor, Object) and monitor.type.is_a(_THREAD)
    if isinstance(monitor, Object) and is_thread and frame_of(frames, f"{_THREAD}.join"):
        return _joining(monitor, find, timed)
    name = spelled(monitor)
    return Wait("notify", name, f"a notification on {name}", timed=timed, is_lock=False)


def parked(
    thread: Object, blocker: Value, frames: Iterable[ManagedFrame], find: ThreadFinder, *, timed: bool
) -> Wait | None:
    """The wait of a parked thread, from what it gave to `LockSupport.park`. None if that was nothing."""
    if isinstance(blocker, Unavailable):
        raise _unreadable(blocker)
    if not isinstance(blocker, Object):
        return None
    name, type_name = spelled(blocker), blocker.type.name
    if type_name.startswith(_QUEUED) and type_name.endswith("$ConditionObject"):
        lock = blocker.field("this$0")
        # A signal does not wake the thread. It moves it to the lock's queue, where it sleeps on.
        if isinstance(lock, Object) and thread.address in _queued_threads(lock):
            return _locking(thread, lock, find, timed)
        return Wait("condition", name, f"a signal on {name}", timed=timed, is_lock=False)
    if type_name == _LATCH and (frame := frame_of(frames, f"{_VIRTUAL_THREAD}.joinNanos")):
        joined = dict(frame.arguments()).get("this")
        if isinstance(joined, Object):
            return _joining(joined, find, timed)
    if blocker.type.is_a(_OWNABLE):
        return _locking(thread, blocker, find, timed)
    if blocker.type.is_a(futures.TASK):
        return _getting(thread, blocker, find, timed)
    return Wait("park", name, name, timed=timed, is_lock=False)


def frame_of(frames: Iterable[ManagedFrame], function: str) -> ManagedFrame | None:
    """The frame of a method of the class library, if the thread's wait is within that very call."""
    for frame in islice(frames, _MAX_WAITING_FRAMES):
        if frame.site.function == function:
            return frame
        if frame.site.file and not frame.site.function.startswith(("java.", "jdk.", "sun.")):
            break
    return None


def virtual_name(thread: Object) -> str:
    """A virtual thread's name. Most have none, and are known by their addresses."""
    return _given_name(thread) or f"virtual thread {thread.address:#x}"


def is_interruptible(sites: Iterable[Site]) -> bool:
    """Whether the thread with these frames waits for a lock in a way that an interrupt ends."""
    functions = (site.function for site in islice(sites, _MAX_WAITING_FRAMES))
    return any(each.startswith(_QUEUED) and each.endswith("Interruptibly") for each in functions)


def unless_woken(wait: Wait | None, is_interrupted: Callable[[], bool]) -> Wait | None:
    """The wait, with no owners if an interrupt is about to wake the thread, which may then give up."""
    if wait and wait.owners and wait.kind in ("join", "lock", "task") and is_interrupted():
        return wait._replace(owners=())
    return wait


def has_interrupt(thread: Value) -> bool:
    """Whether a java.lang.Thread records an interrupt. Before JDK 14 only the VM does."""
    return isinstance(thread, Object) and _optional(thread, "interrupted") is True


def _joining(thread: Object, find: ThreadFinder, timed: bool) -> Wait:
    other = find(thread)
    wait = Wait("join", spelled(thread), f"the end of thread {_name(thread)}", timed=timed, is_lock=False)
    return wait._replace(owners=(other,), unless=(INTERRUPT,)) if other else wait


def _getting(thread: Object, task: Object, find: ThreadFinder, timed: bool) -> Wait:
    """The wait in `Future.get`, for the thread that runs the task or that alone could."""
    name = spelled(task)
    wait = Wait("task", name, f"the task {name}", timed=timed, is_lock=False)
    if runner := futures.runner(task):
        owner, place = find(runner), f"runs on {_name(runner)}"
    elif futures.is_queued_behind(task, thread):
        owner, place = find(thread), "is queued in the executor of which this is the only thread"
    else:
        return wait
    wait = wait._replace(description=f"{wait.description}, which {place}")
    return wait._replace(owners=(owner,), unless=(INTERRUPT, CANCELLATION)) if owner else wait


def _locking(thread: Object, lock: Object, find: ThreadFinder, timed: bool) -> Wait:
    name = spelled(lock)
    wait = Wait("lock", name, f"the lock {name}", timed=timed)
    owner = lock.field("exclusiveOwnerThread", inherited=True)
    # A lock of the program's own may leave its last owner there when it is released.
    if not isinstance(owner, Object) or _optional(lock, "state") == 0:
        if lock.type.is_a(_READ_WRITE) and _optional(lock, "state"):
            # A reader is always let in again, so this one wants to write, and waits for itself.
            if _is_reader(thread, lock) and (itself := find(thread)):
                return wait._replace(owners=(itself,), held_how="for reading")
            return wait._replace(note="it is held for reading, and readers are not recorded")
        if lock.type.name.startswith("java.util.concurrent.locks."):
            return wait
        return Wait("park", name, name, timed=timed, is_lock=False)
    if found := find(owner):
        unless = () if lock.type.name.startswith(_OWNER_CHECKING) else (FOREIGN_UNLOCK,)
        return wait._replace(owners=(found,), unless=unless)
    if owner.type.name == _VIRTUAL_THREAD and owner.field("state") != _VIRTUAL_THREAD_ENDED:
        return wait._replace(note=f"its owner, {_name(owner)}, is a virtual thread that is not listed")
    if _optional(owner, "eetop") or _optional(owner, "threadRef"):
        return wait._replace(note=f"its owner, {_name(owner)}, is not among the VM's threads")
    return wait._replace(owner_ended=True, note=f"its owner, {_name(owner)}, has ended")


def _is_reader(thread: Object, lock: Object) -> bool:
    """Whether a read-write lock records the thread as a reader. It knows only the first and the latest."""
    first, latest = _optional(lock, "firstReader"), _optional(lock, "cachedHoldCounter")
    if isinstance(first, Object) and first.address == thread.address:
        return True
    return (
        isinstance(latest, Object)
        and bool(latest.field("count"))
        and latest.field("tid") == _optional(thread, "tid")
    )


def _queued_threads(lock: Object) -> Iterator[int | None]:
    """The addresses of the threads in a synchroniser's queue. JDK 14 renamed the field that has them."""
    node = lock.field("tail", inherited=True)
    for _ in range(_MAX_QUEUE):
        if not isinstance(node, Object):
            return
        thread = _optional(node, "waiter") or _optional(node, "thread")
        if isinstance(thread, Object):
            yield thread.address
        node = node.field("prev", inherited=True)


def _optional(instance: Object, name: str) -> Value:
    """A field that only some releases have, or None."""
    return instance.field(name, inherited=True) if name in instance.field_names() else None


def _name(thread: Object) -> str:
    text = _given_name(thread)
    return f'"{text}"' if text else spelled(thread)


def _given_name(thread: Object) -> str:
    name = thread.field("name", inherited=True)
    return name.prefix(_MAX_NAME) if isinstance(name, String) else ""


def _unreadable(value: Value) -> TargetError:
    return TargetError(f"a lock's object is {value.reason if isinstance(value, Unavailable) else 'unknown'}")
