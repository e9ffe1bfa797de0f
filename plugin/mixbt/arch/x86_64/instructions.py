"""The lengths and stack effects of x86-64 instructions (Intel SDM, volume 2, chapter 2 and appendix A)."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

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
from mixbt.formats.reader import ByteReader
from mixbt.model.arch import WORD, X86_64
from mixbt.model.errors import TargetError

MAX_SIZE = 15
CALL_SIZES = (5, 2, 3, 4, 6, 7, 8)
DWARF_NUMBERS = (0, 2, 1, 3, 7, 6, 4, 5, *range(8, 16))
"""By a register's number in instructions."""

_SP, _FP, _RETURN_ADDRESS = X86_64.sp, X86_64.fp, X86_64.return_column
_PREFIXES = frozenset(b"\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3")
_REX_W, _REX_R, _REX_X, _REX_B = 8, 4, 2, 1
_VEX2, _VEX3, _EVEX = 0xC5, 0xC4, 0x62

# One letter for each opcode. Without a ModRM byte: "." nothing follows, "1" and "2" so many bytes, "z" two or
# four, "v" two, four or eight, "8" an address. With one: "m" nothing more, "b" a byte, "Z" two or four.
_ONE_BYTE = (
    "mmmm1z!!mmmm1z!! mmmm1z!!mmmm1z!! mmmm1z!!mmmm1z!! mmmm1z!!mmmm1z!!"
    "!!!!!!!!!!!!!!!! ................ !!!m!!!!zZ1b.... 1111111111111111"
    "bZ!bmmmmmmmmmmmm ..........!..... 8888....1z...... 11111111vvvvvvvv"
    "bb2.!!bZ3.2..1!. mmmm!!!.mmmmmmmm 1111111144!1.... !.!!..mm......mm"
).replace(" ", "")
_TWO_BYTE = (
    "mmmm!.....!.!m.! mmmmmmmmmmmmmmmm mmmm!!!!mmmmmmmm ......!.!!!!!!!!"
    "mmmmmmmmmmmmmmmm mmmmmmmmmmmmmmmm mmmmmmmmmmmmmmmm bbbbmmm.mmmmmmmm"
    "4444444444444444 mmmmmmmmmmmmmmmm ...mbm!!...mbmmm mmmmmmmmmmbmmmmm"
    "mmbmbbbm........ mmmmmmmmmmmmmmmm mmmmmmmmmmmmmmmm mmmmmmmmmmmmmmmm"
).replace(" ", "")
_TRAPS = frozenset((0xCC, 0xF4, 0x10B, 0x1B9, 0x1FF))  # int3, hlt, ud2, ud1, ud0


class _Operands(NamedTuple):
    register: int = 0
    """The ModRM byte's middle field, without its extension for opcodes that it refines."""
    direct: int | None = None
    """The other operand, if it is a register."""
    base: int | None = None
    """If it is memory at a register plus `displacement`, and no more."""
    displacement: int = 0


@lru_cache(maxsize=1 << 14)
def decode(data: bytes) -> Instruction:
    reader = ByteReader(data[:MAX_SIZE])
    narrow, rex = False, 0
    while (byte := reader.u8()) in _PREFIXES:
        narrow |= byte == 0x66
    if byte >> 4 == 4:
        rex, byte = byte, reader.u8()
    table, byte = _opcode_table(reader, byte)
    if table < 2:
        form = (_ONE_BYTE, _TWO_BYTE)[table][byte]
    elif table == 3:
        form = "b"
    else:
        form = "m"
    if form == "!":
        raise TargetError(f"unknown instruction {data[: reader.position].hex()}")
    opcode = table << 8 | byte
    operands = _operands(reader, rex) if form in "mbZ" else _Operands(byte & 7 | (rex & _REX_B) << 3)
    if opcode in (0xF6, 0xF7) and operands.register & 7 < 2:
        form = "bZ"[opcode & 1]
    full = 2 if narrow and not rex & _REX_W else 4
    sizes = {".": 0, "m": 0, "b": 1, "z": full, "Z": full, "v": 8 if rex & _REX_W else full}
    size = sizes[form] if form in sizes else int(form)
    immediate = int.from_bytes(reader.take(size), "little", signed=True)
    flow, target = _flow(opcode, operands, reader.position + immediate)
    effects = _effects(opcode, operands, immediate, bool(rex & _REX_W))
    callee = reader.position + immediate if opcode == 0xE8 else None
    return Instruction(reader.position, effects, flow, target, callee)


