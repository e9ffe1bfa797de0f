"""`frame select`, `up`, `down`, `frame info` and `frame variable` with the numbers that `bt` shows.

With a frame provider LLDB carries them out. Without, we do, and LLDB selects the nearest inner frame it has.
"""

from __future__ import annotations

import re

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.backtrace import MIN_DEPTH
from mixbt.adapters.lldb.lines import Lines
from mixbt.adapters.lldb.stack import Row, Stack
from mixbt.adapters.lldb.view import View
from mixbt.render.text import diagnostic
from mixbt.render.values import format_variable, read_variables

_TARGET = re.compile(r"(?:(?P<relative>-r|--relative)[ =]*)?(?P<number>-?\d+)|")
_SOURCE_CONTEXT = 3


def before_select(view: View, thread: lldb.SBThread, words: list[str]) -> bool:
    """True if the command has been carried out."""
    number = _wanted_number(words, view.selected_number(thread)) or 0
    view.prepare([thread], (max(number, 0) // MIN_DEPTH + 1) * 2 * MIN_DEPTH, [thread])
    stack = view.stack(thread)
    if stack is not None and 0 <= number < len(stack.rows):
        _explain_refused_source(view, stack.rows[number])
    return not host.HAS_PROVIDERS and stack is not None and _select(view, thread, stack, words)


def before_use(view: View, thread: lldb.SBThread, command: str, words: list[str]) -> bool:
    """For the commands that use the selected frame. True if one has been carried out."""
    # An expression has run: LLDB has lost the selection, and has already chosen this command's frame.
    is_lost = view.stack(thread) is None and view.has_chosen(thread)
    if is_lost or (view.is_applied and not host.HAS_PROVIDERS):
        view.prepare([thread], MIN_DEPTH, [thread])
    stack, number = view.stack(thread), view.selected_number(thread)
    if command == "dwim-print":
        view.keep_selection()
    if stack is None or (view.provides(thread) and not is_lost):
        return False
    if command == "frame info":
        is_own = not is_lost and number == thread.GetSelectedFrame().GetFrameID()
        return not is_own and _describe(view, stack, number)
    return _variables(view, stack.rows[number], words, command == "dwim-print")


def _wanted_number(words: list[str], selected: int) -> int | None:
    """The frame that the arguments of `frame select` name."""
    found = _TARGET.fullmatch(" ".join(words))
    if found is None:
        return None
    number = int(found["number"] or selected)
    return selected + number if found["relative"] else number


def _select(view: View, thread: lldb.SBThread, stack: Stack, words: list[str]) -> bool:
    debugger, selected = view.target.GetDebugger(), view.selected_number(thread)
    number = _wanted_number(words, selected)
    if number is None:
        return False
    problem = None
    if words and words[0].startswith("-"):
        problem = f"Already at the {'top' if number > selected else 'bottom'} of the stack."
        number = min(max(number, 0), len(stack.rows) - 1)
        problem = problem if number == selected else None
    elif number >= len(stack.rows):
        problem = f"Frame index ({number}) out of range."
    if problem:
        host.write(debugger.GetErrorFile(), f"error: {problem}\n")
        return True
    view.select(thread, stack, number)
    row = stack.rows[number]
    host.write(
        debugger.GetOutputFile(), f"{Lines(view.settings().limits).frame(number, row)}\n{_source(view, row)}"
    )
    return True


def _describe(view: View, stack: Stack, number: int) -> bool:
    line = Lines(view.settings().limits).frame(number, stack.rows[number])
    host.write(view.target.GetDebugger().GetOutputFile(), line + "\n")
    return True


def _variables(view: View, row: Row, words: list[str], is_expression: bool) -> bool:
    """An expression that is not just a variable's name is left to LLDB."""
    if row.own is not None:
        return False
    debugger, names = view.target.GetDebugger(), [word for word in words if not word.startswith("-")]
    found = []
    if row.managed is not None:
        found = [*read_variables(row.managed.arguments), *read_variables(row.managed.local_variables)]
    limits = view.settings().limits
    shown = [variable for variable in found if not names or variable.name in names]
    if is_expression and (len(names) != 1 or not shown):
        return False
    host.write(debugger.GetOutputFile(), "".join(f"{format_variable(each, limits)}\n" for each in shown))
    for name in sorted(set(names) - {variable.name for variable in shown}):
        host.write(debugger.GetErrorFile(), f"error: no variable named '{name}' found in this frame\n")
    return True


def _explain_refused_source(view: View, row: Row) -> None:
    if row.site is not None and (refusal := view.settings().source_refusal(row.site)):
        host.write(view.target.GetDebugger().GetErrorFile(), diagnostic(refusal) + "\n")


def _source(view: View, row: Row) -> str:
    """Showing it also tells `source list` where to go on."""
    if row.site is None:
        entry = row.own.GetLineEntry()  # type: ignore[union-attr]
        file, line = entry.GetFileSpec(), entry.GetLine()
    else:
        file, line = lldb.SBFileSpec(view.settings().source_file(row.site), False), row.site.line
    stream = lldb.SBStream()
    if file.IsValid() and line:
        manager = view.target.GetSourceManager()
        manager.DisplaySourceLinesWithLineNumbers(file, line, _SOURCE_CONTEXT, _SOURCE_CONTEXT, "->", stream)
    return stream.GetData() or ""
