"""The GDB that the plugin runs in."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable

import gdb


def _own_arguments() -> bytes:
    try:
        with open("/proc/self/cmdline", "rb") as file:
            return file.read().partition(b"-args\0")[0]
    except FileNotFoundError:
        return b""


IS_MI = re.search(rb"\0--?(i|ui|interp\w*)[=\0]mi", _own_arguments()) is not None
"""Whether an editor drives GDB through MI, whose commands run no hooks."""
_IS_BATCH = re.search(rb"\0--?batch", _own_arguments()) is not None


def is_dap() -> bool:
    return "gdb.dap" in sys.modules


def connection_type(inferior: gdb.Inferior | None = None) -> str:
    """Such as "core" or "remote", by default for the selected inferior. It is empty if there is no target."""
    connection = (inferior or gdb.selected_inferior()).connection
    return "" if connection is None else connection.type


def is_local(inferior: gdb.Inferior | None = None) -> bool:
    """Whether the inferior is a process on this machine."""
    return connection_type(inferior) == "native"


def is_core(inferior: gdb.Inferior | None = None) -> bool:
    return connection_type(inferior) == "core"


_waiting: dict[Callable[[], object], None] = {}


def when_idle(action: Callable[[], object]) -> None:
    """Runs `action` once GDB has finished the command at hand and waits for the user. A script never does."""
    if not _waiting and not _IS_BATCH and (IS_MI or is_dap()):
        # The command line has a prompt for this. GDB crashes at its exit if an event is still posted.
        gdb.post_event(_run_waiting)
    _waiting[action] = None


def _run_waiting() -> None:
    actions = list(_waiting)
    _waiting.clear()
    for action in actions:
        action()


gdb.events.before_prompt.connect(lambda *_: _run_waiting())
