"""The working plugin, put together when a runtime appears or a command is used."""

from __future__ import annotations

from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

import lldb

from mixbt.adapters.common.faults import explain
from mixbt.adapters.common.notices import Notices, passing_notice
from mixbt.adapters.lldb import backtrace, breakpoints, calls, conditions, host, signals, stepping, trees
from mixbt.adapters.lldb.event_thread import read_ahead
from mixbt.adapters.lldb.overrides import answer, refuse
from mixbt.adapters.lldb.source import check_interrupt
from mixbt.adapters.lldb.user_commands import PASS_SIGNALS
from mixbt.adapters.lldb.view import View
from mixbt.commands.catalogue import Command
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.render.text import diagnostic, warning
from mixbt.render.values import Limits
from mixbt.walk.session import Session

if TYPE_CHECKING:
    from mixbt.adapters.lldb.batch import Batch
    from mixbt.adapters.lldb.startup import Watcher

_EDITOR_DEPTH = 1000
"""An editor asks for frames without a command, so each thread is walked at the stop, this far."""
_THREADS_AFTER_A_STEP = 50
"""With more than these, an editor gets only the stepped thread mixed, so that stepping stays quick."""
_CUT_OFF = (
    "mixbt: a signal that is not the runtime's own has interrupted a call that was running managed code. "
    "If LLDB abandons the call, the runtime may abort later."
)


