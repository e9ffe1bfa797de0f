"""Whether a Java file fits the line table of a method. A class records no checksum of its source."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

_COMMENT_OR_LITERAL = re.compile(
    r'''//[^\n]*|/\*.*?(?:\*/|\Z)|"""(?:[^\\]|\\.)*?(?:"""|\Z)|"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?''',
    re.DOTALL,
)
_BODY_START = re.compile(r"[\s\[\]]*(?:throws\b[^;{]{1,2000})?\{")
# What compilers and annotation processors generate has the line of a type, a field or an annotation.
_DECLARATION = re.compile(
    r"@(?!Override)|\b(?:class|interface|enum|record|new|public|protected|private)\b|\{\s*$"
)
_MAX_MENTIONS = 2000


def misfit(text: str, method: str, lines: Sequence[int]) -> str | None:
    """What shows that a method with code on these lines, in rising order, was not compiled from the text."""
    code = _COMMENT_OR_LITERAL.sub(_blanked, text)
    rows = code.split("\n")
    for line in lines:
        if line > len(rows) or not rows[line - 1].strip():
            return f"the class has code at line {line}, and the file has none"
    if not re.fullmatch(r"\w+", method) or "import lombok." in code:
        return None
    # Each mention of the name may take a pass over the file.
    if len(re.findall(rf"\b{method}\s*\(", code)) > _MAX_MENTIONS:
        return None
    bodies = list(_bodies(code, method))
    if any(body.issuperset(lines) for body in bodies):
        return None
    if len(lines) == 1 and (not bodies or _is_outside_methods(rows[lines[0] - 1], method)):
        return None
    return f"the class has {method} at {_span(lines)}, and the file does not"


def _blanked(found: re.Match[str]) -> str:
    """A comment as nothing, and a literal as a zero on each of its lines."""
    filler = "" if found[0].startswith("/") else "0"
    return filler + ("\n" + filler) * found[0].count("\n")


def _is_outside_methods(row: str, method: str) -> bool:
    return bool(_DECLARATION.search(row)) and not re.search(rf"\b{method}\s*\(.*\{{", row)


def _span(lines: Sequence[int]) -> str:
    return f"line {lines[0]}" if len(lines) == 1 else f"lines {lines[0]} to {lines[-1]}"


def _bodies(code: str, method: str) -> Iterator[set[int]]:
    """For each method of this name, the lines that can have its code."""
    for name in re.finditer(rf"(\bvoid\s+)?\b{method}\s*\(", code):
        if opening := _BODY_START.match(code, _after_bracket(code, name.end(), "()")):
            end = _after_bracket(code, opening.end(), "{}")
            # Only a method that returns nothing has code at its closing brace.
            body = code[opening.end() : end if name[1] else end - 1]
            first = code.count("\n", 0, opening.end()) + 1
            yield {line for line, row in enumerate(body.split("\n"), first) if row.strip()}


def _after_bracket(code: str, start: int, pair: str) -> int:
    """The position after the bracket that closes the one before `start`."""
    depth = 1
    for bracket in re.compile(f"[{pair}]").finditer(code, start):
        depth += 1 if bracket[0] == pair[0] else -1
        if not depth:
            return bracket.end()
    return len(code)
