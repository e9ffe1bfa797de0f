"""`p`, `expression` and `frame variable` in a frame that LLDB has not found itself.

LLDB would look names up in a C frame, or among the globals, and it knows no managed value. So what names a
variable of the frame is either evaluated here, whole, or refused.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.calls import split_command
from mixbt.adapters.lldb.overrides import answer, refuse
from mixbt.adapters.lldb.stack import Row
from mixbt.adapters.lldb.view import View
from mixbt.model.errors import TargetError
from mixbt.model.values import Array, Object, Value, Variable
from mixbt.render.text import printable
from mixbt.render.values import children, format_variable, read_variables

REGISTER = re.compile(
    r"\$(pc|sp|fp|lr|ra|flags|arg\d|[re]?(?:[a-d]x|[sd]i|[sbi]p)|[rxw]\d+[dwb]?|[xyz]mm\d+)\b"
)
NO_REGISTERS = "this frame has no registers; select a C frame"

_NAME = r"[^\W\d][\w$]*"
_STEP = re.compile(rf"\.({_NAME})|\[(\d+)\]")
_PATH = re.compile(rf"({_NAME})((?:{_STEP.pattern})*)")
_QUOTED = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_FORMAT = re.compile(r"\s(-[fG]|--format|--gdb-format)")
_NO_ARGUMENTS, _NO_LOCALS = {"-a", "--no-args"}, {"-l", "--no-locals"}
_FORMS = "a variable, followed by any .field and [index]"


def expression(view: View, row: Row, line: str) -> bool:
    """Returns False for an expression that has nothing to do with the frame, which is left to LLDB."""
    debugger = view.target.GetDebugger()
    options, text = split_command(line)
    scope = _scope(row)
    path = _PATH.fullmatch(text)
    if text in scope or (path and path[1] in scope):
        return _print(view, scope, text, options)
    if text == "$pc" and row.pc and row.own is None:
        return _print_with_lldb(debugger, options, f"(void *){row.pc:#x}")
    code = _QUOTED.sub("", text)
    if row.own is None and REGISTER.search(code):
        return refuse(debugger, NO_REGISTERS)
    lldbs_frame = view.process.GetSelectedThread().GetSelectedFrame()
    in_c_frame = {each.GetName() for each in lldbs_frame.GetVariables(True, True, False, True)}
    for name in re.findall(rf"(?<![\w$.])(?<!->){_NAME}", code):
        if name in scope:
            return refuse(debugger, f"`{name}` is managed, so the expression can only be {_FORMS}")
        if name in in_c_frame or name == "this":
            return refuse(debugger, f"no variable named `{name}` is known in this frame")
    return False


def frame_variable(view: View, row: Row, words: list[str]) -> bool:
    """Carries out `frame variable`. Returns True."""
    debugger = view.target.GetDebugger()
    options = {word for word in words if word.startswith("-")}
    if unknown := options - _NO_ARGUMENTS - _NO_LOCALS:
        return refuse(debugger, f"`frame variable {min(unknown)}` does not work in this frame")
    paths = [word for word in words if word not in options]
    for path in paths:
        _print(view, _scope(row), path, "")
    if not paths and row.managed is not None:
        arguments = () if options & _NO_ARGUMENTS else read_variables(row.managed.arguments)
        local = () if options & _NO_LOCALS else read_variables(row.managed.local_variables)
        _show(view, [*arguments, *local])
    return True


def _scope(row: Row) -> dict[str, Value]:
    """The frame's variables, and the fields of `this` that they do not hide."""
    if row.managed is None:
        return {}
    own = dict([*read_variables(row.managed.arguments), *read_variables(row.managed.local_variables)])
    this = own.get("this")
    return (dict(children(this, 0)) if isinstance(this, Object) else {}) | own


def _print(view: View, scope: dict[str, Value], path: str, options: str) -> bool:
    debugger = view.target.GetDebugger()
    try:
        value = _follow(scope, path)
    except TargetError as error:
        return refuse(debugger, str(error))
    if not _FORMAT.search(options):
        _show(view, [Variable(path, value)])
        return True
    if type(value) is not int:
        return refuse(debugger, "a format applies only to a managed integer")
    return _print_with_lldb(debugger, options, f"{value}L")


def _follow(scope: dict[str, Value], path: str) -> Value:
    if path in scope:
        return scope[path]
    found = _PATH.fullmatch(path)
    if found is None:
        raise TargetError(f"`{printable(path)}` is not {_FORMS}")
    if found[1] not in scope:
        raise TargetError(f"no variable named `{found[1]}` is known in this frame")
    value, reached = scope[found[1]], found[1]
    for step in _STEP.finditer(found[2]):
        field, index = step.groups()
        fields = dict(children(value, 0)) if isinstance(value, Object) else {}
        if field in fields:
            value = fields[field]
        elif index and isinstance(value, Array) and int(index) < value.length:
            value = value.element(int(index))
        else:
            raise TargetError(f"`{reached}` has no `{step[0]}` that can be read")
        reached += step[0]
    return value


def _show(view: View, variables: Sequence[Variable]) -> None:
    limits = view.settings().limits
    answer(view.target.GetDebugger(), "".join(f"{format_variable(each, limits)}\n" for each in variables))


def _print_with_lldb(debugger: lldb.SBDebugger, options: str, literal: str) -> bool:
    result = host.execute(debugger, f"{options} {literal}")
    answer(debugger, result.GetOutput() or "", result.GetError() or "")
    return True
