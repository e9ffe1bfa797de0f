"""Whether a file has been written since the target could have read it."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from struct import Struct

from mixbt.process.files import process_directories
from mixbt.process.source import Source

_START_TIME = 19
"""In /proc/PID/stat, among the fields after the name: clock ticks since the boot."""
_CLOCK_ERROR = 0.05
"""Seconds. The start of a process is rounded down to a tick."""
_FIRST_WRITING = 5
"""Seconds. What is written to a file this soon after its creation counts as its first contents."""
# linux/fcntl.h and linux/stat.h. Of a `struct statx`, only the mask and the second of the birth are read.
_AT_FDCWD, _STATX_BTIME = -100, 0x800
_STATX = Struct("=I76xq168x")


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


def is_rewritten_under_process(source: Source, local_path: str) -> bool:
    """Whether the file has had other contents since the process began. A new file has not."""
    with suppress(OSError):
        start, written = _start_of_process(source), os.path.getmtime(local_path)
        if start is None or written <= start:
            return False
        birth = _birth(local_path)
        return birth is None or birth < int(start) or written > birth + _FIRST_WRITING
    return False


def _birth(local_path: str) -> int | None:
    """The second in which a file was created, which `os.stat` does not give on Linux."""
    import ctypes

    statx, status = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(_STATX.size)
    if statx is None or statx(_AT_FDCWD, os.fsencode(local_path), 0, _STATX_BTIME, status):
        return None
    mask, birth = _STATX.unpack(status.raw)
    return birth if mask & _STATX_BTIME else None


def _start_of_process(source: Source) -> float | None:
    for directory in process_directories(source.roots):
        with open(f"{directory}/stat", "rb") as stat:
            ticks = int(stat.read().rpartition(b")")[2].split()[_START_TIME])
        boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return boot + ticks / os.sysconf("SC_CLK_TCK") + _CLOCK_ERROR
    return None
