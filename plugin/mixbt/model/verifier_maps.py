"""What a JVM's verifier knows of the slots of a method."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple


class TypesAt(NamedTuple):
    """The types of the locals and of the operands at one bytecode index, in the runtime's notation."""

    bci: int
    local: str
    stack: str


class VerifierMap(NamedTuple):
    """The stack map of a frame's method, and where in that method the frame is."""

    function: str
    descriptor: str
    is_native: bool
    bci: int | None
    entries: Iterator[TypesAt]
    """By rising index. They are read as they are asked for, which may raise TargetError."""
