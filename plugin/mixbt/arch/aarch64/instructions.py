"""The stack effects of A64 instructions (Arm Architecture Reference Manual, C4.1)."""

from __future__ import annotations

from mixbt.arch.instructions import (
    ALIGN,
    BRANCH,
    CALL,
    COPY,
    FORGET,
    HALT,
    INDIRECT,
    JUMP,
    LOAD,
    NEXT,
    RETURN,
    STORE,
    Effect,
    Instruction,
)
from mixbt.formats.reader import ByteReader, signed
from mixbt.model.arch import AARCH64, WORD

MAX_SIZE = 4
CALL_SIZES = (4,)

# Register 31 is the stack pointer as a base and in address arithmetic, and zero elsewhere.
_SP = _ZERO = AARCH64.sp
_POST_INDEX, _PRE_INDEX = 1, 3


def decode(data: bytes) -> Instruction:
    word = ByteReader(data).u32()
    callee = 4 * signed(word, 26) if word >> 26 == 0b100101 else None  # bl
    return Instruction(MAX_SIZE, _effects(word), *_flow(word), callee)


def _flow(word: int) -> tuple[str, int | None]:
    if word & 0x7C000000 == 0x14000000:  # b, bl
        return (CALL, None) if word >> 31 else (JUMP, 4 * signed(word, 26))
    if word & 0xFF000010 == 0x54000000 or word & 0x7E000000 == 0x34000000:  # b.cond, cbz, cbnz
        return BRANCH, 4 * signed(word >> 5, 19)
    if word & 0x7E000000 == 0x36000000:  # tbz, tbnz
        return BRANCH, 4 * signed(word >> 5, 14)
    if word & 0xFF9FFC1F == 0xD61F0000:  # br, blr, ret
        return (INDIRECT, CALL, RETURN, HALT)[word >> 21 & 3], word >> 5 & 31
    if word & 0xFFFFFBE0 == 0xD65F0BE0 or word & 0xFFC0001F == 0x5500001F:  # retaa, retaasppc and their kin
        return RETURN, AARCH64.return_column
    if word & 0xFEDFF800 == 0xD61F0800:  # braa, blraa and their kin
        return CALL if word >> 21 & 1 else INDIRECT, word >> 5 & 31
    is_trap = word >> 16 == 0 or (word >> 24 == 0xD4 and word >> 21 & 7 != 0)  # udf; brk, hlt, dcps
    return HALT if is_trap else NEXT, None


def _effects(word: int) -> tuple[Effect, ...]:
    first, base = word & 31, word >> 5 & 31
    if word & 0xBF800000 == 0x91000000:  # add, sub (immediate)
        amount = (word >> 10 & 0xFFF) << 12 * (word >> 22 & 1)
        return (Effect(COPY, first, base, -amount if word >> 30 & 1 else amount),)
    if word & 0xFFE0FFE0 == 0xAA0003E0 and first != _ZERO:  # mov
        source = word >> 16 & 31
        return (Effect(FORGET, first) if source == _ZERO else Effect(COPY, first, source),)
    if word & 0xFFFFFC00 == 0x927CEC00:  # and with -16
        return (Effect(ALIGN, first, base, -16),)
    if word & 0xBFE00000 == 0x8B200000 or word & 0xFF800000 == 0x92000000:  # add, sub (extended); and
        return (Effect(FORGET, first),)
    if word & 0xFFA0F000 == 0x04205000:  # addvl, addpl and their streaming forms
        return (Effect(FORGET, first),)
    if word & 0x1F000000 == 0x10000000 and first != _ZERO:  # adr, adrp
        return (Effect(FORGET, first),)
    is_load, is_vector = bool(word >> 22 & 1), bool(word >> 26 & 1)
    if word & 0x3A000000 == 0x28000000:  # ldp, stp
        scale = 4 << (word >> 30 if is_vector else word >> 31)
        registers = (first, word >> 10 & 31) if scale == WORD and not is_vector else ()
        return _transfer(registers, is_load, base, scale * signed(word >> 15, 7), word >> 23 & 3)
    registers_moved = (first,) if word >> 30 == 3 and not is_vector and not word >> 23 & 1 else ()
    if word & 0x3B000000 == 0x39000000:  # ldr, str (unsigned offset)
        return _transfer(registers_moved, is_load, base, WORD * (word >> 10 & 0xFFF), 0)
    if word & 0x3B200000 == 0x38000000:  # ldr, str (unscaled or indexed)
        return _transfer(registers_moved, is_load, base, signed(word >> 12, 9), word >> 10 & 3)
    if word & 0xBFA00000 == 0x0C800000 and base == _SP:  # ld1, st1 (several registers, post-index)
        count = {0b0111: 1, 0b1010: 2, 0b0110: 3, 0b0010: 4}.get(word >> 12 & 15)
        if count is None or word >> 16 & 31 != _ZERO:
            return (Effect(FORGET, _SP),)
        return (Effect(COPY, _SP, _SP, count * WORD << (word >> 30 & 1)),)
    return ()


def _transfer(
    registers: tuple[int, ...], is_load: bool, base: int, offset: int, mode: int
) -> tuple[Effect, ...]:
    start = 0 if mode == _POST_INDEX else offset
    effects = [
        Effect(
            LOAD if is_load else STORE, None if register == _ZERO else register, base, start + WORD * index
        )
        for index, register in enumerate(registers)
        if not (is_load and register == _ZERO)
    ]
    if mode in (_POST_INDEX, _PRE_INDEX):
        effects.append(Effect(COPY, base, base, offset))
    return tuple(effects)
