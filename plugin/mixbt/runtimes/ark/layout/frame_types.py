"""Ark's frame types: their slots, which are the same in every release, and their numbers, which are not.

From ets_runtime's ecmascript/frames.h. Offsets are from the frame pointer.
"""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from mixbt.model.arch import AARCH64, WORD, WORD_MASK, X86_64

TYPE = -8
LAZY_DEOPT_FLAG = 1 << 30
"""From 6.0: the frame's return address has been replaced by that of a trampoline."""
BYTECODE_PC = -24
IN_BASELINE_CODE = WORD_MASK
"""What baseline code leaves in place of a bytecode pc."""
ARGV_COUNT = -16
"""In a BUILTIN_FRAME_WITH_ARGV, whose arguments lie below it."""
IMPLICIT_ARGUMENTS = ("function", "new.target", "this")

PREVIOUS = "previous frame"
RETURN_ADDRESS = "return address"
FUNCTION = "function"


class Role(Enum):
    INTERPRETED = 1
    COMPILED = 2
    BUILTIN = 3
    STUB = 4
    """Compiled, with stack maps, but no JS function."""
    ENTRY = 5
    """Where native code called generated code. Its previous frame is in an older stretch."""
    GLUE = 6


class FrameType:
    __slots__ = (
        "argc",
        "function",
        "labels",
        "lowest",
        "name",
        "offsets",
        "on_side_stack",
        "previous",
        "returns",
        "role",
        "wide",
    )

    def __init__(self, name: str, role: Role, labels: dict[int, str], *, on_side_stack: bool = False) -> None:
        self.name = name
        self.role = role
        self.labels = {**labels, TYPE: "frame type"}
        self.on_side_stack = on_side_stack
        self.offsets = offsets = {label: offset for offset, label in labels.items()}
        self.previous = offsets[PREVIOUS]
        self.returns = offsets.get(RETURN_ADDRESS)
        self.function = offsets.get(FUNCTION)
        self.argc = offsets.get("argc")
        """A count of the tagged words that follow it."""
        self.lowest = min(self.labels)
        self.wide = self
        """The same type in a 64-bit process."""

    def narrowed(self) -> FrameType:
        """As a 32-bit process has it. The link and the type share a word, and all else keeps its size."""
        labels = {offset + WORD if offset < 0 else offset: label for label, offset in self.offsets.items()}
        narrow = FrameType(self.name, self.role, labels, on_side_stack=self.on_side_stack)
        narrow.labels[TYPE] = "previous frame and frame type"
        narrow.wide = self
        return narrow


_RECORD = {0: PREVIOUS, 8: RETURN_ADDRESS}
_LINK = {BYTECODE_PC: "bytecode pc", -16: PREVIOUS}
_COMPILED = {-16: FUNCTION, **_RECORD}
_JIT = {BYTECODE_PC: "bytecode pc", **_COMPILED}
_LEAVE = {**_RECORD, 16: "runtime call id", 24: "argc"}
_BUILTIN = {**_RECORD, 16: "thread", 24: "argc", 32: FUNCTION}
_WITH_ARGV = {ARGV_COUNT: "argument count", **_RECORD}
_ASM = {
    -72: FUNCTION,
    -64: "this",
    -56: "acc",
    -48: "env",
    -40: "call size",
    -32: "end of arguments",
    **_LINK,
}
_CPP = {-72: "constant pool", -64: FUNCTION, -56: "this", -48: "profile", -40: "acc", -32: "env", **_LINK}

OPTIMIZED = FrameType("OPTIMIZED_FRAME", Role.STUB, _RECORD)
OPTIMIZED_ENTRY = FrameType("OPTIMIZED_ENTRY_FRAME", Role.ENTRY, {-16: PREVIOUS})
OPTIMIZED_JS = FrameType("OPTIMIZED_JS_FUNCTION_FRAME", Role.COMPILED, _COMPILED)
OPTIMIZED_FAST_CALL = FrameType("OPTIMIZED_JS_FAST_CALL_FUNCTION_FRAME", Role.COMPILED, _COMPILED)
FASTJIT = FrameType("FASTJIT_FUNCTION_FRAME", Role.COMPILED, _JIT)
FASTJIT_FAST_CALL = FrameType("FASTJIT_FAST_CALL_FUNCTION_FRAME", Role.COMPILED, _JIT)
STEED = FrameType("STEED_FUNCTION_FRAME", Role.COMPILED, {-24: "env", **_COMPILED})
ASM_BRIDGE = FrameType("ASM_BRIDGE_FRAME", Role.GLUE, _RECORD)
LEAVE = FrameType("LEAVE_FRAME", Role.GLUE, _LEAVE)
LEAVE_WITH_ARGV = FrameType("LEAVE_FRAME_WITH_ARGV", Role.GLUE, {**_LEAVE, 32: "argv"})
BUILTIN_CALL_LEAVE = FrameType("BUILTIN_CALL_LEAVE_FRAME", Role.BUILTIN, _BUILTIN)
INTERPRETER = FrameType("INTERPRETER_FRAME", Role.INTERPRETED, _CPP, on_side_stack=True)
ASM_INTERPRETER = FrameType("ASM_INTERPRETER_FRAME", Role.INTERPRETED, _ASM)
INTERPRETER_CONSTRUCTOR = FrameType("INTERPRETER_CONSTRUCTOR_FRAME", Role.INTERPRETED, _ASM)
BUILTIN = FrameType("BUILTIN_FRAME", Role.BUILTIN, _BUILTIN)
BUILTIN_WITH_ARGV = FrameType("BUILTIN_FRAME_WITH_ARGV", Role.BUILTIN, _WITH_ARGV)
BUILTIN_ENTRY = FrameType("BUILTIN_ENTRY_FRAME", Role.BUILTIN, {**_RECORD, 32: FUNCTION})
# A builtin that calls back into JS may overwrite the copy.
INTERPRETER_BUILTIN = FrameType(
    "INTERPRETER_BUILTIN_FRAME",
    Role.BUILTIN,
    {-32: "copy of the function", **_LINK, 0: "thread", 8: "argc", 16: FUNCTION},
    on_side_stack=True,
)
INTERPRETER_FAST_NEW = FrameType("INTERPRETER_FAST_NEW_FRAME", Role.INTERPRETED, _CPP, on_side_stack=True)
INTERPRETER_ENTRY = FrameType(
    "INTERPRETER_ENTRY_FRAME", Role.GLUE, {**_LINK, 0: "thread", 8: "argc"}, on_side_stack=True
)
ASM_INTERPRETER_ENTRY = FrameType("ASM_INTERPRETER_ENTRY_FRAME", Role.ENTRY, _LINK)
ASM_INTERPRETER_BRIDGE = FrameType("ASM_INTERPRETER_BRIDGE_FRAME", Role.GLUE, {**_LINK, 0: RETURN_ADDRESS})
ARGS_CONFIG = FrameType("OPTIMIZED_JS_FUNCTION_ARGS_CONFIG_FRAME", Role.GLUE, _RECORD)
UNFOLD_ARGV = FrameType(
    "OPTIMIZED_JS_FUNCTION_UNFOLD_ARGV_FRAME", Role.GLUE, {-16: "call-site sp", **_RECORD}
)
STACK_OVERFLOW = FrameType("BUILTIN_FRAME_WITH_ARGV_STACK_OVER_FLOW_FRAME", Role.GLUE, _RECORD)
BASELINE_BUILTIN = FrameType("BASELINE_BUILTIN_FRAME", Role.STUB, _RECORD)

