"""What the page says above the stacks. It is read while the target is stopped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mixbt.analysis.survey import Survey
from mixbt.api.threads import Thread
from mixbt.api.values import Object
from mixbt.commands.render_text import thread_heading
from mixbt.render.text import printable

Record = dict[str, object]


class Overview(NamedTuple):
    members: Record
    """The findings and the graph of waits. They name threads by their places among those on the page."""
    exception_types: list[str | None]
    """The type of each thread's current exception, which stands in where values are not to be shown."""


def overview_of(survey: Survey, shown: Sequence[Thread]) -> Overview:
    """The overview at the top of the page.

    `shown` are those of the survey's threads whose stacks the page holds.
    """
    places = {thread: index for index, thread in enumerate(shown)}
    findings = [
        {
            "kind": finding.kind,
            "summary": printable(finding.summary),
            "details": [printable(line) for line in finding.details],
            "threads": [places[thread] for thread in finding.shown if thread in places],
        }
        for finding in survey.findings
    ]
    members: Record = {
        "findings": findings,
        "remarks": [printable(line) for line in survey.remarks],
        "lookedFor": [printable(line) for line in survey.looked_for],
        "notExamined": [printable(line) for line in survey.not_examined],
        "waits": _waits(survey, places),
    }
    exceptions = (thread.exception for thread in shown)
    return Overview(
        members, [printable(each.type.name) if isinstance(each, Object) else None for each in exceptions]
    )


def _waits(survey: Survey, places: Mapping[Thread, int]) -> list[Record]:
    """The nodes of the graph. Threads that wait for the same thing, and that nobody waits for, share one."""
    by_identity = {identity: thread for thread in survey.threads for identity in thread.identities}
    waits = {thread: wait for thread in survey.threads if (wait := thread.waits_for)}
    # The workers that wait for their own pool share a node too, or each would have an arrow to every other.
    pools: dict[object, list[Thread]] = {}
    for thread, wait in waits.items():
        if wait.needs_one:
            pools.setdefault(wait.owners[0], []).append(thread)
    sharing = {pool[0]: pool for pool in pools.values()}
    stand_ins = {worker: first for first, pool in sharing.items() for worker in pool}
    by_identity = {identity: stand_ins.get(thread, thread) for identity, thread in by_identity.items()}
    edges = {
        thread: owners
        for thread, wait in waits.items()
        if stand_ins.get(thread, thread) == thread
        and (owners := tuple({by_identity[owner]: None for owner in wait.owners if owner in by_identity}))
    }
    # Owners come first, so that an owner's node has the owner's number.
    awaited = {owner: None for owners in edges.values() for owner in owners}
    numbers = {owner: number for number, owner in enumerate(awaited)}
    alike: dict[object, list[Thread]] = {}
    for thread, owners in edges.items():
        if thread not in awaited:
            alike.setdefault((waits[thread].description, owners), []).append(thread)
    deadlocked = {thread for each in survey.findings if each.kind == "deadlock" for thread in each.shown}

    def node(threads: Sequence[Thread]) -> Record:
        first = threads[0] if threads[0] in sharing else min(threads, key=lambda thread: thread.tid or 0)
        more = f" and {len(threads) - 1} more" if len(threads) > 1 else ""
        return {
            "title": thread_heading(first.tid, first.name) + more,
            "text": printable(f"waits for {waits[first].description}")
            if first in waits
            else first.state or "",
            "owners": [numbers[owner] for owner in edges.get(first, ())],
            "thread": places.get(first),
            "isStuck": first in deadlocked and first in awaited and first in waits,
        }

    return [
        node(threads) for threads in (*(sharing.get(owner, [owner]) for owner in awaited), *alike.values())
    ]
