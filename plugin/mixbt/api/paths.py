"""The syntax of expressions: a name or an address, followed by any `.field`, `[index]` and `["key"]`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from mixbt.model.errors import TargetError

FORMS = 'a variable, a static or an address, followed by any .field, [index] and ["key"]'
NAME = r"[^\W\d][\w$]*"
QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""

# The arguments of a generic class. What follows tells them from two comparisons.
_GENERIC = r"(?:(?:<[\w., <>?\[\]]+?>|`\d+(?:\[[\w.,`\[\]]+?\])?)(?=\.[^\W\d]|\s*$))?"

# An object may be named as it is printed, with its type before the address.
_ROOT = re.compile(rf"(?:{NAME}[\w$.`\[\],<>|/]*@)?(?P<address>0[xX][0-9a-fA-F]+)|(?P<name>{NAME}{_GENERIC})")
# A hidden field has its class before it. `size()` and the like are read as fields are.
_FIELD = re.compile(rf"\.((?:[\w$]+::)?(?:<[\w<>$]*>)?[\w$#]+{_GENERIC}(?:\(\))?)")
_OPENING, _CLOSING = re.compile(r"\[\s*"), re.compile(r"\s*\]")
_GETTER, _END_OF_CALL = re.compile(r"\.get\(\s*(?=[^\s)])"), re.compile(r"\s*\)")
_COMMA = re.compile(r"\s*,\s*")
_INTEGER = r"(?:0[xX][0-9a-fA-F]+|\d{1,30})"
_LITERAL = re.compile(
    rf"(?:(?P<integer>-?{_INTEGER})[lL]?|(?P<real>-?\d{{1,30}}\.\d+)[fFdD]?)(?=\s*[],)])|(?P<text>{QUOTED})"
)
_TERM = re.compile(rf"\s*(?:(?P<integer>{_INTEGER})(?![\w.\[])|(?P<sign>>>|//|-(?!-)|\+(?!\+)|[*/%&()])|)")
_ESCAPE = re.compile(r"""\\(?:(?P<known>[\\'"abfnrtvxuUN0-7])|.)""")
_MAX_NESTING = 16
_MAX_TERMS = 64


class Sum(NamedTuple):
    """An index that has to be worked out, such as `size - 1`."""

    terms: tuple[str | int | Path, ...]
    """Its operators, brackets, numbers and paths, in order."""
    is_from_end: bool
    """Whether it follows C#'s `^`."""
    text: str


class Step(NamedTuple):
    key: str | int | float | Path | Sum
    is_field: bool
    text: str

    @property
    def is_getter(self) -> bool:
        """Whether the key is written as `.get(key)`."""
        return not self.is_field and self.text.startswith(".")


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


def unfinished(text: str) -> str:
    """The path that is being typed at the end of an expression."""
    for start in range(len(text)):
        path = None if re.match(r"[\w$.]", text[start - 1 : start]) else path_at(text, start)
        if path and re.fullmatch(r"(<[\w., <>?\[\]]+>)?\.|", text[start + len(path.text) :]):
            return text[start:]
    return ""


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
    if (call := _GETTER.match(text, start)) and (step := _index_after(call, nesting)):
        closing = _END_OF_CALL.match(text, start + len(step.text))
        return [step._replace(text=step.text + closing[0])] if closing else []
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
    if literal := _LITERAL.match(text, opening.end()):
        kind = str(literal.lastgroup)
        return Step(_READERS[kind](literal[kind]), False, text[start : literal.end()])
    found = _sum_at(text, opening.end(), nesting)
    if not found.terms:
        return None
    first = found.terms[0]
    key = first if isinstance(first, Path) and first.text == found.text else found
    return Step(key, False, opening[0] + found.text)


def _sum_at(text: str, start: int, nesting: int) -> Sum:
    """The longest run of terms at a position, up to a bracket that it has not opened."""
    is_from_end = text.startswith("^", start)
    terms: list[str | int | Path] = []
    end = start + is_from_end
    while len(terms) < _MAX_TERMS and (term := _TERM.match(text, end)):
        if term["sign"] == ")" and terms.count(")") == terms.count("("):
            break
        if term.lastgroup:
            terms.append(term["sign"] or _integer(term["integer"]))
            end = term.end()
        elif path := path_at(text, term.end(), nesting + 1):
            terms.append(path)
            end = term.end() + len(path.text)
        else:
            break
    return Sum(tuple(terms), is_from_end, text[start:end])


def _integer(literal: str) -> int:
    return int(literal, 16 if "x" in literal.lower() else 10)


def _unquoted(literal: str) -> str:
    """A backslash that begins no escape stands for itself, as in Python."""
    text = _ESCAPE.sub(lambda found: found[0] if found["known"] else "\\" + found[0], literal[1:-1])
    try:
        return text.encode("latin-1", "backslashreplace").decode("unicode_escape")
    except UnicodeDecodeError:
        raise TargetError(f"{literal} has an escape that is not complete") from None


_READERS: dict[str, Callable[[str], str | int | float]] = {
    "integer": _integer,
    "real": float,
    "text": _unquoted,
}
