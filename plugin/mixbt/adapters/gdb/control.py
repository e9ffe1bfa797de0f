"""Puts together all that the plugin does to GDB's own commands, once a runtime is loaded."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import gdb

from mixbt.adapters.gdb.backtrace import Backtrace
from mixbt.adapters.gdb.breakpoint_notes import BreakpointNotes
from mixbt.adapters.gdb.dap import prepare_evaluations, show_managed_types
from mixbt.adapters.gdb.expressions import Expressions, PathFunction
from mixbt.adapters.gdb.frame_commands import FrameCommands
from mixbt.adapters.gdb.frame_filter import FrameFilter
from mixbt.adapters.gdb.frame_symbols import FrameSymbols
from mixbt.adapters.gdb.hooks import Cleanup, Hooks
from mixbt.adapters.gdb.host import IS_MI, is_core, is_dap, when_idle
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.machine_view import MachineView
from mixbt.adapters.gdb.other_scripts import OtherScripts
from mixbt.adapters.gdb.print_command import Print
from mixbt.adapters.gdb.release import GDB_RELEASE
from mixbt.adapters.gdb.run_guards import RunGuards
from mixbt.adapters.gdb.signals import Signals
from mixbt.runtimes import RuntimeSigns


class Control:
    def __init__(
        self, inferiors: Inferiors, frame_filter: FrameFilter, runtimes: Sequence[RuntimeSigns]
    ) -> None:
        self._inferiors = inferiors
        inferiors.runtime_expected = True
        gdb.pretty_printers.append(inferiors.printer)
        self.signals = Signals(inferiors)
        self.symbols = FrameSymbols(inferiors)
        self.breakpoint_notes = BreakpointNotes(inferiors, runtimes)
        hooks = self._hooks = Hooks(inferiors)
        Backtrace(inferiors, frame_filter, self.symbols, hooks)
        expressions = Expressions(inferiors, self.symbols)
        Print(inferiors, expressions)
        PathFunction(inferiors)
        self._frame_commands = FrameCommands(inferiors, self.symbols, hooks)
        machine_view = MachineView(inferiors, self.symbols)
        RunGuards(inferiors, self.symbols, machine_view, hooks)
        hooks.around("save breakpoints", self._around_saving, needs_a_stop=False)
        hooks.before("stop", self._before_stop_is_shown, needs_a_stop=False)
        hooks.install()
        self.other_scripts = OtherScripts(machine_view, hooks, runtimes)
        gdb.events.stop.connect(lambda _: inferiors.guarded(self.signals.on_stop))
        if is_dap():
            prepare_evaluations(lambda: inferiors.guarded(self.symbols.provide), expressions.rewritten)
            show_managed_types()
        if IS_MI:
            frame_filter.on_listing = self._on_listing
            gdb.events.stop.connect(self._on_stop_in_editor)
            if GDB_RELEASE >= 14:
                # An older one crashes if it is told to exit before it first waits for a command.
                when_idle(self._on_opening)

    def _provide_for_editor(self, thread: gdb.InferiorThread | None, level: int | None = None) -> None:
        if thread is not None:
            self._inferiors.guarded(lambda: self.symbols.provide_for_editor(thread, level))

    def _on_opening(self) -> None:
        if is_core():
            self._provide_for_editor(gdb.selected_thread())

    def _on_listing(self, level: int | None) -> None:
        """Editors list the frames after every step, which should not pay for a symbol file."""
        if level is not None or is_core():
            when_idle(partial(self._provide_for_editor, gdb.selected_thread(), level))

    def _on_stop_in_editor(self, event: gdb.StopEvent) -> None:
        # GDB 12 drops an editor's variable objects whenever a symbol file is removed.
        if GDB_RELEASE >= 13 and isinstance(event, (gdb.BreakpointEvent, gdb.SignalEvent)):
            thread = gdb.selected_thread()
            # A managed frame that has stopped has its symbol already.
            if thread is not None and thread.is_stopped() and self._inferiors.selected_managed() is None:
                self._provide_for_editor(thread)

    def _around_saving(self) -> Cleanup:
        self.signals.catchpoints.remove()
        return lambda _: self.signals.catchpoints.restore()

    def _before_stop_is_shown(self) -> None:
        is_repeated = self.signals.fault_again()
        if not is_repeated:
            self.signals.on_stop()
        thread = gdb.selected_thread()
        if thread is None or not thread.is_stopped():
            return
        if is_repeated:
            # That stop has been shown with no hook, since this one is still running.
            self._frame_commands.show_if_managed()
            # GDB takes the program to be running still, and goes back to the thread that was selected before.
            self._hooks.after_the_wait(thread.switch)
            return
        self._inferiors.before_stop_is_shown()
        if self._inferiors.active:
            self._frame_commands.name_the_stop()
