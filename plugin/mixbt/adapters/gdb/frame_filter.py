"""Names the frames that the unwinder has made, in backtraces and for editors."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gdb
from gdb.FrameDecorator import FrameDecorator

from mixbt.adapters.faults import explain
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import for_gdb, write_line
from mixbt.adapters.gdb.sources import find_source
from mixbt.adapters.gdb.trail import NOWHERE, Trail
from mixbt.adapters.gdb.values import SymbolValue, ValuePrinter, print_limits
from mixbt.commands.render_frames import place, title
from mixbt.commands.render_values import Limits, read_variables
from mixbt.commands.text import diagnostic
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame, Site
from mixbt.model.values import Variable

_LOOK_AHEAD = 100
"""How many frames are searched for a managed one before a thread is assumed to have some."""


class _Style:
    """What the frames of one backtrace share."""

    def __init__(self, printer: ValuePrinter) -> None:
        self.printer = printer
        self.limits = print_limits()
        self.line_limits = self.limits._replace(brief=gdb.parameter("print frame-arguments") != "all")
        self.full_paths = gdb.parameter("filename-display") == "absolute"
        self.labels: dict[Site, tuple[str, str | None, int | None]] = {}


class _Managed:
    """A frame decorator. GDB calls most of these for every frame, so it inherits no indirection."""

    __slots__ = ("_base", "_file", "_frame", "_line", "_named", "_on_line", "_style", "_title")

    def __init__(self, base: gdb.Frame, frame: ManagedFrame, style: _Style) -> None:
        self._base = base
        self._frame = frame
        self._style = style
        self._named = self._on_line = False
        label = style.labels.get(frame.site)
        if label is None:
            file, line = place(frame.site)
            label = style.labels[frame.site] = for_gdb(title(frame.site)), file and for_gdb(file), line
        self._title, self._file, self._line = label

    def inferior_frame(self) -> gdb.Frame:
        return self._base

    def elided(self) -> None:
        return None

    def address(self) -> int | None:
        if self._frame.pc:
            return self._frame.pc
        pc = self._base.pc()
        # GDB's DAP server fails the whole request on None.
        return None if pc == NOWHERE and "gdb.dap" not in sys.modules else pc

    def function(self) -> str:
        self._named = True
        return self._title

    def frame_args(self) -> list[SymbolValue]:
        self._on_line, self._named = self._named, False
        return self._wrap(
            self._frame.arguments, self._style.line_limits if self._on_line else self._style.limits
        )

    def filename(self) -> str | None:
        self._named = False
        # Only a backtrace's line has the arguments between the name and the file. Editors want a full path.
        if self._on_line and not self._style.full_paths:
            return self._file
        path = find_source(self._frame.site) if self._line is not None else None
        return for_gdb(path) if path else self._file

    def line(self) -> int | None:
        return self._line

    def frame_locals(self) -> list[SymbolValue]:
        return self._wrap(self._frame.local_variables, self._style.limits)

    def _wrap(self, read: Callable[[], Sequence[Variable]], limits: Limits) -> list[SymbolValue]:
        try:
            return [self._style.printer.wrap(variable, limits) for variable in read_variables(read)]
        except Exception as error:
            write_line(explain(error), gdb.STDERR)
            return []


class _Native(FrameDecorator):
    """Any filter changes how GDB spells native frames. This changes it back."""

    def __init__(self, base: FrameDecorator, frame: gdb.Frame) -> None:
        super().__init__(base)
        self._frame = frame
        self._on_line = False

    def inferior_frame(self) -> gdb.Frame:
        return self._frame

    def function(self) -> str:
        if self._frame.type() in (gdb.SIGTRAMP_FRAME, gdb.DUMMY_FRAME):
            return str(super().function())
        return self._frame.name() or "??"

    def frame_args(self) -> Any:
        self._on_line = True
        return super().frame_args()

    def filename(self) -> str | None:
        if not self._on_line or self._frame.find_sal().symtab is not None:
            return super().filename()
        # GDB would put "at" before a library, as if it were a source file.
        library = gdb.solib_name(self._frame.pc())
        if library and self._frame.type() != gdb.SIGTRAMP_FRAME:
            gdb.write(f" from {library}")
        return None


class FrameFilter:
    name = "mixbt"
    # First, so that other filters see managed frames by their names.
    priority = 1000

    def __init__(self, inferiors: Inferiors) -> None:
        self.runtime_expected = False
        self._inferiors = inferiors
        self._allowed = True

    @property
    def enabled(self) -> bool:
        """GDB asks before each backtrace. A thread with nothing managed keeps GDB's very own."""
        if not self._allowed or not self._inferiors.active or gdb.selected_thread() is None:
            return False
        try:
            for refusal in self._inferiors.selected().session.refusals.values():
                self._inferiors.complain(TargetError(refusal))
            return self._thread_is_eventful()
        except gdb.error:
            return False
        except Exception as error:
            if self.runtime_expected:
                self._inferiors.complain(error)
            return False

    @enabled.setter
    def enabled(self, allowed: bool) -> None:
        self._allowed = allowed

    def filter(self, iterator: Iterator[Any]) -> Iterator[Any]:
        trail = self._inferiors.trail()
        return iterator if trail is None else self._decorate(iterator, trail)

    def _thread_is_eventful(self) -> bool:
        frame: gdb.Frame | None = gdb.newest_frame()
        trail = self._inferiors.trail()
        if trail is None:
            return False
        for _ in range(_LOOK_AHEAD):
            if frame is None or trail.eventful:
                return trail.eventful
            frame = frame.older()
        return self.runtime_expected

    def _decorate(
        self, decorators: Iterator[FrameDecorator], trail: Trail
    ) -> Iterator[FrameDecorator | _Managed]:
        style = _Style(self._inferiors.printer)
        inlined: list[_Native] = []
        frame = claim = None
        for decorator in decorators:
            frame = decorator.inferior_frame()
            claim = trail.claims.get(frame.level())
            if claim is None:
                inlined.append(_Native(decorator, frame))
                continue
            if claim.note_before:
                write_line(diagnostic(claim.note_before))
            if claim.managed is None:
                yield from inlined
                yield _Native(decorator, frame)
            else:
                # What is inlined in an interpreter's loop comes again with the loop, after these frames.
                yield _Managed(frame, claim.managed, style)
            inlined.clear()
            if claim.note:
                write_line(diagnostic(claim.note))
        yield from inlined
        # With a filter, GDB no longer says why its own unwinder stopped.
        if frame is not None and (claim is None or claim.frame_id is None):
            reason = frame.unwind_stop_reason()
            if reason >= gdb.FRAME_UNWIND_UNAVAILABLE:
                write_line(f"Backtrace stopped: {gdb.frame_stop_reason_string(reason)}")
