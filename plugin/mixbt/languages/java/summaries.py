"""The views of Java's boxes, builders, optionals, atomics, big numbers, UUIDs and times."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from mixbt.languages.java.times import SPELLINGS
from mixbt.languages.java.values import STRING_TYPE
from mixbt.languages.parts import Parts, cells, expect, misfit
from mixbt.model.values import NULL, Character, Literal, String, Summary, signed

_MAX_MAGNITUDE = 256
_NOT_COMPACT = -(1 << 63)
_U64 = (1 << 64) - 1


def _builder(parts: Parts) -> Summary:
    """The text of a string builder. From JDK 9 on the text is in bytes, one or two for a character."""
    array, count = parts.array("value"), parts.number("count")
    is_wide = "coder" in parts and parts.number("coder") == 1

    def byte(index: int) -> int:
        return expect(array.element(index), int) & 0xFF

    def unit(index: int) -> int:
        if "coder" not in parts:
            return expect(array.element(index), Character).code
        return byte(2 * index) | byte(2 * index + 1) << 8 if is_wide else byte(index)

    def prefix(wanted: int) -> str:
        units = (unit(index).to_bytes(2, "little") for index in range(min(wanted, count)))
        return b"".join(units).decode("utf-16-le", "replace")

    if not 0 <= count << is_wide <= array.length:
        raise misfit()
    return Summary(String(STRING_TYPE, parts.object.address or 0, count, prefix), is_bare=False)


def _optional(parts: Parts) -> Summary:
    is_present = parts["isPresent"] if "isPresent" in parts else parts["value"] != NULL
    return Summary(parts["value"] if is_present else Literal("empty"), is_bare=False)


def _big_integer(parts: Parts) -> int:
    words = parts.array("mag")
    if words.length > _MAX_MAGNITUDE:
        raise misfit()
    magnitude = 0
    for index in range(words.length):
        magnitude = magnitude << 32 | expect(words.element(index), int) & 0xFFFFFFFF
    return parts.number("signum") * magnitude


def _big_decimal(parts: Parts) -> Summary:
    from decimal import Decimal

    digits = parts.number("intCompact")
    if digits == _NOT_COMPACT:
        digits = _big_integer(parts.child("intVal"))
    return Summary(Literal(str(Decimal(f"{digits}E{-parts.number('scale')}"))))


def _uuid(parts: Parts) -> str:
    digits = "".join(f"{parts.number(name) & _U64:016x}" for name in ("mostSigBits", "leastSigBits"))
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


def _adder(parts: Parts) -> Summary:
    total = parts.number("base") + sum(Parts(cell).number("value") for cell in cells(parts.array("cells")))
    return Summary(signed(total & _U64, 8), is_bare=False)


def _spelled(spell: Callable[[Parts], str], parts: Parts) -> Summary:
    return Summary(Literal(spell(parts)))


def _unsigned(parts: Parts) -> Summary:
    return Summary(parts["data"])


def _held(parts: Parts, *, is_bare: bool) -> Summary:
    return Summary(parts["value"], is_bare)


_BOXES = ("Boolean", "Byte", "Character", "Short", "Integer", "Long", "Float", "Double")
_ATOMIC = "java.util.concurrent.atomic.Atomic"

VIEWS: dict[str, Callable[[Parts], Summary]] = {
    **{f"java.lang.{name}": partial(_held, is_bare=True) for name in _BOXES},
    **{_ATOMIC + name: partial(_held, is_bare=False) for name in ("Integer", "Long", "Reference")},
    **{f"kotlin.U{name}": _unsigned for name in ("Byte", "Short", "Int", "Long")},
    _ATOMIC + "Boolean": lambda parts: Summary(bool(parts.number("value")), is_bare=False),
    **{f"java.util.Optional{name}": _optional for name in ("", "Int", "Long", "Double")},
    "java.lang.AbstractStringBuilder": _builder,
    "java.math.BigInteger": lambda parts: Summary(Literal(str(_big_integer(parts)))),
    "java.math.BigDecimal": _big_decimal,
    "java.util.concurrent.atomic.LongAdder": _adder,
    "java.util.UUID": partial(_spelled, _uuid),
    **{name: partial(_spelled, spell) for name, spell in SPELLINGS.items()},
}
