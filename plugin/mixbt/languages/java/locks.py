"""Waits as Java's class library makes them, on any JVM: monitors, `join` and java.util.concurrent."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from mixbt.languages.java import futures
from mixbt.languages.java.threads import (
    MAX_WAITING_FRAMES,
    VIRTUAL_THREAD,
    VIRTUAL_THREAD_ENDED,
    ThreadFinder,
    Threads,
    at,
    frame_of,
    receiver,
)
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame, Site
from mixbt.model.locks import CANCELLATION, COMPLETION, FOREIGN_UNLOCK, INTERRUPT, Wait
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Array, Enum, Object, String, Unavailable, Value

_THREAD = "java.lang.Thread"
_OWNABLE = "java.util.concurrent.locks.AbstractOwnableSynchronizer"
_QUEUED = "java.util.concurrent.locks.AbstractQueued"
_READ_WRITE = "java.util.concurrent.locks.ReentrantReadWriteLock$Sync"
_OWNER_CHECKING = "java.util.concurrent.locks.Reentrant"
_LATCH = "java.util.concurrent.CountDownLatch$Sync"
_SIGNALLER = f"{futures.COMPLETABLE}$Signaller"
_AWAITS_COMPLETABLE = (f"{futures.COMPLETABLE}.waitingGet", f"{futures.COMPLETABLE}.timedGet")
_WRITING = tuple(
    f"java.util.concurrent.locks.ReentrantReadWriteLock$WriteLock.{name}"
    for name in ("lock", "lockInterruptibly", "tryLock")
)
_MAX_QUEUE = 10_000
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


def virtual_name(thread: Object) -> str:
    """A virtual thread's name. Most have none, and are known by their addresses."""
    return _given_name(thread) or f"virtual thread {thread.address:#x}"


def is_interruptible(sites: Iterable[Site]) -> bool:
    """Whether the thread with these frames waits for a lock in a way that an interrupt ends."""
    functions = (site.function for site in islice(sites, MAX_WAITING_FRAMES))
    return any(each.startswith(_QUEUED) and each.endswith("Interruptibly") for each in functions)


def unless_woken(wait: Wait | None, is_interrupted: Callable[[], bool]) -> Wait | None:
    """The wait, with no owners if an interrupt is about to wake the thread, which may then give up."""
    if wait and wait.owners and wait.kind in ("join", "lock", "task") and is_interrupted():
        return wait._replace(owners=(), needs_one=False)
    return wait


def has_interrupt(thread: Value) -> bool:
    """Whether a java.lang.Thread records an interrupt. Before JDK 14 only the VM does."""
    return at(thread, "interrupted") is True


