"""Takes the place of GDB's `backtrace` once a runtime is loaded.

Through a frame filter GDB prints less of a C frame than it does by itself. So GDB's own code, which stays
within reach as `info stack`, prints each run of C frames, and only the frames between them are ours.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import NamedTuple

import gdb

from mixbt.adapters.gdb.claims import Claim
from mixbt.adapters.gdb.frame_filter import FrameFilter
from mixbt.adapters.gdb.frame_symbols import FrameSymbols
from mixbt.adapters.gdb.hooks import Hooks
from mixbt.adapters.gdb.host import IS_MI
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import NOTICES, for_gdb, write_line
from mixbt.adapters.gdb.quiet_commands import ask, run, select_frame, setting
from mixbt.adapters.gdb.spliced_text import managed_lines, native_texts, without_false_alarm
from mixbt.adapters.gdb.tags import untagged
from mixbt.adapters.gdb.trail import Trail
from mixbt.adapters.gdb.values import print_limits
from mixbt.model.arch import WORD
from mixbt.render.frames import numbered
from mixbt.render.text import diagnostic, warning

_OWN = "info stack"
_OPTION = re.compile(
    r"\s*(?P<valued>-(?:e|fra)[a-z-]*\s+[a-z-]+)|\s*(?P<switch>-[pr][a-z-]*(?:\s+(?:on|off|yes|no|0|1)\b)?)"
    r"|\s*(?P<flag>-(?:fu|n|h)[a-z-]*|--|(?:f(?:ul?l?)?|no?(?:-[a-z]*)?|h(?:id?e?)?)(?=\s|$))"
)
_MAX_RUN = 4096
_WALK_BUDGET = 2_000_000
"""GDB walks from the top to print each run. Past so many steps in all, the filter prints the rest at once."""
_FILTER_STEP_COST = 5


class _Request(NamedTuple):
    options: list[str]
    extent: str
    """The expression for the number of frames, if there is one."""

    def has(self, option: str) -> bool:
        """Whether a flag was given, in any abbreviation."""
        return any(word.strip("-") and option.startswith(word.lstrip("-")) for word in self.options)


def _parse(line: str) -> _Request:
    options, position = [], 0
    while found := _OPTION.match(line, position):
        options.append(found[0].strip())
        position = found.end()
    return _Request(options, line[position:].strip())


class _Run(NamedTuple):
    """Frames in a row that one printer prints."""

    is_native: bool
    frames: list[tuple[gdb.Frame, Claim | None]]


class Backtrace(gdb.Command):
    def __init__(
        self, inferiors: Inferiors, frame_filter: FrameFilter, symbols: FrameSymbols, hooks: Hooks
    ) -> None:
        self.__doc__ = re.sub(r"\Abacktrace.*\n", "", ask("help backtrace"))
        super().__init__("backtrace", gdb.COMMAND_STACK)
        self._inferiors = inferiors
        self._filter = frame_filter
        self._symbols = symbols
        self._hooks = hooks

    def complete(self, text: str, word: str | None) -> list[str] | int:
        typed = text.rpartition(" ")[2]
        if not typed.startswith("-"):
            return gdb.COMPLETE_EXPRESSION
        options = re.findall(r"^  (-[a-z-]+)", self.__doc__ or "", re.MULTILINE)
        return [name[len(typed) - len(word or "") :] for name in options if name.startswith(typed)]

    def invoke(self, argument: str, from_tty: bool) -> None:
        try:
            self._print(argument, from_tty)
        except KeyboardInterrupt:
            self._inferiors.interrupted()
            raise
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None

    def _print(self, argument: str, from_tty: bool) -> None:
        self._hooks.end_failed_commands()
        request, thread = _parse(argument), gdb.selected_thread()
        if thread is None or not thread.is_stopped():
            # GDB says why there is no stack.
            ask(f"{_OWN} {argument}")
            return
        if not self._inferiors.active:
            run(f"{_OWN} {argument}", from_tty)
            return
        self._symbols.give_back()
        self._inferiors.catch_up()
        if request.has("no-filters"):
            self._symbols.withdraw()
            run(f"{_OWN} {argument}", from_tty)
            self._inferiors.guarded(self._symbols.provide)
        elif self._filter.enabled and self._filter.is_alone() and not re.match("-[a-z]", request.extent):
            with ExitStack() as settings:
                for option in request.options:
                    if name := _backtrace_setting(option):
                        settings.enter_context(setting(name, option.partition(" ")[2] or "on"))
                self._print_mixed(request, from_tty)
        else:
            run(f"{_OWN} {argument}", from_tty)
        self._inferiors.guarded(self._report_problems)

    def _report_problems(self) -> None:
        """A backtrace is where a user looks for the reason why frames or names are missing."""
        for problem in self._inferiors.selected().session.problems():
            NOTICES.say_once(warning(problem))

    def _print_mixed(self, request: _Request, from_tty: bool) -> None:
        count = int(gdb.parse_and_eval(request.extent)) if request.extent else None
        options = " ".join(request.options)
        trail = self._inferiors.trail()
        assert trail is not None
        plain = _is_plain(request) and self._inferiors.selected().registers.arch.pointer_size == WORD
        is_whole = count is None and not gdb.parameter("backtrace limit")
        # Text that we collect is not wrapped.
        if plain and is_whole and not gdb.parameter("width") and (text := _whole_text(request, trail)):
            gdb.write(text)
            return
        budget, last = _WALK_BUDGET, None
        for each in _runs(_frames(count), trail):
            first, last = each.frames[0][0], each.frames[-1][0]
            levels = range(first.level(), last.level() + 1)
            if budget < 0:
                rest = range(levels.start, count if count is not None and count >= 0 else 1 << 62)
                with self._filter.only(rest):
                    run(f"{_OWN} {options}")
                return
            needs_caller = each.is_native and not _is_counted(levels.start) and _needs_caller(last)
            # The filter would leave out constant locals and source lines.
            is_detailed = bool(request.options) or gdb.parameter("print frame-info") != "auto"
            if needs_caller and is_detailed and _print_cut_out(each, request, trail):
                budget -= levels.stop * _FILTER_STEP_COST
            elif each.is_native and (not needs_caller or (is_detailed and last.type() != gdb.INLINE_FRAME)):
                budget -= levels.stop
                _print_native(each, options)
            elif plain and all(claim and claim.managed for _, claim in each.frames):
                _print_managed(each, full=request.has("full"))
            else:
                budget -= levels.stop * _FILTER_STEP_COST
                with self._filter.only(levels):
                    run(f"{_OWN} {options}")
        if from_tty and count is not None and count >= 0 and (last is None or last.older() is not None):
            write_line("(More stack frames follow...)")


def _backtrace_setting(option: str) -> str | None:
    """The setting for which an option stands, if it moves the end of the stack."""
    word = option.partition(" ")[0]
    names = (
        name
        for name in ("past-main", "past-entry")
        if len(word) > len("-past-") and f"-{name}".startswith(word)
    )
    return next((f"backtrace {name}" for name in names), None)


def _is_plain(request: _Request) -> bool:
    """Whether GDB would print a managed frame just as we spell it, with no colours."""
    defaults = {
        "output-radix": 10,
        "print address": True,
        "print frame-arguments": "scalars",
        "print frame-info": "auto",
    }
    return (
        not (gdb.parameter("style enabled") and os.isatty(1))
        and gdb.parameter("filename-display") != "absolute"
        and not any(" " in option for option in request.options)
        and all(gdb.parameter(name) == value for name, value in defaults.items())
    )


def _frames(count: int | None) -> Iterator[gdb.Frame]:
    """The innermost so many, or with a negative count the outermost."""
    frame: gdb.Frame | None = gdb.newest_frame()
    if count is not None and count < 0:
        while frame is not None and (older := frame.older()) is not None:
            frame = older
        for _ in range(-count - 1):
            if frame is None or not frame.level():
                break
            frame = frame.newer()
        count = None
    while frame is not None and (count is None or frame.level() < count):
        yield frame
        frame = frame.older()


def _runs(frames: Iterator[gdb.Frame], trail: Trail) -> Iterator[_Run]:
    current = _Run(True, [])
    inlined: list[tuple[gdb.Frame, Claim | None]] = []
    for frame in frames:
        claim = trail.claims.get(frame.level())
        if claim is None:
            inlined.append((frame, None))
            continue
        is_native = trail.is_plain_native(claim)
        is_broken = bool(inlined and claim.managed)
        if current.frames and (
            is_native != current.is_native or is_broken or len(current.frames) >= _MAX_RUN
        ):
            yield current
            current = _Run(is_native, [])
        if not current.frames:
            current = _Run(is_native, [])
        # What is inlined in an interpreter's loop comes again with the loop, after the managed frames.
        current.frames.extend([] if is_broken else inlined)
        current.frames.append((frame, claim))
        inlined = []
        if claim.note and is_native:
            yield current
            current = _Run(True, [])
    if current.frames:
        yield current
    if inlined:
        yield _Run(True, inlined)


def _is_counted(first: int) -> bool:
    """Whether a plain count selects the run that starts here. Under MI, GDB would add that more follow."""
    return not first and not IS_MI


def _needs_caller(frame: gdb.Frame) -> bool:
    """Whether a run of C frames suffers from a limit that hides all frames beyond this one.

    GDB finds some arguments of optimised code in the debug information of the caller, which may be an
    interpreter's loop. It aborts if it looks for the caller of an inlined function beyond the limit.
    """
    caller = frame.older()
    return frame.type() == gdb.INLINE_FRAME or (caller is not None and caller.function() is not None)


def _print_native(each: _Run, options: str) -> None:
    def command(first: int, last: int) -> str:
        if _is_counted(first):
            return f"{_OWN} -no-filters {options} {last + 1}"
        return f"with backtrace limit {last + 1} -- {_OWN} -no-filters {options} -{last + 1 - first}"

    first = each.frames[0][0].level()
    frame, claim = each.frames[-1]
    if claim is not None and claim.frame_id is not None and frame.older() is None:
        gdb.write(without_false_alarm(ask(command(first, frame.level()))))
    else:
        run(command(first, frame.level()))
    if claim is not None and claim.note:
        write_line(diagnostic(claim.note))


def _print_managed(each: _Run, *, full: bool) -> None:
    frames = [(untagged(frame.pc()), claim) for frame, claim in each.frames if claim]
    lines = managed_lines(each.frames[0][0].level(), frames, print_limits(), full=full)
    gdb.write(for_gdb("\n".join(lines)) + "\n")


def _print_cut_out(each: _Run, request: _Request, trail: Trail) -> bool:
    """Prints a run of C frames with no limit on the stack, and no colours. Tells whether it could."""
    frame, claim = each.frames[-1]
    if any(map(trail.has_lost_file, trail.claims.values())):
        return False
    stop = frame.level() + 1
    texts = native_texts(f"{_OWN} -no-filters {' '.join(request.options)} {stop}", range(stop))
    if texts is None:
        return False
    gdb.write("".join(numbered(level, texts[level]) for level in range(each.frames[0][0].level(), stop)))
    if claim is not None and claim.note:
        write_line(diagnostic(claim.note))
    return True


def _whole_text(request: _Request, trail: Trail) -> str | None:
    """A whole plain backtrace, for which GDB builds one frame for each run of managed ones.

    None if the stack is long, or has a frame that needs the filter.
    """
    selected, folds = gdb.selected_frame().level(), {}
    try:
        with trail.folding(_MAX_RUN) as folds:
            frames = list(islice(_frames(None), _MAX_RUN))
            claims = [trail.claims.get(level) for level in range(len(frames))]
            if len(frames) == _MAX_RUN or not all(
                claim is None or claim.managed or trail.is_plain_native(claim) for claim in claims
            ):
                return None
            texts = native_texts(f"{_OWN} -no-filters {' '.join(request.options)}", range(len(frames)))
            runs = list(_runs(iter(frames), trail))
            return None if texts is None else _splice(runs, texts, folds, full=request.has("full"))
    finally:
        if folds:
            gdb.invalidate_cached_frames()
            if selected:
                select_frame(selected)


def _splice(runs: list[_Run], texts: dict[int, str], folds: dict[int, list[Claim]], *, full: bool) -> str:
    limits, pieces, shift = print_limits(), [], 0
    for each in runs:
        for frame, claim in each.frames:
            level = frame.level()
            if claim is not None and claim.managed is not None:
                claims = folds.get(level, [claim])
                pcs = [untagged(frame.pc()), *(callee.caller_pc for callee in claims)]
                lines = managed_lines(level + shift, zip(pcs, claims), limits, full=full)
                pieces.append(for_gdb("\n".join(lines)) + "\n")
                shift += len(claims) - 1
                continue
            is_ours = claim is not None and claim.frame_id is not None
            pieces.append(
                numbered(level + shift, without_false_alarm(texts[level]) if is_ours else texts[level])
            )
            if claim is not None and claim.note:
                pieces.append(for_gdb(diagnostic(claim.note)) + "\n")
    return "".join(pieces)
