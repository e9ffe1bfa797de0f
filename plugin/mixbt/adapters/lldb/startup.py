"""All that loading the plugin does in LLDB: it adds the commands, and watches for a reason to do more.

LLDB has no events for a script but stop hooks, which change what it prints. So the plugin hooks the commands
that show frames or resume the process, and looks for a runtime then. Until it finds one, it imports no more.
"""

from __future__ import annotations

import gc
import re
import sys
import threading
from collections.abc import Callable

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.user_commands import add_commands
from mixbt.runtimes import KNOWN

# Importing `typing` would double the time that loading takes.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from mixbt.adapters.lldb.plugin import Plugin

_USE_THE_SELECTION = ("frame info", "frame variable", "dwim-print")
_SHOW_FRAMES = ("thread backtrace", "frame select", "script", "scripting run", *_USE_THE_SELECTION)
_RESUME = ("process continue", "thread continue", "thread step-inst", "thread step-inst-over")
_STEP = ("thread step-over", "thread step-in", "thread step-out", "thread until")
_CHANGE_STATE = ("memory write", "register write", "thread return", "thread jump", "expression")
_TURN_SECONDS = 5.0
"""How long a hook waits for one on another thread, which may itself be waiting for a lock of LLDB's."""
_RUNTIME_CODE = "-s " + next(signs.file_names[0].lstrip("/") for signs in KNOWN if signs.library_faults)
"""A hook takes one module's name, and a stop in generated code, which is in no module, passes any."""


