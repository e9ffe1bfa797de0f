"""Works out an index that is a sum of integers, such as `size - 1` or `hash & 15`."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable

from mixbt.api.paths import Path, Sum
from mixbt.model.errors import TargetError

_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.BitAnd: operator.and_,
    ast.RShift: operator.rshift,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


def total(index: Sum, number_of: Callable[[Path], int]) -> int:
    """The value of a sum, or TargetError. These operators bind in Python as in the other languages."""
    source = " ".join(str(number_of(term) if isinstance(term, Path) else term) for term in index.terms)
    try:
        return _value(ast.parse(source, mode="eval").body, index.text)
    except (SyntaxError, ValueError, ZeroDivisionError):
        raise TargetError(f"the index `{index.text}` cannot be worked out: it is {source}") from None


def _value(node: ast.expr, text: str) -> int:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    if isinstance(node, ast.UnaryOp):
        return _value(node.operand, text) * (-1 if isinstance(node.op, ast.USub) else 1)
    if not isinstance(node, ast.BinOp) or type(node.op) not in _OPERATORS:
        raise SyntaxError(text)
    left, right = _value(node.left, text), _value(node.right, text)
    if isinstance(node.op, (ast.Div, ast.FloorDiv, ast.Mod)) and min(left, right) < 0:
        raise TargetError(f"the index `{text}` divides a negative number, which languages round differently")
    return _OPERATORS[type(node.op)](left, right)
