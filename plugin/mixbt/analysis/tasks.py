"""Starved thread pools, and what the program's async methods await."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from mixbt.analysis.places import own_frame, spelled
from mixbt.analysis.survey import Finding, Survey
from mixbt.api.tasks import Task, blocked_by, urgency
from mixbt.model.locks import BLOCKED, TIMED_WAITING, WAITING
from mixbt.model.tasks import Pool

_MAX_PLACES, _MAX_GROUPS = 3, 5


def find(survey: Survey) -> Iterator[Finding]:
    process = survey.process
    if not process.has_await_chains():
        return
    survey.looked_for.append("a thread pool with work queued and every worker blocked")
    for pool in process.pools():
        yield from _starvation(survey, pool)
    if not any(finding.kind in ("crash", "stack-overflow", "exception") for finding in survey.findings):
        survey.remarks.extend(_remarks(process.tasks(virtual_threads=False)))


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


def _remarks(tasks: list[Task]) -> Iterator[str]:
    """A line for each place in the program's own code at which tasks wait."""
    places: dict[tuple[str | None, str], list[Task]] = {}
    for task in tasks:
        if not task.running_on and (frame := task.own_frame):
            places.setdefault((task.awaits, spelled(frame)), []).append(task)
    if places:
        yield "Waiting without a thread; `mixbt tasks` has the whole chains:"
    ranked = sorted(places.items(), key=lambda row: urgency(row[1]), reverse=True)
    for (awaits, place), group in ranked[:_MAX_GROUPS]:
        who = "1 task awaits" if len(group) == 1 else f"{len(group)} tasks await"
        count = len(blocked_by(group))
        behind = f", and {count} thread{' is' if count == 1 else 's are'} blocked on that" if count else ""
        yield f"  {who} {awaits or 'something'} in {place}{behind}"
    if ranked[_MAX_GROUPS:]:
        yield f"  ... and others at {len(ranked) - _MAX_GROUPS} more places"
