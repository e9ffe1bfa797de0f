"""The readers of each ReaderWriterLockSlim. The lock only counts them, but a thread lists its locks."""

from __future__ import annotations

from mixbt.languages.dotnet.tasks import number
from mixbt.model.values import Entries, Object

LOCK = "System.Threading.ReaderWriterLockSlim"

_MAX_LOCKS = 1000


def readers_by_lock_id(statics: Object) -> dict[int | None, list[int]]:
    """The kernel ids of the readers, from the static fields of the lock's class."""
    lists = statics.field("t_rwc")
    by_thread = lists.view() if isinstance(lists, Object) and lists.view else None
    readers: dict[int | None, list[int]] = {}
    for tid, first in by_thread.read_from(0) if isinstance(by_thread, Entries) else ():
        record = first
        for _ in range(_MAX_LOCKS):
            if not (isinstance(record, Object) and isinstance(tid, int)):
                break
            if number(record, "readercount"):
                readers.setdefault(number(record, "lockID"), []).append(tid)
            record = record.field("next")
    return readers
