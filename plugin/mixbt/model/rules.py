"""Unwind rules as data: what DWARF rows, SFrame rows and the runtimes' frame layouts all become."""

from __future__ import annotations

from typing import NamedTuple

from mixbt.model.arch import WORD, Arch

CFA = -1
"""As a base: the frame's canonical frame address."""
ABSOLUTE = -2
"""As a base: zero, so that the offset is the value itself, or its address."""
UNDEFINED = -3
"""As a base: the value is lost."""


class Location(NamedTuple):
    """Base plus offset, or with `load` the word stored there. The base is a register or a constant above."""

    base: int
    offset: int = 0
    load: bool = False
    expression: bytes | None = None
    """A DWARF expression that stands in for base and offset. A base of CFA is pushed before it runs."""


class UnwindRule(NamedTuple):
    """How to get from a frame's registers to its caller's."""

    cfa: Location
    return_address: Location | None
    """None in the outermost frame."""
    saved: tuple[tuple[int, Location], ...] = ()
    """The caller's registers. Unless listed, its sp is the CFA and the callee-saved ones are unchanged."""
    source: str = ""
    """Where the rule came from, for `mixbt where`: ".eh_frame", ".sframe", "clr"."""
    signal_frame: bool = False
    """The caller was interrupted: its pc is not a return address."""
    signed_return_address: bool = False


def stored_at(base: int, offset: int) -> Location:
    return Location(base, offset, True)


def leaf_rule(arch: Arch, source: str, pushed: int = 0) -> UnwindRule:
    """The rule for code that has no frame, and has only pushed so many bytes since the call."""
    if not arch.has_link_register:
        return UnwindRule(Location(arch.sp, pushed + WORD), stored_at(CFA, -WORD), source=source)
    return UnwindRule(Location(arch.sp, pushed), Location(arch.return_column), source=source)


def known_caller(pc: int, sp: int, registers: dict[int, int], source: str) -> UnwindRule:
    """The rule for a frame whose caller was found by other means, such as walking a stretch of frames."""
    saved = tuple((number, Location(ABSOLUTE, value)) for number, value in registers.items())
    return UnwindRule(Location(ABSOLUTE, sp), Location(ABSOLUTE, pc), saved, source)
