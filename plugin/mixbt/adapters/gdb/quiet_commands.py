"""Runs GDB's commands at a stop without setting off our own hooks, or the commands of a breakpoint.

After each command from Python, GDB runs those of the breakpoint that the selected thread has hit. From a stop
hook that is too early: the stop is not yet printed, and they may resume the program. So another thread is
selected just before our command ends.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import gdb

from mixbt.adapters.gdb.host import IS_MI
from mixbt.adapters.gdb.output import capture
from mixbt.adapters.gdb.release import GDB_RELEASE

_STEP_ASIDE = f"\npython __import__('sys').modules[{__name__!r}].step_aside()"


class _State:
    depth = 0
    """How many commands of ours are running."""
    holds_breakpoint_commands = False
    selection: tuple[gdb.InferiorThread, int] | None = None
    """The thread and frame to come back to."""


def is_ours() -> bool:
    """Whether the command that GDB is running is one that we gave."""
    return _State.depth > 0


def hold_breakpoint_commands() -> None:
    """Call this at a stop. It lasts until `release_breakpoint_commands`."""
    _State.holds_breakpoint_commands = any(point.commands for point in gdb.breakpoints())


def release_breakpoint_commands() -> None:
    _State.holds_breakpoint_commands = False


def run(command: str, from_tty: bool = False) -> None:
    """Runs a command that prints, in a stopped thread.

    What a command from Python prints would pass by `pipe`, `thread apply` and the log file. `frame apply`
    collects it, with its colours, and prints it in the proper way.
    """
    if IS_MI and GDB_RELEASE > 14:
        # There `frame apply` would collect MI's records, and print them as text.
        quoted = command.replace("\\", "\\\\").replace('"', '\\"')
        gdb.write(ask(f'interpreter-exec console "{quoted}"'))
        return
    with _quietly() as ending:
        gdb.execute(f"frame apply 1 -q -- {command}{ending}", from_tty)


def run_for_user(command: str, from_tty: bool) -> None:
    """Runs a command in the place of one that the user gave. Hooks run, as they would if it made a stop."""
    with _stepping_aside() as ending:
        gdb.execute(command + ending, from_tty)


def ask(command: str) -> str:
    """What a command prints."""
    with _quietly() as ending:
        return capture(command + ending)


@contextmanager
def setting(name: str, value: str) -> Iterator[None]:
    """Changes an on-or-off setting for a while."""
    before = "on" if gdb.parameter(name) else "off"
    ask(f"set {name} {value}")
    try:
        yield
    finally:
        ask(f"set {name} {before}")


def select_frame(level: int) -> None:
    """Unlike `select-frame`, this runs no hook and tells no editor."""
    frame = gdb.newest_frame()
    for _ in range(level):
        frame = frame.older() or frame
    frame.select()


@contextmanager
def selection_kept() -> Iterator[None]:
    """Goes back to the selected thread and frame afterwards."""
    thread = gdb.selected_thread()
    level = gdb.selected_frame().level() if thread.is_stopped() else None
    try:
        yield
    finally:
        thread.switch()
        if level:
            select_frame(level)


def step_aside() -> None:
    selected = gdb.selected_thread()
    other = next((thread for thread in gdb.selected_inferior().threads() if thread != selected), None)
    if other is not None and selected is not None and selected.is_stopped():
        _State.selection = selected, gdb.selected_frame().level()
        other.switch()


@contextmanager
def _quietly() -> Iterator[str]:
    _State.depth += 1
    try:
        with _stepping_aside() as ending:
            yield ending
    finally:
        _State.depth -= 1


@contextmanager
def _stepping_aside() -> Iterator[str]:
    """Yields what must follow the command."""
    try:
        yield _STEP_ASIDE if _State.holds_breakpoint_commands else ""
    finally:
        if _State.selection is not None:
            (thread, level), _State.selection = _State.selection, None
            thread.switch()
            select_frame(level)
