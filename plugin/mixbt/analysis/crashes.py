"""Fatal signals, stack overflows and exceptions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from mixbt.analysis.survey import Finding, Survey
from mixbt.api.frames import Frame
from mixbt.api.threads import Thread
from mixbt.model.causes import STACK_OVERFLOW, Cause, Failure, Fault
from mixbt.model.frames import NATIVE, STUB
from mixbt.model.signals import signal_name
from mixbt.render.causes import cause_json, cause_lines, failure_title, function_and_place, signal_text
from mixbt.render.folding import LONGEST_PERIOD, repeats
from mixbt.render.origins import Origins
from mixbt.render.text import quoted

_EXAMINED_FRAMES = 8 * LONGEST_PERIOD
_LISTED_REPEATING = 12
_SIGABRT = 6


def find(survey: Survey) -> Iterator[Finding]:
    survey.looked_for.append("fatal signals, stack overflows, and unhandled or pending exceptions")
    for thread in survey.threads:
        fault = thread.fault(ask_debugger=True)
        failure, causes = thread.failure(fault)
        is_overflow = failure is not None and failure.kind == STACK_OVERFLOW
        # The abort that follows from an exception is no crash of its own.
        if fault and (failure is None or is_overflow or fault.signal.number != _SIGABRT):
            message = survey.process.abort_message() if fault.signal.number == _SIGABRT else None
            yield _crash(thread, fault, is_overflow or fault.is_overflow, message)
        if failure and not is_overflow:
            yield _exception(thread, failure, causes)


def _in_thread(thread: Thread) -> str:
    return f"in thread {thread.tid}" + (f" {quoted(thread.name)}" if thread.name else "")


def _crash(thread: Thread, fault: Fault, is_overflow: bool, message: str | None) -> Finding:
    frames = list(islice(thread.frames(), _EXAMINED_FRAMES))
    taker = next(
        (at for at, frame in enumerate(frames) if (frame.pc, frame.sp) == (fault.pc, fault.sp)), None
    )
    details = _places(frames[taker or 0 :], is_sent=fault.signal.sender is not None)
    if taker is None:
        details = [f"at {fault.pc:#x}, which is in no known function", *details]
    if message:
        details.append(f"The C library said: {message}")
    if is_overflow:
        details += _repeating(frames[taker or 0 :])
    if fault.later_signal == _SIGABRT != fault.signal.number:
        details.append("Its handler then aborted, so the last signal is SIGABRT.")
    elif fault.later_signal not in (None, fault.signal.number):
        details.append(f"Its handler then took {signal_name(fault.later_signal or 0)}.")
    title = "Stack overflow" if is_overflow else "Crash"
    address = None if fault.signal.address is None else hex(fault.signal.address)
    return Finding(
        "stack-overflow" if is_overflow else "crash",
        f"{title}: {signal_text(fault.signal)}, {_in_thread(thread)}.",
        [thread.tid],
        details,
        [thread],
        {"signal": fault.signal.number, "code": fault.signal.code, "address": address, "frame": taker},
    )


def _places(frames: Sequence[Frame], *, is_sent: bool) -> list[str]:
    """The first frame, its caller if it is in the C library or nowhere, and the nearest managed one."""
    if not frames:
        return []
    named = [frames[0]]
    origins = Origins(frame.site.module for frame in frames)
    is_nowhere = not (frames[0].site.function or frames[0].site.module)
    if is_nowhere:
        named += [frame for frame in frames[1:2] if frame.kind != STUB]
    elif origins.is_c_library(frames[0].site):
        callers = (frame for frame in frames if not origins.is_c_library(frame.site) and frame.kind != STUB)
        named += islice(callers, 1)
    if named[-1].runtime == NATIVE or named[-1].kind == STUB:
        managed = [frame for frame in frames if frame.runtime != NATIVE and frame.kind != STUB]
        # A Java native method has no line, so its caller says more.
        named += [frame for frame in managed[:2] if frame.line][:1] or managed[:1]
    line = "in " + ", called from ".join(function_and_place(frame.site, frame.pc) for frame in named)
    return [f"{line}, where it was when the signal came" if is_sent and len(named) == 1 else line]


def _repeating(frames: Sequence[Frame]) -> list[str]:
    repeat = next(repeats([(frame.site.function, frame.pc) for frame in frames]), None)
    if repeat is None:
        return ["No frames repeat near the top of the stack."]
    cycle = frames[repeat.start : repeat.start + repeat.period]
    lines = ["This frame repeats:" if repeat.period == 1 else f"These {repeat.period} frames repeat:"]
    lines += [f"  {function_and_place(frame.site, frame.pc)}" for frame in cycle[:_LISTED_REPEATING]]
    return (
        [*lines, f"  ... and {len(cycle) - _LISTED_REPEATING} more"] if cycle[_LISTED_REPEATING:] else lines
    )


def _exception(thread: Thread, failure: Failure, causes: Sequence[Cause]) -> Finding:
    title = failure_title(failure, causes)
    details = list(cause_lines(causes))
    if not (causes and causes[0].frames) or failure.message:
        managed = [frame for frame in islice(thread.frames(), _EXAMINED_FRAMES) if frame.runtime != NATIVE]
        details[:0] = [f"in {function_and_place(frame.site)}" for frame in managed if frame.line][:1]
    fields = {"message": failure.message, "causes": [cause_json(cause) for cause in causes]}
    return Finding("exception", f"{title}, {_in_thread(thread)}.", [thread.tid], details, [thread], fields)
