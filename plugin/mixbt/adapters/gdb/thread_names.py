"""Gives GDB the runtimes' names for threads. The kernel cuts them at 15 bytes, and a core has none."""

from __future__ import annotations

from contextlib import suppress

import gdb

from mixbt.adapters.gdb.hooks import Cleanup
from mixbt.adapters.gdb.output import for_gdb
from mixbt.adapters.gdb.registers import kernel_id
from mixbt.render.text import printable
from mixbt.walk.session import Session
from mixbt.walk.walker import managed_names


def lend_names(session: Session) -> Cleanup:
    """Names the selected inferior's threads until the cleanup runs. A name that the user has given stays."""
    names = managed_names(session)
    renamed = []
    for thread in gdb.selected_inferior().threads():
        name = names.get(kernel_id(thread))
        if name and not _has_users_name(thread):
            thread.name = for_gdb(printable(name))
            renamed.append(thread)

    def take_back(_succeeded: bool) -> None:
        for thread in filter(gdb.InferiorThread.is_valid, renamed):
            thread.name = None

    return take_back


def _has_users_name(thread: gdb.InferiorThread) -> bool:
    """GDB gives the user's name if there is one, and the kernel's once that is cleared."""
    # Only the kernel cuts a name within a character.
    with suppress(UnicodeDecodeError):
        shown = thread.name
        thread.name = None
        with suppress(UnicodeDecodeError):
            if thread.name == shown:
                return False
        thread.name = shown
        return True
    return False
