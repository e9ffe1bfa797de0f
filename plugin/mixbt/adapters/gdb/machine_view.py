"""Gives GDB the machine's frames alone, for the time of one command."""

from __future__ import annotations

from collections.abc import Iterator

import gdb

from mixbt.adapters.gdb.frame_symbols import FrameSymbols
from mixbt.adapters.gdb.hooks import Cleanup
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.quiet_commands import select_frame

_Identity = tuple[int, int, "str | None"]


class MachineView:
    def __init__(self, inferiors: Inferiors, symbols: FrameSymbols) -> None:
        self._inferiors = inferiors
        self._symbols = symbols

    def is_needed(self) -> bool:
        """Whether the selected frame is a C function whose caller, for GDB, is a frame that it runs."""
        frames = _outwards(gdb.selected_frame())
        real = next((frame for frame in frames if frame.type() != gdb.INLINE_FRAME), None)
        if real is None or self._is_managed(real):
            return False
        caller = real.older()
        return caller is not None and self._follows_host(caller)

    def enter(self) -> Cleanup:
        """Selects the nearest C frame. The cleanup goes back, unless the command has selected another."""
        self._symbols.withdraw()
        level = gdb.selected_frame().level()
        identity = _identity(self._nearest_native(gdb.selected_frame()))
        self._switch(machine_only=True)
        next(
            (each for each in _outwards(gdb.newest_frame()) if _identity(each) == identity),
            gdb.newest_frame(),
        ).select()
        start = gdb.selected_frame().level()

        def restore(_succeeded: bool) -> None:
            if self._inferiors.running:
                self._inferiors.machine_frames_only = False
                return
            try:
                left_at = gdb.selected_frame()
                moved_to = None if left_at.level() == start else _identity(left_at)
            finally:
                self._switch(machine_only=False)
            frames = _outwards(gdb.newest_frame()) if moved_to else ()
            same = (each for each in frames if _identity(each) == moved_to and not self._is_managed(each))
            select_frame(next((each.level() for each in same), level))
            self._symbols.provide()

        return restore

    def _nearest_native(self, frame: gdb.Frame) -> gdb.Frame:
        while self._follows_host(frame):
            frame = frame.newer() or frame
        return next((each for each in _outwards(frame) if not self._is_managed(each)), frame)

    def _switch(self, *, machine_only: bool) -> None:
        self._inferiors.machine_frames_only = machine_only
        self._inferiors.forget_frames()

    def _is_managed(self, frame: gdb.Frame) -> bool:
        claim = self._inferiors.claim_of(frame)
        return claim is not None and claim.managed is not None

    def _follows_host(self, frame: gdb.Frame) -> bool:
        claim = self._inferiors.claim_of(frame)
        return claim is not None and claim.follows_host


def _outwards(frame: gdb.Frame | None) -> Iterator[gdb.Frame]:
    while frame is not None:
        yield frame
        frame = frame.older()


def _identity(frame: gdb.Frame) -> _Identity:
    return int(frame.read_register("sp")), frame.pc(), frame.name()
