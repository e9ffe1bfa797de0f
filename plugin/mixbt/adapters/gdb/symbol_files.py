"""Loads and removes our symbol files, where GDB can do so without touching what the user has set up.

Each change makes GDB work out every breakpoint's address again, and a removal deletes all displays.
"""

from __future__ import annotations

import os
from itertools import count
from typing import TYPE_CHECKING

import gdb

from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import path_of
from mixbt.adapters.gdb.quiet_commands import ask
from mixbt.model.errors import TargetError

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory


class SymbolFiles:
    def __init__(self, inferiors: Inferiors) -> None:
        self._inferiors = inferiors
        self._folder: TemporaryDirectory[str] | None = None
        self._serial = count()
        self._loaded: list[str] = []
        self._addresses: dict[gdb.Breakpoint, int | None] = {}
        """Where each breakpoint that depends on a register or a variable was set."""
        gdb.events.breakpoint_created.connect(self._on_breakpoint)

    def obstacle(self) -> str | None:
        """Why no file can be loaded or removed in the selected frame."""
        for point in _movable_breakpoints():
            if self._addresses.get(point, -1) != address_now(point):
                return (
                    f"new symbols would move breakpoint {point.number}, which is set at `{point.location}`; "
                    "set it at a plain address instead"
                )
        return None

    def obstacle_to_removal(self) -> str | None:
        """Why a file that is loaded now might have to stay."""
        if _has_displays():
            return "GDB cannot drop this frame's symbols again while a `display` is set"
        if (point := next(iter(_movable_breakpoints()), None)) is not None:
            return f"dropping this frame's symbols again would move breakpoint {point.number}"
        return None

    def add(self, contents: bytes) -> None:
        from tempfile import TemporaryDirectory

        try:
            self._folder = self._folder or TemporaryDirectory(prefix="mixbt-")
            path = os.path.join(self._folder.name, f"frames-{next(self._serial)}")
            with open(path, "wb") as file:
                file.write(contents)
        except OSError as error:
            raise TargetError(f"cannot write a temporary file: {error.strerror}; set TMPDIR") from None
        with self._inferiors.changing_own_files():
            ask(f'add-symbol-file -readnow "{path}"')
        self._loaded.append(path)

    def remove(self, *, even_so: bool) -> bool:
        """Removes them all and returns True, unless that would disturb something and they can stay."""
        if not self._loaded:
            return False
        # After a removal GDB works addresses out in the innermost frame, whichever was selected.
        if not even_so and self.obstacle_to_removal():
            return False
        known = {path_of(objfile) for objfile in gdb.objfiles()}
        with self._inferiors.changing_own_files():
            while self._loaded:
                path = self._loaded.pop()
                if os.path.realpath(path) in known or path in known:
                    ask(f'remove-symbol-file "{path}"')
                os.unlink(path)
        return True

    def _on_breakpoint(self, point: gdb.Breakpoint) -> None:
        if _is_movable(point):
            self._addresses[point] = address_now(point)


def _has_displays() -> bool:
    return "Num Enb" in ask("info display")


def _is_movable(point: gdb.Breakpoint) -> bool:
    """Whether its place is an expression that may have another value by now, such as `*$pc`."""
    location = point.location or ""
    return location.startswith("*") and "$" in location


def _movable_breakpoints() -> list[gdb.Breakpoint]:
    return [point for point in gdb.breakpoints() if _is_movable(point)]


def address_now(point: gdb.Breakpoint) -> int | None:
    """The present value of the location of a breakpoint at `*EXPRESSION`."""
    try:
        return int(gdb.parse_and_eval(f"(unsigned long) ({(point.location or '')[1:]})"))
    except gdb.error:
        return None
