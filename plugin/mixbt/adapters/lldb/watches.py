"""An editor's watches and hovers in a managed frame. LLDB asks the frame before it tries them as C."""

from __future__ import annotations

import re

import lldb

from mixbt.adapters.lldb import sums
from mixbt.adapters.lldb.symbols import Values
from mixbt.api.arithmetic import managed_paths, with_numbers
from mixbt.api.expressions import Scope
from mixbt.model.errors import TargetError
from mixbt.model.values import Unavailable, Variable

_ADDRESS_OF = re.compile(r"(?:^|[(,*]|\*\s*\))\s*&[\s(]*$")
_C_NAME = re.compile(r"(?<![\w.])(?!(?:char|short|int|long|float|double|bool|signed|unsigned)\b)[^\W\d]|\$")


def evaluate(target: lldb.SBTarget, scope: Scope, values: Values, text: str) -> lldb.SBValue | None:
    """The value of an expression, or None if it is left to LLDB.

    A refusal is a value too. After an error LLDB would try again, and might find a C global of the same name.
    """
    try:
        paths = managed_paths(scope, text)
        if text in scope.variables or [path.text for _, path in paths] == [text]:
            return values.one(Variable(text, scope.evaluate(text)))
        if not paths:
            return None
        if any(_ADDRESS_OF.search(text[:start]) for start, _ in paths):
            raise TargetError("a managed variable has no address")
        numbers = with_numbers(scope, text)
        if not _C_NAME.search(numbers):
            return _compute(target, numbers)
        # LLDB knows these by itself.
        if all(type(scope.variables.get(path.text)) is int for _, path in paths):
            return None
        raise TargetError("only an integer variable can be mixed with C names here; use `p` in the console")
    except TargetError as error:
        return values.one(Variable(text, Unavailable(str(error))))


def _compute(target: lldb.SBTarget, numbers: str) -> lldb.SBValue:
    options = lldb.SBExpressionOptions()
    options.SetAllowJIT(False)
    options.SetSuppressPersistentResult(True)
    value = target.EvaluateExpression(sums.checked(numbers), options)
    if value.GetError().Fail():
        raise TargetError(sums.problem_in(str(value.GetError())) or f"LLDB cannot compute {numbers}")
    return value
