"""The stack effects of Thumb instructions (Arm Architecture Reference Manual for ARMv7, A6)."""

from __future__ import annotations

from mixbt.arch.arm import effects
from mixbt.arch.arm.effects import LR, PC, SP
from mixbt.arch.instructions import BRANCH, CALL, HALT, INDIRECT, JUMP, Instruction
from mixbt.formats.reader import ByteReader, signed

MAX_SIZE = 18
"""An IT instruction and the four that it makes conditional count as one."""
CALL_SIZES = (4, 2)

_FIRST_OF_TWO = 0xE800
_INCREMENT_AFTER, _DECREMENT_BEFORE, _OFFSET = 0b011, 0b101, 0b110


def decode(data: bytes) -> Instruction:
    reader = ByteReader(data)
    first = reader.u16()
    if first >> 8 != 0xBF or not first & 15:
        return _single(first, reader)
    # Of the block, only a branch or call at its end is followed. The rest is taken as skipped.
    count = 5 - (first & -first).bit_length()
    last = [_single(reader.u16(), reader) for _ in range(count)][-1]
    if last.flow == JUMP:
        return Instruction(reader.position, (), BRANCH, reader.position - last.size + (last.target or 0))
    return Instruction(reader.position, (), CALL) if last.flow == CALL else Instruction(reader.position)


def _single(first: int, reader: ByteReader) -> Instruction:
    return _wide(first, reader.u16()) if first >= _FIRST_OF_TWO else _narrow_flow(first) or _narrow(first)


def _narrow_flow(half: int) -> Instruction | None:
    if half >> 8 in (0xBE, 0xDE):  # bkpt, udf
        return Instruction(2, (), HALT)
    if 0xD0 <= half >> 8 < 0xDE:
        return Instruction(2, (), BRANCH, 4 + 2 * signed(half, 8))
    if half >> 11 == 0b11100:
        return Instruction(2, (), JUMP, 4 + 2 * signed(half, 11))
    if half & 0xF500 == 0xB100:  # cbz, cbnz
        return Instruction(2, (), BRANCH, 4 + (half >> 3 & 0x40 | half >> 2 & 0x3E))
    if half & 0xFF07 == 0x4700:  # bx, blx
        register = half >> 3 & 15
        if register == PC:
            # A linker's stub that leads to A32 code, which will return to the stub's caller.
            return effects.jump_to(2, LR)
        return Instruction(2, (), CALL, register) if half & 0x80 else effects.jump_to(2, register)
    return None


def _narrow(half: int) -> Instruction:
    low, any_register = half >> 8 & 7, half >> 4 & 8 | half & 7
    if half & 0xFE00 == 0xB400:  # push
        return effects.multiple(2, half & 0xFF | (half >> 8 & 1) << LR, False, SP, _DECREMENT_BEFORE)
    if half & 0xFE00 == 0xBC00:  # pop
        return effects.multiple(2, half & 0xFF | (half >> 8 & 1) << PC, True, SP, _INCREMENT_AFTER)
    if half >> 8 == 0xB0:  # add, sub sp
        return effects.copy(2, SP, SP, (half & 0x7F) * (-4 if half & 0x80 else 4))
    if half >> 11 == 0b10101:  # add from sp
        return effects.copy(2, low, SP, 4 * (half & 0xFF))
    if half >> 12 == 0b1001:  # ldr, str at sp
        return effects.indexed(2, [low], bool(half & 0x800), SP, 4 * (half & 0xFF), _OFFSET)
    if half >> 12 == 0b0011:  # adds, subs (8 bits)
        return effects.copy(2, low, low, (half & 0xFF) * (-1 if half & 0x800 else 1))
    if half >> 10 == 0b000111:  # adds, subs (3 bits)
        return effects.copy(2, half & 7, half >> 3 & 7, (half >> 6 & 7) * (-1 if half & 0x200 else 1))
    if half >> 8 == 0x46:  # mov
        return effects.copy(2, any_register, half >> 3 & 15)
    if half >> 8 == 0x44:  # add (register)
        return effects.overwrite(2, any_register)
    return Instruction(2)


