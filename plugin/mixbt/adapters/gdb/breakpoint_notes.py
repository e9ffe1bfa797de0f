"""Tells the user that a pending breakpoint is on managed code, and so will never be set."""

from __future__ import annotations

from collections.abc import Sequence

import gdb

from mixbt.adapters.common.breakpoints import cannot_be_set, is_managed_location
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import write_line
from mixbt.model.frames import Site
from mixbt.runtimes import RuntimeSigns

_FRAMES_SEARCHED = 100


class BreakpointNotes:
    def __init__(self, inferiors: Inferiors, runtimes: Sequence[RuntimeSigns]) -> None:
        """`runtimes` is the live list of those that have been seen."""
        self._inferiors = inferiors
        self._runtimes = runtimes
        self._answered: set[int] = set()
        gdb.events.breakpoint_created.connect(
            lambda point: inferiors.guarded(lambda: self._on_created(point))
        )
        gdb.events.stop.connect(lambda _: inferiors.guarded(self._on_stop))

    def review(self, sites: Sequence[Site] = ()) -> None:
        for point in self._unanswered():
            if is_managed_location(point.location or "", self._runtimes, sites):
                self._answered.add(point.number)
                write_line(cannot_be_set(point.number, point.location or ""), gdb.STDERR)

    def _unanswered(self) -> list[gdb.Breakpoint]:
        return [
            point
            for point in gdb.breakpoints()
            if point.pending and point.location and point.number not in self._answered
        ]

    def _on_created(self, point: gdb.Breakpoint) -> None:
        if point.pending:
            self._on_stop()

    def _on_stop(self) -> None:
        if not self._unanswered():
            return
        thread = gdb.selected_thread()
        frame = gdb.newest_frame() if thread is not None and thread.is_stopped() else None
        sites = []
        while frame is not None and frame.level() < _FRAMES_SEARCHED:
            claim = self._inferiors.claim_of(frame)
            if claim is not None and claim.managed is not None:
                sites.append(claim.managed.site)
            frame = frame.older()
        self.review(sites)
