"""Common types that are written in C, and declare no fields that say what an instance is.

Dates are laid out in datetime.h, decimals in mpdecimal.h and arrays in NumPy's ndarraytypes.h.
"""

from __future__ import annotations

import datetime
from collections.abc import Callable, Mapping
from functools import partial
from struct import Struct
from typing import Any, NamedTuple

from mixbt.languages.python.spelling import INDEXING, LANGUAGE
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError, UnavailableError
from mixbt.model.values import Array, Literal, ManagedType, Value
from mixbt.runtimes.python.vm import Vm

_CONTENTS = 24
"""Where a date or a decimal goes on after its header and its hash."""
_DATE, _TIME = Struct(">xHBB"), Struct(">BBBBH")
_DATE_FIELDS, _TIME_FIELDS = ("year", "month", "day"), ("hour", "minute", "second", "microsecond")
_DELTA, _DELTA_FIELDS = Struct("<iii"), ("days", "seconds", "microseconds")
_DECIMAL = Struct("<B7xq8xQ8xQ")
_NEGATIVE, _SPECIALS = 1, {2: "F", 4: "n", 8: "N"}
_DIGITS_IN_WORD, _MAX_DECIMAL_WORDS = 19, 200
_NDARRAY = Struct("<16xQI4xQQ8xQ")
_MAX_DIMENSIONS, _SCALAR_TYPE = 64, 16
_TUPLE = ManagedType("tuple", LANGUAGE, indexing=INDEXING)


class Described(NamedTuple):
    """What an object shows as, after the name of its type, and the fields that expressions can name."""

    text: str
    fields: Mapping[str, Value] = {}


Describer = Callable[[Vm, int], Described]


def _named(structure: str, vm: Vm, address: int) -> Described:
    return Described(f"{vm.text(vm.field(address, structure, 'qualname'))} at {address:#x}")


def _method(vm: Vm, address: int) -> Described:
    function, owner = (vm.field(address, "method", name) for name in ("function", "self"))
    is_named = vm.is_exactly(function, "PyFunction_Type")
    name = vm.text(vm.field(function, "function", "qualname")) if is_named else "?"
    return Described(f"{name} of {vm.type_name(vm.type_of(owner))}@{owner:#x}")


def _builtin(vm: Vm, address: int) -> Described:
    return Described(f"{vm.builtin_name(address)} at {address:#x}")


def _checked(kind: Callable[..., object], fields: Mapping[str, int], zone: object = None) -> Described:
    """Has Python's own class check the fields and spell them. Only a fixed zone can be spelled with them."""
    try:
        if isinstance(zone, datetime.timedelta):
            return Described(str(kind(**fields, tzinfo=datetime.timezone(zone))), fields)
        return Described(f"{kind(**fields)}{zone or ''}", fields)
    except (ValueError, OverflowError) as error:
        raise TargetError(f"a date or time is damaged: {error}") from None


def _date_fields(vm: Vm, address: int) -> dict[str, int]:
    return dict(zip(_DATE_FIELDS, vm.memory.unpack(_DATE, address + _CONTENTS)))


def _time_fields(vm: Vm, start: int) -> dict[str, int]:
    *whole, high, low = vm.memory.unpack(_TIME, start)
    return dict(zip(_TIME_FIELDS, (*whole, high << 16 | low)))


def _zone(vm: Vm, address: int, offset: int) -> datetime.timedelta | str | None:
    """The distance from UTC, or else words on a zone whose rules only its code knows."""
    if not vm.memory.u8(address + _CONTENTS):
        return None
    zone = vm.memory.u64(address + offset)
    name = vm.type_name(vm.type_of(zone))
    if name != "datetime.timezone":
        return f" in {name}@{zone:#x}"
    days, *rest = vm.memory.unpack(_DELTA, vm.memory.u64(zone + 2 * WORD) + _CONTENTS)
    if days not in (-1, 0):
        raise TargetError(f"the time zone at {zone:#x} is damaged")
    return datetime.timedelta(days, *rest)


def _date(vm: Vm, address: int) -> Described:
    return _checked(datetime.date, _date_fields(vm, address))


def _datetime(vm: Vm, address: int) -> Described:
    fields = _date_fields(vm, address) | _time_fields(vm, address + _CONTENTS + _DATE.size)
    return _checked(datetime.datetime, fields, _zone(vm, address, _CONTENTS + 2 * WORD))


def _time(vm: Vm, address: int) -> Described:
    fields = _time_fields(vm, address + _CONTENTS + 1)
    return _checked(datetime.time, fields, _zone(vm, address, _CONTENTS + WORD))


def _timedelta(vm: Vm, address: int) -> Described:
    numbers = vm.memory.unpack(_DELTA, address + _CONTENTS)
    return _checked(datetime.timedelta, dict(zip(_DELTA_FIELDS, numbers)))


def _decimal(vm: Vm, address: int) -> Described:
    from decimal import Decimal

    flags, exponent, length, data = vm.memory.unpack(_DECIMAL, address + _CONTENTS)
    if length > _MAX_DECIMAL_WORDS:
        raise UnavailableError(f"a decimal of about {length * _DIGITS_IN_WORD:,} digits")
    words = vm.memory.words(data, length)
    digits = "".join(f"{word:0{_DIGITS_IN_WORD}}" for word in reversed(words)).lstrip("0")
    scale: Any = next((letter for flag, letter in _SPECIALS.items() if flags & flag), exponent)
    try:
        return Described(str(Decimal((flags & _NEGATIVE, tuple(map(int, digits)), scale))))
    except ArithmeticError:
        raise TargetError(f"the decimal at {address:#x} is damaged") from None


def _ndarray(vm: Vm, address: int) -> Described:
    data, count, shape, strides, dtype = vm.memory.unpack(_NDARRAY, address)
    if count > _MAX_DIMENSIONS:
        raise TargetError(f"the array at {address:#x} is damaged")

    def numbers(start: int) -> Array:
        return Array(_TUPLE, start, count, lambda index: vm.memory.i64(start + index * WORD))

    scalar = vm.type_name(vm.memory.u64(dtype + _SCALAR_TYPE)).removeprefix("numpy.")
    fields: dict[str, Value] = {"shape": numbers(shape), "strides": numbers(strides)}
    fields["data"] = Literal(f"{data:#x}")
    return Described(f"{scalar} {tuple(map(numbers(shape).element, range(count)))} at {address:#x}", fields)


DESCRIBERS: dict[str, Describer] = {
    "function": partial(_named, "function"),
    **dict.fromkeys(("generator", "coroutine", "async_generator"), partial(_named, "generator")),
    "method": _method,
    "builtin_function_or_method": _builtin,
    "datetime.date": _date,
    "datetime.datetime": _datetime,
    "datetime.time": _time,
    "datetime.timedelta": _timedelta,
    "decimal.Decimal": _decimal,
    "numpy.ndarray": _ndarray,
}
"""By the name of the type."""
