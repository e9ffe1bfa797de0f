"""Machine instructions, reduced to what they do to the stack and to the flow of control."""

from __future__ import annotations

from typing import NamedTuple

COPY, LOAD, STORE, ALIGN, FORGET = "copy", "load", "store", "align", "forget"
NEXT, BRANCH, JUMP, CALL, RETURN, INDIRECT, HALT = (
    "next",
    "branch",
    "jump",
    "call",
    "return",
    "indirect",
    "halt",
)


class Effect(NamedTuple):
    """COPY sets the register to base + offset, and ALIGN to base & offset. LOAD and STORE move it from and
    to the word at base + offset. FORGET gives it a value that is not worked out."""

    action: str
    register: int | None
    """A DWARF number. None for a store of something other than a register."""
    base: int = 0
    offset: int = 0


class Instruction(NamedTuple):
    """One decoded instruction.

    Only the moves that can build or take down a frame have effects; arithmetic has none.
    """

    size: int
    effects: tuple[Effect, ...] = ()
    flow: str = NEXT
    target: int | None = None
    """For a direct transfer, the distance from this instruction; otherwise the register, if there is one."""
    callee: int | None = None
    """For a direct call, the distance from this instruction. It has no `target`."""