def _wide(first: int, second: int) -> Instruction:
    if first >> 11 == 0b11110 and second >> 15:
        return _wide_flow(first, second)
    if first >> 11 == 0b11110 or first >> 9 == 0b1110101:
        return _arithmetic(first, second)
    base, register, is_load = first & 15, second >> 12, bool(first & 0x10)
    mode = first >> 6 & 6 | first >> 5 & 1
    if first & 0xFE40 == 0xE800 and mode & 6 in (2, 4):  # ldm, stm
        return effects.multiple(4, second, is_load, base, mode)
    if first & 0xFE40 == 0xE840 and mode & 5:  # ldrd, strd
        return effects.indexed(4, [register, second >> 8 & 15], is_load, base, 4 * (second & 0xFF), mode)
    if first & 0xFFF0 == 0xE8D0 and second & 0xFFE0 == 0xF000:  # tbb, tbh
        return Instruction(4, (), INDIRECT)
    if first & 0xFFE0 == 0xF8C0:  # ldr, str (12 bits)
        return effects.indexed(4, [register], is_load, base, second & 0xFFF, _OFFSET)
    if first & 0xFFE0 == 0xF840 and second & 0x800 and base != PC:  # ldr, str (8 bits)
        return effects.indexed(4, [register], is_load, base, second & 0xFF, second >> 8 & 7)
    if first & 0xFFF0 == 0xF850:  # ldr (register, literal)
        return effects.overwrite(4, register)
    return (first >> 12 == 0xE and effects.vector_push_or_pop(first << 16 | second)) or Instruction(4)


def _wide_flow(first: int, second: int) -> Instruction:
    sign, high, low = first >> 10 & 1, second >> 13 & 1, second >> 11 & 1
    if not second & 0x5000:
        if first & 0x380 == 0x380:  # In place of a condition: udf, or a hint or barrier.
            return Instruction(4, (), HALT) if first >> 4 == 0xF7F and high else Instruction(4)
        halves = sign << 19 | low << 18 | high << 17 | (first & 0x3F) << 11 | second & 0x7FF
        return Instruction(4, (), BRANCH, 4 + 2 * signed(halves, 20))
    halves = sign << 23 | (high == sign) << 22 | (low == sign) << 21 | (first & 0x3FF) << 11 | second & 0x7FF
    distance = 4 + 2 * signed(halves, 24)
    if not second & 0x4000:
        return Instruction(4, (), JUMP, distance)
    # blx leads to A32 code.
    return Instruction(4, (), CALL, None, distance if second & 0x1000 else None)


def _arithmetic(first: int, second: int) -> Instruction:
    source, register = first & 15, second >> 8 & 15
    immediate = (first >> 10 & 1) << 11 | second >> 4 & 0x700 | second & 0xFF
    if register == PC:  # A comparison.
        return Instruction(4)
    if first & 0xFBE0 in (0xF100, 0xF1A0):  # add, sub
        return effects.copy(4, register, source, _expanded(immediate) * (-1 if first & 0x80 else 1))
    if first & 0xFBF0 in (0xF200, 0xF2A0):  # addw, subw
        return effects.copy(4, register, source, immediate * (-1 if first & 0x80 else 1))
    if first & 0xFFEF == 0xEA4F and not second & 0x70F0:  # mov
        return effects.copy(4, register, second & 15)
    return effects.overwrite(4, register)


def _expanded(immediate: int) -> int:
    """The manual's ThumbExpandImm."""
    if immediate >> 10:
        return effects.rotated(0x80 | immediate & 0x7F, immediate >> 7)
    return (immediate & 0xFF) * (1, 0x00010001, 0x01000100, 0x01010101)[immediate >> 8]
