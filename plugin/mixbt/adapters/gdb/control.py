"""Puts together all that the plugin does to GDB's own commands, once a runtime is loaded."""

from __future__ import annotations

from collections.abc import Sequence

import gdb

from mixbt.adapters.gdb.backtrace import Backtrace
from mixbt.adapters.gdb.breakpoint_notes import BreakpointNotes
from mixbt.adapters.gdb.dap import after_each_selection
from mixbt.adapters.gdb.frame_commands import FrameCommands
from mixbt.adapters.gdb.frame_filter import FrameFilter
from mixbt.adapters.gdb.frame_symbols import FrameSymbols
from mixbt.adapters.gdb.hooks import Cleanup, Hooks
from mixbt.adapters.gdb.host import is_dap
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.other_scripts import OtherScripts
from mixbt.adapters.gdb.print_command import Print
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
        Backtrace(inferiors, frame_filter, self.symbols)
        Print(inferiors, self.symbols)
        hooks = Hooks(inferiors)
        self._frame_commands = FrameCommands(inferiors, self.symbols, hooks)
        RunGuards(inferiors, self.symbols, hooks)
        hooks.around("save breakpoints", self._around_saving, needs_a_stop=False)
        hooks.before("stop", self._before_stop_is_shown, needs_a_stop=False)
        hooks.install()
        self.other_scripts = OtherScripts(inferiors, self.symbols, hooks, runtimes)
        gdb.events.stop.connect(lambda _: inferiors.guarded(self.signals.on_stop))
        if is_dap():
            after_each_selection(lambda: inferiors.guarded(self.symbols.provide))

    def _around_saving(self) -> Cleanup:
        self.signals.catchpoints.remove()
        return lambda _: self.signals.catchpoints.restore()

    def _before_stop_is_shown(self) -> None:
        self.signals.before_stop_is_shown()
        thread = gdb.selected_thread()
        if thread is not None and thread.is_stopped():
            self._inferiors.before_stop_is_shown()
            if self._inferiors.active:
                self._frame_commands.name_the_stop()
