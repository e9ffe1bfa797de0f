"""The views of .NET's numbers, times, GUIDs, nullables and builders, spelled as .NET spells them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from mixbt.languages.parts import Parts, chain, expect, misfit
from mixbt.model.values import DOTNET, NULL, Character, Literal, ManagedType, String, Summary, signed

_TICKS_PER_SECOND = 10**7
_SECONDS_PER_DAY = 86400
_LAST_TICK = 3155378975999999999
_KIND_SHIFT = 62
_KINDS = ("", "Z", " local", " local")
_MAX_SCALE = 28
_MAX_MAGNITUDE = 256
_STRING = ManagedType("System.String", DOTNET)


def _decimal(parts: Parts) -> Summary:
    flags = parts.number("_flags")
    scale, number = flags >> 16 & 0xFF, parts.number("_hi32") << 64 | parts.number("_lo64")
    if scale > _MAX_SCALE:
        raise misfit()
    whole, fraction = divmod(number, 10**scale)
    sign = "-" if flags < 0 and number else ""
    return Summary(Literal(f"{sign}{whole}.{fraction:0{scale}}" if scale else f"{sign}{whole}"))


def _moment(ticks: int) -> str:
    from datetime import datetime, timedelta

    if not 0 <= ticks <= _LAST_TICK:
        raise misfit()
    seconds, fraction = divmod(ticks, _TICKS_PER_SECOND)
    return f"{(datetime.min + timedelta(seconds=seconds)).isoformat()}.{fraction:07}"


def _date_time(parts: Parts) -> Summary:
    kind, ticks = divmod(parts.number("_dateData"), 1 << _KIND_SHIFT)
    return Summary(Literal(_moment(ticks) + _KINDS[kind]))


def _date_time_offset(parts: Parts) -> Summary:
    """It keeps the time in UTC."""
    ticks, minutes = parts.child("_dateTime").number("_dateData"), parts.number("_offsetMinutes")
    moment = _moment(ticks % (1 << _KIND_SHIFT) + minutes * 60 * _TICKS_PER_SECOND)
    return Summary(
        Literal(f"{moment}{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}")
    )


def _date_only(parts: Parts) -> Summary:
    ticks = parts.number("_dayNumber") * _SECONDS_PER_DAY * _TICKS_PER_SECOND
    return Summary(Literal(_moment(ticks).partition("T")[0]))


def _big_integer(parts: Parts) -> Summary:
    """A small one is all in its sign."""
    words, number = parts.array("_bits"), parts.number("_sign")
    if words.length > _MAX_MAGNITUDE or (words.length and words.type.name != "System.UInt32[]"):
        raise misfit()
    if words.length:
        number *= sum(expect(words.element(index), int) << 32 * index for index in range(words.length))
    return Summary(Literal(str(number)))


def _wide_integer(parts: Parts, *, is_signed: bool) -> Summary:
    bits = parts.number("_upper") << 64 | parts.number("_lower")
    return Summary(Literal(str(signed(bits, 16) if is_signed else bits)))


def _time_span(parts: Parts) -> Summary:
    ticks = parts.number("_ticks")
    seconds, fraction = divmod(abs(ticks), _TICKS_PER_SECOND)
    days, seconds = divmod(seconds, _SECONDS_PER_DAY)
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    if days:
        text = f"{days}.{text}"
    if fraction:
        text += f".{fraction:07}"
    return Summary(Literal(f"-{text}" if ticks < 0 else text))


def _guid(parts: Parts) -> Summary:
    def digits(names: str, count: int) -> str:
        return "".join(f"{parts.number('_' + name) % 16**count:0{count}x}" for name in names)

    groups = digits("a", 8), digits("b", 4), digits("c", 4), digits("de", 2), digits("fghijk", 2)
    return Summary(Literal("-".join(groups)))


def _builder(parts: Parts) -> Summary:
    """The builder is the last of a chain of chunks."""
    length = parts.number("m_ChunkOffset") + parts.number("m_ChunkLength")

    def prefix(wanted: int) -> str:
        units = bytearray()
        for chunk in reversed(list(chain(parts.object, "m_ChunkPrevious"))):
            characters, count = chunk.array("m_ChunkChars"), chunk.number("m_ChunkLength")
            if count > characters.length:
                raise misfit()
            for index in range(min(count, wanted - len(units) // 2)):
                units += expect(characters.element(index), Character).code.to_bytes(2, "little")
        return units.decode("utf-16-le", "replace")

    if length < 0:
        raise misfit()
    return Summary(String(_STRING, parts.object.address or 0, length, prefix), is_bare=False)


def _text_memory(parts: Parts) -> Summary | None:
    """A ReadOnlyMemory that is a piece of a string."""
    whole, first, length = parts["_object"], parts.number("_index"), parts.number("_length")
    if not isinstance(whole, String) or not 0 <= first <= first + length <= whole.length:
        return None

    def prefix(count: int) -> str:
        units = whole.prefix(first + min(count, length)).encode("utf-16-le")
        return units[2 * first :].decode("utf-16-le", "replace")

    return Summary(whole._replace(length=length, prefix=prefix), is_bare=False)


VIEWS: dict[str, Callable[[Parts], Summary | None]] = {
    "System.Decimal": _decimal,
    "System.DateTime": _date_time,
    "System.DateTimeOffset": _date_time_offset,
    "System.DateOnly": _date_only,
    "System.TimeOnly": lambda parts: Summary(Literal(_moment(parts.number("_ticks")).partition("T")[2])),
    "System.Numerics.BigInteger": _big_integer,
    "System.Int128": partial(_wide_integer, is_signed=True),
    "System.UInt128": partial(_wide_integer, is_signed=False),
    "System.TimeSpan": _time_span,
    "System.Guid": _guid,
    "System.Nullable`1": lambda parts: Summary(parts["value"] if expect(parts["hasValue"], bool) else NULL),
    "System.Text.StringBuilder": _builder,
    "System.ReadOnlyMemory`1": _text_memory,
}
