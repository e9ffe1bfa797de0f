"""How one frame is shown, on a backtrace's line and to editors."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import gdb
from gdb.FrameDecorator import FrameDecorator

from mixbt.adapters.common.faults import explain
from mixbt.adapters.gdb.claims import NOWHERE
from mixbt.adapters.gdb.host import is_dap
from mixbt.adapters.gdb.output import for_gdb, value_for_gdb, write_line
from mixbt.adapters.gdb.sources import find_source
from mixbt.adapters.gdb.tags import untagged
from mixbt.adapters.gdb.values import SymbolValue, ValuePrinter
from mixbt.model.frames import NATIVE, ManagedFrame, Site
from mixbt.model.values import Variable
from mixbt.render.frames import place, title
from mixbt.render.text import printable
from mixbt.render.values import Limits, format_arguments, read_variables


class Style:
    """What the frames of one backtrace share."""

    def __init__(self, printer: ValuePrinter, on_locals: Callable[[int], None]) -> None:
        self.printer = printer
        self.on_locals = on_locals
        """Is told the level of a managed frame whose locals are asked for by themselves."""
        printer.last_limits = None
        self.full_paths = gdb.parameter("filename-display") == "absolute"
        self.plain = not is_dap() and gdb.parameter("output-radix") == 10
        """Whether GDB would print arguments just as we spell them, with no colours."""
        self.plain &= not (gdb.parameter("style enabled") and os.isatty(1))
        self.line_limits: Limits | None = None
        """Known once GDB has printed an argument: a filter is not told the backtrace's options."""


class ManagedDecorator:
    """A frame decorator. GDB calls most of these for every frame, so it inherits no indirection."""

    __slots__ = ("_base", "_file", "_frame", "_line", "_named", "_on_line", "_style", "_title")

    def __init__(self, base: gdb.Frame, frame: ManagedFrame, style: Style) -> None:
        self._base = base
        self._frame = frame
        self._style = style
        self._named = self._on_line = False
        self._title, self._file, self._line = _label(frame.site)

    def inferior_frame(self) -> gdb.Frame:
        return self._base

    def has_hosts_pc(self) -> bool:
        """Whether GDB by itself would take this frame for the C function that runs it."""
        return self._base.name() not in (None, self._title)

    def elided(self) -> None:
        return None

    def address(self) -> int | None:
        if self._frame.pc:
            return self._frame.pc
        pc = untagged(self._base.pc())
        # GDB's DAP server fails the whole request on None.
        return None if pc == NOWHERE and not is_dap() else pc

    def function(self) -> str:
        self._named = True
        return self._title

    def frame_args(self) -> Iterable[SymbolValue]:
        self._on_line, self._named = self._named, False
        style = self._style
        if self._on_line and style.line_limits:
            return self._write_arguments(style.line_limits)
        style.printer.last_limits = None
        return map(style.printer.wrap, _variables(self._frame.arguments))

    def filename(self) -> str | None:
        self._named = False
        # Only a backtrace's line has the arguments between the name and the file. Editors want a full path.
        if self._on_line:
            style = self._style
            if style.plain and not style.line_limits:
                style.line_limits = style.printer.last_limits
            if not style.full_paths:
                return self._file
        path = find_source(self._frame.site) if self._line is not None else None
        return for_gdb(path) if path else self._file

    def line(self) -> int | None:
        return self._line

    def frame_locals(self) -> Iterable[SymbolValue]:
        if not self._on_line:
            self._style.on_locals(self._base.level())
        return map(self._style.printer.wrap, _variables(self._frame.local_variables))

    def _write_arguments(self, limits: Limits) -> Iterator[SymbolValue]:
        """GDB takes the first item just after its "(". Passing it values instead would triple the cost."""
        try:
            gdb.write(value_for_gdb(format_arguments(read_variables(self._frame.arguments), limits)))
        except Exception as error:
            write_line(explain(error), gdb.STDERR)
        yield from ()


class NativeDecorator(FrameDecorator):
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

    def without_variables(self) -> UnknownFileDecorator:
        frame, place = self._frame, self._frame.find_sal()
        file, line = (place.symtab.filename, place.line) if place.symtab else (None, None)
        site = Site(NATIVE, NATIVE, frame.name() or "", file, line)
        return UnknownFileDecorator(self, frame, site, None)


class UnknownFileDecorator(NativeDecorator):
    """A native frame in a module for which GDB has no file, or one of another build; or one it misreads."""

    def __init__(self, base: FrameDecorator, frame: gdb.Frame, site: Site, pc: int | None) -> None:
        super().__init__(base, frame)
        self._site = site
        self._pc = pc

    def address(self) -> int:
        return self._pc or self._frame.pc()

    def function(self) -> str:
        return for_gdb(printable(self._site.function or "??"))

    def frame_args(self) -> None:
        self._on_line = True

    def frame_locals(self) -> None:
        return None

    def filename(self) -> str | None:
        if self._on_line and self._site.module and not self._site.file:
            gdb.write(for_gdb(f" from {printable(self._site.module)}"))
        return self._site.file and for_gdb(printable(self._site.file))

    def line(self) -> int | None:
        return self._site.line


@lru_cache(maxsize=4096)
def _label(site: Site) -> tuple[str, str | None, int | None]:
    file, line = place(site)
    return for_gdb(title(site)), file and for_gdb(file), line


def _variables(read: Callable[[], Sequence[Variable]]) -> Sequence[Variable]:
    try:
        return read_variables(read)
    except Exception as error:
        write_line(explain(error), gdb.STDERR)
        return ()
