"""Function calls that Python code makes with `EvaluateExpression`. They get the care that `p` gets."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

import lldb

from mixbt.adapters.lldb import calls, host
from mixbt.adapters.lldb.watchers import WATCHERS

Evaluate = Callable[[str, lldb.SBExpressionOptions], lldb.SBValue]

_CUT_OFF = "mixbt: LLDB has cut off a script's call at a signal. If managed code ran, the runtime may abort."
_DYNAMIC = {"run-target": lldb.eDynamicCanRunTarget, "no-run-target": lldb.eDynamicDontRunTarget}


class ScriptCall(calls.Call):
    """One call of `EvaluateExpression`."""

    def __init__(
        self, thread: lldb.SBThread, text: str, evaluate: Evaluate, options: lldb.SBExpressionOptions
    ) -> None:
        super().__init__(thread, f"expression -- {text}")
        self.value: lldb.SBValue | None = None
        """None until the call has run."""
        self._evaluate = evaluate
        self._choices = options

    def resumed_outcome(self) -> lldb.SBCommandReturnObject:
        return self._fetch_result(self._evaluate)

    def finish(self, result: lldb.SBCommandReturnObject) -> None:
        if self.was_stopped and not result.Succeeded() and result.GetError():
            # Only an expression can make a value that holds an error.
            message = " ".join(calls.error_text(result).removeprefix("error: ").split())
            self.value = self._evaluate(f"#error {message}", self._choices)

    def _execute(self, expression: str) -> lldb.SBCommandReturnObject:
        self._choices.SetUnwindOnError(False)
        try:
            self.value = self._evaluate(expression, self._choices)
        finally:
            self._choices.SetUnwindOnError(True)
        result = lldb.SBCommandReturnObject()
        result.SetStatus(lldb.eReturnStatusSuccessFinishResult)
        if self.value.GetError().Fail():
            result.SetError(self.value.GetError().GetCString() or "no value")
        return result

    def _is_open(self) -> bool:
        """A call that the script lets a breakpoint stop stays there, and is the user's from then on."""
        at_breakpoint = self._thread.GetStopReason() in (
            lldb.eStopReasonBreakpoint,
            lldb.eStopReasonWatchpoint,
        )
        return super()._is_open() and (self._choices.GetIgnoreBreakpoints() or not at_breakpoint)

    def _void_outcome(self) -> lldb.SBCommandReturnObject:
        self._execute("(void)0")
        return lldb.SBCommandReturnObject()


def install() -> None:
    """Wraps the methods, once."""
    for owner in (lldb.SBFrame, lldb.SBTarget):
        if not hasattr(owner.EvaluateExpression, "__wrapped__"):
            owner.EvaluateExpression = _wrapped(owner.EvaluateExpression)


def _wrapped(original: Callable[..., lldb.SBValue]) -> Callable[..., lldb.SBValue]:
    @functools.wraps(original)
    def evaluate(owner: Any, *arguments: Any) -> lldb.SBValue:
        text = arguments[0] if arguments else None
        if not isinstance(text, str) or not calls.may_call(text):
            return original(owner, *arguments)
        is_frame = isinstance(owner, lldb.SBFrame)
        thread = owner.GetThread() if is_frame else owner.GetProcess().GetSelectedThread()
        process = thread.GetProcess()
        watcher = WATCHERS.get(process.GetTarget().GetDebugger().GetID()) if thread.IsValid() else None
        if watcher is None or watcher.is_my_turn or not watcher.has_runtime(process):
            return original(owner, *arguments)
        options = _options(process.GetTarget(), arguments[1:])
        if options is not None and threading.get_ident() == watcher.command_thread and not _is_in_callback():
            call = ScriptCall(thread, text, functools.partial(original, owner), options)
            is_done = watcher.guarded(lambda: watcher.plugin.call_for_script(thread, call))
            if is_done and call.value is not None:
                return call.value
        value = original(owner, *arguments)
        error = value.GetError().GetCString() or ""
        if "interrupted" in error and "signal SIG" in error and "has been returned" in error:
            watcher.plugin.say_once(_CUT_OFF)
        return value

    return evaluate


def _options(target: lldb.SBTarget, given: tuple[Any, ...]) -> lldb.SBExpressionOptions | None:
    """The options of the call.

    None if the script has said what is to happen when the call stops or takes long.
    """
    options = lldb.SBExpressionOptions()
    if not given:
        setting = host.run(target.GetDebugger(), "settings show target.prefer-dynamic-value") or ""
        options.SetFetchDynamicValue(_DYNAMIC.get(setting.rpartition("=")[2].strip(), lldb.eNoDynamicValues))
        options.SetIgnoreBreakpoints(True)
        return options
    chosen = given[0]
    if len(given) > 1 or not isinstance(chosen, lldb.SBExpressionOptions):
        return None
    is_plain = chosen.GetUnwindOnError() and chosen.GetAllowJIT()
    has_timeout = chosen.GetTimeoutInMicroSeconds() not in (0, options.GetTimeoutInMicroSeconds())
    return chosen if is_plain and not has_timeout and not chosen.GetTopLevel() else None


def _is_in_callback() -> bool:
    """Whether LLDB is still deciding about a stop. It would take a resumed call for a running process."""
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
    if frame.f_code.co_name in ("handle_stop", "should_stop", "explains_stop"):
        return True
    arguments = map(frame.f_locals.get, frame.f_code.co_varnames[: frame.f_code.co_argcount])
    return any(isinstance(each, (lldb.SBBreakpointLocation, lldb.SBWatchpoint)) for each in arguments)
