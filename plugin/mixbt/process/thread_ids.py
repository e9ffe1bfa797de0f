"""Matches the thread ids that a runtime recorded with those under which the target lists its threads.

They differ when the process is in another PID namespace than the one that it is read or dumped from.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from mixbt.model.threads import Thread
from mixbt.process.target import Target

_Record = TypeVar("_Record")
_MAX_PTHREAD_SIZE = 4096


class ThreadTable(Generic[_Record]):
    """Finds a runtime's record of a thread by an address that is that thread's alone, as its stack is."""

    def __init__(self, spans: Mapping[_Record, range]) -> None:
        self._rows = sorted(spans.items(), key=lambda row: row[1].start)
        self._starts = [span.start for _, span in self._rows]

    def owning(self, address: int) -> _Record | None:
        index = bisect_right(self._starts, address)
        if not index:
            return None
        record, span = self._rows[index - 1]
        return record if address < span.stop else None


def pthread_span(handle: int) -> range:
    """Where the thread pointer of a `pthread_t` lies: at it on x86-64, just past its structure on AArch64."""
    return range(handle, handle + _MAX_PTHREAD_SIZE)


def listed_ids(
    target: Target, recorded: Mapping[int, int | None], record_of: Callable[[Thread], int | None]
) -> dict[int, int | None]:
    """The id for the address of each of a runtime's thread records: the listed id, or else the recorded one.

    `record_of` finds a thread's record by something other than its id, such as its stack.
    """

    def record_at(tid: int | None) -> int | None:
        thread = None if tid is None else target.thread(tid)
        return record_of(thread) if thread else None

    listed = target.thread_ids()
    if set(listed).issuperset(recorded.values()):
        # Both namespaces may be young, and then the same small numbers mean different threads.
        sample = next(iter(recorded), None)
        if sample is None or record_at(recorded[sample]) == sample:
            return dict(recorded)
    found = {record: tid for tid in listed if (record := record_at(tid))}
    taken = set(found.values())
    by_own_id = {target.own_id(tid): tid for tid in listed if tid not in taken}
    return {
        record: found.get(record) or by_own_id.get(own or 0) or (None if own in taken else own)
        for record, own in recorded.items()
    }
