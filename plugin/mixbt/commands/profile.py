"""Takes samples of a running process, and counts the stacks in them."""

from __future__ import annotations

import gc
import random
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from mixbt.api.frames import Frame
from mixbt.api.opening import LiveProcess
from mixbt.commands.render_text import flame_name
from mixbt.commands.report import Stack
from mixbt.model.errors import TargetError
from mixbt.model.frames import Site
from mixbt.model.gaps import Gap, GapKind


class HotStack:
    """The samples that passed through the same functions. Its frames keep only what all of them share."""

    def __init__(self, entries: Sequence[Frame | Gap]) -> None:
        self.entries = entries
        self.threads: Counter[tuple[int | None, str | None]] = Counter()
        """How often each thread, by its id and name, was found here."""

    @property
    def count(self) -> int:
        return sum(self.threads.values())

    @property
    def stack(self) -> Stack:
        return Stack(None, None, None, None, {}, self.entries)

    def merge(self, entries: Sequence[Frame | Gap]) -> None:
        for kept, new in zip(self.entries, entries):
            if isinstance(kept, Frame) and isinstance(new, Frame):
                kept.sp = None
                if kept.pc != new.pc:
                    kept.pc = None
                if kept.site != new.site:
                    kept.site = _shared(kept.site, new.site)


class Profile:
    """What the samples so far have found."""

    def __init__(self, *, running: bool) -> None:
        self.running = running
        """Whether only threads on a CPU were looked at."""
        self.samples = 0
        self.seconds = 0.0
        self.stopped_seconds = 0.0
        self.places: Counter[Site] = Counter()
        """How often each place was the innermost."""
        self._stacks: dict[Hashable, HotStack] = {}
        self._names: dict[tuple[Site, int | None], str] = {}

    @property
    def total(self) -> int:
        """The number of stacks that were taken. One sample has one for each thread."""
        return sum(stack.count for stack in self._stacks.values())

    def hottest(self) -> list[HotStack]:
        return sorted(
            (stack for stack in self._stacks.values() if stack.count), key=lambda stack: -stack.count
        )

    def add(self, tid: int | None, name: str | None, walked: Sequence[Frame | Gap], count: int = 1) -> None:
        # A note is about one frame's details at one instant, so it does not hold for the whole count.
        entries = [entry for entry in walked if isinstance(entry, Frame) or entry.kind is not GapKind.NOTE]
        key = tuple([entry.kind if isinstance(entry, Gap) else self._name(entry) for entry in entries])
        top = next((entry for entry in entries if isinstance(entry, Frame)), None)
        if top is not None:
            self.places[_place(top.site)] += count
        if key not in self._stacks:
            self._stacks[key] = HotStack(entries)
        self._stacks[key].merge(entries)
        self._stacks[key].threads[tid, name] += count

    def _name(self, frame: Frame) -> str:
        key = frame.site, frame.pc
        return self._names.get(key) or self._names.setdefault(key, flame_name(frame))


def take_profile(
    process: LiveProcess,
    *,
    samples: int,
    interval: float,
    running: bool,
    only: int | None,
    warn: Callable[[str], None],
) -> Profile:
    """Samples every `interval` seconds on average, until there are enough, the process ends, or Ctrl-C."""
    profile = Profile(running=running)
    # The shell turns the collector off for its short runs, and this one may last for hours.
    gc.enable()
    began = due = time.monotonic()
    try:
        while profile.samples < samples:
            time.sleep(max(due - time.monotonic(), 0))
            taken = process.sample(running=running, only=only)
            profile.samples += 1
            for thread, snapshot in taken:
                profile.add(thread.tid, thread.name, snapshot.stack())
            stopped = process.stopped_seconds if taken else 0.0
            profile.stopped_seconds += stopped
            # Uneven gaps cannot fall into step with the program's own rhythm. However slow the samples are,
            # the process gets to run for as long as it was stopped.
            due = max(due + interval / 2, time.monotonic() + stopped) + random.uniform(0, interval)
    except KeyboardInterrupt:
        if not profile.samples:
            raise
        warn(f"interrupted after {profile.samples} of {samples} samples")
    except TargetError as error:
        if not profile.samples:
            raise
        warn(f"only {profile.samples} of {samples} samples were taken: {error}")
    profile.seconds = time.monotonic() - began
    return profile


def _place(site: Site) -> Site:
    """The function and line alone. With no name, all of a module is one place."""
    return Site(site.runtime, site.kind, site.function, site.file, site.line, module=site.module)


def _shared(kept: Site, new: Site) -> Site:
    """The site, less the details in which another one of the same function differs."""
    details = ("file", "line", "column", "offset", "module", "module_base", "address", "uncertain")
    differing = dict.fromkeys(name for name in details if getattr(kept, name) != getattr(new, name))
    return kept._replace(**differing, kind=kept.kind if kept.kind == new.kind else "mixed")  # type: ignore[arg-type]
