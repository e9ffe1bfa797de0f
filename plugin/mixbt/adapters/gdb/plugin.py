"""The working plugin, put together when a runtime appears or a command is used."""

from __future__ import annotations

from typing import TYPE_CHECKING

import gdb
import gdb.unwinder

from mixbt.adapters.common.faults import explain
from mixbt.adapters.gdb.frame_filter import FrameFilter
from mixbt.adapters.gdb.host import connection_type
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import allow_utf8, for_gdb, write_line
from mixbt.adapters.gdb.registers import kernel_id
from mixbt.adapters.gdb.tags import untagged
from mixbt.adapters.gdb.unwinder import Unwinder
from mixbt.adapters.gdb.values import print_limits
from mixbt.commands.catalogue import Command
from mixbt.model.arch import WORD_MASK
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.log import dropping
from mixbt.render.text import warning
from mixbt.render.values import Limits
from mixbt.runtimes import RuntimeSigns
from mixbt.walk.session import Session

if TYPE_CHECKING:
    from mixbt.adapters.gdb.control import Control


class Plugin:
    """The plugin in one GDB, and the context in which commands run."""

    def __init__(self, pass_signals: gdb.Parameter) -> None:
        allow_utf8()
        self._pass_signals = pass_signals
        self._enabled = True
        self._expected: list[RuntimeSigns] = []
        self._has_sframe = False
        self._inferiors = Inferiors()
        self._filter = FrameFilter(self._inferiors)
        self._control: Control | None = None
        self._unwinder = Unwinder(self._inferiors)
        for each in (self._filter, self._filter.closing):
            gdb.frame_filters[each.name] = each

    def expect(self, signs: RuntimeSigns) -> None:
        """A file of this runtime has been seen."""
        self._inferiors.look_for_runtimes()
        if self._control is None:
            from mixbt.adapters.gdb.control import Control

            self._control = Control(self._inferiors, self._filter, self._expected)
        if signs not in self._expected:
            self._expected.append(signs)
            self._control.breakpoint_notes.review()
            self.apply_settings()
        self._control.other_scripts.look_for_commands()
        self._watch_signals()

    def expect_sframe(self) -> None:
        if not self._has_sframe:
            self._has_sframe = True
            self.apply_settings()

    def apply_settings(self) -> None:
        if self._control is not None:
            self._control.symbols.withdraw()
        self._inferiors.active = self._enabled and (bool(self._expected) or self._has_sframe)
        if self._inferiors.active and self._unwinder not in gdb.frame_unwinders:
            gdb.unwinder.register_unwinder(None, self._unwinder)
        thread = gdb.selected_thread()
        self._inferiors.forget_stop(running=thread is not None and thread.is_running())
        gdb.invalidate_cached_frames()
        self._watch_signals()

    def run(self, command: Command, line: str) -> None:
        from mixbt.commands import dispatch

        try:
            for output in dispatch.run_line(command, line, self):
                write_line(output)
        except KeyboardInterrupt:
            self._inferiors.interrupted()
            raise
        except dispatch.UsageError as error:
            raise gdb.GdbError(for_gdb(f"mixbt: {error}")) from None
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None
        except Exception as error:
            raise gdb.GdbError(for_gdb(explain(error))) from None

    @property
    def enabled(self) -> bool:
        return self._enabled

    @enabled.setter
    def enabled(self, enabled: bool) -> None:
        self._enabled = enabled
        self.apply_settings()

    @property
    def session(self) -> Session:
        return self._inferiors.selected().session

    @property
    def limits(self) -> Limits:
        return print_limits()

    @property
    def colour(self) -> bool:
        from mixbt.render.colours import terminal_takes_colour

        # While `pipe` or a script collects the output, GDB makes the width unlimited.
        return bool(gdb.parameter("style enabled") and gdb.parameter("width")) and terminal_takes_colour()

    def selected_tid(self) -> int:
        return kernel_id(gdb.selected_thread())

    def selected_frame(self) -> ManagedFrame | None:
        return self._inferiors.selected_managed()

    def complete_path(self, text: str, word: str | None) -> list[str]:
        from mixbt.adapters.gdb.print_command import completions
        from mixbt.api.expressions import Scope

        with dropping(TargetError):
            return completions(Scope(self.session.runtimes, self.selected_frame()), text, word)
        return []

    def address(self, expression: str) -> int:
        value = gdb.parse_and_eval(expression)
        return untagged(
            int(value.address or 0 if value.type.code == gdb.TYPE_CODE_FUNC else value) & WORD_MASK
        )

    def warn(self, message: str) -> None:
        write_line(warning(message), gdb.STDERR)

    def _watch_signals(self) -> None:
        wanted = self._enabled and self._pass_signals.value and connection_type() not in ("", "core")
        if self._control is not None:
            self._control.signals.watch(self._expected if wanted else ())
