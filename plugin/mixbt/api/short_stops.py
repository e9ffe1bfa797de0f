"""Reads every thread of a live process as it was at one instant, with stops of a few milliseconds.

Walking the stacks takes far longer than copying the pages that a walk reads. So a rehearsal walks them
while the process runs, to learn which pages those are. A stop then copies just those, and the stacks are
read from the copy. A reading counts only if it needed nothing that the copy lacks, so it never mixes two
instants, whatever was moved or unloaded afterwards. No runtime has to know of any of this.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

from mixbt.model.log import dropping
from mixbt.process.sources.live.memory_copy import MemoryCopy
from mixbt.process.sources.live.tasks import busiest_threads

if TYPE_CHECKING:
    from mixbt.process.sources.live.source import ProcessSource
    from mixbt.walk.session import Session


class Part(Protocol):
    """What is read in one go: a thread, or the whole process."""

    @property
    def tid(self) -> int | None: ...


class WholeProcess:
    """The one part of a reading that looks at all threads together. It has moved if any of them has."""

    tid = 0


_Part = TypeVar("_Part", bound=Part)
_Result = TypeVar("_Result")

_MAX_PAGES = 1 << 16


class _Mark(NamedTuple):
    """How far the rehearsal had come. Through the caches, a result depends on all that was read before it."""

    reads: int
    problems: int


class ShortStops(Generic[_Part, _Result]):
    """One reading of a process. Threads are known by their positions in the list of threads."""

    def __init__(
        self,
        source: ProcessSource,
        session: Session,
        begin_stop: Callable[[], None],
        list_threads: Callable[[], Sequence[_Part]],
        read: Callable[[_Part], _Result],
        plain_copies: int,
    ) -> None:
        """`begin_stop` makes the session forget the last stop.

        After `plain_copies` have failed, the threads that keep moving are read during a stop.
        """
        self._source = source
        self._session = session
        self._begin_stop = begin_stop
        self._list_threads = list_threads
        self._read = read
        self._plain_copies = plain_copies
        self._busiest = busiest_threads(source.pid)
        self._pages: set[int] = set()
        self._late_threads: set[int | None] = set()
        # What the rehearsal found:
        self._first_hold = source.hold
        self._listed_ids: list[int | None] = []
        self._listed = _Mark(0, session.problem_count)
        self._rehearsed: list[tuple[int, int | None, _Result, _Mark]] = []
        self._trusted_problems = self._problems_before = session.problem_count

    def run(self) -> list[_Result]:
        try:
            # An error may come of mixing two instants. If it is a true one, the long stop meets it again.
            with dropping(Exception):
                if results := self._from_a_copy():
                    return results
            return self._while_stopped()
        finally:
            self._source.read_from(None)

    def _from_a_copy(self) -> list[_Result] | None:
        rehearsal = self._copy()
        memory = self._session.target.memory
        memory.log = rehearsal.reads
        try:
            self._rehearse(rehearsal)
        finally:
            memory.log = None
        copy = rehearsal
        for attempt in range(self._plain_copies + 1):
            self._pages.update(copy.used)
            if len(self._pages) > _MAX_PAGES:
                return None
            problems = self._session.problem_count
            if attempt < self._plain_copies:
                copy = self._copy()
                results = self._replay(copy, self._confirmed(copy, rehearsal))
            else:
                copy, results = self._replay_partly_stopped()
            if results is None:
                continue
            if problems == self._trusted_problems:
                return results
            self._start_afresh()
            self._source.read_from(copy)
            return self._replay(copy, {})
        return None

    def _while_stopped(self) -> list[_Result]:
        if self._session.problem_count > self._problems_before:
            self._start_afresh()
        with self._source.stopped(self._busiest):
            self._begin_stop()
            return [self._read(thread) for thread in self._list_threads()]

    def _start_afresh(self) -> None:
        """A warning from a reading that did not count may be false, and so may what was learnt with it."""
        self._source.read_from(None)
        self._source.modules_have_changed()
        self._session.forget_everything()
        _ = self._session.runtimes
        self._problems_before = self._session.problem_count

    def _copy(self) -> MemoryCopy:
        copy = self._source.prepare_copy(self._pages)
        self._source.stop_for(lambda: self._source.fill(copy, self._busiest), None, self._busiest)
        copy.process_has_run = True
        return copy

    def _rehearse(self, copy: MemoryCopy) -> None:
        """Reads the calm threads first, newest first, since a change spoils all that was read after it."""
        self._begin_stop()
        self._first_hold = self._source.hold
        threads = self._list_threads()
        self._listed_ids = [thread.tid for thread in threads]
        self._listed = self._mark(copy)
        rank = {tid: place for place, tid in enumerate(self._busiest, 1)}
        for index in sorted(range(len(threads)), key=lambda at: (rank.get(threads[at].tid or 0, 0), -at)):
            thread = threads[index]
            self._rehearsed.append((index, thread.tid, self._read(thread), self._mark(copy)))

    def _mark(self, copy: MemoryCopy) -> _Mark:
        return _Mark(len(copy.reads), self._session.problem_count)

    def _confirmed(self, copy: MemoryCopy, rehearsal: MemoryCopy) -> dict[int, _Result]:
        """The rehearsal's results that rest only on registers and bytes which the copy has unchanged."""
        results: dict[int, _Result] = {}
        self._trusted_problems = self._problems_before
        threads = self._source.hold.stopped
        if copy.maps != rehearsal.maps or threads.keys() != self._first_hold.stopped.keys():
            return results
        reads = copy.unchanged_reads(rehearsal, [thread.rseq_area for thread in threads.values()])
        if reads < self._listed.reads:
            return results
        moved = self._moved()
        self._trusted_problems = self._listed.problems
        for index, tid, result, mark in self._rehearsed:
            if reads < mark.reads or tid in moved:
                break
            results[index] = result
            self._trusted_problems = mark.problems
        return results

    def _replay(self, copy: MemoryCopy, results: dict[int, _Result]) -> list[_Result] | None:
        """Adds the threads that have no result yet. None if that needs a page which the copy lacks."""
        if len(results) == len(self._rehearsed):
            return [results[index] for index in range(len(results))]
        self._begin_stop()
        threads = self._list_threads()
        if [thread.tid for thread in threads] != self._listed_ids:
            results = {}
        # These are the likeliest to fail, and failing early is cheaper.
        self._add(copy, threads, self._moving(threads), results)
        return self._finish(copy, threads, results)

    def _replay_partly_stopped(self) -> tuple[MemoryCopy, list[_Result] | None]:
        results: dict[int, _Result] = {}
        self._trusted_problems = self._problems_before
        copy = self._source.prepare_copy(self._pages)
        with self._source.stopped(self._busiest):
            self._source.fill(copy, self._busiest)
            self._begin_stop()
            threads = self._list_threads()
            self._add(copy, threads, self._moving(threads), results)
        copy.process_has_run = True
        return copy, self._finish(copy, threads, results)

    def _moved(self) -> set[int]:
        moved = self._source.moved_since(self._first_hold)
        return moved and moved | {WholeProcess.tid}

    def _moving(self, threads: Sequence[_Part]) -> list[int]:
        moving = self._late_threads | self._moved()
        return [index for index, thread in enumerate(threads) if thread.tid in moving]

    def _finish(
        self, copy: MemoryCopy, threads: Sequence[_Part], results: dict[int, _Result]
    ) -> list[_Result] | None:
        if not copy.late_reads:
            self._add(copy, threads, range(len(threads)), results)
        return None if copy.late_reads else [results[index] for index in range(len(threads))]

    def _add(
        self,
        copy: MemoryCopy,
        threads: Sequence[_Part],
        chosen: Iterable[int],
        results: dict[int, _Result],
    ) -> None:
        for index in chosen:
            if index not in results:
                late_before = copy.late_reads
                results[index] = self._read(threads[index])
                if copy.late_reads > late_before:
                    self._late_threads.add(threads[index].tid)
