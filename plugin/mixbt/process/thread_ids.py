"""Matches the thread ids that a runtime recorded with those under which the target lists its threads.

They differ when the process is in another PID namespace than the one that it is read or dumped from.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from mixbt.model.threads import Thread
from mixbt.process.target import Target


def listed_ids(
    target: Target, recorded: Mapping[int, int | None], record_of: Callable[[Thread], int | None]
) -> dict[int, int | None]:
    """For the address of each of a runtime's thread records: the listed id, or else the recorded one.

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
