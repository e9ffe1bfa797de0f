"""The JSON in which CoreCLR describes its own structures (contract-descriptor.md)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from mixbt.model.errors import TargetError

_FRAME_IDENTIFIER = "FrameIdentifier"


class Described(NamedTuple):
    """The offsets of fields, the addresses of globals, and the kind of Frame for each identifier."""

    offsets: dict[str, int]
    addresses: dict[str, int]
    frame_kinds: dict[int, str]


def read_descriptor(descriptor: Any, pointers: tuple[int, ...]) -> Described:
    """What the parsed JSON says. It names some globals by their indexes in `pointers`."""
    try:
        return Described(
            dict(_offsets(descriptor)), dict(_addresses(descriptor, pointers)), dict(_frame_kinds(descriptor))
        )
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise TargetError("the runtime's contract descriptor is damaged") from None


def _first(entry: Any) -> Any:
    """The value of a descriptor's entry, which is a value alone, or a value and its type."""
    return entry[0] if isinstance(entry, list) else entry


def _offsets(descriptor: Any) -> Iterator[tuple[str, int]]:
    for name, fields in descriptor["types"].items():
        for field, entry in fields.items():
            yield f"{name}.{field}", int(_first(entry))


def _addresses(descriptor: Any, pointers: tuple[int, ...]) -> Iterator[tuple[str, int]]:
    for name, entry in descriptor["globals"].items():
        value = _first(entry)
        if isinstance(value, list) and value[0] < len(pointers) and pointers[value[0]]:
            yield name, pointers[value[0]]


def _frame_kinds(descriptor: Any) -> Iterator[tuple[int, str]]:
    for name, entry in descriptor["globals"].items():
        if name.endswith(_FRAME_IDENTIFIER):
            yield int(_first(entry), 0), name.removesuffix("Identifier")
