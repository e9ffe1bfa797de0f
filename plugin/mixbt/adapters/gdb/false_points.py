"""Refuses watchpoints and conditions that name a managed variable.

GDB would take the variable for a constant, or for a C symbol of the same name.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

import gdb

from mixbt.adapters.gdb.host import when_idle
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import write_line
from mixbt.adapters.gdb.symbol_files import address_now
from mixbt.adapters.gdb.tags import untagged
from mixbt.render.text import diagnostic
from mixbt.render.values import read_variables

_WATCHPOINTS = (
    gdb.BP_WATCHPOINT,
    gdb.BP_HARDWARE_WATCHPOINT,
    gdb.BP_READ_WATCHPOINT,
    gdb.BP_ACCESS_WATCHPOINT,
)
_NAME = re.compile(r"""(["'])(?:\\.|(?!\1).)*\1|^-location |(?:\.|->|::)\s*\w+|\$\w*|\w+\s*(?=::)|(\w+)""")
"""The second group is a bare name. The rest skips quoted text, members, registers and names with a scope."""
_PATH_FUNCTION = re.compile(r"\$mixbt\b")


class FalsePoints:
    def __init__(self, inferiors: Inferiors) -> None:
        self._inferiors = inferiors
        self._conditions = {point: point.condition for point in gdb.breakpoints()}
        self._addresses: dict[gdb.Breakpoint, int | None] = {}
        """Only a breakpoint at an address can be in managed code."""
        self._to_undo: list[tuple[gdb.Breakpoint, Callable[[], None]]] = []
        events = gdb.events
        events.breakpoint_created.connect(lambda point: inferiors.guarded(partial(self._on_created, point)))
        events.breakpoint_modified.connect(lambda point: inferiors.guarded(partial(self._on_modified, point)))
        events.breakpoint_deleted.connect(self._on_deleted)

    def undo(self) -> None:
        """Takes back what was refused. That cannot be done while GDB is still announcing it."""
        while self._to_undo:
            point, action = self._to_undo.pop()
            if point.is_valid():
                action()

    def _on_created(self, point: gdb.Breakpoint) -> None:
        self._conditions[point] = point.condition
        if (point.location or "").startswith("*"):
            self._addresses[point] = address_now(point)
        if point.type in _WATCHPOINTS and (
            _PATH_FUNCTION.search(point.expression or "") or self._managed_name(point, point.expression)
        ):
            self._refuse(
                point, point.delete, f"watchpoint {point.number} cannot be set on a managed variable"
            )
        else:
            self._check_condition(point, point.delete)

    def _on_modified(self, point: gdb.Breakpoint) -> None:
        earlier, self._conditions[point] = self._conditions.get(point), point.condition
        if point.condition != earlier:
            self._check_condition(point, partial(setattr, point, "condition", earlier))

    def _on_deleted(self, point: gdb.Breakpoint) -> None:
        self._conditions.pop(point, None)
        self._addresses.pop(point, None)

    def _check_condition(self, point: gdb.Breakpoint, undo: Callable[[], None]) -> None:
        if name := self._managed_name(point, point.condition):
            self._refuse(
                point, undo, f"a condition cannot use the managed variable `{name}` by its bare name"
            )

    def _managed_name(self, point: gdb.Breakpoint, expression: str | None) -> str | None:
        """A variable of the selected frame that the expression names, if the point belongs to that frame."""
        thread = gdb.selected_thread()
        if point.type not in _WATCHPOINTS and point not in self._addresses:
            return None
        if not expression or thread is None or not thread.is_stopped():
            return None
        is_here = point.type in _WATCHPOINTS or self._addresses.get(point) == untagged(
            gdb.selected_frame().pc()
        )
        managed = self._inferiors.selected_managed() if is_here else None
        if managed is None:
            return None
        names = [found[2] for found in _NAME.finditer(expression)]
        variables = (*read_variables(managed.arguments), *read_variables(managed.local_variables))
        return next((each.name for each in variables if each.name in names), None)

    def _refuse(self, point: gdb.Breakpoint, undo: Callable[[], None], reason: str) -> None:
        self._to_undo.append((point, undo))
        write_line(diagnostic(reason))
        when_idle(self.undo)
