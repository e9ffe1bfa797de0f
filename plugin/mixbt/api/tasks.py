"""Await chains and unmounted virtual threads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mixbt.api.frames import Frame
from mixbt.api.stops import Stop
from mixbt.api.threads import Thread
from mixbt.model.capabilities import Tasks
from mixbt.model.gaps import Gap, GapKind
from mixbt.model.tasks import SearchProgress
from mixbt.render.origins import Origins

_FRAMEWORKS = ("Microsoft.AspNetCore.", "Microsoft.Extensions.")


class Task(NamedTuple):
    """Work that has no thread of its own. Its frames' variables can be read only during its stop."""

    awaits: str | None
    """What the innermost frame waits for, if that is known."""
    frames: Sequence[Frame]
    blocked_threads: Sequence[int | None] = ()
    """The kernel ids of the threads that wait for it."""
    running_on: int | None = None
    """The thread that runs its innermost async method. `frames` are then that method's logical callers."""
    name: str | None = None
    """A virtual thread's."""

    @property
    def own_frame(self) -> Frame | None:
        """The innermost frame of the program's own code. A server's idle loops have none."""
        origins = Origins(())
        own = (frame for frame in self.frames if origins.is_programs(frame.site))
        return next((frame for frame in own if not frame.site.function.startswith(_FRAMEWORKS)), None)


def find_tasks(stop: Stop, threads: Iterable[Thread], progress: SearchProgress | None) -> Iterator[Task]:
    """The runtimes' await chains, and those of `threads` that are unmounted virtual threads."""
    for runtime in stop.session.runtimes:
        for chain in runtime.await_chains(progress) if isinstance(runtime, Tasks) else ():
            frames = [Frame(each.site, None, None, stop, each) for each in chain.frames]
            runner = chain.running_on.tid if chain.running_on else None
            yield Task(chain.awaits, frames, [thread.tid for thread in chain.blocked], runner)
    for thread in threads:
        if thread.is_virtual:
            wait = thread.waits_for
            awaits = wait and (wait.object or wait.kind).partition("@")[0]
            snapshot = thread.snapshot()
            for entry in snapshot.stack():
                if isinstance(entry, Gap) and entry.kind is GapKind.STOPPED:
                    stop.session.target.report(f"frames of a virtual thread are missing: {entry.cause}")
            yield Task(awaits, snapshot.managed_frames(), name=thread.name)


def grouped(tasks: Iterable[Task]) -> list[list[Task]]:
    """The tasks at equal places, the most urgent group first."""
    groups: dict[object, list[Task]] = {}
    for task in tasks:
        places = tuple((frame.function, frame.file, frame.line or frame.site.offset) for frame in task.frames)
        groups.setdefault((task.awaits, task.running_on, places), []).append(task)
    return sorted(groups.values(), key=urgency, reverse=True)


def urgency(group: Sequence[Task]) -> tuple[bool, int, int]:
    """A rank: the program's own tasks are highest, then those that block threads, and then large groups."""
    return group[0].own_frame is not None, len(blocked_by(group)), len(group)


def blocked_by(group: Iterable[Task]) -> list[int | None]:
    return list(dict.fromkeys(tid for task in group for tid in task.blocked_threads))