WITH_STACK_ARGUMENTS = (OPTIMIZED_JS, FASTJIT, STEED)
"""The other compiled functions get theirs in registers."""


class Numbering(NamedTuple):
    name: str
    types: tuple[FrameType, ...]
    argc_offset: int
    """From the caller's stack pointer to a compiled function's argc."""
    argv_offset: int

    def sized(self, pointer_size: int) -> Numbering:
        """As a process with such pointers has it."""
        if pointer_size == WORD:
            return self
        return self._replace(
            types=tuple(kind.narrowed() if kind.on_side_stack else kind for kind in self.types)
        )


_FIRST = (OPTIMIZED, OPTIMIZED_ENTRY, OPTIMIZED_JS)
_COMMON = (
    *(LEAVE, LEAVE_WITH_ARGV, BUILTIN_CALL_LEAVE, INTERPRETER, ASM_INTERPRETER, INTERPRETER_CONSTRUCTOR),
    *(BUILTIN, BUILTIN_WITH_ARGV, BUILTIN_ENTRY, INTERPRETER_BUILTIN, INTERPRETER_FAST_NEW),
    *(INTERPRETER_ENTRY, ASM_INTERPRETER_ENTRY, ASM_INTERPRETER_BRIDGE, ARGS_CONFIG, UNFOLD_ARGV),
)
_FROM_4_0 = (ASM_BRIDGE, *_COMMON, STACK_OVERFLOW)

NUMBERING_3_2_0 = Numbering("3.2.0", (*_FIRST, *_COMMON), 8, 16)
NUMBERING_3_2_1 = Numbering("3.2.1", (*_FIRST, ASM_BRIDGE, *_COMMON), 8, 16)
NUMBERING_4 = Numbering("4.0 and 4.1", (*_FIRST, OPTIMIZED_FAST_CALL, *_FROM_4_0), 0, 8)
NUMBERING_5 = Numbering(
    "5.0 and later",
    (*_FIRST, OPTIMIZED_FAST_CALL, FASTJIT, FASTJIT_FAST_CALL, *_FROM_4_0, BASELINE_BUILTIN, STEED),
    0,
    16,
)
NUMBERINGS = (NUMBERING_5, NUMBERING_4, NUMBERING_3_2_1, NUMBERING_3_2_0)


class EntryLayout(NamedTuple):
    """What the trampoline that made an entry frame saved of its native caller (compiler/trampoline)."""

    return_address: int
    caller_sp: int
    saved: dict[str, int]
    glue: int | None = None
    """Where it keeps the JSThread."""


def _consecutive(names: str, offset: int) -> dict[str, int]:
    return {name: offset + 8 * index for index, name in enumerate(names.split())}


_X86_64_SAVED = "rbx r15 r14 r13 r12"
_AARCH64_SAVED = "x19 x20 x21 x22 x23 x24 x25 x26 x27 x28"
ENTRY_LAYOUTS = {
    (X86_64, ASM_INTERPRETER_ENTRY): EntryLayout(64, 72, {"rbp": 0, **_consecutive(_X86_64_SAVED, 24)}, 16),
    (X86_64, OPTIMIZED_ENTRY): EntryLayout(56, 64, {"rbp": 0, **_consecutive(_X86_64_SAVED, 16)}, 8),
    (AARCH64, ASM_INTERPRETER_ENTRY): EntryLayout(
        8, 160, {"x29": 0, **_consecutive(_AARCH64_SAVED, 80)}, -32
    ),
    (AARCH64, OPTIMIZED_ENTRY): EntryLayout(8, 16, {"x29": 0, **_consecutive(_AARCH64_SAVED, -96)}),
}
BYTECODE_PC_REGISTERS = {X86_64: "r12", AARCH64: "x20"}
