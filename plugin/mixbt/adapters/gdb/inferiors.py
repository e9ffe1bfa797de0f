"""Keeps each inferior's Debuggee true to GDB's events."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import gdb

from mixbt.adapters.common.faults import explain, forget_interrupted_imports
from mixbt.adapters.gdb.claims import Claim
from mixbt.adapters.gdb.debuggee import Debuggee
from mixbt.adapters.gdb.host import when_idle
from mixbt.adapters.gdb.output import NOTICES, path_of
from mixbt.adapters.gdb.quiet_commands import (
    hold_breakpoint_commands,
    release_breakpoint_commands,
    select_frame,
)
from mixbt.adapters.gdb.release import GDB_RELEASE
from mixbt.adapters.gdb.trail import Trail
from mixbt.adapters.gdb.values import ValuePrinter
from mixbt.formats.elf.file import Elf
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.log import dropping

_LOOK_AHEAD = 100
"""How many frames are searched for a managed one before a thread is assumed to have some."""
_Result = TypeVar("_Result")


def _allow_frames_without_symbols(inferior: gdb.Inferior) -> None:
    """GDB gives such a frame the function address 0, and ends the stack there if the program's entry is 0."""
    with dropping(TargetError):
        if Elf.open(path_of(inferior.progspace)).header.entry == 0:
            gdb.set_parameter("backtrace past-entry", "on")


class Inferiors:
    def __init__(self) -> None:
        self.running = False
        """Between a resume and the stop that GDB announces. It steps, and tests conditions, in that time."""
        self.in_call = False
        """Whether GDB is waiting for a function that it has called."""
        self.has_called = False
        """Whether GDB has called a function, and so may look for a frame of its own making."""
        self._stop_was_hooked = False
        self.active = False
        """Whether GDB's frames are ours to unwind."""
        self.runtime_expected = False
        self.machine_frames_only = False
        """Whether managed frames get no GDB frames of their own, for another script's sake."""
        self.printer = ValuePrinter()
        self._debuggees: dict[gdb.Inferior, Debuggee | TargetError] = {}
        self._own_files = False
        events = gdb.events
        events.cont.connect(lambda _: self._on_resume())
        events.stop.connect(lambda _: self._on_stop())
        events.before_prompt.connect(lambda *_: release_breakpoint_commands())
        events.inferior_call.connect(self._on_call)
        events.memory_changed.connect(lambda _: self.forget_stop(running=self.running))
        events.register_changed.connect(lambda _: self.forget_stop(running=self.running))
        events.new_objfile.connect(lambda _: self._on_files_changed())
        if GDB_RELEASE >= 13:
            events.free_objfile.connect(lambda _: self._on_files_changed())
        events.clear_objfiles.connect(lambda _: self._on_process_gone())
        events.exited.connect(lambda _: self._on_process_gone())

    def selected(self) -> Debuggee:
        """TargetError if there is none, or it cannot be read."""
        inferior = gdb.selected_inferior()
        found = self._debuggees.get(inferior)
        if found is None:
            if not inferior.pid:
                raise TargetError("there is no process or core")
            try:
                found = Debuggee(inferior)
                _allow_frames_without_symbols(inferior)
            except TargetError as error:
                found = error
            self._debuggees[inferior] = found
        if isinstance(found, TargetError):
            raise TargetError(str(found))
        return found

    def trail(self) -> Trail | None:
        """The trail of the selected thread, as far as GDB has unwound it."""
        found = self._debuggees.get(gdb.selected_inferior())
        return found.trail() if self.active and isinstance(found, Debuggee) else None

    def claim_of(self, frame: gdb.Frame) -> Claim | None:
        trail = self.trail()
        return trail.claims.get(frame.level()) if trail else None

    def selected_managed(self) -> ManagedFrame | None:
        claim = self.claim_of(gdb.selected_frame())
        return claim and claim.managed

    def is_mixed(self) -> bool:
        """Whether the selected thread may have anything to show that GDB alone would not."""
        frame: gdb.Frame | None = gdb.newest_frame()
        trail = self.trail()
        if trail is None:
            return False
        for _ in range(_LOOK_AHEAD):
            if frame is None or trail.eventful:
                return trail.eventful
            frame = frame.older()
        return self.runtime_expected

    def catch_up(self) -> None:
        """Makes GDB's frames and ours agree again, as after Ctrl-C, or a resume that failed with no stop."""
        level = gdb.selected_frame().level()
        if self.running or self.trail() is None:
            self.forget_frames()
            select_frame(level)

    def guarded(self, action: Callable[[], _Result]) -> _Result | None:
        """Runs our part of a hook or event. Only a refusal, or Ctrl-C, reaches the user's command."""
        try:
            return action()
        except KeyboardInterrupt:
            self.interrupted()
            raise
        except gdb.GdbError:
            raise
        except gdb.error:
            # Such as "No stack": the command itself is about to say so.
            return None
        except Exception as error:
            self.complain(error)
            return None

    def before_stop_is_shown(self) -> None:
        hold_breakpoint_commands()
        self.forget_frames()
        self._stop_was_hooked = True

    def complain(self, error: Exception) -> None:
        NOTICES.say_once(explain(error))

    def interrupted(self) -> None:
        """Ctrl-C has caught the cursors in mid-step, so the walk must start again from the top."""
        forget_interrupted_imports()
        for debuggee in self._readable():
            debuggee.start_over()
        when_idle(gdb.invalidate_cached_frames)

    def look_for_runtimes(self) -> None:
        for debuggee in self._readable():
            debuggee.session.look_for_runtimes()

    def forget_stop(self, *, running: bool) -> None:
        self.running = running
        self.printer.forget()
        for debuggee in self._readable():
            debuggee.resumed()

    def forget_frames(self) -> None:
        """GDB too must forget: it never asks again about a frame that it has unwound."""
        self.forget_stop(running=False)
        if self.active:
            gdb.invalidate_cached_frames()

    @contextmanager
    def left_to_gdb(self) -> Iterator[None]:
        """Turns the unwinder off for a look at a thread's registers, which needs no walk."""
        was_active, self.active = self.active, False
        try:
            yield
        finally:
            self.active = was_active
            gdb.invalidate_cached_frames()

    @contextmanager
    def changing_own_files(self) -> Iterator[None]:
        """Our symbol files come and go while the target's modules stay."""
        self._own_files = True
        try:
            yield
        finally:
            self._own_files = False

    def _readable(self) -> list[Debuggee]:
        return [found for found in self._debuggees.values() if isinstance(found, Debuggee)]

    def _on_call(self, event: object) -> None:
        self.has_called = True
        self.in_call = isinstance(event, gdb.InferiorCallPreEvent)
        release_breakpoint_commands()
        self.forget_stop(running=self.in_call)

    def _on_resume(self) -> None:
        self._stop_was_hooked = False
        release_breakpoint_commands()
        self.forget_stop(running=True)

    def _on_stop(self) -> None:
        if not self._stop_was_hooked:
            self.before_stop_is_shown()
        self._stop_was_hooked = False

    def _on_files_changed(self) -> None:
        if self._own_files:
            return
        for inferior, found in list(self._debuggees.items()):
            if isinstance(found, Debuggee) and found.session.target.live:
                found.modules_changed()
            else:
                del self._debuggees[inferior]

    def _on_process_gone(self) -> None:
        if not self._own_files:
            self._debuggees.clear()
            NOTICES.forget()
