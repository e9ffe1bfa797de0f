"""Names the frames that the unwinder has made, in backtraces and for editors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import gdb
from gdb.FrameDecorator import FrameDecorator

from mixbt.adapters.gdb.decorators import ManagedDecorator, NativeDecorator, Style, UnknownFileDecorator
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import write_line
from mixbt.adapters.gdb.trail import Trail
from mixbt.render.text import diagnostic

_DIES_OF_LOST_FILES = not gdb.VERSION.startswith(("12.", "13."))
"""GDB 18 crashes on a variable whose location list it can no longer read. GDB 13 does not."""


class FrameFilter:
    name = "mixbt"
    # First, so that other filters see managed frames by their names.
    priority = 1000

    def __init__(self, inferiors: Inferiors) -> None:
        self._levels: range | None = None
        self._inferiors = inferiors
        self._allowed = True

    @property
    def enabled(self) -> bool:
        """GDB asks before each backtrace. A thread with nothing managed keeps GDB's very own."""
        if not self._allowed or not self._inferiors.active or gdb.selected_thread() is None:
            return False
        try:
            return self._inferiors.is_mixed()
        except gdb.error:
            return False

    @enabled.setter
    def enabled(self, allowed: bool) -> None:
        self._allowed = allowed

    def filter(self, iterator: Iterator[Any]) -> Iterator[Any]:
        trail, levels = self._inferiors.trail(), self._levels
        if levels is not None:
            iterator = islice(iterator, levels.start, levels.stop)
        return iterator if trail is None else self._decorate(iterator, trail)

    @contextmanager
    def only(self, levels: range) -> Iterator[None]:
        """Limits backtraces, for the time, to just these frames."""
        self._levels = levels
        try:
            yield
        finally:
            self._levels = None

    def _decorate(
        self, decorators: Iterator[FrameDecorator], trail: Trail
    ) -> Iterator[FrameDecorator | ManagedDecorator]:
        style = Style(self._inferiors.printer)
        inlined: list[NativeDecorator] = []
        frame = claim = None
        for decorator in decorators:
            frame = decorator.inferior_frame()
            claim = trail.claims.get(frame.level())
            if claim is None:
                inlined.append(NativeDecorator(decorator, frame))
                continue
            if claim.note_before:
                write_line(diagnostic(claim.note_before))
            if site := trail.own_site(claim):
                yield UnknownFileDecorator(decorator, frame, site, claim.misread_pc)
            elif claim.is_only_a_note:
                pass
            elif _DIES_OF_LOST_FILES and frame.level() and trail.has_lost_file(claim):
                yield from (
                    each.without_variables() for each in (*inlined, NativeDecorator(decorator, frame))
                )
            elif claim.managed is None:
                yield from inlined
                yield NativeDecorator(decorator, frame)
            else:
                # What is inlined in an interpreter's loop comes again with the loop, after these frames.
                yield ManagedDecorator(frame, claim.managed, style)
                if claim.managed.site.uncertain:
                    write_line(diagnostic(claim.managed.site.uncertain))
            inlined.clear()
            if claim.note:
                write_line(diagnostic(claim.note))
        yield from inlined
        # With a filter, GDB no longer says why its own unwinder stopped.
        if frame is not None and (claim is None or claim.frame_id is None):
            reason = frame.unwind_stop_reason()
            if reason >= gdb.FRAME_UNWIND_UNAVAILABLE:
                write_line(f"Backtrace stopped: {gdb.frame_stop_reason_string(reason)}")
