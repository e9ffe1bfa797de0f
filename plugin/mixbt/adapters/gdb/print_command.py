"""Takes the place of GDB's `print` once a runtime is loaded, so that it can follow managed paths.

GDB's own code stays within reach as `call`, which differs only in printing nothing for a void value. It gets
every expression: as it is in a C frame, and in a managed one with values in the place of the paths.
"""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING

import gdb

from mixbt.adapters.common.faults import explain
from mixbt.adapters.gdb.frame_symbols import FrameSymbols
from mixbt.adapters.gdb.hooks import without_user_hooks
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import for_gdb
from mixbt.adapters.gdb.quiet_commands import ask, run_for_user
from mixbt.adapters.gdb.tags import untagged
from mixbt.model.values import Array, Enum, Object, String, Value

if TYPE_CHECKING:
    from mixbt.api.expressions import Scope
    from mixbt.api.paths import Path

_OPTIONS_AND_EXPRESSION = re.compile(r"((?:-(?:-|.*?\s--)(?:\s+|$))?(?:/\w*\s*)?)(.*)", re.DOTALL)
_NUMBER_FORMAT = re.compile(r"/\w*[xzotduacf]\w*\s*$")
_COMPARISON = re.compile(r"[=!]=")
_PC = re.compile(r'("(?:[^"\\]|\\.)*")|\$(?:pc|rip)\b')
"""The register, or else a string, in which its name is only text."""
_TRUE_PC = "_mixbt_pc"
_VALUE, _VOID = "_mixbt_value", "$_mixbt_void"


class Print(gdb.Command):
    def __init__(self, inferiors: Inferiors, symbols: FrameSymbols) -> None:
        self.__doc__ = re.sub(r"\Aprint.*\n", "", ask("help print")).rstrip()
        super().__init__("print", gdb.COMMAND_DATA)
        self._inferiors = inferiors
        self._symbols = symbols
        inferiors.printer.referent_of = lambda value: inferiors.guarded(partial(self._referent, value))

    def invoke(self, argument: str, from_tty: bool) -> None:
        options, expression = _split(argument)
        printer, count = self._inferiors.printer, gdb.history_count()
        try:
            expression = self._for_gdb(expression, has_format=bool(_NUMBER_FORMAT.search(options)))
        except Exception as error:
            raise gdb.GdbError(for_gdb(explain(error))) from None
        printer.is_whole = True
        try:
            with without_user_hooks("call"):
                run_for_user(f"call {options}{expression}", from_tty)
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None
        finally:
            printer.is_whole = False
        if gdb.history_count() == count:
            gdb.write(f"${gdb.add_history(gdb.parse_and_eval(_VOID))} = void\n")

    def complete(self, text: str, word: str | None) -> list[str] | int:
        scope = self._inferiors.guarded(self._scope)
        if scope is not None and (names := self._inferiors.guarded(lambda: completions(scope, text, word))):
            return names
        # GDB asks first with no word, to learn where words break.
        return completed_by("call", text, word) if word is not None else gdb.COMPLETE_EXPRESSION

    def _for_gdb(self, expression: str, *, has_format: bool) -> str:
        scope = self._inferiors.guarded(self._scope)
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
            gdb.set_convenience_variable(_VALUE, self._inferiors.printer.value(scope.follow(paths[0])))
            return f"${_VALUE}"
        if all(path.text in scope.variables and path.text in known for path in paths):
            references = [
                path
                for path in paths
                if isinstance(scope.variables[path.text], (Object, Array, String, Enum))
            ]
            if not (references and _COMPARISON.search(expression)):
                return expression
        return with_numbers(scope, expression)

    def _referent(self, value: gdb.Value) -> Value:
        from mixbt.api import jni

        kind = value.type
        while kind.code == gdb.TYPE_CODE_TYPEDEF and kind.name not in jni.TYPE_NAMES:
            kind = kind.target()
        if kind.name not in jni.TYPE_NAMES or kind.strip_typedefs().code != gdb.TYPE_CODE_PTR:
            return None
        if not self._inferiors.active or not gdb.selected_inferior().pid:
            return None
        try:
            return jni.referent(self._inferiors.selected().session.runtimes, kind.name, int(value))
        except gdb.error:
            # GDB says itself that the pointer is optimised out, or cannot be read.
            return None

    def _scope(self) -> Scope | None:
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


def completions(scope: Scope, text: str, word: str | None) -> list[str]:
    """What may take the place of `word`, GDB's idea of the last word, in the path that ends the text."""
    from mixbt.api.paths import QUOTED

    found = re.search(rf"(?:[\w$.@]|\[(?:{QUOTED}|[^]])*\])*$", text)
    typed = found[0] if found else ""
    stem, kept = typed[: typed.rfind(".") + 1], len(typed) - len(word or "")
    before = (word or "")[:-kept] if kept < 0 else ""
    return [for_gdb(before + (stem + name)[max(kept, 0) :]) for name in scope.completions(typed)]


def completed_by(command: str, text: str, word: str) -> list[str]:
    """What another command would offer in the place of `word`."""
    start = f"{command} {text[: len(text) - len(word)]}"
    lines = ask(f"complete {command} {text}").splitlines()
    return [line[len(start) :] for line in lines if line.startswith(start) and "***" not in line]


def _split(argument: str) -> tuple[str, str]:
    found = _OPTIONS_AND_EXPRESSION.fullmatch(argument)
    assert found is not None
    return found[1], found[2]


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
