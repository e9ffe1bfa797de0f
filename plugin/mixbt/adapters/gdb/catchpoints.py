"""Keeps the plugin's signal catchpoints in place, and out of the way of the user's commands.

Python cannot make a hidden catchpoint, so `delete`, `disable` and a bare `commands` reach ours too. Each is
put right before the program runs again. Until then a signal would only stop, which loses nothing.
"""

from __future__ import annotations

from collections.abc import Iterable

import gdb

from mixbt.adapters.gdb.host import when_idle
from mixbt.adapters.gdb.output import capture, write_line


class Catchpoints:
    def __init__(self, condition: str) -> None:
        self._condition = condition
        self._wanted: list[tuple[str, ...]] = []
        self._points: dict[tuple[str, ...], gdb.Breakpoint] = {}
        self._lifted: tuple[str, ...] | None = None
        self._changing = False
        self._users_latest = next(iter(gdb.breakpoints()[::-1]), None)
        events = gdb.events
        events.breakpoint_created.connect(self._on_created)
        events.breakpoint_modified.connect(self._on_modified)
        events.breakpoint_deleted.connect(self._on_deleted)

    def want(self, groups: Iterable[Iterable[str]]) -> None:
        """Keeps one catchpoint for each of these groups of signals."""
        self._wanted = list(filter(None, map(tuple, groups)))
        self.restore()

    def restore(self) -> None:
        """Makes those that are missing, and enables the rest."""
        self._changing = True
        try:
            for group, point in list(self._points.items()):
                if group not in self._wanted or not point.is_valid():
                    del self._points[group]
                    if point.is_valid():
                        point.delete()
                elif not point.enabled and group != self._lifted:
                    point.enabled = True
            for group in self._wanted:
                if group not in self._points:
                    self._points[group] = self._catch(group)
        finally:
            self._changing = False

    def remove(self) -> None:
        """Deletes them until the next `restore`."""
        wanted = self._wanted
        self.want(())
        self._wanted = wanted

    def lift(self, name: str | None) -> None:
        """Disables the one that catches this signal, until this is called with None."""
        self._lifted = next((group for group in self._points if name in group), None)
        if self._lifted is not None:
            self._points[self._lifted].enabled = False
        self.restore()

    def _catch(self, names: tuple[str, ...]) -> gdb.Breakpoint:
        # Making a catchpoint sets this, and a script may be about to use it.
        last_number = gdb.convenience_variable("bpnum")
        # Under MI, GDB 18 would keep the unfinished line for the next command that prints.
        capture(f"catch signal {' '.join(names)}\necho \\n")
        point = max(gdb.breakpoints(), key=lambda point: point.number)
        point.condition = self._condition
        gdb.set_convenience_variable("bpnum", last_number)
        return point

    def _on_created(self, point: gdb.Breakpoint) -> None:
        if not self._changing and point.visible:
            self._users_latest = point

    def _on_modified(self, point: gdb.Breakpoint) -> None:
        if self._changing or point not in self._points.values():
            return
        if not point.enabled:
            when_idle(self._restore_if_running)
        elif commands := point.commands:
            # A bare `commands` goes to the newest breakpoint, and was meant for the user's newest.
            point.commands = ""
            if self._users_latest is not None and self._users_latest.is_valid():
                self._users_latest.commands = commands
            else:
                write_line("No breakpoints specified.", gdb.STDERR)

    def _on_deleted(self, point: gdb.Breakpoint) -> None:
        if not self._changing and point in self._points.values():
            when_idle(self._restore_if_running)

    def _restore_if_running(self) -> None:
        """Threads that run in the background will not be resumed again."""
        if any(thread.is_running() for thread in gdb.selected_inferior().threads()):
            self.restore()
