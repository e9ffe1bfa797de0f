"""`frame select`, `up`, `down`, `frame info` and `frame variable` in an LLDB that has no frame providers.

They take the numbers that `bt` shows. Where LLDB has no such frame, it is told of the nearest inner one.
"""

import re

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.lines import Lines
from mixbt.adapters.lldb.stack import Row, Stack
from mixbt.adapters.lldb.view import View
from mixbt.commands.render_values import format_variable, read_variables

_TARGET = re.compile(r"(?:(?P<relative>-r|--relative)[ =]*)?(?P<number>-?\d+)|")
_SOURCE_CONTEXT = 3


def wanted_number(words: list[str], selected: int) -> int | None:
    """The frame that the arguments of `frame select` name."""
    found = _TARGET.fullmatch(" ".join(words))
    if found is None:
        return None
    number = int(found["number"] or selected)
    return selected + number if found["relative"] else number


def select(view: View, thread: lldb.SBThread, stack: Stack, words: list[str]) -> bool:
    debugger, selected = view.target.GetDebugger(), view.selected_number(thread)
    number = wanted_number(words, selected)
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


def describe(view: View, stack: Stack, number: int) -> bool:
    line = Lines(view.settings().limits).frame(number, stack.rows[number])
    host.write(view.target.GetDebugger().GetOutputFile(), line + "\n")
    return True


def variables(view: View, row: Row, words: list[str], is_expression: bool) -> bool:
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
