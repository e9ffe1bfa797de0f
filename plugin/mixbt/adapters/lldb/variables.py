"""`p`, `expression` and `frame variable` in a frame that LLDB has not found itself.

LLDB would look names up in a C frame, or among the globals, and it knows no managed value. So what names a
variable of the frame is either evaluated here, whole, or refused.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import lldb

from mixbt.adapters.lldb import host, sums
from mixbt.adapters.lldb.calls import split_command
from mixbt.adapters.lldb.overrides import answer, refuse
from mixbt.adapters.lldb.stack import Row
from mixbt.adapters.lldb.view import View
from mixbt.api import jni
from mixbt.api.arithmetic import for_format, managed_paths, with_numbers
from mixbt.api.expressions import Scope
from mixbt.api.paths import NAME, QUOTED, parse, path_at
from mixbt.languages.views import plain
from mixbt.model.errors import TargetError
from mixbt.model.values import Variable
from mixbt.render.values import format_value, format_variable, read_variables

REGISTER = re.compile(
    r"\$(pc|sp|fp|lr|ra|flags|arg\d|[re]?(?:[a-d]x|[sd]i|[sbi]p)|[rxw]\d+[dwb]?|[xyz]mm\d+)\b"
)
NO_REGISTERS = "this frame has no registers; select a C frame"

_FORMAT = re.compile(r"\s(-[fG]|--format|--gdb-format)")
_NO_ARGUMENTS, _NO_LOCALS = {"-a", "--no-args"}, {"-l", "--no-locals"}


def expression(view: View, row: Row, line: str, *, is_new_frame: bool) -> bool:
    """Returns False for an expression that has nothing to do with the frame, which is left to LLDB.

    A frame that has been made since the command began is not the one that LLDB would use.
    """
    debugger = view.target.GetDebugger()
    options, text = split_command(line)
    scope = _scope(view, row)
    if row.managed is not None:
        try:
            paths = managed_paths(scope, text)
            if text in scope.variables or [path.text for _, path in paths] == [text]:
                return _print(view, scope, text, options)
            if paths:
                return _compute(view, row, options, with_numbers(scope, text))
        except TargetError as error:
            return refuse(debugger, str(error))
    if text == "$pc" and row.pc and row.own is None:
        return _print_with_lldb(debugger, options, f"(void *){row.pc:#x}")
    if _refuses_native_names(view, row, text):
        return True
    if _needs_top(row, text) or (is_new_frame and text):
        return _evaluate(view, row, options, text)
    return False


def _compute(view: View, row: Row, options: str, text: str) -> bool:
    return _refuses_native_names(view, row, text) or _evaluate(view, row, options, sums.checked(text))


def _needs_top(row: Row, text: str) -> bool:
    return row.own is None and row.hop == 0 and REGISTER.search(text) is not None


def _evaluate(view: View, row: Row, options: str, text: str) -> bool:
    """Has LLDB evaluate an expression that has no managed name. Returns True."""
    debugger, command = view.target.GetDebugger(), f"{options} {text}"
    if _needs_top(row, text):
        view.use_own_frames()
    thread = view.process.GetSelectedThread()
    frame = thread.GetFrameAtIndex(0) if _needs_top(row, text) else thread.GetSelectedFrame()
    view.before_expression()
    result = host.execute_in(frame, command)
    if problem := sums.problem_in(result.GetError() or ""):
        return refuse(debugger, problem)
    answer(debugger, result.GetOutput() or "", result.GetError() or "")
    return True


def _refuses_native_names(view: View, row: Row, text: str) -> bool:
    """Whether the expression has been refused, since LLDB would take a part of it from another frame."""
    debugger, code = view.target.GetDebugger(), re.sub(QUOTED, "", text)
    if row.own is None and row.hop and REGISTER.search(code):
        return refuse(debugger, NO_REGISTERS)
    # LLDB finds the variable of a provided frame, and then fails without a word.
    hidden = _scope(view, row).variables if host.HAS_PROVIDERS else ()
    for name in re.findall(rf"(?<![\w>])::\s*({NAME})", code):
        if name in hidden:
            return refuse(debugger, f"a variable of this frame hides the global `{name}`; select a C frame")
    lldbs_frame = view.process.GetSelectedThread().GetSelectedFrame()
    in_c_frame = {each.GetName() for each in lldbs_frame.GetVariables(True, True, False, True)}
    for name in re.findall(rf"(?<![\w$.])(?<!->){NAME}", code):
        if name in in_c_frame or name == "this":
            return refuse(debugger, str(_scope(view, row).unknown(parse(name))))
    path = path_at(text, 0)
    if row.managed is not None and path and path.text == text and isinstance(path.root, str):
        is_native = (
            view.target.FindFirstGlobalVariable(path.root) or view.target.FindSymbols(path.root).GetSize()
        )
        if not is_native and path.root not in ("true", "false", "nullptr"):
            # A class alone, or a wrong name.
            return _print(view, _scope(view, row), text, "")
    return False


def jni_handle(view: View, thread: lldb.SBThread, line: str) -> bool:
    """Prints a C variable that is a JNI handle, with what it refers to. Returns False for anything else."""
    options, text = split_command(line)
    if _FORMAT.search(options) or not re.fullmatch(r"\w+((\.|->)\w+|\[\d+\])*", text):
        return False
    value = thread.GetSelectedFrame().GetValueForVariablePath(text)
    kind = value.GetType()
    while kind.IsTypedefType() and kind.GetName().removeprefix("const ") not in jni.TYPE_NAMES:
        kind = kind.GetTypedefedType()
    if value.GetError().Fail() or not (kind.IsTypedefType() and kind.IsPointerType()):
        return False
    name = kind.GetName().removeprefix("const ")
    referent = jni.referent(view.session.runtimes, name, value.GetValueAsUnsigned())
    if referent is None:
        return False
    shown = format_value(referent, view.settings().limits)
    answer(view.target.GetDebugger(), f"({value.GetTypeName()}) {value.GetValue()} {shown}\n")
    return True


def frame_variable(view: View, row: Row, words: list[str]) -> bool:
    """Carries out `frame variable`. Returns True."""
    debugger = view.target.GetDebugger()
    options = {word for word in words if word.startswith("-")}
    if unknown := options - _NO_ARGUMENTS - _NO_LOCALS:
        return refuse(debugger, f"`frame variable {min(unknown)}` does not work in this frame")
    paths = [word for word in words if word not in options]
    for path in paths:
        _print(view, _scope(view, row), path, "")
    if not paths and row.managed is not None:
        arguments = () if options & _NO_ARGUMENTS else read_variables(row.managed.arguments)
        local = () if options & _NO_LOCALS else read_variables(row.managed.local_variables)
        _show(view, [*arguments, *local])
    return True


def _scope(view: View, row: Row) -> Scope:
    return Scope(view.session.runtimes, row.managed)


def _print(view: View, scope: Scope, path: str, options: str) -> bool:
    debugger = view.target.GetDebugger()
    try:
        value = scope.evaluate(path)
    except TargetError as error:
        return refuse(debugger, str(error))
    if not _FORMAT.search(options):
        _show(view, [Variable(path, value)], whole=True)
        return True
    value = plain(value)
    if not isinstance(value, int) or isinstance(value, bool):
        return refuse(debugger, "a format applies only to a managed integer")
    return _print_with_lldb(debugger, options, for_format(value, path))


def _show(view: View, variables: Sequence[Variable], *, whole: bool = False) -> None:
    limits = view.settings().limits._replace(width=None) if whole else view.settings().limits
    answer(view.target.GetDebugger(), "".join(f"{format_variable(each, limits)}\n" for each in variables))


def _print_with_lldb(debugger: lldb.SBDebugger, options: str, literal: str) -> bool:
    result = host.execute(debugger, f"{options} {literal}")
    answer(debugger, result.GetOutput() or "", result.GetError() or "")
    return True
