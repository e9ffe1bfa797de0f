"""Prepares the commonest kind of unwind rule, so that one read gives all of a caller's saved registers."""

from __future__ import annotations

from struct import Struct
from typing import NamedTuple

from mixbt.model.arch import WORD, Arch
from mixbt.model.rules import CFA, UNDEFINED, Location, UnwindRule

_RETURN_ADDRESS = -1
"""Stands for the return address among register numbers."""
_LONGEST_SPAN = 256
_MAX_RULES = 8192


class PlainRule(NamedTuple):
    """A rule whose CFA and saved words all lie at fixed distances from one register."""

    base: int
    cfa_offset: int
    words_offset: int
    words: Struct
    return_index: int
    """Which of the words is the return address."""
    stored: tuple[tuple[int, int], ...]
    """The number of each saved register, and which of the words it is."""
    unchanged: tuple[int, ...]


# By identity, since hashing a rule takes as long as applying it. Each rule is kept, so its id stays its own.
_met_once: dict[int, UnwindRule] = {}
_prepared: dict[int, tuple[PlainRule | None, UnwindRule]] = {}


def plain_form(rule: UnwindRule, arch: Arch) -> PlainRule | None:
    """The quick form of a rule.

    None if the rule is not plain, and at its first use: many rules are made for a single frame.
    """
    key = id(rule)
    if known := _prepared.get(key):
        return known[0]
    for cache in (_met_once, _prepared):
        if len(cache) >= _MAX_RULES:
            cache.clear()
    if _met_once.pop(key, None) is None:
        _met_once[key] = rule
        return None
    plain = _prepare(rule, arch)
    _prepared[key] = plain, rule
    return plain


def _prepare(rule: UnwindRule, arch: Arch) -> PlainRule | None:
    cfa, saved = rule.cfa, dict(rule.saved)
    if rule.return_address is None or cfa.base < 0 or cfa.load or cfa.expression is not None:
        return None
    if arch.sp in saved:
        return None
    stored = [(number, place) for number, place in saved.items() if place.base != UNDEFINED]
    slots = []
    for number, place in [*stored, (_RETURN_ADDRESS, rule.return_address)]:
        offset = _slot_offset(place, cfa)
        if offset is None:
            return None
        slots.append((offset, number))
    slots.sort()
    start = end = slots[0][0]
    layout = "<"
    for offset, _ in slots:
        if not end <= offset <= start + _LONGEST_SPAN:
            return None
        layout += f"{offset - end}x{'Q' if arch.pointer_size == WORD else 'I'}"
        end = offset + arch.pointer_size
    indexes = {number: index for index, (_, number) in enumerate(slots)}
    return_index = indexes.pop(_RETURN_ADDRESS)
    unchanged = tuple(number for number in arch.callee_saved if number not in saved)
    return PlainRule(
        cfa.base, cfa.offset, start, Struct(layout), return_index, tuple(indexes.items()), unchanged
    )


def _slot_offset(place: Location, cfa: Location) -> int | None:
    """How far from the CFA's register a value is stored, if it is stored at a fixed distance."""
    if not place.load or place.expression is not None:
        return None
    if place.base == CFA:
        return cfa.offset + place.offset
    return place.offset if place.base == cfa.base else None
