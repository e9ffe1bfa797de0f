"""Whether a file has been written since the target could have read it."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from mixbt.process.files import process_directories
from mixbt.process.source import Source

_START_TIME = 19
"""In /proc/PID/stat, among the fields after the name: clock ticks since the boot."""
_CLOCK_ERROR = 0.05
"""Seconds. The start of a process is rounded down to a tick."""


def is_newer_than_core(source: Source, local_path: str) -> bool:
    """A rebuild keeps its layout if little has changed. Without an ID, only its date then tells."""
    with suppress(OSError):
        return os.path.getmtime(local_path) > os.path.getmtime(getattr(source, "path", ""))
    return False


def is_newer_than_target(source: Source, local_path: str, by_arrival: bool = False) -> bool:
    """Than the core, or the start of the process. False if that is not known, as for a remote process.

    Deployment often keeps the date of the build. With `by_arrival`, the moment of the copy counts too,
    unless the file has several names: adding one changes that time as well.
    """
    with suppress(OSError):
        status = os.stat(local_path)
        written = (
            max(status.st_mtime, status.st_ctime) if by_arrival and status.st_nlink == 1 else status.st_mtime
        )
        moment = _start_of_process(source) if source.live else os.path.getmtime(getattr(source, "path", ""))
        return moment is not None and written > moment
    return False


def _start_of_process(source: Source) -> float | None:
    for directory in process_directories(source.roots):
        with open(f"{directory}/stat", "rb") as stat:
            ticks = int(stat.read().rpartition(b")")[2].split()[_START_TIME])
        boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return boot + ticks / os.sysconf("SC_CLK_TCK") + _CLOCK_ERROR
    return None
