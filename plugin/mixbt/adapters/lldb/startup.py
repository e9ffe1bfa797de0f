"""All that loading the plugin does in LLDB: it adds the commands, and watches for a reason to do more.

LLDB has no events for a script but stop hooks, which change what it prints. So the plugin overrides the
commands that show frames or resume the process, and is asked about each library that LLDB loads. Until it
finds a runtime, it adds no stop hook and imports no more.
"""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable
from functools import partial

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.occasion import Occasion
from mixbt.adapters.lldb.overrides import override
from mixbt.adapters.lldb.user_commands import add_commands
from mixbt.adapters.lldb.watchers import WATCHERS, watcher_of
from mixbt.runtimes import KNOWN

# Importing `typing` would double the time that loading takes.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from mixbt.adapters.lldb.plugin import Plugin
    from mixbt.adapters.lldb.stop_hooks import StopHooks

_USE_THE_SELECTION = (
    *("frame info", "frame variable", *host.EXPRESSIONS),
    *("register read", "memory read", "disassemble", "source list"),
)
_SHOW_FRAMES = ("thread backtrace", "frame select", "script", "scripting run", *_USE_THE_SELECTION)
_RESUME = ("process continue", "thread continue", "thread step-inst", "thread step-inst-over")
_STEP = ("thread step-over", "thread step-in", "thread step-out", "thread until")
_CHANGE_STATE = ("memory write", "register write", "thread return", "thread jump")
_STOP_HOOKS = tuple(f"target stop-hook {verb}" for verb in ("add", "list", "delete", "enable", "disable"))
_TURN_SECONDS = 5.0
"""How long a hook waits for one on another thread, which may itself be waiting for a lock of LLDB's."""


