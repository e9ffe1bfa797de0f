"""A JVM's threads, as the code on Java's class library needs them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

from mixbt.model.frames import ManagedFrame
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Object, Value

MAX_WAITING_FRAMES = 16
MAX_UNMOUNTED = 100_000
VIRTUAL_THREAD, VIRTUAL_THREAD_ENDED = "java.lang.VirtualThread", 99

ThreadFinder = Callable[[Object], "ManagedThread | None"]
"""From a java.lang.Thread to the runtime's record of it, if it is running or listed."""


class Threads(NamedTuple):
    find: ThreadFinder
    with_id: Callable[[int], ManagedThread | None]
    """The thread with this `threadId()`."""
    mounted: Callable[[], Iterable[ManagedThread]]
    """All but the unmounted virtual threads, which take long to list."""
    frames: Callable[[ManagedThread], Iterable[ManagedFrame]]


def frame_of(frames: Iterable[ManagedFrame], *functions: str) -> ManagedFrame | None:
    """The frame of a method of the class library, if the thread's wait is within that very call."""
    for frame in islice(frames, MAX_WAITING_FRAMES):
        if frame.site.function in functions:
            return frame
        if frame.site.file and not frame.site.function.startswith(("java.", "jdk.", "sun.")):
            break
    return None


def receiver(frame: ManagedFrame) -> Object | None:
    this = dict(frame.arguments()).get("this")
    return this if isinstance(this, Object) else None


def at(value: Value, *path: str) -> Value:
    """The value at the end of a path of the library's own fields. None if this release has no such path."""
    for name in path:
        if not isinstance(value, Object) or name not in value.field_names():
            return None
        value = value.field(name, inherited=True)
    return value
