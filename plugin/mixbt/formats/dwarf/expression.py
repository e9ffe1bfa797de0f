"""The DWARF expressions that call frame information may use (DWARF 5, sections 2.5.1 and 7.7.1)."""

from __future__ import annotations

import operator
from collections.abc import Callable

from mixbt.formats.reader import ByteReader, signed
from mixbt.model.arch import WORD, WORD_MASK, X86_64, Registers
from mixbt.model.errors import TargetError
from mixbt.model.rules import Location

MAX_STEPS = 1000
VG = 46
"""The DWARF register that holds the length of AArch64's SVE vectors, in words."""

_DEREF, _DEREF_SIZE, _PLUS_UCONST, _NOP = 0x06, 0x94, 0x23, 0x96
_DUP, _DROP, _OVER, _PICK, _SWAP, _ROT = range(0x12, 0x18)
_BRA, _SKIP = 0x28, 0x2F
_LIT0, _BREG0, _BREGX = 0x30, 0x70, 0x92
_FAMILY_SIZE = 32
_BITS = 8 * WORD


class VectorLengthError(TargetError):
    def __init__(self) -> None:
        super().__init__("the frame holds SVE vectors, and their length is not known")


def _on_signed(operation: Callable[[int, int], int]) -> Callable[[int, int], int]:
    return lambda left, right: int(operation(signed(left, _BITS), signed(right, _BITS)))


def _divide(left: int, right: int) -> int:
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


_CONSTANTS: dict[int, Callable[[ByteReader], int]] = {
    0x08: ByteReader.u8,  # DW_OP_const1u
    0x09: ByteReader.i8,
    0x0A: ByteReader.u16,
    0x0B: ByteReader.i16,
    0x0C: ByteReader.u32,
    0x0D: ByteReader.i32,
    0x0E: ByteReader.u64,
    0x0F: ByteReader.i64,
    0x10: ByteReader.uleb,
    0x11: ByteReader.sleb,  # DW_OP_consts
}
_UNARY: dict[int, Callable[[int], int]] = {
    0x19: lambda value: abs(signed(value, _BITS)),
    0x1F: operator.neg,
    0x20: operator.invert,
}
_BINARY: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1B: _on_signed(_divide),
    0x1C: operator.sub,
    0x1D: operator.mod,
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda left, right: left << min(right, _BITS),
    0x25: operator.rshift,
    0x26: lambda left, right: signed(left, _BITS) >> right,
    0x27: operator.xor,
    0x29: _on_signed(operator.eq),
    0x2A: _on_signed(operator.ge),
    0x2B: _on_signed(operator.gt),
    0x2C: _on_signed(operator.le),
    0x2D: _on_signed(operator.lt),
    0x2E: _on_signed(operator.ne),
}


def expression_location(expression: bytes, base: int, load: bool) -> Location:
    """A plain location if the expression is only register plus offset, as nearly all are."""
    reader = ByteReader(expression)
    register = reader.u8() - _BREG0
    if 0 <= register < _FAMILY_SIZE and register != X86_64.return_column:
        offset = reader.sleb()
        if reader.at_end:
            return Location(register, offset, load)
        if not load and reader.u8() == _DEREF and reader.at_end:
            return Location(register, offset, True)
    return Location(base, 0, load, expression)


def evaluate_expression(
    expression: bytes,
    stack: list[int],
    registers: Registers,
    pc: int,
    read: Callable[[int, int], bytes],
    pointer_size: int = WORD,
) -> int:
    reader = ByteReader(expression)
    try:
        for _ in range(MAX_STEPS):
            if reader.at_end:
                return stack[-1]
            result = _step(reader, stack, registers, pc, read, pointer_size)
            if result is not None:
                stack.append(result & WORD_MASK)
    except (IndexError, ZeroDivisionError):
        raise TargetError("a DWARF expression is malformed") from None
    raise TargetError(f"a DWARF expression takes more than {MAX_STEPS} steps")


def _step(
    reader: ByteReader,
    stack: list[int],
    registers: Registers,
    pc: int,
    read: Callable[[int, int], bytes],
    pointer_size: int,
) -> int | None:
    """Runs one operation, and gives what it pushes."""
    opcode = reader.u8()
    if _LIT0 <= opcode < _LIT0 + _FAMILY_SIZE:
        return opcode - _LIT0
    if _BREG0 <= opcode < _BREG0 + _FAMILY_SIZE or opcode == _BREGX:
        number = reader.uleb() if opcode == _BREGX else opcode - _BREG0
        return _register(number, registers, pc) + reader.sleb()
    if opcode in _CONSTANTS:
        return _CONSTANTS[opcode](reader)
    if opcode in _UNARY:
        return _UNARY[opcode](stack.pop())
    if opcode in _BINARY:
        right = stack.pop()
        return _BINARY[opcode](stack.pop(), right)
    if opcode == _PLUS_UCONST:
        return stack.pop() + reader.uleb()
    if opcode in (_DEREF, _DEREF_SIZE):
        return int.from_bytes(read(stack.pop(), pointer_size if opcode == _DEREF else reader.u8()), "little")
    if opcode in (_DUP, _OVER, _PICK):
        return stack[-1 - (reader.u8() if opcode == _PICK else opcode == _OVER)]
    if opcode == _SWAP:
        return stack.pop(-2)
    if opcode == _ROT:
        stack[-3:] = stack[-1], stack[-3], stack[-2]
    elif opcode == _DROP:
        stack.pop()
    elif opcode in (_BRA, _SKIP):
        distance = reader.i16()
        if opcode == _SKIP or stack.pop():
            reader.position += distance
    elif opcode != _NOP:
        raise TargetError(f"DWARF operation {opcode:#x} is not supported in an unwind rule")
    return None


def _register(number: int, registers: Registers, pc: int) -> int:
    if number in registers:
        return registers[number]
    # The rules of x86-64's PLT read rip. An AArch64 frame always holds a higher number, that of its sp.
    if number == X86_64.return_column and max(registers, default=0) < number:
        return pc
    if number == VG:
        raise VectorLengthError
    raise TargetError(f"the value of DWARF register {number} is not known in this frame")
