"""Names the frames that the unwinder has made, in backtraces and for editors."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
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
        self.on_listing: Callable[[int | None], None] = lambda _: None
        """Called when GDB lists the selected thread's frames, or the locals of the managed one at a level."""
        self._levels: range | None = None
        self._inferiors = inferiors
        self._allowed = True
        self.closing = ClosingFilter(self)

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
        self.on_listing(None)
        trail, levels = self._inferiors.trail(), self._levels
        if levels is not None:
            iterator = islice(iterator, levels.start, levels.stop)
        if trail is None:
            return iterator
        decorated = self._decorate(iterator, trail)
        return self.closing.hold_back(decorated) if self.closing.enabled else decorated

    def is_alone(self) -> bool:
        """Whether no other script's filter is enabled."""
        holders: list[Any] = [gdb, gdb.current_progspace(), *gdb.objfiles()]
        filters = (each for holder in holders for each in holder.frame_filters.values())
        return not any(each not in (self, self.closing) and each.enabled for each in filters)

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
        style = Style(self._inferiors.printer, self.on_listing)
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


class ClosingFilter:
    """Runs after other scripts' filters, and puts back the managed frames that were kept from them.

    The first managed frame that a C function runs has that function's pc. A filter that looks for the
    function would find it twice.
    """

    name = "mixbt-closing"
    priority = -1000

    def __init__(self, opening: FrameFilter) -> None:
        self._opening = opening
        self._held: deque[ManagedDecorator] = deque()

    @property
    def enabled(self) -> bool:
        return self._opening.enabled and not self._opening.is_alone()

    @enabled.setter
    def enabled(self, _allowed: bool) -> None:
        """It follows the opening filter, which cannot do without it."""

    def hold_back(self, decorators: Iterator[Any]) -> Iterator[Any]:
        held = self._held = deque()

        def is_passed_on(decorator: Any) -> bool:
            if isinstance(decorator, ManagedDecorator) and decorator.has_hosts_pc():
                held.append(decorator)
                return False
            return True

        return filter(is_passed_on, decorators)

    def filter(self, iterator: Iterator[Any]) -> Iterator[Any]:
        return _merged(iterator, self._held)


def _merged(decorators: Iterator[Any], held: deque[ManagedDecorator]) -> Iterator[Any]:
    for decorator in decorators:
        while held and held[0].inferior_frame().level() < decorator.inferior_frame().level():
            yield held.popleft()
        yield decorator
    yield from held
