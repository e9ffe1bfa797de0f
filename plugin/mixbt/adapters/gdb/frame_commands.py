"""What GDB's commands for selecting and inspecting frames need in a managed one."""

from __future__ import annotations

import re

import gdb

from mixbt.adapters.gdb.claims import NOWHERE
from mixbt.adapters.gdb.frame_symbols import FrameSymbols
from mixbt.adapters.gdb.hooks import Cleanup, Hooks
from mixbt.adapters.gdb.host import IS_MI
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import write_line
from mixbt.adapters.gdb.quiet_commands import ask, run
from mixbt.adapters.gdb.tags import untagged
from mixbt.adapters.gdb.thread_names import lend_names
from mixbt.adapters.gdb.values import print_limits
from mixbt.model.frames import ManagedFrame
from mixbt.render.frames import describe, numbered
from mixbt.render.text import diagnostic
from mixbt.render.values import format_arguments, format_variable, read_variables

_SELECT_AND_SHOW = ("frame", "up", "down", "frame level", "frame address")
_SELECT = ("select-frame", "select-frame level", "up-silently", "down-silently")
_EVALUATE = ("output", "printf")
_NEED_THE_TRUE_PC = ("info registers", "break", "tbreak", "hbreak", "thbreak", "dprintf")
_SHOW_OTHER_FRAMES_OR_CODE = ("disassemble", "info frame", "thread", "inferior", "rbreak")
_SUPPRESS = "suppress-cli-notifications"
_FRAMES_FOR_ALL, _FRAMES_FOR_SOME = 20_000, 200