class Watcher:
    """One for each debugger."""

    def __init__(self, debugger: lldb.SBDebugger, names: dict[str, object]) -> None:
        # The object that LLDB passes in does not outlive the call.
        self.debugger = lldb.SBDebugger.FindDebuggerWithID(debugger.GetID())
        self.names = names
        """Those of the user's scripts."""
        self.command_thread = threading.get_ident()
        self.configured_signals: set[str] = set()
        self.last_stops: dict[int, int] = {}
        """For each process whose calls are watched, the number of its last stop outside a call."""
        self._plugin: Plugin | None = None
        self._wanted: set[int] = set()
        self._with_runtime: set[int] = set()
        self._last_look = (0, 0)
        self._plain_resume: tuple[int, int] | None = None
        """The look at the last resume, if it has found no runtime."""
        self._started: lldb.SBTarget | None = None
        """The last one that a command has launched or resumed."""
        self._platforms: set[str] = set()
        self._stop_hooks: list[tuple[lldb.SBTarget, StopHooks]] = []
        self._hook_additions: list[list[str]] = []
        self._has_new_hook = False
        self.occasion = Occasion(lambda target: self.stop_hooks(target) is not None)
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
            (("thread list",), self._before_listing_threads),
            (_CHANGE_STATE, self._before_changing),
            (("process launch",), self._before_launch),
            (("process handle",), self._before_handle),
            (("breakpoint set",), self._before_breakpoint),
            (_STOP_HOOKS, self._before_stop_hook_command),
        ):
            for command in commands:
                self._hook(command, action)
        for command in (*_RESUME, *_STEP):
            override(self.debugger, command, partial(self._on_resume_command, command))
        self._watch_libraries(self.debugger.GetSelectedPlatform())
        if not host.IS_COMMAND_LINE:
            self.occasion.breakpoints_are_over(self._process())
            self.guarded(self._watch_stops)
            self.guarded(lambda: self.on_stop(self._process(), None))

    def wants(self, process: lldb.SBProcess) -> bool:
        """Whether a stopped process has anything that LLDB alone cannot show."""
        if not host.is_stopped(process):
            return False
        self._look_at(process)
        key = process.GetUniqueID()
        if key in self._with_runtime and key not in self.last_stops and not host.core_path(process):
            from mixbt.adapters.lldb import every_stop

            self.last_stops[key] = process.GetStopID()
            with every_stop.selection_kept(process):
                self._watch_calls()
        return key in self._wanted

    def _look_at(self, process: lldb.SBProcess) -> None:
        key = process.GetUniqueID()
        look = key, process.GetTarget().GetNumModules()
        if key not in self._with_runtime and look != self._last_look:
            from mixbt.adapters.lldb import detection

            # A runtime that comes later is a library, so the mappings, which may be many, are read once.
            is_new, self._last_look = key != self._last_look[0], look
            if detection.has_runtime(process.GetTarget()) or (is_new and detection.maps_runtime(process)):
                self._with_runtime.add(key)
            if key in self._with_runtime or detection.has_sframe(process.GetTarget()):
                self._wanted.add(key)

    @property
    def is_my_turn(self) -> bool:
        """Whether the plugin itself has caused what LLDB is doing."""
        return self._turn_holder == threading.get_ident()

    def stop_hooks(self, target: lldb.SBTarget) -> StopHooks | None:
        """The stop hooks that the plugin runs.

        As in LLDB, a target inherits what was added before there was one.
        """
        found = next((hooks for each, hooks in self._stop_hooks if each == target), None)
        if found is None and target.IsValid() and (inherited := self.stop_hooks(lldb.SBTarget())):
            found = type(inherited)(self.debugger, inherited)
            self._stop_hooks.append((target, found))
        return found

    def guarded(self, action: Callable[[], bool | None]) -> bool:
        """Runs our part of a hook. The commands that it runs in turn are not hooked."""
        if self.is_my_turn or not self._turn.acquire(timeout=_TURN_SECONDS):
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
        self.stop_passing()
        return self.wants(process) and self.plugin.on_stop(process, stream)

    def on_stop_in_call(self, process: lldb.SBProcess) -> None:
        """It takes no turn, since the thread that waits for the call may have it."""
        try:
            self._look_at(process)
            if process.GetUniqueID() in self._with_runtime:
                self.plugin.on_stop_in_call(process)
        except KeyboardInterrupt:
            self.plugin.interrupted()
        except Exception as error:
            self.plugin.complain(error)

    def stop_passing(self) -> None:
        """Sets the signals that have passed in a call to stop again."""
        if self._plugin is not None:
            self._plugin.passing_in_call.end()

    def is_passing(self, thread: lldb.SBThread) -> bool:
        """Whether the thread has stopped only for one of the runtime's own signals."""
        return self._plugin is not None and thread.GetThreadID() in self._plugin.passing

    def _hook(self, command: str, action: Callable[[str, list[str]], bool | None]) -> None:
        def callback(*words: str) -> bool:
            """True keeps LLDB from running the command."""
            return self.guarded(lambda: action(command, list(words)))

        override(self.debugger, command, callback)

    def _process(self) -> lldb.SBProcess:
        return self.debugger.GetSelectedTarget().GetProcess()

    def _is_known(self, process: lldb.SBProcess) -> bool:
        return process.GetUniqueID() in self._wanted and host.is_stopped(process)

    def _before_showing(self, command: str, words: list[str]) -> bool:
        process = self._process()
        if not self.wants(process):
            return False
        arguments = words if command in host.EXPRESSIONS else _arguments(command, words)
        with self.occasion.in_its_thread(process):
            if self.occasion.must_not_answer(process):
                return self.plugin.before_showing_in_breakpoint(process, command, arguments)
            return self.plugin.before_showing(process, command, arguments)

    def _before_listing_threads(self, command: str, words: list[str]) -> bool:
        process = self._process()
        if _arguments(command, words) or not self.wants(process) or self.occasion.must_not_answer(process):
            return False
        return process.GetUniqueID() in self._with_runtime and self.plugin.list_threads(process)

    def _on_resume_command(self, command: str, *_words: str) -> bool:
        """Runs at each step, so a process with no runtime and no new library gets no more than this."""
        target = self.debugger.GetSelectedTarget()
        look = target.GetProcess().GetUniqueID(), target.GetNumModules()
        return look != self._plain_resume and self.guarded(lambda: self._before_resuming(command))

    def _before_resuming(self, command: str) -> bool:
        process = self._process()
        self._started, self._plain_resume = process.GetTarget(), None
        self._watch_libraries(self._started.GetPlatform())
        if not self.wants(process):
            self._plain_resume = self._last_look if host.is_stopped(process) else None
            return False
        with self.occasion.in_its_thread(process):
            if self.plugin.before_resuming(process, command):
                return True
        if process.GetUniqueID() in self._with_runtime:
            if self.stop_hooks(process.GetTarget()) is None:
                self.occasion.breakpoints_are_over(process)
            self._watch_stops()
        return False

    def _before_changing(self, command: str, _words: list[str]) -> bool:
        process = self._process()
        if not self._is_known(process):
            return False
        with self.occasion.in_its_thread(process):
            return self.plugin.before_changing(process, command)

    def _before_launch(self, _command: str, _words: list[str]) -> None:
        from mixbt.adapters.lldb.detection import has_runtime

        target = self.debugger.GetSelectedTarget()
        if self._plugin is not None:
            self._plugin.forget(target)
        self._started, self._plain_resume = target, None
        self._watch_libraries(target.GetPlatform())
        if has_runtime(target):
            self._watch_stops()

    def _before_handle(self, _command: str, words: list[str]) -> None:
        self.stop_passing()
        if any(word.startswith("-") for word in words):
            self.configured_signals.update(words)

    def _before_breakpoint(self, command: str, words: list[str]) -> bool:
        process = self._process()
        if not self.wants(process) or self.occasion.must_not_answer(process):
            return False
        with self.occasion.in_its_thread(process):
            return self.plugin.before_breakpoint(process, _arguments(command, words))

    def _before_stop_hook_command(self, command: str, words: list[str]) -> bool:
        verb, arguments = command.rpartition(" ")[2], _arguments(command, words)
        hooks = self.stop_hooks(self.debugger.GetSelectedTarget())
        if hooks is not None:
            self._watch_stops()
            if hooks.command(verb, arguments):
                return True
        if verb == "add":
            self._hook_additions.append(arguments)
            self._has_new_hook = True
        return False

    def _watch_libraries(self, platform: lldb.SBPlatform) -> None:
        """A platform has one such callback. It is set once, so one that the user sets later stays."""
        name = platform.GetName() if host.IS_COMMAND_LINE else None
        if name and name not in self._platforms and hasattr(platform, "SetLocateModuleCallback"):
            self._platforms.add(name)
            platform.SetLocateModuleCallback(self._on_library)

    def _on_library(self, module: lldb.SBModuleSpec, _file: object, _symbols: object) -> lldb.SBError:
        """LLDB asks where a file is. With no answer, it looks for the file as it always does.

        It asks from any thread, while another may hold the target's lock. Nothing here may take that lock.
        """
        path = module.GetFileSpec().fullpath or ""
        is_runtime = any(signs.signals and signs.listed_in(path) for signs in KNOWN)
        if is_runtime and self._started is not None and self._started == self.debugger.GetSelectedTarget():
            self.guarded(self._watch_stops)
        return lldb.SBError()

    def _watch_calls(self) -> None:
        from mixbt.adapters.lldb import every_stop

        if not every_stop.install(self.debugger):
            self.plugin.say_once(
                f"mixbt: {every_stop.SETTING} is in use, so a signal of the runtime cuts off a function call"
            )

    def _watch_stops(self) -> None:
        """Gives the selected target the stop hook that passes a runtime's signals."""
        from mixbt.adapters.lldb.stop_hooks import StopHooks

        target = self.debugger.GetSelectedTarget()
        hooks = self.stop_hooks(target)
        if hooks is not None and not self._has_new_hook and not hooks.left_to_lldb:
            return
        if hooks is None:
            hooks = StopHooks(self.debugger)
            self._stop_hooks.append((target, hooks))
        self._has_new_hook = False
        hooks.take_over(self._hook_additions)
        self._watch_calls()
        for number in hooks.left_to_lldb:
            self.plugin.say_once(
                f"mixbt: stop hook {number} keeps the runtime's own signals from passing, as its options are "
                "not known. Delete it, and add it again with -o or -P."
            )


