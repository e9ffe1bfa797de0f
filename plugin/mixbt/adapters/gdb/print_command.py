"""Takes the place of GDB's `print` once a runtime is loaded, so that it can follow managed paths.

GDB's own code stays within reach as `call`, which differs only in printing nothing for a void value. It gets
every expression: as it is in a C frame, and in a managed one with values in the place of the paths.
"""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING

import gdb

from mixbt.adapters.gdb.expressions import Expressions
from mixbt.adapters.gdb.hooks import without_user_hooks
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.output import for_gdb
from mixbt.adapters.gdb.quiet_commands import ask, run_for_user
from mixbt.model.values import Value

if TYPE_CHECKING:
    from mixbt.api.expressions import Scope

_OPTIONS_AND_EXPRESSION = re.compile(r"((?:-(?:-|.*?\s--)(?:\s+|$))?(?:/\w*\s*)?)(.*)", re.DOTALL)
_NUMBER_FORMAT = re.compile(r"/\w*[xzotduacf]\w*\s*$")
_VOID = "$_mixbt_void"


class Print(gdb.Command):
    def __init__(self, inferiors: Inferiors, expressions: Expressions) -> None:
        self.__doc__ = re.sub(r"\Aprint.*\n", "", ask("help print")).rstrip()
        super().__init__("print", gdb.COMMAND_DATA)
        self._inferiors = inferiors
        self._expressions = expressions
        inferiors.printer.referent_of = lambda value: inferiors.guarded(partial(self._referent, value))

    def invoke(self, argument: str, from_tty: bool) -> None:
        options, expression = _split(argument)
        printer, count = self._inferiors.printer, gdb.history_count()
        expression = self._expressions.rewritten(expression, has_format=bool(_NUMBER_FORMAT.search(options)))
        is_raw = "r" in options.partition("/")[2]
        if is_raw and self._inferiors.guarded(self._expressions.scope) is not None:
            # GDB's own `/r` would show the handle that stands for the value.
            options, printer.is_raw = re.sub(r"(/\w*)r", r"\1", options).replace("/ ", " "), True
        printer.is_whole = True
        try:
            with without_user_hooks("call"):
                run_for_user(f"call {options}{expression}", from_tty)
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None
        finally:
            printer.is_whole = printer.is_raw = False
        if gdb.history_count() == count:
            gdb.write(f"${gdb.add_history(gdb.parse_and_eval(_VOID))} = void\n")

    def complete(self, text: str, word: str | None) -> list[str] | int:
        scope = self._inferiors.guarded(self._expressions.scope)
        if scope is not None and (names := self._inferiors.guarded(lambda: completions(scope, text, word))):
            return names
        # GDB asks first with no word, to learn where words break.
        return completed_by("call", text, word) if word is not None else gdb.COMPLETE_EXPRESSION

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


def completions(scope: Scope, text: str, word: str | None) -> list[str]:
    """What may take the place of `word`, GDB's idea of the last word, in the path that ends the text."""
    from mixbt.api.paths import unfinished

    typed = unfinished(text)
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
