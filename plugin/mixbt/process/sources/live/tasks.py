"""What /proc/PID/task says of the threads of a process, which needs no stop."""

from __future__ import annotations

import os

_FILE_START = 128  # In `stat`, enough for the id, the name and the state.
_BUSIEST_THREADS = 16
_NANOSECONDS_A_TURN = 1_000_000


def thread_state(pid: int, tid: int) -> str:
    """The letter of proc(5); X for a thread that is gone."""
    return _task_file(pid, tid, "stat").rpartition(b") ")[2][:1].decode() or "X"


def thread_name(pid: int, tid: int) -> str | None:
    return _task_file(pid, tid, "comm").removesuffix(b"\n").decode(errors="replace") or None


def _task_file(pid: int, tid: int, name: str) -> bytes:
    """The start of one of a thread's files in /proc. It is empty once the thread is gone."""
    try:
        file = os.open(f"/proc/{pid}/task/{tid}/{name}", os.O_RDONLY)
        try:
            return os.read(file, _FILE_START)
        finally:
            os.close(file)
    except OSError:
        return b""


def list_threads(pid: int) -> list[int]:
    try:
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    except OSError:
        return []


def busiest_threads(pid: int) -> list[int]:
    """The few threads that have run most often or longest, the busiest last."""

    def turns(tid: int) -> int:
        # The time on a CPU, the time in its queue, and the number of turns on it.
        fields = _task_file(pid, tid, "schedstat").split()
        return int(fields[0]) // _NANOSECONDS_A_TURN + int(fields[2]) if fields else 0

    return sorted(list_threads(pid), key=turns)[-_BUSIEST_THREADS:]
