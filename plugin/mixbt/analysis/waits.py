"""Deadlocks and contention, from one graph of which thread waits for which."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.analysis.cycles import cycles
from mixbt.analysis.survey import Finding, Survey


def find(survey: Survey) -> Iterator[Finding]:
    survey.looked_for.append("deadlocks")
    by_identity = {identity: thread for thread in survey.threads for identity in thread.identities}
    edges = {
        thread: [by_identity[owner] for owner in wait.owners if owner in by_identity]
        for thread in survey.threads
        if (wait := thread.waits_for) and not wait.timed
    }
    for cycle in cycles(edges):
        details = [f"{each.tid} waits for {wait.description}" for each in cycle if (wait := each.waits_for)]
        summary = f"Deadlock: {len(cycle)} threads wait for each other."
        yield Finding("deadlock", summary, [thread.tid for thread in cycle], details, cycle)
