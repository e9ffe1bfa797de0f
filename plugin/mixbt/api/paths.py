"""The syntax of expressions: a name or an address, followed by any `.field`, `[index]` and `["key"]`."""

from __future__ import annotations

import re
from typing import NamedTuple

from mixbt.model.errors import TargetError

FORMS = 'a variable, a static or an address, followed by any .field, [index] and ["key"]'
NAME = r"[^\W\d][\w$]*"
QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""

# The arguments of a generic class. What follows tells them from two comparisons.
_GENERIC = r"(?:(?:<[\w., <>\[\]]+?>|`\d+(?:\[[\w.,`\[\]]+?\])?)(?=\.[^\W\d]|\s*$))?"

# An object may be named as it is printed, with its type before the address.
_ROOT = re.compile(rf"(?:{NAME}[\w$.`\[\],<>|/]*@)?(?P<address>0[xX][0-9a-fA-F]+)|(?P<name>{NAME}{_GENERIC})")
# A hidden field has its class before it. `size()` and the like are read as fields are.
_FIELD = re.compile(rf"\.((?:[\w$]+::)?(?:<[\w<>$]*>)?[\w$#]+{_GENERIC}(?:\(\))?)")
_OPENING, _CLOSING = re.compile(r"\[\s*"), re.compile(r"\s*\]")
_COMMA = re.compile(r"\s*,\s*")
_LITERAL = re.compile(rf"(?P<number>-?(?:0[xX][0-9a-fA-F]+|\d{{1,30}}))(?=\s*[],])|(?P<text>{QUOTED})")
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
    steps: list[Step] = []
    end = root.end()
    while found := _steps_at(text, end, nesting):
        steps += found
        end += sum(len(step.text) for step in found)
    return Path(root["name"] or int(root["address"], 16), tuple(steps), text[start:end])


def _steps_at(text: str, start: int, nesting: int) -> list[Step]:
    """A field, or one step for each of the indexes between two brackets."""
    if field := _FIELD.match(text, start):
        return [Step(field[1], True, field[0])]
    steps: list[Step] = []
    opening = _OPENING.match(text, start)
    while opening and (step := _index_after(opening, nesting)):
        end = opening.start() + len(step.text)
        if closing := _CLOSING.match(text, end):
            return [*steps, step._replace(text=step.text + closing[0])]
        steps.append(step)
        opening = _COMMA.match(text, end)
    return []


def _index_after(opening: re.Match[str], nesting: int) -> Step | None:
    text, start = opening.string, opening.start()
    key: str | int | Path
    if literal := _LITERAL.match(text, opening.end()):
        number, end = literal["number"], literal.end()
        key = int(number, 16 if "x" in number.lower() else 10) if number else _unquoted(literal["text"])
    elif inner := path_at(text, opening.end(), nesting + 1):
        key, end = inner, opening.end() + len(inner.text)
    else:
        return None
    return Step(key, False, text[start:end])


def _unquoted(literal: str) -> str:
    try:
        return literal[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
    except UnicodeDecodeError:
        raise TargetError(f"{literal} has an escape that is not complete") from None
