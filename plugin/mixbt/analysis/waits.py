"""Deadlocks, stalls and contention, from one graph of which thread waits for which."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, Union

from mixbt.analysis.cycles import cycles, post_order, reversed_edges, stuck
from mixbt.analysis.places import calling_runtime, label, own_frame, spelled
from mixbt.analysis.survey import Finding, Survey
from mixbt.languages.java.locks import is_interruptible
from mixbt.model.errors import TargetError
from mixbt.model.locks import (
    BLOCKED,
    FOREIGN_OWNER,
    INTERRUPT,
    MUTEX,
    RUNNING,
    RWLOCK,
    STREAM,
    TIMED_WAITING,
    WAITING,
    Owner,
    Stall,
)
from mixbt.render.waits import awaited, waiting

if TYPE_CHECKING:
    from mixbt.api.frames import Frame
    from mixbt.api.threads import Thread

_MAX_PLACES = 3
"""How many of the places at which a lock's waiters stand are listed."""
_MAX_WALKED = 200
"""How many of one lock's waiters have their stacks walked."""
_OTHER_RIDER = "another virtual thread took the lock, which records only their carrier"
_DOING = {RUNNING: "is running", BLOCKED: "is blocked", WAITING: "waits", TIMED_WAITING: "sleeps"}


def find(survey: Survey) -> Iterator[Finding]:
    survey.looked_for.append("deadlocks, locks that threads wait for, and threads that hold up a collection")
    # Debuggers list threads in different orders. Those with no id go last.
    graph = _Graph(sorted(survey.threads, key=lambda thread: (thread.tid is None, thread.tid or 0)))
    explained: set[_Node] = set()
    timed = {thread for thread, wait in graph.waits.items() if wait.timed}
    untimed = {node: owners for node, owners in graph.edges.items() if node not in timed}
    needs_one = {node for node in graph.edges if isinstance(node, _Pool) or graph.waits[node].needs_one}
    for_good = stuck(untimed, needs_one)
    deadlocks = cycles({node: owners for node, owners in untimed.items() if node in for_good})
    explained.update(*deadlocks)
    is_all_stuck = for_good.issuperset(survey.threads)
    may_go_on = needs_one - for_good
    waiters_of = reversed_edges(
        {each: owners for each, owners in graph.edges.items() if each not in may_go_on}
    )
    for cycle in deadlocks:
        waiters = [waiter for member in cycle for waiter in waiters_of[member]]
        behind = [node for waiter in waiters for node in post_order(waiter, waiters_of, explained)]
        yield graph.deadlock(_without_pools(cycle), len(_without_pools(behind)), is_all_stuck=is_all_stuck)
    try:
        yield from map(graph.stall, survey.process.stalls())
    except TargetError as error:
        survey.not_examined.append(f"stalls: {error}")
    queues: dict[tuple[str, str], list[Thread]] = {}
    for thread, wait in graph.waits.items():
        # A lock with no owner and no note is free, and on its way to one of its waiters.
        if wait.is_lock and thread not in explained and (wait.owners or wait.note or wait.owner_ended):
            queues.setdefault((wait.kind, awaited(wait)), []).append(thread)
    yield from map(graph.contention, sorted(queues.values(), key=len, reverse=True))
    survey.not_examined.extend(_blind_spots(survey))


def _blind_spots(survey: Survey) -> Iterator[str]:
    problems = Counter(thread.activity.problem for thread in survey.threads if thread.activity.problem)
    for problem, count in problems.items():
        yield f"the waits of {_threads(count)}: {problem}"
    for runtime in survey.process.refused_runtimes():
        yield f"the locks of {runtime}: that runtime cannot be read"
    for kind in survey.process.unlisted_threads():
        yield f"{kind}: mixbt cannot list them"
    if not survey.findings:
        idle = [thread.waits_for for thread in survey.threads if thread.state == WAITING]
        if count := sum(not (wait and wait.owners) for wait in idle):
            yield f"who is to wake {_threads(count)}: conditions, semaphores and events record no owner"


