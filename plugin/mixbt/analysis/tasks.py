"""Starved thread pools, and what the program's async methods await."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from mixbt.analysis.places import own_frame, spelled
from mixbt.analysis.survey import Finding, Survey
from mixbt.api.tasks import Task, blocked_by, grouped
from mixbt.model.frames import Site
from mixbt.model.locks import BLOCKED, TIMED_WAITING, WAITING
from mixbt.model.tasks import Pool
from mixbt.render.origins import Origins

_MAX_PLACES, _MAX_GROUPS = 3, 5
_FRAMEWORKS = ("Microsoft.AspNetCore.", "Microsoft.Extensions.")


def find(survey: Survey) -> Iterator[Finding]:
    process = survey.process
    if not process.has_await_chains():
        return
    survey.looked_for.append("a thread pool with work queued and every worker blocked")
    for pool in process.pools():
        yield from _starvation(survey, pool)
    if not any(finding.kind in ("crash", "stack-overflow", "exception") for finding in survey.findings):
        groups = grouped(task for task in process.tasks(virtual_threads=False) if not task.running_on)
        lines = [line for group in groups if (line := _awaiting(group))]
        if lines:
            survey.remarks += ["Waiting without a thread; `mixbt tasks` has the whole chains:"]
            survey.remarks += [f"  {line}" for line in lines[:_MAX_GROUPS]]


def _starvation(survey: Survey, pool: Pool) -> Iterator[Finding]:
    records = set(pool.workers)
    workers = [thread for thread in survey.threads if records.intersection(thread.identities)]
    blocked = [thread for thread in workers if thread.state in (BLOCKED, WAITING, TIMED_WAITING)]
    if not (pool.queued and 0 < pool.goal <= pool.working <= len(blocked)):
        return
    frames = {thread: own_frame(thread.snapshot().managed_frames()) for thread in blocked}
    places = {thread: spelled(frame) for thread, frame in frames.items() if frame}
    commonest = Counter(places.values()).most_common(_MAX_PLACES)
    details = [f"{count} {'is' if count == 1 else 'are'} blocked in {place}" for place, count in commonest]
    shown = [next(thread for thread in places if places[thread] == place) for place, _ in commonest]
    items = "1 work item is" if pool.queued == 1 else f"{pool.queued} work items are"
    summary = f"Starvation: {items} queued, and every working thread of the pool is blocked."
    yield Finding(
        "starvation", summary, [each.tid for each in blocked], details, shown, {"queued": pool.queued}
    )


def _awaiting(group: list[Task]) -> str | None:
    """A line on tasks at one place. None if they are only in libraries, such as a server's idle loops."""
    frame = next((frame for frame in group[0].frames if _is_programs(frame.site)), None)
    if frame is None:
        return None
    who = "1 task awaits" if len(group) == 1 else f"{len(group)} tasks await"
    count = len(blocked_by(group))
    behind = f", and {count} thread{' is' if count == 1 else 's are'} blocked on that" if count else ""
    return f"{who} {group[0].awaits or 'something'} in {spelled(frame)}{behind}"


def _is_programs(site: Site) -> bool:
    return Origins(()).is_programs(site) and not site.function.startswith(_FRAMEWORKS)
