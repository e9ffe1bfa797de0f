"""The verifier's types for the slots of a frame, and the notation of OpenJ9's pre-verify dumper for them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mixbt.formats.java.names import PRIMITIVES, class_name


class SlotType(NamedTuple):
    """One slot. A long or a double is two."""

    base: str
    """A primitive's letter, CLASS, NEW, SPECIAL, UNKNOWN, or that of one of the whole types below."""
    dimensions: int = 0
    operand: int | str = 0
    """For CLASS and NEW, a name or the index that stands for one. For SPECIAL and UNKNOWN, the raw value."""


CLASS = "L"
NEW = "new"
SPECIAL = "!"
UNKNOWN = "?"

UNUSABLE = SlotType("X")
INT = SlotType("I")
FLOAT = SlotType("F")
LONG = (SlotType("<J"), SlotType("J>"))
DOUBLE = (SlotType("<D"), SlotType("D>"))
NULL = SlotType("null")
UNINITIALISED_THIS = SlotType("init")

_OPERAND_FORMATS = {CLASS: "({})", NEW: "({})", SPECIAL: "({:08X})", UNKNOWN: "{:02X}?"}


def spell(slots: Iterable[SlotType]) -> str:
    """Each slot follows a space."""
    return "".join(
        f" {'[' * dimensions}{base}{_OPERAND_FORMATS.get(base, '').format(operand)}"
        for base, dimensions, operand in slots
    )


def of_descriptor(descriptor: str) -> tuple[SlotType, ...]:
    if descriptor in PRIMITIVES:
        return {"J": LONG, "D": DOUBLE, "F": (FLOAT,)}.get(descriptor, (INT,))
    element = descriptor.lstrip("[")
    dimensions = len(descriptor) - len(element)
    if element in PRIMITIVES:
        return (SlotType(element, dimensions),)
    return (SlotType(CLASS, dimensions, class_name(element[1:-1])),)


def of_class(internal_name: str) -> tuple[SlotType, ...]:
    """A constant pool spells an array class as a descriptor."""
    return of_descriptor(internal_name if internal_name.startswith("[") else f"L{internal_name};")