def _threads(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


class _Pool(NamedTuple):
    """The node between a pool's waiters and its workers, which saves an edge from each to each."""

    first_worker: Owner


_Node = Union["Thread", _Pool]


def _without_pools(nodes: Sequence[_Node]) -> list[Thread]:
    return [node for node in nodes if not isinstance(node, _Pool)]


class _Graph:
    def __init__(self, threads: Sequence[Thread]) -> None:
        self._by_identity = {identity: thread for thread in threads for identity in thread.identities}
        self.waits = {thread: wait for thread in threads if (wait := thread.waits_for)}
        self._place = cache(_place)
        self._holding_frames: dict[Thread, dict[str | None, Frame]] = {}
        self.edges: dict[_Node, Sequence[_Node]] = {}
        pools: dict[_Pool, Sequence[Owner]] = {}
        for thread, wait in self.waits.items():
            if wait.needs_one:
                pool = _Pool(wait.owners[0])
                pools[pool] = wait.owners
                self.edges[thread] = [pool]
            else:
                self.edges[thread] = self._listed(wait.owners)
        self.edges.update({pool: self._listed(workers) for pool, workers in pools.items()})

    def deadlock(self, cycle: list[Thread], behind: int, *, is_all_stuck: bool) -> Finding:
        """The finding for a cycle. If every thread is stuck, none is left that could break it."""
        details = []
        # A pool's workers that wait for the pool at one place are listed once.
        alike: dict[tuple[object, str], list[Thread]] = {}
        for thread in cycle:
            wait = self.waits[thread]
            pool = wait.owners[0] if wait.needs_one else thread
            alike.setdefault((pool, _place(thread)), []).append(thread)
        for (_, place), (thread, *others) in alike.items():
            details.append(f"{label(thread)} {self._waiting(thread)}")
            if place or others:
                more = f"and {len(others)} more of them likewise" if others else ""
                details.append("    " + ", ".join(filter(None, (place, more))))
        if behind:
            details.append(f"{behind} more {'thread waits' if behind == 1 else 'threads wait'} behind them.")
        what = "1 thread waits for itself" if len(cycle) == 1 else f"{len(cycle)} threads wait for each other"
        ways_out = dict.fromkeys(way for thread in cycle for way in self._ways_out(thread))
        ways = [way for way in ways_out if way == FOREIGN_OWNER or not is_all_stuck]
        summary = f"Deadlock: {what}."
        # The heading has the condition if a healthy program may look like this. A mutex that serves as a
        # semaphore makes a thread wait for itself.
        if ways and (len(cycle) == 1 or FOREIGN_OWNER in ways or _OTHER_RIDER in ways):
            summary = f"Deadlock: {what}, unless {', or '.join(ways)}."
        elif ways:
            details.append(f"This lasts unless {', or '.join(ways)}.")
        tids = [thread.tid for thread in cycle]
        return Finding("deadlock", summary, tids, details, cycle, {"certain": not ways})

    def _ways_out(self, thread: Thread) -> Iterator[str]:
        """How a thread's wait could end though its owners never act."""
        wait = self.waits[thread]
        yield from wait.unless
        is_pthread = wait.kind in (MUTEX, RWLOCK, STREAM)
        if is_pthread and any(each.activity.carries for each in self._owners(thread)):
            yield _OTHER_RIDER
        if wait.kind == "lock" and is_interruptible(each.site for each in thread.snapshot().managed_frames()):
            yield INTERRUPT

    def stall(self, stall: Stall) -> Finding:
        late = self._listed(stall.threads)
        summary = f"Stall: {stall.description} waits for {_threads(len(late))}."
        details = [self._doing(thread) for thread in late]
        return Finding("stall", summary, [thread.tid for thread in late], details, late)

    def contention(self, waiters: list[Thread]) -> Finding:
        wait, owners = self.waits[waiters[0]], self._owners(waiters[0])
        verb = "waits" if len(waiters) == 1 else "wait"
        summary = (
            f"Contention: {_threads(len(waiters))} {verb} for {awaited(wait)}{self._where_held(waiters[0])}."
        )
        details = [self._doing(owner) for owner in owners]
        if wait.is_native and wait.is_lock and (binary := calling_runtime(waiters[0].frames())):
            details.insert(0, f"It is the runtime that takes this lock, in {binary}.")
        places: dict[tuple[str, bool], list[Thread]] = {}
        for waiter in waiters[:_MAX_WALKED]:
            places.setdefault((_place(waiter), self.waits[waiter].timed), []).append(waiter)
        commonest = sorted(places.items(), key=lambda row: len(row[1]), reverse=True)[:_MAX_PLACES]
        for (place, timed), (first, *others) in commonest:
            who = f"{label(first)} and {len(others)} more wait" if others else f"{label(first)} waits"
            details.append(f"{who} {place}".rstrip() + (", with a time limit" if timed else ""))
        threads = [thread.tid for thread in dict.fromkeys([*owners, *waiters])]
        return Finding("contention", summary, threads, details, [*owners, commonest[0][1][0]])

    def _owners(self, thread: Thread) -> list[Thread]:
        return self._listed(self.waits[thread].owners)

    def _listed(self, owners: Sequence[Owner]) -> list[Thread]:
        return [self._by_identity[owner] for owner in owners if owner in self._by_identity]

    def _doing(self, thread: Thread) -> str:
        place = self._place(thread)
        if thread in self.waits:
            return f"{label(thread)}{place and f', {place},'} {self._waiting(thread)}"
        return f"{label(thread)} {_DOING.get(thread.state or '', 'is')} {place or 'at an unknown place'}"

    def _waiting(self, thread: Thread) -> str:
        return waiting(self.waits[thread]) + self._where_held(thread)

    def _where_held(self, waiter: Thread) -> str:
        """The end of a sentence on a monitor: the frame in which its owner took it."""
        wait = self.waits[waiter]
        if wait.kind != "monitor" or not (owners := self._owners(waiter)):
            return ""
        owner = owners[0]
        if owner not in self._holding_frames:
            held = owner.monitors(owner.snapshot())
            # The outermost frame comes last, and so counts.
            self._holding_frames[owner] = {each: frame for frame, objects in held.items() for each in objects}
        frame = self._holding_frames[owner].get(wait.object)
        return f" in {spelled(frame)}" if frame else ""


def _place(thread: Thread) -> str:
    """Where the thread is in the program's own code, as `in f (file:line)`. Empty if that is not known."""
    # Naming a runtime's native frames can take seconds, and a managed wait needs none of them.
    wait = thread.waits_for
    is_managed = not wait.is_native if wait else thread.state != RUNNING
    frame = own_frame(thread.snapshot().managed_frames()) if is_managed else None
    frame = frame or own_frame(thread.frames())
    return f"in {spelled(frame)}" if frame else ""
