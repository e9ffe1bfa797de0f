"""What is live at a code address: the shape that LLVM, Ark, OpenJ9, HotSpot and .NET maps all take."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from mixbt.model.rules import Location


class Reference(NamedTuple):
    """Where a GC reference is kept. With `base`, it is derived from the object that `base` refers to."""

    location: Location
    base: Location | None = None
    note: str = ""
    """Such as "pinned", "interior" or "narrow"."""


class StackMap(NamedTuple):
    """What is live at one code address, and where it is kept."""

    address: int
    source: str
    references: tuple[Reference, ...] = ()
    values: tuple[tuple[str, Location], ...] = ()
    """Other live values, labelled: deoptimisation state, live-outs. A constant is ABSOLUTE."""
    saved: tuple[tuple[int, Location], ...] = ()
    """Where the frame keeps its caller's callee-saved registers."""
    identifier: int | None = None


class StackMapSource(Protocol):
    def stack_map_at(self, address: int) -> StackMap | None:
        """The map recorded for exactly this address, which for a call is its return address."""
