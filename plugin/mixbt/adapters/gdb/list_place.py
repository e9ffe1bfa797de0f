"""The place from which `list` goes on, and in whose file `break LINE` looks.

GDB forgets it whenever a symbol file is removed.
"""

from __future__ import annotations

import os
from typing import NamedTuple

import gdb

from mixbt.adapters.gdb.quiet_commands import ask
from mixbt.model.log import dropping


class ListPlace(NamedTuple):
    path: str
    line: int


def current_place() -> ListPlace | None:
    """None if it is in a generated symbol file, or in no source file that GDB can read."""
    with dropping(gdb.error, UnicodeError):
        place = (gdb.decode_line()[1] or [None])[0]
        if place is not None and place.symtab is not None and place.symtab.producer:
            path = place.symtab.fullname()
            return ListPlace(path, place.line) if os.path.isfile(path) else None
    return None


def restore_place(place: ListPlace | None, level: int) -> None:
    """Goes back to a place, or else to that of the frame at a level, which must be selected.

    A running program needs its place too: it may exit, or stop where there is no source.
    """
    thread = gdb.selected_thread()
    if thread is not None and thread.is_stopped():
        ask(f"frame level {level}")
    if place is None or place.line < 2 or place == current_place():
        return
    first = max(place.line - int(gdb.parameter("listsize") or place.line), 1)
    with dropping(gdb.error):
        ask(f"list '{place.path}':{first},{place.line - 1}")
