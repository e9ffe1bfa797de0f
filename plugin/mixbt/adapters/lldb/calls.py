"""Function calls in expressions, during which a runtime may raise its own signals.

LLDB runs no stop hook in a call, and abandons the call at any signal, which breaks the runtime. Passing
all such signals would let a real fault kill the process. So LLDB is told to leave the call where the signal
has stopped it. The plugin then resumes it, or abandons it as LLDB would have.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.overrides import answer
from mixbt.adapters.lldb.release import lldb_release
from mixbt.model.arch import WORD

_CALL = re.compile(r"[\w)\]>]\s*\(")
_OWN_CHOICE = re.compile(r"\s(-[uigtpjr]|--(unwind|ignore|debug|timeout|top|allow|repl))")
_UNWIND = "target.process.unwind-on-error-in-expressions"
_IGNORE_BREAKPOINTS = "target.process.ignore-breakpoints-in-expressions"
_LEFT = re.compile(r"The process has been left at the point where it was interrupted.*")
_RETURNED = "The process has been returned to the state before expression evaluation."
_ADDED = re.compile(r"\*\(void \*\*\)0x\w+ = \$__lldb_arg; ")
_MAX_RESULT = 4096
_READ_WRITE = lldb.ePermissionsReadable | lldb.ePermissionsWritable
_STATE_CHANGED = lldb.SBProcess.eBroadcastBitStateChanged
_ALL_EVENTS = 0x3F
_NEVER_RUN = "expression --debug --language c -- ((void (*)(void))0)()"


def split_command(line: str) -> tuple[str, str]:
    """Returns the name and options of a command that takes an expression, and the expression."""
    found = re.fullmatch(r"(\S+\s+(?:-\S.*?\s)?--\s|\S+)(.*)", line, re.DOTALL)
    assert found is not None
    return found[1].rstrip(), found[2].strip()


def may_call(expression: str) -> bool:
    return _CALL.search(expression) is not None


def needs_care(debugger: lldb.SBDebugger, line: str) -> bool:
    """Whether the command may call a function, and the user has not said what is to happen if that stops."""
    options, expression = split_command(line)
    if not may_call(expression) or _OWN_CHOICE.search(options):
        return False
    settings = (host.run(debugger, f"settings show {name}") or "" for name in (_UNWIND, _IGNORE_BREAKPOINTS))
    return all("true" in each for each in settings)


class Call:
    """One command that evaluates an expression."""

    def __init__(self, thread: lldb.SBThread, line: str) -> None:
        self.has_run = False
        self.was_stopped = False
        """Whether a signal came, so that LLDB has lost the selection and the thread's reason to stop."""
        self._thread = thread
        self._process = thread.GetProcess()
        self._debugger = self._process.GetTarget().GetDebugger()
        self._options, self._expression = split_command(line)
        self._outer_calls = _open_calls(thread)
        self._result = b""

    def run(self, at_own_signal: Callable[[], bool]) -> lldb.SBCommandReturnObject | None:
        """Returns the outcome, unless the call was resumed: then `resumed_outcome` has it."""
        host.spare_other_signals(self._thread)
        slot = self._process.AllocateMemory(WORD, _READ_WRITE, lldb.SBError())
        if slot == lldb.LLDB_INVALID_ADDRESS:
            return None
        # LLDB does not fetch the result of a resumed call. The argument of its wrapper function leads to it.
        expression = f"*(void **){slot:#x} = $__lldb_arg; {self._expression}"
        with _stops_withheld(self._process):
            try:
                result = self._start(expression)
                self.was_stopped = self._is_open()
                if self.was_stopped and at_own_signal():
                    return self._resume(slot, at_own_signal)
                return result
            finally:
                host.spare_other_signals(self._thread)
                if self._is_open():
                    _abandon(self._thread)
                    host.spare_other_signals(self._thread)
                self._process.DeallocateMemory(slot)

    def resumed_outcome(self) -> lldb.SBCommandReturnObject:
        """The result, printed as the command would have. The frame of the call must be selected again."""
        return self._fetch_result(self._thread.GetSelectedFrame().EvaluateExpression)

    def finish(self, result: lldb.SBCommandReturnObject) -> None:
        """Shows the outcome as that of the user's own command."""
        answer(self._debugger, result.GetOutput() or "", error_text(result))

    def _execute(self, expression: str) -> lldb.SBCommandReturnObject:
        return host.execute(self._debugger, f"{self._options} {expression}")

    def _void_outcome(self) -> lldb.SBCommandReturnObject:
        return lldb.SBCommandReturnObject()

    def _fetch_result(
        self, evaluate: Callable[[str, lldb.SBExpressionOptions], lldb.SBValue]
    ) -> lldb.SBCommandReturnObject:
        options = lldb.SBExpressionOptions()
        options.SetSuppressPersistentResult(True)
        pointer = f"(__typeof__({self._expression}) *)"
        null = evaluate(f"{pointer}0", options)
        kind, error = null.GetType().GetPointeeType(), lldb.SBError()
        if kind.GetCanonicalType().GetBasicType() == lldb.eBasicTypeVoid:
            return self._void_outcome()
        if not 0 < kind.GetByteSize() <= len(self._result):
            return _failure(
                "mixbt: the expression has run, but a signal of the runtime made LLDB lose its value"
            )
        copy = self._process.AllocateMemory(kind.GetByteSize(), _READ_WRITE, error)
        self._process.WriteMemory(copy, self._result[: kind.GetByteSize()], error)
        # LLDB prints the type as it is spelled here. The last spelling always compiles.
        for cast in (f"({kind.GetName()} *)", f"(struct {kind.GetName()} *)", pointer):
            result = self._execute(f"*{cast}{copy:#x}")
            if result.Succeeded():
                break
        return result

    def _start(self, expression: str) -> lldb.SBCommandReturnObject:
        stop = self._process.GetStopID(True)
        unwinds = "true" in (host.run(self._debugger, f"settings show {_UNWIND}") or "")
        host.run(self._debugger, f"settings set {_UNWIND} false")
        try:
            return self._execute(expression)
        finally:
            host.run(self._debugger, f"settings set {_UNWIND} {str(unwinds).lower()}")
            self.has_run = self._process.GetStopID(True) != stop

    def _is_open(self) -> bool:
        return _open_calls(self._thread) > self._outer_calls

    def _resume(self, slot: int, at_own_signal: Callable[[], bool]) -> lldb.SBCommandReturnObject | None:
        """Runs until the call ends, or something else than the runtime's signals stops it."""
        process, error = self._process, lldb.SBError()
        with _undisturbed(process.GetTarget()):
            self._thread.StepUsingScriptedThreadPlan(f"{__name__}.{AllThreadsRun.__name__}", False)
            while process.Continue().Success() and self._is_open() and at_own_signal():
                pass
        if not host.is_stopped(process):
            return _failure("mixbt: the process has ended during the call")
        if self._is_open():
            reason = self._thread.GetStopDescription(_MAX_RESULT) or "another thread has stopped"
            return _failure(f"Execution was interrupted, reason: {reason}.\n{_RETURNED}")
        # The wrapper's argument is a structure, which starts with the address of the result.
        address = process.ReadPointerFromMemory(process.ReadPointerFromMemory(slot, error), error)
        self._result = process.ReadMemory(address, _MAX_RESULT, error) or b""
        return None


