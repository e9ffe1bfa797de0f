"""What a thread is doing, and what it waits for."""

from __future__ import annotations

from typing import NamedTuple, Union

from mixbt.model.threads import ManagedThread

RUNNING = "running"
"""Its runtime records no wait. It may be in native code, or in a system call such as `read`."""
BLOCKED = "blocked"
"""It waits to take a lock."""
WAITING = "waiting"
"""It waits for an event or a thread, with no time limit."""
TIMED_WAITING = "timed-waiting"
"""It sleeps, or waits with a time limit."""

MUTEX, RWLOCK, STREAM, FUTEX, PTHREAD_JOIN = NATIVE_KINDS = (
    "mutex",
    "rwlock",
    "stream",
    "futex",
    "pthread-join",
)

FOREIGN_UNLOCK = "a thread releases a lock that it did not take"
INTERRUPT = "a waiting thread is interrupted"
CANCELLATION = "a wait is cancelled"
COMPLETION = "another thread completes the future"
FOREIGN_OWNER = "the lock's owner is a thread with the same id in another PID namespace"

Owner = Union[int, ManagedThread]
"""A thread, by the id under which the target lists it, or as its runtime's `threads` gives it."""


class Wait(NamedTuple):
    """What one thread waits for."""

    kind: str
    """One word for scripts, such as "monitor", "mutex" or "join"."""
    object: str | None
    """The lock or event, as reports print it: `shop.Ledger@0xffd1a9a8`. Equal for all who wait for it."""
    description: str
    """What follows "waits for": `the monitor of shop.Ledger@0xffd1a9a8`."""
    owners: tuple[Owner, ...] = ()
    """The threads that must each act before the wait can end. Only those that memory proves belong here."""
    timed: bool = False
    """Whether the wait ends by itself after some time. Such a wait is never part of a deadlock."""
    is_lock: bool = True
    """False for an event or a thread's end. To wait for those is no contention, but may close a cycle."""
    owner_ended: bool = False
    """Whether the lock is held by a thread that no longer exists."""
    note: str | None = None
    """Why there are no owners, as a clause: "its readers are not recorded"."""
    held_how: str | None = None
    """What follows "holds", for a lock with several modes: "for writing"."""
    unless: tuple[str, ...] = ()
    """How the wait could end though its owners never act, such as INTERRUPT."""
    needs_one: bool = False
    """Whether any one of the owners can end the wait, as any worker of a pool can run a queued task."""

    @property
    def is_native(self) -> bool:
        """Whether it is the C library's, and no runtime's."""
        return self.kind in NATIVE_KINDS

    @property
    def owner(self) -> int | None:
        """The kernel id of the first owner. None if there is none, any would do, or it has no id."""
        first = self.owners[0] if self.owners and not self.needs_one else None
        return first.tid if isinstance(first, ManagedThread) else first


class Activity(NamedTuple):
    """What a runtime, or the C library, records of one thread."""

    state: str | None = None
    wait: Wait | None = None
    managed_id: int | None = None
    """The id that the program sees: `Thread.threadId()` or `ManagedThreadId`."""
    carries: str | None = None
    """The name of the virtual thread that is mounted on it. The state, wait and id are then that one's."""
    problem: str | None = None
    """Why the state or the wait cannot be read."""


class Stall(NamedTuple):
    """A runtime's request that threads stop, which some have not yet followed."""

    description: str
    """What precedes "waits for": "a safepoint"."""
    threads: tuple[Owner, ...]
