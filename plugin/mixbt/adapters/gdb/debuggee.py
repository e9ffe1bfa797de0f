"""What the plugin knows of one GDB inferior."""

import gdb

from mixbt.adapters.faults import explain
from mixbt.adapters.gdb.registers import RegisterFile, kernel_id
from mixbt.adapters.gdb.source import LiveSource, debug_directories, source_for
from mixbt.adapters.gdb.trail import Claim, Trail
from mixbt.model.threads import Thread
from mixbt.target.target import Target
from mixbt.walk.session import Session


class Debuggee:
    """Lasts as long as the process or core."""

    def __init__(self, inferior: gdb.Inferior) -> None:
        self.pid = inferior.pid
        self.registers = RegisterFile(inferior.architecture())
        self._threads: dict[int, Thread] = {}
        self._source = source_for(inferior, self.registers, self._threads)
        self.session = Session(Target(self._source), debug_directories())
        self._trails: dict[gdb.InferiorThread, Trail] = {}
        self.step_ends_at: int | None = None
        """The sp of the managed frame into which a `step` in progress may return."""
        self._last_asked: tuple[Trail | None, int] = (None, 0)

    def trail(self) -> Trail | None:
        """Of the selected thread, as far as GDB has unwound it."""
        return self._trails.get(gdb.selected_thread())

    def resumed(self) -> None:
        self.session.resumed()
        self._threads.clear()
        self._trails.clear()

    def claim(self, pending: gdb.PendingFrame, running: bool) -> Claim:
        """While `running`, GDB unwinds at stops that it does not announce: nothing is kept across them."""
        thread, level = gdb.selected_thread(), pending.level()
        trail = self._trails.get(thread)
        last_trail, last_level = self._last_asked
        if trail is None or trail is not last_trail or level <= last_level:
            trail = self._begin(thread, pending, None if running else trail, running)
        self._last_asked = trail, level
        claim = trail.claims.get(level)
        if claim is not None:
            return claim
        self._set_unwinding(True)
        try:
            return trail.claim(pending, level)
        except KeyboardInterrupt:
            # The cursors are in mid-step, so the walk must start again from the top.
            trail.give_up(level, "interrupted")
            del self._trails[thread]
            gdb.post_event(gdb.invalidate_cached_frames)
            raise
        except Exception as error:
            trail.give_up(level, explain(error).removeprefix("mixbt: "))
            return trail.claims[level]
        finally:
            self._set_unwinding(False)

    def _begin(
        self, thread: gdb.InferiorThread, innermost: gdb.PendingFrame, known: Trail | None, running: bool
    ) -> Trail:
        if running:
            self.resumed()
        state = self.registers.thread(thread, innermost)
        if known is not None and (known.top.pc, known.top.sp) == (state.top.pc, state.top.sp):
            return known
        if not running:
            self.step_ends_at = None
        self._threads[kernel_id(thread)] = state
        self._set_unwinding(True)
        try:
            trail = self._trails[thread] = Trail(self.session, self.registers, state, stepping=running)
        finally:
            self._set_unwinding(False)
        if state.top.sp == self.step_ends_at:
            # In code with no lines `step` runs on to the caller, and so to the end, unless there is none.
            trail.end_at_top()
        return trail

    def _set_unwinding(self, unwinding: bool) -> None:
        if isinstance(self._source, LiveSource):
            self._source.unwinding = unwinding