class FrameCommands:
    def __init__(self, inferiors: Inferiors, symbols: FrameSymbols, hooks: Hooks) -> None:
        self._inferiors = inferiors
        self._symbols = symbols
        for command in _SELECT_AND_SHOW:
            hooks.around(command, self._around_showing)
        for command in _SELECT:
            hooks.around(command, lambda: self._provide_afterwards)
        hooks.around("frame function", lambda: self._at_c_function(self._around_showing()))
        hooks.around("select-frame function", lambda: self._at_c_function(self._provide_afterwards))
        for command in _EVALUATE:
            hooks.around(command, self._around_evaluating)
        hooks.before("call", self._before_calling)
        for command in ("list", "info source"):
            hooks.around(command, self._around_source)
        hooks.around("info args", lambda: self._around_listing(arguments=True))
        hooks.around("info locals", lambda: self._around_listing(arguments=False))
        hooks.around("x", self._around_examining)
        for command in _NEED_THE_TRUE_PC:
            hooks.around(command, self._with_true_pc)
        for command in _SHOW_OTHER_FRAMES_OR_CODE:
            hooks.around(command, self._without_symbols)
        for command in ("thread apply", "thread apply all"):
            hooks.around(command, self._without_symbols, runs_commands=True)
        for command in ("info threads", "thread find"):
            hooks.around(command, self._with_thread_names)
        hooks.around("display", self._around_display)
        hooks.around("frame apply all", lambda: self._around_apply(_FRAMES_FOR_ALL), runs_commands=True)
        for command in ("frame apply", "frame apply level"):
            hooks.around(command, lambda: self._around_apply(_FRAMES_FOR_SOME), runs_commands=True)
        gdb.events.stop.connect(lambda _: self._end_frame_line())
        gdb.events.inferior_call.connect(lambda _: self._end_frame_line())

    def name_the_stop(self) -> None:
        """Just before GDB prints where the program has stopped."""
        self._inferiors.printer.is_on_frame_line = True
        managed = self._inferiors.selected_managed()
        if not self._symbols.provide() and managed is not None:
            write_line(self._line(managed))

    def show_if_managed(self) -> None:
        if (managed := self._inferiors.selected_managed()) is not None:
            write_line(self._line(managed))
            self._symbols.provide()

    def _provide_afterwards(self, _succeeded: bool) -> None:
        thread = gdb.selected_thread()
        if thread is not None and thread.is_stopped():
            self._symbols.provide()

    def _around_showing(self) -> Cleanup:
        cleanup = self._around_selecting()
        self._inferiors.printer.is_on_frame_line = True

        def end(succeeded: bool) -> None:
            try:
                if cleanup is not None:
                    cleanup(succeeded)
            finally:
                self._end_frame_line()

        return end

    def _at_c_function(self, cleanup: Cleanup) -> Cleanup:
        """GDB finds a function's frame by its pc, which the first managed frame that it runs has too."""

        def end(succeeded: bool) -> None:
            try:
                frame: gdb.Frame | None = gdb.selected_frame() if succeeded else None
                while frame is not None and frame.type() == gdb.INLINE_FRAME:
                    frame = frame.older()
                while frame is not None and (claim := self._inferiors.claim_of(frame)) and claim.managed:
                    if (frame := frame.older()) is not None:
                        frame.select()
            finally:
                cleanup(succeeded)

        return end

    def _end_frame_line(self) -> None:
        self._inferiors.printer.is_on_frame_line = False

    def _around_selecting(self) -> Cleanup | None:
        """Which frame will be selected is not known yet, so GDB is kept from showing it until it is."""
        if not self._inferiors.is_mixed():
            return None
        level, suppressed = gdb.selected_frame().level(), gdb.parameter(_SUPPRESS)
        if IS_MI or suppressed:
            # An editor is told of the new frame at once.
            self._symbols.provide_around(_FRAMES_FOR_SOME)
            return self._provide_afterwards
        # If the selection stays, GDB shows the frame whatever the setting.
        was_named = self._symbols.provide()
        hide_address = self._symbols.is_tagged() and gdb.parameter("print address")
        ask(f"set {_SUPPRESS} on" + ("\nset print address off" if hide_address else ""))

        def show(succeeded: bool) -> None:
            ask(f"set {_SUPPRESS} off" + ("\nset print address on" if hide_address else ""))
            if not succeeded:
                self._provide_afterwards(succeeded)
            elif gdb.selected_frame().level() != level or (
                not was_named and self._inferiors.selected_managed()
            ):
                self._show_selected()
            else:
                self._say_uncertain()

        return show

    def _show_selected(self) -> None:
        named, managed = self._symbols.provide(), self._inferiors.selected_managed()
        frame = gdb.selected_frame()
        command = f"frame level {frame.level()}"
        if managed is None or (named and not self._symbols.is_tagged()):
            run(f"frame apply level {frame.level()} -q -- {command}")
        elif named:
            true_pc = untagged(frame.pc())

            def true_address(shown: re.Match[str]) -> str:
                return "" if true_pc == NOWHERE else f"{true_pc:#0{len(shown[1])}x} in "

            gdb.write(re.sub(r"(0x[0-9a-f]+) in ", true_address, ask(command), count=1))
        else:
            write_line(numbered(frame.level(), self._line(managed)))
        self._say_uncertain()

    def _say_uncertain(self) -> None:
        managed = self._inferiors.selected_managed()
        if managed is not None and managed.site.uncertain:
            write_line(diagnostic(managed.site.uncertain))

    def _line(self, managed: ManagedFrame) -> str:
        limits = print_limits()._replace(brief=True)
        return describe(managed.site, managed.pc, format_arguments(read_variables(managed.arguments), limits))

    def _has_symbol(self) -> bool:
        """Gives one to the selected frame if it is managed, or to a stand-in until `_give_back`."""
        return self._symbols.provide() or self._symbols.borrow_caller()

    def _give_back(self, _succeeded: bool) -> None:
        self._symbols.give_back()

    def _around_source(self) -> Cleanup:
        if self._has_symbol():
            self._symbols.place_list()
        return self._give_back

    def _around_evaluating(self) -> Cleanup:
        if not self._has_symbol():
            self._refuse_namesakes(self._symbols.obstacle)
        return self._give_back

    def _before_calling(self) -> None:
        # Our `print` has already put values in the place of the variables that GDB does not know.
        if not self._symbols.provide() and not self._inferiors.printer.is_whole:
            self._refuse_namesakes(self._symbols.obstacle)

    def _around_examining(self) -> Cleanup:
        """Gives `x` the true pc for the time of the command.

        At that pc, a frame with a stand-in address has no variables.
        """
        has_variables = self._symbols.provide() and not self._symbols.is_tagged()
        cleanup = self._with_true_pc()
        try:
            if not has_variables:
                self._refuse_namesakes("`x` cannot see this frame's variables")
        except gdb.GdbError:
            cleanup(False)
            raise
        return cleanup

    def _refuse_namesakes(self, obstacle: str) -> None:
        """Refuses the names of variables that GDB does not know, and would look for among the C symbols."""
        managed = self._inferiors.selected_managed()
        if managed is None:
            return
        variables = (*read_variables(managed.arguments), *read_variables(managed.local_variables))
        for name in filter(_means_something, (variable.name for variable in variables)):
            raise gdb.GdbError(
                diagnostic(
                    f"`{name}` would be taken for a C symbol here: {obstacle}. "
                    "`info args` and `info locals` show this frame's variables."
                )
            )

    def _around_listing(self, *, arguments: bool) -> Cleanup:
        managed = self._inferiors.selected_managed()
        if not self._has_symbol() and managed is not None:
            for variable in read_variables(managed.arguments if arguments else managed.local_variables):
                write_line(format_variable(variable, print_limits()))
            if self._inferiors.selected().session.target.module_at(gdb.selected_frame().pc()):
                # A hook cannot keep GDB's own command from running.
                write_line(diagnostic("what follows is of the C function that runs this frame"))
        return self._give_back

    def _with_true_pc(self) -> Cleanup:
        if self._symbols.is_tagged():
            self._symbols.untag()
        return self._provide_afterwards

    def _with_thread_names(self) -> Cleanup:
        provide = self._without_symbols()
        take_back = self._inferiors.guarded(lambda: lend_names(self._inferiors.selected().session))

        def clean_up(succeeded: bool) -> None:
            if take_back:
                take_back(succeeded)
            provide(succeeded)

        return clean_up

    def _without_symbols(self) -> Cleanup:
        self._symbols.withdraw()
        return self._provide_afterwards

    def _around_display(self) -> Cleanup:
        """Once there is a display, no symbol file can be removed. So only tagged symbols may stay."""
        if gdb.selected_frame().level():
            self._symbols.provide(true_address=False)
        else:
            self._symbols.withdraw()
        return self._provide_afterwards

    def _around_apply(self, count: int) -> Cleanup | None:
        if not self._inferiors.is_mixed():
            return None
        self._symbols.provide_around(count)

        def end(succeeded: bool) -> None:
            self._symbols.end_around()
            self._provide_afterwards(succeeded)

        self._symbols.keep_around()
        return end


def _means_something(name: str) -> bool:
    """Whether GDB would find a symbol of this name."""
    try:
        return name.isidentifier() and gdb.parse_and_eval(f"sizeof &{name}") is not None
    except gdb.error as error:
        return not str(error).startswith("No symbol")
