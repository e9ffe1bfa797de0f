"""`frame select`, `up`, `down`, `frame info` and `frame variable` with the numbers that `bt` shows.

With a frame provider LLDB carries them out. Without, we do, and LLDB selects the nearest inner frame it has.
"""

from __future__ import annotations

import re
import shlex

import lldb

from mixbt.adapters.lldb import host, variables
from mixbt.adapters.lldb.backtrace import MIN_DEPTH
from mixbt.adapters.lldb.lines import Lines
from mixbt.adapters.lldb.overrides import answer, refuse
from mixbt.adapters.lldb.stack import Row, Stack
from mixbt.adapters.lldb.view import View
from mixbt.model.frames import Site
from mixbt.render.text import diagnostic

_TARGET = re.compile(r"(?:(?P<relative>-r|--relative)[ =]*)?(?P<number>-?\d+)|")
_SOURCE_CONTEXT = 3
_INSTRUCTIONS = 8
_PLACE_TO_DISASSEMBLE = re.compile(r"(?<!\S)(-[asn]|--(address|start|name))")


def before_select(view: View, thread: lldb.SBThread, words: list[str]) -> bool:
    """True if the command has been carried out."""
    number = _wanted_number(words, view.selected_number(thread)) or 0
    view.has_listed = True
    view.prepare([thread], (max(number, 0) // MIN_DEPTH + 1) * 2 * MIN_DEPTH, [thread])
    stack = view.stack(thread)
    if stack is not None and 0 <= number < len(stack.rows):
        _explain_refused_source(view, stack.rows[number])
    return not host.HAS_PROVIDERS and stack is not None and _select(view, thread, stack, words)


def before_use(view: View, thread: lldb.SBThread, command: str, words: list[str]) -> bool:
    """Prepares for the commands that use the selected frame. True if one has been carried out."""
    # An expression has run: LLDB has lost the selection, and has already chosen this command's frame.
    is_new = view.stack(thread) is None
    is_lost = is_new and view.has_chosen(thread)
    if is_lost or (view.is_applied and not host.HAS_PROVIDERS) or view.has_managed_top(thread):
        view.prepare([thread], MIN_DEPTH, [thread] if is_lost else ())
    stack, number = view.stack(thread), view.selected_number(thread)
    if command in host.EXPRESSIONS:
        view.keep_selection()
    if stack is None:
        return False
    row, lldb_has_it = stack.rows[number], view.provides(thread) and not is_lost
    if command == "frame info":
        is_own = not is_lost and row.own is not None and number == thread.GetSelectedFrame().GetFrameID()
        return not lldb_has_it and not is_own and _describe(view, stack, number)
    if row.site is None:
        return False
    if command == "source list":
        is_first, view.has_listed = not view.has_listed, True
        return is_first and not words and number == 0 and row.own is None and _list(view, row.site, row)
    if command in host.EXPRESSIONS:
        return variables.expression(view, row, words[0], is_new_frame=is_new)
    if command == "frame variable":
        return variables.frame_variable(view, row, words)
    return _use_registers(view, row, command, words)


def _list(view: View, site: Site, row: Row) -> bool:
    """Starts a listing at an interpreted frame 0. LLDB would go on with the interpreter's own source."""
    _explain_refused_source(view, row)
    source = _source(view, site)
    if not source:
        return refuse(view.target.GetDebugger(), "the source of this frame was not found")
    answer(view.target.GetDebugger(), source)
    return True


def _use_registers(view: View, row: Row, command: str, words: list[str]) -> bool:
    """LLDB would take the registers of another frame, and the extent of a symbol that we have made up."""
    debugger, text = view.target.GetDebugger(), " ".join(words)
    if command == "disassemble" and row.pc and not _PLACE_TO_DISASSEMBLE.search(text):
        count = re.search(r"(?:-c|--count)[ =]*(\d+)", text)
        result = host.execute(
            debugger, f"disassemble -s {row.pc:#x} -c {count[1] if count else _INSTRUCTIONS}"
        )
    elif row.own is not None:
        return False
    elif row.hop == 0 and (command.startswith("register") or variables.REGISTER.search(text)):
        result = view.execute_at_top(f"{command} {shlex.join(words)}")
    elif row.pc and set(variables.REGISTER.findall(text)) == {"pc"}:
        arguments = shlex.join(word.replace("$pc", f"{row.pc:#x}") for word in words)
        result = host.execute(debugger, f"{command} {arguments}")
    elif command.startswith("register") or variables.REGISTER.search(text):
        return refuse(debugger, variables.NO_REGISTERS)
    else:
        return False
    answer(debugger, result.GetOutput() or "", result.GetError() or "")
    return True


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
        answer(debugger, error=f"error: {problem}\n")
        return True
    view.select(thread, stack, number)
    row = stack.rows[number]
    if row.site is None:
        shown = host.run(debugger, f"frame select {row.own_index}") or ""
        answer(debugger, shown.replace(f"#{row.own_index}", f"#{number}", 1))
    else:
        answer(
            debugger,
            f"{Lines(view.settings().limits, view.target).frame(number, row)}\n{_source(view, row.site)}",
        )
    return True


def _describe(view: View, stack: Stack, number: int) -> bool:
    line = Lines(view.settings().limits, view.target).frame(number, stack.rows[number])
    answer(view.target.GetDebugger(), line + "\n")
    return True


def _explain_refused_source(view: View, row: Row) -> None:
    if row.site is not None and (refusal := view.settings().source_refusal(row.site)):
        host.write(view.target.GetDebugger().GetErrorFile(), diagnostic(refusal) + "\n")


def _source(view: View, site: Site) -> str:
    """Showing it also tells `source list` where to go on."""
    file, line = lldb.SBFileSpec(view.settings().source_file(site), False), site.line
    stream = lldb.SBStream()
    if file.IsValid() and line:
        manager = view.target.GetSourceManager()
        manager.DisplaySourceLinesWithLineNumbers(file, line, _SOURCE_CONTEXT, _SOURCE_CONTEXT, "->", stream)
    return stream.GetData() or ""
