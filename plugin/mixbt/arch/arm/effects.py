"""What A32 and Thumb instructions have in common, once their fields are decoded."""

from __future__ import annotations

from mixbt.arch.instructions import COPY, FORGET, INDIRECT, LOAD, RETURN, STORE, Effect, Instruction
from mixbt.model.arch import ARM, ARM_PC

SP, LR, PC = ARM.sp, ARM.return_column, ARM_PC
_IP = 12
_SIZE = ARM.pointer_size


def jump_to(size: int, register: int) -> Instruction:
    return Instruction(size, (), RETURN if register == LR else INDIRECT, register)


def copy(size: int, register: int, source: int, offset: int = 0) -> Instruction:
    if source == PC or (register == PC and offset):
        return overwrite(size, register)
    if register == PC:
        return jump_to(size, source)
    return Instruction(size, (Effect(COPY, register, source, offset),))


def overwrite(size: int, register: int) -> Instruction:
    """The register gets a value that is not worked out."""
    if register == PC:
        return Instruction(size, (), INDIRECT)
    return Instruction(size, (Effect(FORGET, register),))


def transfer(
    size: int, registers: list[int], is_load: bool, base: int, start: int, moved: int
) -> Instruction:
    """The registers go to or come from the words at base + start, and then the base moves."""
    effects = [
        Effect(LOAD if is_load else STORE, register, base, start + _SIZE * index)
        for index, register in enumerate(registers)
    ]
    # The other loads need the old value of the base.
    effects.sort(key=lambda effect: effect.register == base)
    if moved:
        effects.append(Effect(COPY, base, base, moved))
    if not is_load or PC not in registers:
        return Instruction(size, tuple(effects))
    if base == _IP:
        # The jump that ends an entry of the PLT. Its target will return to this code's caller.
        return jump_to(size, LR)
    return Instruction(size, tuple(effects), RETURN if base in (SP, ARM.fp) else INDIRECT, PC)


def indexed(size: int, registers: list[int], is_load: bool, base: int, offset: int, mode: int) -> Instruction:
    """A load or a store at a base register and an offset.

    `mode` holds the encoding's bits P, U and W: index first, add, and write back.
    """
    offset = offset if mode & 2 else -offset
    return transfer(size, registers, is_load, base, offset if mode & 4 else 0, offset if mode & 1 else 0)


def multiple(size: int, mask: int, is_load: bool, base: int, mode: int) -> Instruction:
    """LDM or STM, with `mode` as for `indexed`."""
    registers = [number for number in range(16) if mask >> number & 1]
    length = _SIZE * len(registers)
    start = {0: _SIZE - length, 2: 0, 4: -length, 6: _SIZE}[mode & 6]
    moved = length if mode & 2 else -length
    return transfer(size, registers, is_load, base, start, moved if mode & 1 else 0)


def vector_push_or_pop(word: int) -> Instruction | None:
    """Both instruction sets encode these alike."""
    direction = {0x0D2D0A00: -1, 0x0CBD0A00: 1}.get(word & 0x0FBF0E00)
    return copy(4, SP, SP, direction * _SIZE * (word & 0xFF)) if direction else None


def rotated(value: int, bits: int) -> int:
    return (value >> bits | value << (32 - bits)) & 0xFFFFFFFF