class Parks:
    """The waits of the parked threads of one stop."""

    def __init__(self, threads: Threads) -> None:
        self._threads, self._find, self._futures = threads, threads.find, futures.Futures(threads)

    def wait(self, thread: ManagedThread, itself: Object, blocker: Value, *, timed: bool) -> Wait | None:
        """A thread's wait, from what it gave to `LockSupport.park`. None if that was nothing."""
        if isinstance(blocker, Unavailable):
            raise _unreadable(blocker)
        if not isinstance(blocker, Object):
            return None
        name, type_name = spelled(blocker), blocker.type.name
        if type_name.startswith(_QUEUED) and type_name.endswith("$ConditionObject"):
            lock = blocker.field("this$0")
            # A signal does not wake the thread. It moves it to the lock's queue, where it sleeps on.
            if isinstance(lock, Object) and itself.address in _queued_threads(lock):
                return self._locking(thread, itself, lock, timed)
            return Wait("condition", name, f"a signal on {name}", timed=timed, is_lock=False)
        if type_name == _LATCH and (joined := self._receiver(thread, f"{VIRTUAL_THREAD}.joinNanos")):
            return _joining(joined, self._find, timed)
        if blocker.type.is_a(_OWNABLE):
            return self._locking(thread, itself, blocker, timed)
        if type_name == _SIGNALLER and (future := self._receiver(thread, *_AWAITS_COMPLETABLE)):
            return self._getting(thread, itself, future, timed or futures.has_time_limit(future))
        if blocker.type.is_a(futures.TASK) or blocker.type.is_a(futures.FORKED):
            return self._getting(thread, itself, blocker, timed)
        return Wait("park", name, name, timed=timed, is_lock=False)

    def _is_in(self, thread: ManagedThread, *functions: str) -> bool:
        return frame_of(self._threads.frames(thread), *functions) is not None

    def _receiver(self, thread: ManagedThread, *functions: str) -> Object | None:
        frame = frame_of(self._threads.frames(thread), *functions)
        return receiver(frame) if frame else None

    def _getting(self, thread: ManagedThread, itself: Object, future: Object, timed: bool) -> Wait:
        """The wait in `get` or `join`, for the threads that run the task or that alone could."""
        name = spelled(future)
        wait = Wait("task", name, f"the task {name}", timed=timed, is_lock=False)
        if runners := self._futures.runners(future):
            place = "runs on " + ", ".join(f'"{each.name}"' for each in runners)
            wait = wait._replace(owners=runners)
        elif workers := self._futures.fellow_workers(future, itself):
            which = f"one of the {len(workers)} threads" if workers[1:] else "the only thread"
            place = f"is queued in the executor of which this is {which}"
            wait = wait._replace(owners=workers, needs_one=len(workers) > 1)
        else:
            return wait
        unless: tuple[str, ...] = (COMPLETION if future.type.is_a(futures.COMPLETABLE) else CANCELLATION,)
        if not self._is_in(thread, f"{futures.COMPLETABLE}.join", f"{futures.FORKED}.join"):
            unless = (INTERRUPT, *unless)
        return wait._replace(description=f"{wait.description}, which {place}", unless=unless)

    def _locking(self, thread: ManagedThread, itself: Object, lock: Object, timed: bool) -> Wait:
        name = spelled(lock)
        wait = Wait("lock", name, f"the lock {name}", timed=timed)
        owner = lock.field("exclusiveOwnerThread", inherited=True)
        # A lock of the program's own may leave its last owner there when it is released.
        if not isinstance(owner, Object) or at(lock, "state") == 0:
            if lock.type.is_a(_READ_WRITE) and at(lock, "state"):
                if self._is_in(thread, *_WRITING) and (readers := self._readers(lock)):
                    return wait._replace(owners=readers, held_how="for reading")
                return wait._replace(note="it is held for reading, and readers are not recorded")
            if lock.type.name.startswith("java.util.concurrent.locks."):
                return wait
            return Wait("park", name, name, timed=timed, is_lock=False)
        if found := self._find(owner):
            unless = () if lock.type.name.startswith(_OWNER_CHECKING) else (FOREIGN_UNLOCK,)
            return wait._replace(owners=(found,), unless=unless)
        if owner.type.name == VIRTUAL_THREAD and owner.field("state") != VIRTUAL_THREAD_ENDED:
            return wait._replace(note=f"its owner, {_name(owner)}, is a virtual thread that is not listed")
        if at(owner, "eetop") or at(owner, "threadRef"):
            return wait._replace(note=f"its owner, {_name(owner)}, is not among the VM's threads")
        return wait._replace(owner_ended=True, note=f"its owner, {_name(owner)}, has ended")

    def _readers(self, lock: Object) -> tuple[ManagedThread, ...]:
        """The readers that a read-write lock records, which are only the first and the latest."""
        first, latest = at(lock, "firstReader"), at(lock, "cachedHoldCounter", "tid")
        readers = [self._find(first)] if isinstance(first, Object) else []
        if isinstance(latest, int) and at(lock, "cachedHoldCounter", "count"):
            readers.append(self._threads.with_id(latest))
        return tuple(dict.fromkeys(filter(None, readers)))


def _joining(thread: Object, find: ThreadFinder, timed: bool) -> Wait:
    other = find(thread)
    wait = Wait("join", spelled(thread), f"the end of thread {_name(thread)}", timed=timed, is_lock=False)
    return wait._replace(owners=(other,), unless=(INTERRUPT,)) if other else wait


def _queued_threads(lock: Object) -> Iterator[int | None]:
    """The addresses of the threads in a synchroniser's queue. JDK 14 renamed the field that has them."""
    node = lock.field("tail", inherited=True)
    for _ in range(_MAX_QUEUE):
        if not isinstance(node, Object):
            return
        thread = at(node, "waiter") or at(node, "thread")
        if isinstance(thread, Object):
            yield thread.address
        node = node.field("prev", inherited=True)


def _name(thread: Object) -> str:
    text = _given_name(thread)
    return f'"{text}"' if text else spelled(thread)


def _given_name(thread: Object) -> str:
    name = thread.field("name", inherited=True)
    return name.prefix(_MAX_NAME) if isinstance(name, String) else ""


def _unreadable(value: Value) -> TargetError:
    return TargetError(f"a lock's object is {value.reason if isinstance(value, Unavailable) else 'unknown'}")
