"""The stack effects of A32 instructions (Arm Architecture Reference Manual for ARMv7, A5).

Of a conditional instruction other than a branch or call, only the path on which it does nothing is followed.
"""

from __future__ import annotations

from mixbt.arch.arm import effects
from mixbt.arch.arm.effects import PC, SP
from mixbt.arch.instructions import BRANCH, CALL, HALT, JUMP, Instruction
from mixbt.formats.reader import ByteReader, signed

MAX_SIZE = 4
CALL_SIZES = (4,)

_ALWAYS, _UNCONDITIONAL = 14, 15
_SUB, _ADD, _MOV = 2, 4, 13
_COMPARISONS = range(8, 12)
_NOTHING = Instruction(MAX_SIZE)


def decode(data: bytes) -> Instruction:
    word = ByteReader(data).u32()
    condition, distance = word >> 28, 8 + 4 * signed(word, 24)
    if word >> 25 & 7 == 0b101:
        if condition == _UNCONDITIONAL:  # blx, to Thumb code
            return Instruction(MAX_SIZE, (), CALL)
        if word >> 24 & 1:  # bl
            return Instruction(MAX_SIZE, (), CALL, None, distance)
        return Instruction(MAX_SIZE, (), JUMP if condition == _ALWAYS else BRANCH, distance)
    if word & 0x0FFFFFF0 == 0x012FFF30:  # blx
        return Instruction(MAX_SIZE, (), CALL, word & 15)
    return _unconditional(word) if condition == _ALWAYS else _NOTHING


def _unconditional(word: int) -> Instruction:
    kind, base, register = word >> 25 & 7, word >> 16 & 15, word >> 12 & 15
    is_load, mode = bool(word >> 20 & 1), word >> 22 & 6 | word >> 21 & 1
    # An access that indexes afterwards always writes back.
    single_mode = mode if mode & 4 else mode | 1
    if word & 0x0FFFFFF0 == 0x012FFF10:  # bx
        return effects.jump_to(MAX_SIZE, word & 15)
    if word & 0x0FF000F0 in (0x07F000F0, 0x01200070):  # udf, bkpt
        return Instruction(MAX_SIZE, (), HALT)
    if kind == 0b100:
        return effects.multiple(MAX_SIZE, word & 0xFFFF, is_load, base, mode)
    if kind == 0b010 and not word >> 22 & 1:  # ldr, str (immediate)
        return effects.indexed(MAX_SIZE, [register], is_load, base, word & 0xFFF, single_mode)
    if word & 0x0E5000D0 == 0x004000D0:  # ldrd, strd (immediate)
        offset = word >> 4 & 0xF0 | word & 15
        return effects.indexed(MAX_SIZE, [register, register + 1], not word & 0x20, base, offset, single_mode)
    if word & 0x0E100010 == 0x06100000:  # ldr (register)
        return effects.overwrite(MAX_SIZE, register)
    if kind == 0b001 or (kind == 0 and word & 0x90 != 0x90):
        return _arithmetic(word, register, base)
    return effects.vector_push_or_pop(word) or _NOTHING


def _arithmetic(word: int, register: int, source: int) -> Instruction:
    operation, is_immediate = word >> 21 & 15, word >> 25 & 1
    if is_immediate and operation in (_ADD, _SUB):
        amount = effects.rotated(word & 0xFF, 2 * (word >> 8 & 15))
        return effects.copy(MAX_SIZE, register, source, amount if operation == _ADD else -amount)
    if operation == _MOV and not is_immediate and not word & 0xFF0:
        return effects.copy(MAX_SIZE, register, word & 15)
    if operation not in _COMPARISONS and (register in (SP, PC) or source == SP):
        return effects.overwrite(MAX_SIZE, register)
    return _NOTHING
