"""The syntax of expressions: a name or an address, followed by any `.field`, `[index]` and `["key"]`."""

from __future__ import annotations

import re
from typing import NamedTuple

from mixbt.model.errors import TargetError

FORMS = 'a variable, a static or an address, followed by any .field, [index] and ["key"]'
NAME = r"[^\W\d][\w$]*"
QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""

# An object may be named as it is printed, with its type before the address.
_ROOT = re.compile(rf"(?:{NAME}[\w$.`\[\],<>|/]*@)?(?P<address>0[xX][0-9a-fA-F]+)|(?P<name>{NAME})")
_FIELD = re.compile(r"\.((?:<[\w<>$]*>)?[\w$#]+)")
_OPENING, _CLOSING = re.compile(r"\[\s*"), re.compile(r"\s*\]")
_LITERAL = re.compile(rf"(?P<number>-?(?:0[xX][0-9a-fA-F]+|\d{{1,30}}))(?=\s*\])|(?P<text>{QUOTED})")
_MAX_NESTING = 16


class Step(NamedTuple):
    key: str | int | Path
    is_field: bool
    text: str


class Path(NamedTuple):
    root: str | int
    """A name or an address."""
    steps: tuple[Step, ...]
    text: str


def parse(text: str) -> Path:
    """The path that is the whole of the text, or TargetError."""
    path = path_at(text.strip(), 0)
    if path is None or path.text != text.strip():
        raise TargetError(f"`{text}` is not {FORMS}")
    return path


def path_at(text: str, start: int, nesting: int = 0) -> Path | None:
    """The longest path that begins at a position."""
    root = _ROOT.match(text, start)
    if root is None or nesting > _MAX_NESTING:
        return None
    steps, end = [], root.end()
    while step := _step_at(text, end, nesting):
        steps.append(step)
        end += len(step.text)
    return Path(root["name"] or int(root["address"], 16), tuple(steps), text[start:end])


def _step_at(text: str, start: int, nesting: int) -> Step | None:
    if field := _FIELD.match(text, start):
        return Step(field[1], True, field[0])
    opening = _OPENING.match(text, start)
    if opening is None:
        return None
    key: str | int | Path
    if literal := _LITERAL.match(text, opening.end()):
        number, end = literal["number"], literal.end()
        key = int(number, 16 if "x" in number.lower() else 10) if number else _unquoted(literal["text"])
    elif inner := path_at(text, opening.end(), nesting + 1):
        key, end = inner, opening.end() + len(inner.text)
    else:
        return None
    closing = _CLOSING.match(text, end)
    return Step(key, False, text[start : closing.end()]) if closing else None


def _unquoted(literal: str) -> str:
    try:
        return literal[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
    except UnicodeDecodeError:
        raise TargetError(f"{literal} has an escape that is not complete") from None
