"""The text of the values of `java.time`, as their own `toString` gives it."""

from __future__ import annotations

from collections.abc import Callable

from mixbt.languages.parts import Parts, expect, misfit
from mixbt.model.values import NULL, String

_NANOS = 10**9
_SECONDS_PER_DAY = 86400
_EPOCH_ORDINAL = 719163
_DAYS_IN_400_YEARS = 146097
_MAX_ZONE = 100


def _day(year: int, month: int, day: int) -> str:
    if not (1 <= month <= 12 and 1 <= day <= 31):
        raise misfit()
    sign = "-" if year < 0 else "+" * (year > 9999)
    return f"{sign}{abs(year):04}-{month:02}-{day:02}"


def _fraction(nanos: int) -> str:
    """Nothing, or a point and 3, 6 or 9 digits."""
    if not 0 <= nanos < _NANOS:
        raise misfit()
    return f".{nanos:09}".removesuffix("000").removesuffix("000") if nanos else ""


def _date(parts: Parts) -> str:
    return _day(parts.number("year"), parts.number("month"), parts.number("day"))


def _time(parts: Parts) -> str:
    hour, minute, second, nanos = map(parts.number, ("hour", "minute", "second", "nano"))
    return f"{hour:02}:{minute:02}" + (f":{second:02}{_fraction(nanos)}" if second or nanos else "")


def _date_time(parts: Parts) -> str:
    return f"{_date(parts.child('date'))}T{_time(parts.child('time'))}"


def _zone(parts: Parts) -> str:
    return expect(parts["id"], String).prefix(_MAX_ZONE)


def _with_offset(parts: Parts) -> str:
    return _date_time(parts.child("dateTime")) + _zone(parts.child("offset"))


def _zoned(parts: Parts) -> str:
    zone = parts.child("zone")
    is_offset = zone.object.address == parts.child("offset").object.address
    return _with_offset(parts) + ("" if is_offset else f"[{_zone(zone)}]")


def _moment(seconds: int, nanos: int) -> str:
    from datetime import date

    days, second = divmod(seconds, _SECONDS_PER_DAY)
    # Java has more years than Python, but the calendar repeats itself.
    cycles, within = divmod(days + _EPOCH_ORDINAL - 1, _DAYS_IN_400_YEARS)
    day = date.fromordinal(within + 1)
    clock = f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"
    return f"{_day(day.year + 400 * cycles, day.month, day.day)}T{clock}{_fraction(nanos)}Z"


def _old_date(parts: Parts) -> str:
    """A `java.util.Date`, as its instant. A subclass, or a setter's work on its calendar, may differ."""
    is_changed = parts["cdate"] != NULL and not parts.child("cdate")["normalized"]
    if is_changed or parts.object.type.name != "java.util.Date":
        raise misfit()
    seconds, millis = divmod(parts.number("fastTime"), 1000)
    return _moment(seconds, millis * 10**6)


def _duration(parts: Parts) -> str:
    total = parts.number("seconds") * _NANOS + parts.number("nanos")
    seconds, nanos = divmod(abs(total), _NANOS)
    amounts = {
        "H": seconds // 3600,
        "M": seconds // 60 % 60,
        "S": f"{seconds % 60}{_fraction(nanos).rstrip('0')}",
    }
    sign = "-" * (total < 0)
    return "PT" + (
        "".join(f"{sign}{amount}{unit}" for unit, amount in amounts.items() if str(amount) != "0") or "0S"
    )


def _period(parts: Parts) -> str:
    amounts = {name[0].upper(): parts.number(name) for name in ("years", "months", "days")}
    return "P" + ("".join(f"{amount}{unit}" for unit, amount in amounts.items() if amount) or "0D")


SPELLINGS: dict[str, Callable[[Parts], str]] = {
    "java.time.Instant": lambda parts: _moment(parts.number("seconds"), parts.number("nanos")),
    "java.time.LocalDate": _date,
    "java.time.LocalTime": _time,
    "java.time.LocalDateTime": _date_time,
    "java.time.OffsetTime": lambda parts: _time(parts.child("time")) + _zone(parts.child("offset")),
    "java.time.OffsetDateTime": _with_offset,
    "java.time.ZonedDateTime": _zoned,
    "java.time.ZoneId": _zone,
    "java.time.Duration": _duration,
    "java.time.Period": _period,
    "java.util.Date": _old_date,
}
