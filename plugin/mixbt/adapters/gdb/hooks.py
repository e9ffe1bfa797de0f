"""Runs our code before and after those of GDB's commands that need help with managed frames."""

import re
from collections.abc import Callable

import gdb

from mixbt.adapters.gdb.frame_symbols import FrameSymbols
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import capture
from mixbt.adapters.gdb.sealed_code import SealedCode
from mixbt.render.text import warning

_SHOW_A_FRAME = ("frame", "up", "down", "frame level", "frame function")
_USE_SYMBOLS = (
    *("list", "info args", "info locals", "info frame", "info source", "select-frame", "up-silently"),
    *("down-silently", "frame apply", "frame apply all", "frame apply level"),
)
_RUN_TO_THE_CALLER = ("finish", "until", "advance")
_USE_TRUE_FRAMES = (
    *("continue", "next", "stepi", "nexti", "jump", "signal", "run"),
    *("break", "tbreak", "watch", "display"),
)
_COMMAND = "maintenance mixbt-hook"
_USER_COMMAND = re.compile(r'^User command "(.*)":\n((?: .*\n)*)', re.MULTILINE)


class Hooks(gdb.Command):
    """Used by the hooks that mixbt puts on GDB's commands."""

    def __init__(self, inferiors: Inferiors, watch_signals: Callable[[], None]) -> None:
        super().__init__(_COMMAND, gdb.COMMAND_MAINTENANCE)
        self._inferiors = inferiors
        self.symbols = symbols = FrameSymbols(inferiors)
        self._sealed_code = SealedCode()
        self._actions: dict[str, Callable[[], None]] = {}
        self._user_commands = dict(_USER_COMMAND.findall(capture("show user")))
        for command in (*_SHOW_A_FRAME, *_USE_SYMBOLS):
            self._hook("hook", command, symbols.provide)
        for command in _SHOW_A_FRAME:
            self._hook("hookpost", command, symbols.show_if_unnamed)
        for command in _USE_TRUE_FRAMES:
            self._hook("hook", command, symbols.withdraw)
        for command in _RUN_TO_THE_CALLER:
            self._hook("hook", command, self._check_caller)
        self._hook("hook", "backtrace", self._notice_failed_resume)
        self._hook("hookpost", "backtrace", self._report_problems)
        self._hook("hook", "return", self._check_return)
        self._hook("hook", "step", self._note_step)
        # A plain `delete` is meant for the user's breakpoints, but takes our catchpoints too.
        self._hook("hookpost", "delete", watch_signals)
        gdb.events.stop.connect(symbols.on_stop)

    def invoke(self, argument: str, _from_tty: bool) -> None:
        thread = gdb.selected_thread()
        if not self._inferiors.active or thread is None or not thread.is_stopped():
            return
        try:
            self._notice_failed_resume()
            self._actions[argument]()
        except gdb.GdbError:
            raise
        except gdb.error:
            # Such as "No stack": the command itself is about to say so.
            return
        except Exception as error:
            self._inferiors.complain(error)

    def _hook(self, kind: str, command: str, action: Callable[[], None]) -> None:
        prefix, space, name = command.rpartition(" ")
        hook = f"{prefix}{space}{kind}-{name}"
        users_own = self._user_commands.get(hook, "")
        self._actions[action.__name__] = action
        with gdb.with_parameter("confirm", False):
            gdb.execute(f"define {hook}\n{_COMMAND} {action.__name__}\n{users_own.strip()}\nend")

    def _notice_failed_resume(self) -> None:
        """GDB announces no stop if it could not resume, as when a breakpoint cannot be inserted."""
        if self._inferiors.running:
            self._inferiors.forget_frames()

    def _report_problems(self) -> None:
        """A backtrace is where a user looks for the reason why frames or names are missing."""
        for problem in self._inferiors.selected().session.problems():
            self._inferiors.say_once(warning(problem))

    def _note_step(self) -> None:
        self.symbols.withdraw()
        caller = gdb.newest_frame().older()
        claim = self._inferiors.claim_of(caller) if caller else None
        if claim and claim.managed and claim.machine:
            self._inferiors.selected().step_ends_at = claim.machine.sp

    def _check_return(self) -> None:
        self._check_caller()
        frame: gdb.Frame | None = gdb.selected_frame()
        while frame is not None:
            claim = self._inferiors.claim_of(frame)
            if claim and claim.managed:
                raise gdb.GdbError(
                    "mixbt: a managed frame cannot be popped: its runtime would not know of it."
                )
            frame = frame.newer()

    def _check_caller(self) -> None:
        """These commands wait at the caller's pc. Were the program never to get there, it would run away."""
        self.symbols.withdraw()
        caller = gdb.selected_frame().older()
        claim = caller and self._inferiors.claim_of(caller)
        if caller is None or claim is None:
            return
        if claim.machine is not None:
            self._sealed_code.allow_breakpoint(self._inferiors.selected().session.target, caller.pc())
            return
        raise gdb.GdbError(
            f"mixbt: frame #{caller.level()} has no return address of its own (it is inlined, interpreted or "
            "past a gap), so the program would run away. Go up to a frame whose caller is a plain C frame."
        )
