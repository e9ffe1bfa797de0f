"""The working plugin, put together when a runtime appears or a command is used."""

from __future__ import annotations

import gdb
import gdb.unwinder

from mixbt.adapters.common.faults import explain
from mixbt.adapters.common.signal_policy import numbers_of, signal_name
from mixbt.adapters.gdb.frame_filter import FrameFilter
from mixbt.adapters.gdb.hooks import Hooks
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import allow_utf8, for_gdb, write_line
from mixbt.adapters.gdb.registers import kernel_id
from mixbt.adapters.gdb.signals import Signals
from mixbt.adapters.gdb.unwinder import Unwinder
from mixbt.adapters.gdb.values import print_limits
from mixbt.commands.catalogue import Command
from mixbt.model.arch import WORD_MASK
from mixbt.model.frames import ManagedFrame
from mixbt.render.text import warning
from mixbt.render.values import Limits
from mixbt.runtimes import RuntimeSigns
from mixbt.walk.session import Session


class Plugin:
    """Also the context in which commands run."""

    def __init__(self, pass_signals: gdb.Parameter) -> None:
        allow_utf8()
        self._pass_signals = pass_signals
        self._enabled = True
        self._expected: list[RuntimeSigns] = []
        self._has_sframe = False
        self._inferiors = Inferiors()
        self._filter = FrameFilter(self._inferiors)
        self._signals = Signals(self._inferiors)
        self._hooks: Hooks | None = None
        self._unwinder = Unwinder(self._inferiors)
        gdb.frame_filters[self._filter.name] = self._filter

    def expect(self, signs: RuntimeSigns) -> None:
        """A file of this runtime has been seen."""
        self._inferiors.look_for_runtimes()
        if self._hooks is None:
            self._hooks = Hooks(self._inferiors, self._watch_signals)
            self._filter.runtime_expected = True
            gdb.pretty_printers.append(self._inferiors.printer)
        if signs not in self._expected:
            self._expected.append(signs)
            self.apply_settings()
        self._watch_signals()

    def expect_sframe(self) -> None:
        if not self._has_sframe:
            self._has_sframe = True
            self.apply_settings()

    def apply_settings(self) -> None:
        if self._hooks is not None:
            self._hooks.symbols.withdraw()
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

    def selected_tid(self) -> int:
        return kernel_id(gdb.selected_thread())

    def selected_frame(self) -> ManagedFrame | None:
        claim = self._inferiors.claim_of(gdb.selected_frame())
        return claim and claim.managed

    def address(self, expression: str) -> int:
        if self._hooks is not None:
            # So that $pc is the true one.
            self._hooks.symbols.withdraw()
        value = gdb.parse_and_eval(expression)
        return int(value.address or 0 if value.type.code == gdb.TYPE_CODE_FUNC else value) & WORD_MASK

    def warn(self, message: str) -> None:
        write_line(warning(message), gdb.STDERR)

    def _watch_signals(self) -> None:
        connection = gdb.selected_inferior().connection
        wanted = (
            self._enabled
            and self._pass_signals.value
            and connection is not None
            and connection.type != "core"
        )
        names = dict.fromkeys(
            name for signs in self._expected for name in map(signal_name, numbers_of(signs, musl=False))
        )
        self._signals.watch(list(names) if wanted else [])