class Watcher:
    """One for each debugger."""

    def __init__(self, debugger: lldb.SBDebugger) -> None:
        # The object that LLDB passes in does not outlive the call.
        self.debugger = lldb.SBDebugger.FindDebuggerWithID(debugger.GetID())
        self.command_thread = threading.get_ident()
        self.configured_signals: set[str] = set()
        self._plugin: Plugin | None = None
        self._wanted: set[int] = set()
        self._last_look = (0, 0, 0)
        self._stop_hooks: list[tuple[lldb.SBTarget, str, str]] = []
        self._turn = threading.Lock()
        self._turn_holder: int | None = None

    @property
    def plugin(self) -> Plugin:
        if self._plugin is None:
            from mixbt.adapters.lldb.plugin import Plugin

            self._plugin = Plugin(self)
        return self._plugin

    def start(self) -> None:
        add_commands(self.debugger)
        for commands, action in (
            (_SHOW_FRAMES, self._before_showing),
            ((*_RESUME, *_STEP), self._before_resuming),
            (_CHANGE_STATE, self._before_changing),
            (("process launch",), self._before_launch),
            (("process handle",), self._before_handle),
            (("target stop-hook add", "target stop-hook list"), self._before_users_hook),
        ):
            for command in commands:
                self._hook(command, action)
        if not host.IS_COMMAND_LINE:
            host.run(self.debugger, f"target stop-hook add -P {__name__}.StopHook")
            self.guarded(lambda: self.on_stop(self.debugger.GetSelectedTarget().GetProcess(), None))

    def wants(self, process: lldb.SBProcess) -> bool:
        """Whether a stopped process has anything that LLDB alone cannot show."""
        if not host.is_stopped(process):
            return False
        look = process.GetUniqueID(), process.GetStopID(), process.GetTarget().GetNumModules()
        if look[0] not in self._wanted and look != self._last_look:
            from mixbt.adapters.lldb.detection import has_work

            self._last_look = look
            if has_work(process):
                self._wanted.add(look[0])
        return look[0] in self._wanted

    def guarded(self, action: Callable[[], bool | None]) -> bool:
        """Runs our part of a hook. The commands that it runs in turn are not hooked."""
        if self._turn_holder == threading.get_ident() or not self._turn.acquire(timeout=_TURN_SECONDS):
            return False
        self._turn_holder = threading.get_ident()
        # A walk makes many objects and no garbage: collections would take a fifth of its time.
        collecting = gc.isenabled()
        gc.disable()
        # As in the loader: what is imported now is compiled once, not at every start.
        lldbs_choice, sys.dont_write_bytecode = sys.dont_write_bytecode, bool(sys.flags.dont_write_bytecode)
        try:
            return bool(action())
        except KeyboardInterrupt:
            self.plugin.interrupted()
            host.write(self.debugger.GetErrorFile(), "mixbt: interrupted\n")
            return True
        except Exception as error:
            self.plugin.complain(error)
            return False
        finally:
            sys.dont_write_bytecode = lldbs_choice
            self._turn_holder = None
            self._turn.release()
            if collecting:
                gc.enable()

    def on_stop(self, process: lldb.SBProcess, stream: lldb.SBStream | None) -> bool:
        """Whether the process is to go on."""
        return self.wants(process) and self.plugin.on_stop(process, stream)

    def _hook(self, command: str, action: Callable[[str, list[str]], bool | None]) -> None:
        def callback(*words: str) -> bool:
            """True keeps LLDB from running the command."""
            return self.guarded(lambda: action(command, list(words)))

        interpreter = self.debugger.GetCommandInterpreter()
        # In older LLDBs, Python cannot pass such a callback.
        try:
            if interpreter.CommandExists(command.partition(" ")[0]):
                interpreter.SetCommandOverrideCallback(command, callback)
        except (AttributeError, TypeError):
            return

    def _process(self) -> lldb.SBProcess:
        return self.debugger.GetSelectedTarget().GetProcess()

    def _is_known(self, process: lldb.SBProcess) -> bool:
        return process.GetUniqueID() in self._wanted and host.is_stopped(process)

    def _before_showing(self, command: str, words: list[str]) -> bool:
        if command.startswith("script") and not re.search(r"(?i)frame|^\S+( run)?[ -]*$", words[0]):
            return False
        process = self._process()
        if command in _USE_THE_SELECTION and not self._is_known(process):
            return False
        return self.wants(process) and self.plugin.before_showing(
            process, command, _arguments(command, words)
        )

    def _before_resuming(self, command: str, _words: list[str]) -> bool:
        process = self._process()
        # Not at every step, which has to stay quick.
        is_new = self._last_look[0] != process.GetUniqueID()
        runs_far = command in ("process continue", "thread step-out")
        if (is_new or runs_far) and host.is_stopped(process) and not self.wants(process):
            self._watch_stops(_RUNTIME_CODE)
        if not self._is_known(process):
            return False
        self._watch_stops("")
        return self.plugin.before_resuming(process, command)

    def _before_changing(self, command: str, _words: list[str]) -> bool:
        process = self._process()
        return self._is_known(process) and self.plugin.before_changing(process, command)

    def _before_launch(self, _command: str, _words: list[str]) -> None:
        if self._plugin is not None:
            self._plugin.forget(self.debugger.GetSelectedTarget())
        self._watch_stops("" if self._process().GetUniqueID() in self._wanted else _RUNTIME_CODE)

    def _before_handle(self, _command: str, words: list[str]) -> None:
        if any(word.startswith("-") for word in words):
            self.configured_signals.update(words)

    def _before_users_hook(self, _command: str, _words: list[str]) -> None:
        self._drop_stop_hook(_RUNTIME_CODE)

    def _watch_stops(self, condition: str) -> None:
        """A stop hook passes a runtime's signals. Until there is a runtime, it must stay out of sight."""
        target = self.debugger.GetSelectedTarget()
        if not host.IS_COMMAND_LINE or not target.IsValid():
            return
        if not condition:
            self._drop_stop_hook(_RUNTIME_CODE)
        if any(hooked == target for hooked, _, _ in self._stop_hooks):
            return
        # With two hooks, LLDB prints a heading for each at every stop.
        if condition and "Hook:" in (host.run(self.debugger, "target stop-hook list") or ""):
            return
        added = host.run(self.debugger, f"target stop-hook add -P {__name__}.StopHook {condition}")
        if number := re.search(r"#(\d+)", added or ""):
            self._stop_hooks.append((target, condition, number[1]))

    def _drop_stop_hook(self, condition: str) -> None:
        for hook in list(self._stop_hooks):
            if hook[:2] == (self.debugger.GetSelectedTarget(), condition):
                host.run(self.debugger, f"target stop-hook delete {hook[2]}")
                self._stop_hooks.remove(hook)


class StopHook:
    """LLDB calls it once for each thread that has stopped for a reason."""

    def __init__(self, _target: lldb.SBTarget, _arguments: lldb.SBStructuredData, _names: object) -> None:
        self._stop: tuple[int, int] | None = None
        self._go_on = False

    def handle_stop(self, context: lldb.SBExecutionContext, stream: lldb.SBStream) -> bool:
        process = context.GetProcess()
        stop = process.GetUniqueID(), process.GetStopID()
        if stop != self._stop:
            watcher = watcher_of(context.GetTarget().GetDebugger())
            self._stop, self._go_on = stop, watcher.guarded(lambda: watcher.on_stop(process, stream))
        return not self._go_on


def _arguments(command: str, words: list[str]) -> list[str]:
    """LLDB passes the command's name first; for a command that takes raw text, with that text."""
    if len(words) == 1:
        words = words[0].split()
    return words[len(command.split()) :]


_watchers: dict[int, Watcher] = {}


def watcher_of(debugger: lldb.SBDebugger) -> Watcher:
    return _watchers[debugger.GetID()]


def load(debugger: lldb.SBDebugger, names: dict[str, object]) -> None:
    """LLDB finds classes by their full names, starting from `names`."""
    names["mixbt"] = sys.modules["mixbt"]
    if debugger.GetID() not in _watchers:
        _watchers[debugger.GetID()] = Watcher(debugger)
        watcher_of(debugger).start()