def error_text(result: lldb.SBCommandReturnObject) -> str:
    """The error of a Call, as LLDB would have put it."""
    return _LEFT.sub(_RETURNED, _ADDED.sub("", result.GetError() or ""))


class AllThreadsRun:
    """A thread plan that only lets the other threads run: the callee may be waiting for one of them."""

    def __init__(self, plan: lldb.SBThreadPlan, *_others: object) -> None:
        plan.SetStopOthers(False)

    def explains_stop(self, _event: lldb.SBEvent) -> bool:
        return False

    def should_stop(self, _event: lldb.SBEvent) -> bool:
        return False

    def should_step(self) -> int:
        """LLDB 19 and later read the answer as a state, and step unless it is one."""
        return int(lldb.eStateRunning) if lldb_release() >= 19 else False

    def is_stale(self) -> bool:
        return False

    def stop_description(self, stream: lldb.SBStream) -> None:
        stream.Print("function call")


def _open_calls(thread: lldb.SBThread) -> int:
    process = thread.GetProcess()
    if not host.is_stopped(process):
        return 0
    plans = host.run(process.GetTarget().GetDebugger(), f"thread plan list -i {thread.GetIndexID()}") or ""
    return re.split(r"Completed plan|Discarded plan", plans)[0].count("Thread plan to call")


def _failure(message: str) -> lldb.SBCommandReturnObject:
    result = lldb.SBCommandReturnObject()
    result.SetError(message)
    return result


@contextmanager
def _undisturbed(target: lldb.SBTarget) -> Iterator[None]:
    """As in any call, no breakpoint stops the process. Resuming returns only once it has stopped."""
    debugger = target.GetDebugger()
    points = [each for each in (*target.breakpoint_iter(), *target.watchpoint_iter()) if each.IsEnabled()]
    was_async = debugger.GetAsync()
    debugger.SetAsync(False)
    for point in points:
        point.SetEnabled(False)
    try:
        yield
    finally:
        for point in points:
            point.SetEnabled(True)
        debugger.SetAsync(was_async)


def _abandon(thread: lldb.SBThread) -> None:
    """Unwinding leaves the signal to be delivered at the next resume. Setting up a second call clears it."""
    process = thread.GetProcess()
    thread.UnwindInnermostExpression()
    process.SetSelectedThread(thread)
    calls = _open_calls(thread)
    context = lldb.SBExecutionContext(thread.GetFrameAtIndex(0))
    interpreter = process.GetTarget().GetDebugger().GetCommandInterpreter()
    interpreter.HandleCommand(_NEVER_RUN, context, lldb.SBCommandReturnObject())
    if _open_calls(thread) > calls:
        thread.UnwindInnermostExpression()


@contextmanager
def _stops_withheld(process: lldb.SBProcess) -> Iterator[None]:
    """LLDB would announce the stop at the signal. The end of the process is still announced."""
    broadcaster, lldbs = process.GetBroadcaster(), process.GetTarget().GetDebugger().GetListener()
    ours = lldb.SBListener("mixbt")
    broadcaster.AddListener(ours, _STATE_CHANGED)
    # The first removal ends its part as the primary listener, which gets every event.
    broadcaster.RemoveListener(lldbs, _STATE_CHANGED)
    broadcaster.RemoveListener(lldbs, _STATE_CHANGED)
    broadcaster.AddListener(lldbs, _ALL_EVENTS & ~_STATE_CHANGED)
    try:
        yield
    finally:
        broadcaster.AddListener(lldbs, _STATE_CHANGED)
        # Taking a stop from a listener makes LLDB act on it again.
        while process.GetState() == lldb.eStateExited and ours.GetNextEvent(event := lldb.SBEvent()):
            if lldb.SBProcess.GetStateFromEvent(event) == lldb.eStateExited:
                lldbs.AddEvent(event)
        broadcaster.RemoveListener(ours)