class StopHook:
    """LLDB calls it once for each thread that has stopped for a reason."""

    def __init__(self, _target: lldb.SBTarget, _arguments: lldb.SBStructuredData, _names: object) -> None:
        self._stop: tuple[int, int] | None = None
        self._passes = False

    def handle_stop(self, context: lldb.SBExecutionContext, stream: lldb.SBStream) -> bool:
        """Returns whether the process is to stay stopped."""
        process, watcher = context.GetProcess(), watcher_of(context.GetTarget().GetDebugger())
        watcher.occasion.breakpoints_are_over(process)
        if watcher.is_my_turn:
            return True
        stop = host.stop_of(process)
        if stop != self._stop:
            self._stop, self._passes = stop, watcher.guarded(lambda: watcher.on_stop(process, stream))
        # The other threads decide whether a thread with one of the runtime's signals stays stopped.
        if self._passes or watcher.is_passing(context.GetThread()):
            return False
        hooks = watcher.stop_hooks(context.GetTarget())
        with watcher.occasion.hooks_of(context.GetThread()):
            return hooks is None or hooks.run(context, stream, watcher.names)


def _arguments(command: str, words: list[str]) -> list[str]:
    """LLDB passes the command's name first, as one word or several."""
    if words[0] == command:
        return words[1:]
    return (words[0].split() if len(words) == 1 else words)[len(command.split()) :]


def loaded_plugin() -> Plugin:
    """The plugin of the debugger that runs a script, or else of the first one, for `mixbt.current()`."""
    running = WATCHERS.get(lldb.debugger.GetID()) if lldb.debugger else None
    return (running or next(iter(WATCHERS.values()))).plugin


def load(debugger: lldb.SBDebugger, names: dict[str, object]) -> None:
    """LLDB finds classes by their full names, starting from `names`."""
    names["mixbt"] = sys.modules["mixbt"]
    if debugger.GetID() not in WATCHERS:
        WATCHERS[debugger.GetID()] = Watcher(debugger, names)
        watcher_of(debugger).start()
