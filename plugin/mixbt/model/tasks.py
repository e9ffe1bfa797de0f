"""Work that waits without a thread."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from mixbt.model.frames import ManagedFrame
from mixbt.model.threads import ManagedThread

SearchProgress = Callable[[int], AbstractContextManager[Callable[[int], object]]]
"""Gives the context in which so many bytes are searched. Its value is called with each count that is done."""


class AwaitChain(NamedTuple):
    """Async methods of which each awaits the one before."""

    awaits: str | None
    """The type of what the innermost method awaits, or words if that has finished. None if it is running."""
    frames: Sequence[ManagedFrame]
    blocked: Sequence[ManagedThread] = ()
    """The threads that wait until one of the methods has finished."""
    running_on: ManagedThread | None = None
    """The thread that is in the innermost method. `frames` are then only its logical callers."""


class Pool(NamedTuple):
    """A runtime's pool of worker threads."""

    workers: Sequence[ManagedThread]
    working: int
    """How many of them have work, even if they are blocked in it."""
    goal: int
    """How many it now lets work at once."""
    queued: int
