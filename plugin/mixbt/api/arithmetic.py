"""Puts numbers in the place of the managed paths in an expression, so that a debugger can do the sums."""

from __future__ import annotations

import re
from collections.abc import Iterator
from math import isfinite, isnan

from mixbt.api.expressions import Scope, require_known
from mixbt.api.paths import QUOTED, Path, Sum, path_at
from mixbt.languages.views import plain
from mixbt.model.errors import TargetError
from mixbt.model.values import (
    NULL,
    Array,
    Character,
    EmptyNullable,
    Enum,
    Literal,
    Meaning,
    Negative,
    Object,
    Single,
    String,
    Value,
    meaning_of,
)

# What cannot begin a path: quoted text, a debugger's variable, or a member of something else.
_SKIPPED = re.compile(rf"{QUOTED}|(?:\$|\.|->|::)[\w$]*")
_WORD = re.compile(r"\w+|.", re.DOTALL)
# The two sides of a comparison. Quoted text is left out, as the debugger would put it into the target.
_WITH_NO_TEXT = re.compile(r'[^"\s]\s*[=!]=$'), re.compile(r'[=!]=\s*[^"\s]')
_WITH_NULL = re.compile(r"(?<![\w.])null\s*[=!]=$"), re.compile(r"[=!]=\s*null\b")
_WITH_ZERO = re.compile(r"\b0\s*[=!]=$"), re.compile(r"[=!]=\s*0\b")
_MIRRORS = ("java.lang.Class", "System.RuntimeType")
"""They print as names, but are compared as references."""
_SIZE_OF = re.compile(r"\bsizeof[\s(]*$")
_CHAINED = re.compile(r"(?:[<>]|[=!]=)[^()&|?:,]*(?:[<>]|[=!]=)")
_WORDS = {"true": "1", "false": "0", "null": "0"}
_LONG_LIMIT = 1 << 63
_CASTS = {1: "(signed char)", 2: "(short)", 4: "(int)"}


def managed_paths(scope: Scope, text: str) -> list[tuple[int, Path]]:
    """Each path in an expression that begins with something managed, and its position."""
    found = [(start, path) for start, path in _paths(scope, text) if scope.knows(path)]
    for start, path in found:
        if _SIZE_OF.search(text[:start]):
            raise TargetError(f"`{path.text}` is a managed value, whose size is not known here")
    return found


def with_numbers(scope: Scope, text: str) -> str:
    """The expression in C, with literals for its managed paths. References can only be compared."""
    pieces: list[str] = []
    end = 0
    for start, path in _paths(scope, text):
        if scope.knows(path):
            before, after = text[:start].rstrip(), text[start + len(path.text) :].lstrip()
            literal = _operand(require_known(scope.follow(path), path.text), path.text, before, after)
        else:
            literal = _WORDS.get(path.text, path.text)
        pieces += text[end:start], literal
        end = start + len(path.text)
    return _with_own_rules("".join(pieces) + text[end:], is_script=scope.is_script)


def _operand(value: Value, name: str, before: str, after: str) -> str:
    """The literal for a value that stands between two pieces of an expression."""

    def stands(sides: tuple[re.Pattern[str], re.Pattern[str]]) -> bool:
        return bool(sides[0].search(before) or sides[1].match(after))

    if stands(_WITH_NULL) and (meaning_of(value) or not isinstance(value, Literal)):
        # A box that holds 0 is not null, and nor is a wrapper that holds null.
        return "0" if meaning_of(plain(value) if _is_nullable(value) else value) == Meaning.NULL else "1"
    if isinstance(value, EmptyNullable) or (_is_nullable(value) and plain(value) == NULL):
        raise TargetError(f"`{name}` has no value, so it can only be printed, or compared with null")
    if not (isinstance(value, Object) and value.type.name in _MIRRORS):
        value = plain(value)
    # Most languages compare strings by their text, so an address would mislead.
    is_compared = stands(_WITH_ZERO if isinstance(value, String) else _WITH_NO_TEXT)
    return _literal(value, name, is_compared=is_compared)


def _is_nullable(value: Value) -> bool:
    return isinstance(value, Object) and value.type.name.startswith("System.Nullable`1[")


def _with_own_rules(numbers: str, *, is_script: bool) -> str:
    """Mends or refuses what would mean something else in C than in the frame's language."""
    code = re.sub(QUOTED, "0", numbers)
    if "//" in code:
        raise TargetError("`//` is no operator here; use `/`")
    if not is_script:
        return numbers
    if "%" in code and "-" in code:
        raise TargetError("`%` is not worked out beside a negative number, where languages differ")
    code, count = re.sub("<<|>>|->", "+", f"({code})"), 1
    while count:
        if _CHAINED.search(code):
            raise TargetError("comparisons cannot be chained here; join them with `&&`")
        code, count = re.subn(r"\([^()]*\)", "0", code)
    return re.sub(rf"({QUOTED})|/", lambda found: found[1] or "*1.0/", numbers)


def for_format(value: Value, name: str) -> str:
    """The value in C, as wide as it is in the program, for a format such as `/x`."""
    value = plain(value)
    if isinstance(value, Enum) and value.instance.address is None:
        value = value.instance.field("value__")
    cast = _CASTS.get(value.size, "") if isinstance(value, Negative) else ""
    return cast + _literal(value, name, is_compared=False)


def _paths(scope: Scope, text: str) -> Iterator[tuple[int, Path]]:
    position = 0
    while position < len(text):
        skipped = _SKIPPED.match(text, position)
        path = None if skipped else path_at(text, position)
        # The index of a C array may have managed paths in it.
        has_sum = path is not None and any(isinstance(step.key, Sum) for step in path.steps)
        if path is not None and (not has_sum or scope.knows(path)):
            yield position, path
            position += len(path.text)
        else:
            word = skipped or _WORD.match(text, position)
            position = word.end() if word else len(text)


def _literal(value: Value, name: str, *, is_compared: bool) -> str:
    require_known(value, name)
    if isinstance(value, Character):
        return f"({value.code})"
    if meaning_of(value) in (Meaning.TRUE, Meaning.FALSE):
        value = meaning_of(value) == Meaning.TRUE
    if isinstance(value, int):
        return _integer(int(value))
    if isinstance(value, Single) and isfinite(value):
        return f"({value!r}f)"
    if isinstance(value, float):
        return f"({value!r})" if isfinite(value) else f"({0 if isnan(value) else value > 0 or -1:d}/0.0)"
    if isinstance(value, Enum):
        # In some languages a member may also be a number.
        number = plain(value.instance)
        if isinstance(number, int):
            return _integer(number)
        value = value.instance
        if value.address is None:
            return _literal(value.field("value__"), name, is_compared=is_compared)
    if is_compared and meaning_of(value) == Meaning.NULL:
        return "0"
    if is_compared and isinstance(value, (Object, Array, String)) and value.address:
        return _integer(value.address)
    if isinstance(value, String):
        raise TargetError(f"`{name}` is a string, so it can only be printed, or compared with null")
    raise TargetError(f"`{name}` is no number or boolean, so it can only be printed by itself")


def _integer(number: int) -> str:
    if number == -_LONG_LIMIT:
        return f"({number + 1}L - 1)"
    return f"({number}L)" if number < _LONG_LIMIT else f"({number}UL)"
