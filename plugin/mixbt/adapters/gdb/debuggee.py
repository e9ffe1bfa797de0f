"""What the plugin knows of one GDB inferior."""

from __future__ import annotations

import gdb

from mixbt.adapters.gdb.claims import Claim
from mixbt.adapters.gdb.known_files import KnownFiles
from mixbt.adapters.gdb.registers import RegisterFile
from mixbt.adapters.gdb.source import ThreadStates, debug_directories, download, source_for
from mixbt.adapters.gdb.sources import search_sources_of
from mixbt.adapters.gdb.trail import Trail
from mixbt.lookup.evaluate import unwind
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.log import dropped
from mixbt.process.target import Target
from mixbt.walk.session import Session


class Debuggee:
    """Lasts as long as the process or core."""

    def __init__(self, inferior: gdb.Inferior) -> None:
        self.registers = RegisterFile(inferior.architecture())
        self._threads = ThreadStates()
        self.session = Session(
            Target(source_for(inferior, self.registers, self._threads), download), debug_directories()
        )
        self._known_files = KnownFiles(self.session.target)
        search_sources_of(inferior, self.session.target)
        self._earlier_top: MachineFrame | None = None
        """Where GDB last saw a thread, which may be one step ago."""
        # GDB too keeps the frames of one thread only.
        self._trail: Trail | None = None
        self._trail_thread: gdb.InferiorThread | None = None
        self._set_aside: tuple[gdb.InferiorThread | None, Trail] | None = None
        """Another thread's trail that has tagged pcs. An editor switches threads with no notice."""
        self._last_level = 0

    def trail(self) -> Trail | None:
        """The trail of the selected thread, as far as GDB has unwound it."""
        return self._trail if self._trail_thread is gdb.selected_thread() else None

    def resumed(self) -> None:
        self.session.resumed()
        self._threads.clear()
        self._trail = self._set_aside = None

    def modules_changed(self) -> None:
        self.session.modules_changed()
        self._known_files = KnownFiles(self.session.target)
        self._trail = self._set_aside = None

    def start_over(self) -> None:
        self.session.start_over()
        self.resumed()

    def claim(self, pending: gdb.PendingFrame, running: bool, machine_only: bool) -> Claim:
        """While `running`, GDB unwinds at stops that it does not announce: nothing is kept across them."""
        level, trail = pending.level(), self._trail
        self._threads.unwinding = True
        try:
            if trail is None or level <= self._last_level or self._trail_thread is not gdb.selected_thread():
                trail = self._begin(pending, running, machine_only)
            self._last_level = level
            return trail.claims.get(level) or trail.claim(pending, level)
        finally:
            self._threads.unwinding = False

    def _begin(self, innermost: gdb.PendingFrame, running: bool, machine_only: bool) -> Trail:
        if running:
            self.resumed()
        thread = gdb.selected_thread()
        self._take_up_trail_of(thread)
        known = self.trail()
        state = self.registers.thread(thread, innermost, named=not running)
        if known is not None and (known.top.pc, known.top.sp) == (state.top.pc, state.top.sp):
            return known
        self._threads[state.tid] = state
        self._trail = Trail(
            self.session, self.registers, self._known_files, state, stepping=running or machine_only
        )
        self._trail_thread = thread
        earlier, self._earlier_top = self._earlier_top, state.top
        may_be_a_return = running and earlier is not None and innermost.level() == 0
        if (
            may_be_a_return
            and self._trail.claim(innermost, 0).managed
            and self._has_returned(earlier, state.top)
        ):
            # In code with no lines `step` runs on to the caller, and so to the end, unless there is none.
            self._trail.end_at_top()
        return self._trail

    def _take_up_trail_of(self, thread: gdb.InferiorThread) -> None:
        if self._trail is not None and self._trail.has_labels:
            self._set_aside = self._trail_thread, self._trail
        if self._set_aside is not None and self._set_aside[0] is thread:
            (self._trail_thread, self._trail), self._set_aside = self._set_aside, None

    def _has_returned(self, earlier: MachineFrame | None, top: MachineFrame) -> bool:
        """Whether the C function in which a thread was last seen has just returned to `top`."""
        # A software watchpoint single-steps too, and looks for its own frame further out at every step.
        if earlier is None or any(point.type == gdb.BP_WATCHPOINT for point in gdb.breakpoints()):
            return False
        target = self.session.target
        try:
            rule = self.session.lookup.unwind_rule(earlier.pc) if target.module_at(earlier.pc) else None
            caller = rule and unwind(rule, earlier, target.memory, target.arch)
        except TargetError as error:
            dropped(error)
            return False
        return caller is not None and (caller.pc, caller.sp) == (top.pc, top.sp)