class Plugin:
    """The plugin in one LLDB, and the context in which commands run."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._debugger = watcher.debugger
        self._enabled = True
        self._pass_signals = True
        self._views: dict[int, View] = {}
        self._notices = Notices(lambda line: host.write(self._debugger.GetErrorFile(), line + "\n"))
        self.say_once = self._notices.say_once
        self._has_passed = False
        self.passing: set[int] = set()
        """The threads that have stopped, this time, for one of the runtime's own signals."""
        self._result: lldb.SBCommandReturnObject | None = None
        self._has_reserve = False
        self.passing_in_call = calls.Passing()
        if not host.IS_COMMAND_LINE:
            trees.register(self._debugger)

    def bt(self, thread: lldb.SBThread, line: str, result: lldb.SBCommandReturnObject) -> bool:
        if not self._enabled:
            return False
        view = self._view(thread.GetProcess())
        shown = backtrace.bt(view, thread, line, result)
        self._say_problems(view)
        return shown

    def before_showing(self, process: lldb.SBProcess, command: str, words: list[str]) -> bool:
        """True if the command has been carried out."""
        from mixbt.adapters.lldb import selection, variables

        if not self._enabled:
            return False
        view, thread = self._view(process), process.GetSelectedThread()
        view.refresh()
        if command == "thread backtrace":
            request = backtrace.parse_request(thread, " ".join(words))
            view.prepare(request.threads, request.depth, request.threads)
            self._say_notes(view, request)
        elif command == "frame select":
            return selection.before_select(view, thread, words)
        elif command.startswith("script"):
            if view.can_provide:
                view.prepare(list(process), _EDITOR_DEPTH, process)
        elif selection.before_use(view, thread, command, words):
            return True
        elif command in host.EXPRESSIONS:
            if variables.jni_handle(view, thread, words[0]):
                return True
            view.before_expression()
        return False

    def before_showing_in_breakpoint(self, process: lldb.SBProcess, command: str, words: list[str]) -> bool:
        """As `before_showing`, but leaves all that is native to LLDB."""
        thread = process.GetSelectedThread()
        frame = thread.GetSelectedFrame()
        if command == "frame select":
            is_ours = host.HAS_PROVIDERS
        else:
            is_ours = command.startswith(("thread backtrace", "script")) or host.is_generated(frame)
        if is_ours:
            return self.before_showing(process, command, words)
        if self._enabled and command in host.EXPRESSIONS:
            self._view(process).before_expression()
        return False

    def on_stop_in_call(self, process: lldb.SBProcess) -> None:
        """Runs on LLDB's own thread, while the one that has made the call waits."""
        stopping = calls.stopping_signals(process) if self._enabled and self._pass_signals else None
        if not stopping:
            return
        view = self._view(process)
        view.refresh_memory()
        try:
            others = self.passing_in_call.begin(view, stopping, self._watcher.configured_signals)
            if any(calls.is_under_managed_code(view, tid) for tid in others):
                host.write(self._debugger.GetErrorFile(), _CUT_OFF + "\n")
        finally:
            # LLDB may put the thread's registers back, and count no stop for that.
            view.forget_memory()

    def list_threads(self, process: lldb.SBProcess) -> bool:
        """True if `thread list` has been carried out."""
        from mixbt.adapters.lldb import thread_names

        if not self._enabled:
            return False
        view = self._view(process)
        view.refresh_memory()
        return thread_names.list_threads(view.session, process)

    def before_breakpoint(self, process: lldb.SBProcess, words: list[str]) -> bool:
        """True if the command has been carried out."""
        import shlex

        from mixbt.adapters.lldb import selection

        if not self._enabled:
            return False
        view = self._view(process)
        view.refresh()
        if breakpoints.names_managed_code(view.session, process, words):
            result = host.execute(self._debugger, f"breakpoint set {shlex.join(words)}")
            answer(self._debugger, result.GetOutput() or "", result.GetError() or "")
            self._explain_breakpoints(view)
            return True
        if not breakpoints.is_by_address(words):
            return False
        thread = process.GetSelectedThread()
        if view.selected_number(thread) == 0:
            # LLDB would tie the address to a symbol of ours, which goes at the next stop.
            view.withdraw()
            return False
        return selection.before_use(view, thread, "breakpoint set", words)

    def before_changing(self, process: lldb.SBProcess, command: str) -> bool:
        """True if the command is refused."""
        view = self._view(process)
        if self._refuses(view, command):
            return True
        view.state_changed(moves_frames=command.startswith(("thread", "register")))
        return False

    def before_resuming(self, process: lldb.SBProcess, command: str) -> bool:
        """True if the command is refused."""
        if not self._enabled:
            return False
        view = self._view(process)
        if view.is_applied and not view.is_current:
            view.withdraw()
        if self._refuses(view, command):
            return True
        self._prepare_conditions(view)
        view.use_own_frames()
        return False

    def on_stop(self, process: lldb.SBProcess, stream: lldb.SBStream | None) -> bool:
        """True if the process is to go on."""
        self.passing = set()
        if not self._enabled:
            return False
        view = self._view(process)
        view.refresh_memory()
        passes = stream is not None and self._passes_signals(view, stream)
        self._explain_breakpoints(view, walk=not passes)
        self._prepare_conditions(view)
        if passes:
            read_ahead(process)
            return True
        # On the command line this may be the event thread, which must not wait for itself.
        if host.IS_COMMAND_LINE and view.is_provided:
            return False
        thread = _stopped_thread(process, self.passing)
        stepped = thread.GetStopReason() == lldb.eStopReasonPlanComplete
        if not host.IS_COMMAND_LINE:
            threads = (
                [thread] if stepped and process.GetNumThreads() > _THREADS_AFTER_A_STEP else list(process)
            )
            view.prepare(threads, _EDITOR_DEPTH, threads)
            self._say_notes(view, backtrace.Request([thread], range(_EDITOR_DEPTH), True))
        elif host.is_in_generated_code(thread):
            view.prepare([thread], backtrace.MIN_DEPTH, ())
        return False

    def forget(self, target: lldb.SBTarget) -> None:
        for key, view in list(self._views.items()):
            if view.target == target or not view.target.IsValid():
                del self._views[key]
                view.withdraw()

    def interrupted(self) -> None:
        for view in self._views.values():
            view.session.start_over()

    def complain(self, error: Exception) -> None:
        self.say_once(explain(error))

    def run(self, command: Command, line: str, result: lldb.SBCommandReturnObject) -> None:
        from mixbt.commands import dispatch

        self._result = result
        try:
            if command is PASS_SIGNALS:
                if line.strip() not in ("on", "off"):
                    raise dispatch.UsageError(command.help.partition("\n")[2])
                self._pass_signals = line.strip() == "on"
            else:
                for output in dispatch.run_line(command, line, self):
                    check_interrupt(self._debugger)
                    result.Print(output + "\n")
            result.SetStatus(lldb.eReturnStatusSuccessFinishResult)
        except dispatch.UsageError as error:
            result.SetError(f"mixbt: {error}")
        except Exception as error:
            result.SetError(explain(error))
        finally:
            self._result = None

    @property
    def enabled(self) -> bool:
        return self._enabled

    @enabled.setter
    def enabled(self, enabled: bool) -> None:
        self._enabled = enabled
        for view in self._views.values():
            view.withdraw()
        process = self._debugger.GetSelectedTarget().GetProcess()
        if not host.IS_COMMAND_LINE:
            self._watcher.on_stop(process, None)

    @property
    def session(self) -> Session:
        return self._selected_view().session

    @property
    def limits(self) -> Limits:
        return self._selected_view().settings().limits

    @property
    def colour(self) -> bool:
        from mixbt.render.colours import terminal_takes_colour

        return host.IS_COMMAND_LINE and self._debugger.GetUseColor() and terminal_takes_colour()

    def selected_tid(self) -> int:
        return int(self._selected_view().process.GetSelectedThread().GetThreadID())

    def selected_frame(self) -> ManagedFrame | None:
        view = self._selected_view()
        thread = view.process.GetSelectedThread()
        if self._enabled:
            view.prepare([thread], backtrace.MIN_DEPTH, ())
        stack = view.stack(thread)
        return stack.rows[view.selected_number(thread)].managed if stack else None

    def address(self, expression: str) -> int:
        view = self._selected_view()
        thread = view.process.GetSelectedThread()
        stack = view.stack(thread)
        if expression == "$pc" and stack is not None and (pc := stack.rows[view.selected_number(thread)].pc):
            return pc
        try:
            return int(expression, 0)
        except ValueError:
            options = lldb.SBExpressionOptions()
        # No code runs in the target.
        options.SetAllowJIT(False)
        value = view.target.EvaluateExpression(f"(unsigned long)({expression})", options)
        if value.GetError().Fail():
            functions = view.target.FindFunctions(expression)
            if not functions.GetSize():
                raise TargetError(f"`{expression}` is not an address")
            return int(functions[0].GetSymbol().GetStartAddress().GetLoadAddress(view.target))
        return int(value.GetValueAsUnsigned())

    def warn(self, message: str) -> None:
        if self._result is not None:
            self._result.AppendWarning(diagnostic(message))

    def _view(self, process: lldb.SBProcess) -> View:
        key = process.GetUniqueID()
        if key not in self._views or self._views[key].loads.has_run_exec():
            self.forget(process.GetTarget())
            self._views[key] = View(process, self._watcher.command_thread)
            self._views[key].session.target.on_resume(trees.forget)
            self._notices.forget()
            self._has_passed = self._has_reserve = False
        return self._views[key]

    def _selected_view(self) -> View:
        process = self._debugger.GetSelectedTarget().GetProcess()
        if not host.is_stopped(process):
            running = process.GetState() in (lldb.eStateRunning, lldb.eStateStepping)
            raise TargetError("the process is running" if running else "there is no process or core")
        view = self._view(process)
        view.refresh()
        return view

    def _refuses(self, view: View, command: str) -> bool:
        reason = stepping.refusal(view, command) if self._enabled else None
        return reason is not None and refuse(self._debugger, reason)

    def _prepare_conditions(self, view: View) -> None:
        if self._has_reserve or not conditions.are_in_use(view.target):
            return
        if self._can_pass(view) and view.session.runtimes:
            self._has_reserve = conditions.reserve_memory(view.process)

    def _explain_breakpoints(self, view: View, *, walk: bool = True) -> None:
        for line in breakpoints.explanations(view.session, view.process, walk=walk):
            self.say_once(line)

    def _can_pass(self, view: View) -> bool:
        return self._pass_signals and view.session.target.live

    def _passes_signals(self, view: View, stream: lldb.SBStream) -> bool:
        if not self._can_pass(view):
            return False
        stops = signals.sort_stops(view, self._watcher.configured_signals)
        self.passing = set(stops.passing)
        if stops.passing and not self._has_passed:
            self._has_passed = True
            name = next(iter(stops.passing.values()))
            stream.Print(passing_notice(name, f"{PASS_SIGNALS.name} off") + "\n")
        if stops.passing and stops.others and view.process.GetSelectedThread() not in stops.others:
            # LLDB keeps the selected thread if it has a reason to stop, and else takes the first that has.
            view.process.SetSelectedThread(stops.others[0])
        if stops.passing and stops.others:
            host.spare_other_signals(stops.others[0])
            if self._batch is not None:
                self._batch.signal_waits(view.process, stops.others)
        return stops.is_routine

    @cached_property
    def _batch(self) -> Batch | None:
        from mixbt.adapters.lldb import batch

        return batch.Batch(self._debugger) if batch.can_help() else None

    def _say_problems(self, view: View) -> None:
        for problem in view.session.problems():
            self.say_once(warning(problem))

    def _say_notes(self, view: View, request: backtrace.Request) -> None:
        """A frame list has no place for them."""
        self._say_problems(view)
        after = "after frame #{}" if host.HAS_PROVIDERS else "after frame #{} of `bt`"
        for thread in request.threads:
            stack = view.stack(thread)
            for number, notes in stack.notes.items() if stack else ():
                for note in notes if number <= request.numbers.stop else ():
                    place = after.format(number - 1) if number else "before frame #0"
                    line = diagnostic(f"thread #{thread.GetIndexID()}, {place}: {note}")
                    host.write(self._debugger.GetErrorFile(), line + "\n")


def _stopped_thread(process: lldb.SBProcess, passing: set[int]) -> lldb.SBThread:
    """LLDB selects it only after the stop hooks have run."""
    selected = process.GetSelectedThread()
    stopped = (each for each in chain([selected], process) if each.GetStopReason() > lldb.eStopReasonNone)
    return next((thread for thread in stopped if thread.GetThreadID() not in passing), selected)
