"""Turns an expression with managed paths into one that GDB can evaluate."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import gdb

from mixbt.adapters.common.faults import explain
from mixbt.adapters.gdb.frame_symbols import FrameSymbols
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import for_gdb
from mixbt.adapters.gdb.tags import untagged
from mixbt.model.values import Array, Enum, Literal, Object, String

if TYPE_CHECKING:
    from mixbt.api.expressions import Scope
    from mixbt.api.paths import Path

_COMPARISON = re.compile(r"[=!]=")
_KEYWORD = re.compile(r"\b(?:null|true|false)\b")
"""GDB would look for a C symbol of that name, and may find one."""
_RULED = re.compile(r"[/%]|(?:[<>]|[=!]=).*(?:[<>]|[=!]=)")
"""What may mean something else in a script than in C."""
_PC = re.compile(r'("(?:[^"\\]|\\.)*")|\$(?:pc|rip)\b')
"""The register, or else a string, in which its name is only text."""
_TRUE_PC, _VALUE = "_mixbt_pc", "_mixbt_value"


class Expressions:
    def __init__(self, inferiors: Inferiors, symbols: FrameSymbols) -> None:
        self._inferiors = inferiors
        self._symbols = symbols

    def rewritten(self, expression: str, *, has_format: bool = False) -> str:
        """The expression with values in the place of its paths. In a C frame it stays as it is."""
        try:
            return self._rewritten(expression, has_format)
        except Exception as error:
            raise gdb.GdbError(for_gdb(explain(error))) from None

    def scope(self) -> Scope | None:
        """The scope in which expressions are evaluated. None unless a managed frame is selected."""
        thread = gdb.selected_thread()
        if not self._inferiors.active or thread is None or not thread.is_stopped():
            return None
        self._inferiors.catch_up()
        managed = self._inferiors.selected_managed()
        if managed is None:
            return None
        from mixbt.api.expressions import Scope

        return Scope(self._inferiors.selected().session.runtimes, managed)

    def _rewritten(self, expression: str, has_format: bool) -> str:
        scope = self._inferiors.guarded(self.scope)
        if scope is None or not expression:
            return expression
        # A frame with no symbol of ours has the variables of the C function that runs it.
        known = _names_in_selected_frame() if self._inferiors.guarded(self._symbols.provide) else set()
        if self._symbols.is_tagged():
            frame = gdb.selected_frame()
            true_pc = gdb.Value(untagged(frame.pc())).cast(frame.read_register("pc").type)
            gdb.set_convenience_variable(_TRUE_PC, true_pc)
            expression = _PC.sub(lambda found: found[1] or f"${_TRUE_PC}", expression)
        from mixbt.api.arithmetic import for_format, managed_paths, with_numbers

        paths = [path for _, path in managed_paths(scope, expression)] or _unknown_to_gdb(expression)
        if [path.text for path in paths] == [expression]:
            if has_format:
                return for_format(scope.follow(paths[0]), expression)
            if expression in scope.variables and expression in known:
                return expression
            gdb.set_convenience_variable(_VALUE, self._inferiors.printer.result(scope.follow(paths[0])))
            return f"${_VALUE}"
        if all(path.text in known and _has_true_symbol(scope, path.text) for path in paths):
            references = [
                path
                for path in paths
                if isinstance(scope.variables[path.text], (Object, Array, String, Enum))
            ]
            has_own_rules = _KEYWORD.search(expression) or (scope.is_script and _RULED.search(expression))
            if not ((paths and has_own_rules) or (references and _COMPARISON.search(expression))):
                return expression
        return with_numbers(scope, expression)


class PathFunction(gdb.Function):
    """The value of an expression with managed paths, for any command that takes an expression.
    Usage: $mixbt("order.lines[0].name")
    It sees the selected frame's variables, statics and addresses."""

    def __init__(self, inferiors: Inferiors) -> None:
        super().__init__("mixbt")
        self._inferiors = inferiors

    def invoke(self, *arguments: gdb.Value) -> gdb.Value:
        if len(arguments) != 1 or arguments[0].type.code != gdb.TYPE_CODE_ARRAY:
            raise gdb.GdbError('mixbt: give one expression in quotes, as in $mixbt("order.id")')
        try:
            return self._evaluate(arguments[0].string().strip())
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None
        except Exception as error:
            raise gdb.GdbError(for_gdb(explain(error))) from None

    def _evaluate(self, expression: str) -> gdb.Value:
        from mixbt.api.arithmetic import with_numbers
        from mixbt.api.expressions import Scope
        from mixbt.api.paths import path_at
        from mixbt.languages.views import plain

        inferiors = self._inferiors
        if not inferiors.active:
            raise gdb.error("mixbt: the plugin is off")
        # In a condition, asking for the frame is what makes the unwinder drop what it has read before.
        managed = inferiors.selected_managed()
        scope = Scope(inferiors.selected().session.runtimes, managed)
        path = path_at(expression, 0)
        if path is not None and path.text == expression and not isinstance(path.root, int):
            value = scope.follow(path)
            if isinstance(value, Literal) and value.meaning:
                return inferiors.printer.result(value)
            if isinstance(number := plain(value), (int, float)):
                return inferiors.printer.value(number)
            # A condition could only compare our handle for a reference, so there it is refused.
            if isinstance(value, (Object, Array, String, Enum)) and not inferiors.running:
                return inferiors.printer.result(value)
        return gdb.parse_and_eval(with_numbers(scope, expression))


def _has_true_symbol(scope: Scope, name: str) -> bool:
    """Whether GDB can compute with a variable's symbol. A box is only a reference to it."""
    from mixbt.languages.views import plain

    value = scope.variables.get(name)
    return value is not None and (not isinstance(value, Object) or not isinstance(plain(value), (int, float)))


def _names_in_selected_frame() -> set[str]:
    """The names of the variables in the selected frame's generated symbol."""
    try:
        return {symbol.name for symbol in gdb.selected_frame().block()}
    except RuntimeError:
        return set()


def _unknown_to_gdb(expression: str) -> list[Path]:
    """The expression, if it is a path that begins with no C symbol: a class alone, or a wrong name."""
    from mixbt.api.paths import path_at

    path = path_at(expression, 0)
    if path is None or path.text != expression or isinstance(path.root, int):
        return []
    try:
        gdb.parse_and_eval(f"sizeof {path.root}")
    except gdb.error as error:
        if str(error).startswith("No symbol"):
            return [path]
    return []