def _opcode_table(reader: ByteReader, byte: int) -> tuple[int, int]:
    if byte == 0x0F:
        byte = reader.u8()
        return (2 if byte == 0x38 else 3, reader.u8()) if byte in (0x38, 0x3A) else (1, byte)
    if byte not in (_VEX2, _VEX3, _EVEX):
        return 0, byte
    payload = reader.take({_VEX2: 1, _VEX3: 2, _EVEX: 3}[byte])
    table = 1 if byte == _VEX2 else payload[0] & 7
    if table == 0:
        raise TargetError("unknown vector instruction")
    return table, reader.u8()


def _operands(reader: ByteReader, rex: int) -> _Operands:
    modrm = reader.u8()
    mode, register, low = modrm >> 6, modrm >> 3 & 7 | (rex & _REX_R) << 1, modrm & 7
    high = (rex & _REX_B) << 3
    if mode == 3:
        return _Operands(register, DWARF_NUMBERS[low | high])
    indexed = False
    if low == 4:
        sib = reader.u8()
        low, indexed = sib & 7, sib >> 3 & 7 != 4 or bool(rex & _REX_X)
    if mode == 0 and low == 5:
        return _Operands(register, None, None, reader.i32())
    displacement = 0
    if mode in (1, 2):
        displacement = reader.i8() if mode == 1 else reader.i32()
    return _Operands(register, None, None if indexed else DWARF_NUMBERS[low | high], displacement)


def _flow(opcode: int, operands: _Operands, distance: int) -> tuple[str, int | None]:
    if opcode >> 4 in (0x7, 0x18) or 0xE0 <= opcode <= 0xE3:
        return BRANCH, distance
    if opcode in (0xE9, 0xEB):
        return JUMP, distance
    if opcode == 0xE8 or (opcode == 0xFF and operands.register & 7 == 2):
        return CALL, None
    if opcode == 0xFF and operands.register & 7 == 4:
        return INDIRECT, operands.direct
    if opcode in (0xC2, 0xC3):
        return RETURN, _RETURN_ADDRESS
    return HALT if opcode in _TRAPS else NEXT, None


def _push(register: int | None) -> tuple[Effect, ...]:
    return Effect(STORE, register, _SP, -WORD), Effect(COPY, _SP, _SP, -WORD)


def _pop(register: int | None, extra: int = 0) -> tuple[Effect, ...]:
    step = Effect(COPY, _SP, _SP, WORD + extra)
    return (step,) if register is None else (step, Effect(LOAD, register, _SP, -WORD - extra))


def _effects(opcode: int, operands: _Operands, immediate: int, wide: bool) -> tuple[Effect, ...]:
    field, direct, base, displacement = operands
    register, refinement = DWARF_NUMBERS[field], field & 7
    if 0x50 <= opcode <= 0x5F:
        return _push(register) if opcode < 0x58 else _pop(register)
    if opcode in (0x68, 0x6A, 0x9C) or (opcode == 0xFF and refinement == 6):
        return _push(direct)
    if opcode in (0x8F, 0x9D):
        return _pop(direct)
    if opcode in (0xC2, 0xC3):
        return _pop(_RETURN_ADDRESS, immediate)
    if opcode == 0xC9:
        return Effect(COPY, _SP, _FP), *_pop(_FP)
    if 0xB8 <= opcode <= 0xBF:
        return (Effect(FORGET, register),)
    if opcode in (0x8B, 0x8D):
        if wide and direct is not None:
            return (Effect(COPY, register, direct),)
        if wide and base is not None:
            return (Effect(LOAD if opcode == 0x8B else COPY, register, base, displacement),)
        return (Effect(FORGET, register),)
    if not wide:
        return ()
    if opcode == 0x89 and direct is not None:
        return (Effect(COPY, direct, register),)
    if opcode == 0x89 and base is not None:
        return (Effect(STORE, register, base, displacement),)
    if opcode in (0x81, 0x83) and direct is not None and refinement in (0, 4, 5):  # add, and, sub
        return (
            Effect(
                ALIGN if refinement == 4 else COPY,
                direct,
                direct,
                -immediate if refinement == 5 else immediate,
            ),
        )
    if (opcode in (0x01, 0x29) and direct == _SP) or (opcode in (0x03, 0x2B) and register == _SP):
        return (Effect(FORGET, _SP),)
    return ()
