"""Follows the chain of Ark frames, and steps from an entry frame to its native caller."""

from collections.abc import Iterator
from typing import NamedTuple

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.model.frames import MAX_FRAMES, MachineFrame
from mixbt.process.target import Target
from mixbt.runtimes.ark.layout.frame_types import (
    ARGV_COUNT,
    ENTRY_LAYOUTS,
    IMPLICIT_ARGUMENTS,
    LAZY_DEOPT_FLAG,
    EntryLayout,
    FrameType,
    Numbering,
    Role,
)


class Record(NamedTuple):
    type: FrameType
    fp: int
    pc: int
    """Where its machine code is or will resume; 0 if no newer frame says."""


def records(target: Target, numbering: Numbering, fp: int, pc: int = 0) -> Iterator[Record]:
    """Each frame from `fp` to the thread's oldest.

    If the chain breaks off, TargetError follows its good part.
    """
    word, types, code_mask = target.memory.pointer, numbering.types, target.code_address_mask
    type_size = target.arch.pointer_size
    try:
        for _ in range(MAX_FRAMES):
            number = word(fp - type_size) & ~LAZY_DEOPT_FLAG
            # A 32-bit process has only the C++ interpreter.
            if number >= len(types) or (type_size != WORD and not types[number].on_side_stack):
                raise TargetError(
                    f"the Ark frame at {fp:#x} cannot be followed: {number:#x} is no frame type"
                )
            kind = types[number]
            yield Record(kind, fp, pc)
            previous = word(fp + kind.previous)
            if previous == 0 and (kind.on_side_stack or kind.role is Role.ENTRY):
                return
            if previous <= fp or previous % WORD:
                how = (
                    "makes a cycle or leads down the stack" if 0 < previous <= fp else "is no frame's address"
                )
                raise TargetError(
                    f"the Ark frame at {fp:#x} cannot be followed: its link, {previous:#x}, {how}"
                )
            pc = 0 if kind.returns is None else word(fp + kind.returns) & code_mask
            fp = previous
    except UnreadableMemoryError:
        raise TargetError(f"the Ark frame at {fp:#x} cannot be read") from None
    raise TargetError(f"stopped at the limit of {MAX_FRAMES:,} frames")


def arguments_below(target: Target, fp: int) -> tuple[int, int]:
    """The address and the count of the words of a BUILTIN_FRAME_WITH_ARGV, its function first."""
    count = target.memory.i32(fp + ARGV_COUNT) + len(IMPLICIT_ARGUMENTS)
    return fp + ARGV_COUNT - count * WORD, count


def native_caller(target: Target, kind: FrameType, fp: int) -> MachineFrame:
    arch, word = target.arch, target.memory.u64
    # Upstream's own stepper takes an entry frame for a plain frame record, which on x86-64 it is not.
    plain = EntryLayout(WORD, 2 * WORD, {arch.register_names[arch.fp]: 0})
    for layout in (ENTRY_LAYOUTS[arch, kind], plain):
        pc = word(fp + layout.return_address) & target.code_address_mask
        if _may_be_code(target, pc):
            registers = {arch.register(name): word(fp + offset) for name, offset in layout.saved.items()}
            registers[arch.sp] = fp + layout.caller_sp
            return MachineFrame(pc, registers[arch.sp], registers)
    raise TargetError(f"the return address of the Ark entry frame at {fp:#x} is not in any code")


def _may_be_code(target: Target, address: int) -> bool:
    if target.module_at(address) is not None:
        return True
    mapping = target.mapping_at(address)
    return mapping is not None and mapping.may_be("x")
