"""Kotlin's unsigned numbers, which a JVM holds and describes as signed ones.

Only the hash in a function's name proves that an argument is unsigned. Where nothing tells, a number below
zero shows with both of its readings.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from itertools import product

from mixbt.languages.java.values import Declared, Reading
from mixbt.model.values import Array, Literal, Negative, Value

_NUMBERS = {"B": "kotlin.UByte", "S": "kotlin.UShort", "I": "kotlin.UInt", "J": "kotlin.ULong"}
_UNSIGNED = {**_NUMBERS, **{f"[{letter}": f"{name}Array" for letter, name in _NUMBERS.items()}}
_MANGLED = re.compile(r".*?-([\w-]{7})(?:\$default)?")
# An unsigned type, a function of the library that returns one, or a function that takes any value class.
_TRACE = re.compile(rb"kotlin/(?:\w+/)*U[A-Z]|\A[\w$]+-(?:impl|[\w-]{7})(?:\$\w+)?\Z")
_HASH_BYTES = 5
_MAX_GUESSED = 8


def names_value_classes(texts: Iterable[bytes]) -> bool:
    """Whether a class with these texts in its constant pool may have unsigned fields or arguments."""
    return any(map(_TRACE.search, texts))


def field_reading(class_name: str) -> Reading:
    """How to read the fields of a class that names value classes."""
    return _unsigned if class_name in _UNSIGNED.values() else _either


def typed_arguments(arguments: Sequence[Declared], method: str, has_value_classes: bool) -> list[Declared]:
    """A Kotlin method's arguments, each with the way to read it."""
    if mangled := _MANGLED.fullmatch(method):
        passed = [each for each in arguments if each.name != "this"]
        found = _unsigned_parameters(mangled[1], tuple(each.descriptor for each in passed))
        if found is not None:
            unsigned = [passed[index] for index in found]
            return [each._replace(read_as=_unsigned) if each in unsigned else each for each in arguments]
    # The arguments of a lambda or a local function include the locals that it has captured.
    if has_value_classes or "$" in method:
        return typed_locals(arguments, has_value_classes)
    return list(arguments)


def typed_locals(declared: Iterable[Declared], has_value_classes: bool) -> list[Declared]:
    """Kotlin's locals, whose types are on record nowhere. Only an unsigned array always leaves a trace."""
    kinds = _UNSIGNED if has_value_classes else _NUMBERS
    return [each._replace(read_as=_either) if each.descriptor in kinds else each for each in declared]


@lru_cache(256)
def _unsigned_parameters(suffix: str, descriptors: tuple[str, ...]) -> tuple[int, ...] | None:
    """The positions of the unsigned parameters, if some choice of them gives the suffix of the name.

    Since Kotlin 1.4.30 it is a hash of the value classes among the parameters, with "_" for each other
    type, and of one that is returned.
    """
    from base64 import urlsafe_b64encode
    from hashlib import md5

    choices = [("_", f"L{_UNSIGNED[each]};") if each in _UNSIGNED else ("_",) for each in descriptors]
    if sum(len(each) > 1 for each in choices) > _MAX_GUESSED:
        return None
    results = ("", *(f":L{name};" for name in _UNSIGNED.values()))
    for *parameters, result in product(*choices, results):
        digest = md5(("".join(parameters) + result).encode(), usedforsecurity=False).digest()
        if urlsafe_b64encode(digest[:_HASH_BYTES]).decode().rstrip("=") == suffix:
            return tuple(index for index, each in enumerate(parameters) if each != "_")
    return None


def _read(value: Value, *, is_certain: bool) -> Value:
    if isinstance(value, Array) and value.type.name in ("byte[]", "short[]", "int[]", "long[]"):
        element = value.element
        return value._replace(element=lambda index: _read(element(index), is_certain=is_certain))
    if not isinstance(value, Negative):
        return value
    unsigned = value + (1 << 8 * value.size)
    return unsigned if is_certain else Literal(f"{value} ({unsigned} if unsigned)")


_unsigned = partial(_read, is_certain=True)
_either = partial(_read, is_certain=False)
