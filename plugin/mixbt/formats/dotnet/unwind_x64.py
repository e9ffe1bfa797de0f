"""Windows x64 unwind codes, which .NET uses on Linux too ("x64 exception handling"; inc/win64unwind.h)."""

from __future__ import annotations

from struct import Struct

from mixbt.formats.dotnet.access import Read
from mixbt.formats.reader import ByteReader
from mixbt.model.arch import WORD, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.log import dropped
from mixbt.model.rules import CFA, Location, UnwindRule, stored_at

SOURCE = "clr"
RUNTIME_FUNCTION = Struct("<III")  # begin, end, unwind info
REGISTERS = (0, 2, 1, 3, 7, 6, 4, 5, *range(8, 16))
"""DWARF numbers in the processor's own order, which all of .NET's tables use."""
LONGEST_EPILOGUE = 48

_HEADER_SIZE = 4
_CHAINED = 0x20
_PUSH, _ALLOCATE_LARGE, _ALLOCATE_SMALL, _SET_FRAME, _SAVE, _SAVE_FAR = range(6)
_SAVE_XMM, _SAVE_XMM_FAR, _SET_FRAME_LARGE = 8, 9, 11
_FRAME_UNIT = 16

_ADD_RSP = {b"\x48\x83\xc4": ByteReader.i8, b"\x48\x81\xc4": ByteReader.i32}
_LEA_RSP_FROM_RBP = {b"\x48\x8d\x65": ByteReader.i8, b"\x48\x8d\xa5": ByteReader.i32}
_POP, _REX_B, _REX_W = 0x58, 0x41, 0x48
_RET, _JMP_NEAR, _JMP_SHORT, _INDIRECT = 0xC3, 0xE9, 0xEB, 0xFF
_JMP_OPERATION, _JMP_RIP_RELATIVE = 4, 0x25


class _Undoing:
    """Takes a prologue back, with the stack pointer as a register plus an offset."""

    def __init__(self) -> None:
        self.base, self.offset = X86_64.sp, 0
        self.saved: dict[int, tuple[int, int]] = {}

    def pop(self, register: int) -> None:
        self.saved[REGISTERS[register]] = self.base, self.offset
        self.offset += WORD

    def rule(self) -> UnwindRule:
        cfa = self.offset + WORD
        saved = tuple(
            (number, stored_at(CFA, offset - cfa) if base == self.base else stored_at(base, offset))
            for number, (base, offset) in self.saved.items()
            if number in X86_64.callee_saved
        )
        return UnwindRule(Location(self.base, cfa), stored_at(CFA, -WORD), saved, SOURCE)


def info_size(read: Read, position: int) -> int:
    """The size of the unwind info, with the address of the personality routine, which .NET always adds."""
    return _HEADER_SIZE + (2 * read(position, _HEADER_SIZE)[2] + 3 & ~3) + 4


def prologue_rule(read: Read, position: int, offset: int) -> UnwindRule:
    """The rule at `offset` into a function, anywhere but in an epilogue."""
    flags, _, count, frame = read(position, _HEADER_SIZE)
    if flags & 7 != 1 or flags & _CHAINED:
        raise TargetError(f"unknown kind of unwind info {flags:#x} at {position:#x}")
    codes = ByteReader(read(position + _HEADER_SIZE, 2 * count))
    state = _Undoing()
    frame_base = X86_64.sp, 0
    saves = []
    while not codes.at_end:
        done = codes.u8() <= offset
        info, operation = divmod(codes.u8(), 16)
        operand = _operand(codes, operation, info, frame >> 4)
        if not done:
            continue
        if operation == _PUSH:
            state.pop(info)
        elif operation in (_ALLOCATE_LARGE, _ALLOCATE_SMALL):
            state.offset += operand
        elif operation in (_SET_FRAME, _SET_FRAME_LARGE):
            state.base, state.offset = frame_base = REGISTERS[frame & 15], -_FRAME_UNIT * operand
        elif operation in (_SAVE, _SAVE_FAR):
            saves.append((REGISTERS[info], operand))
    for register, at in saves:
        state.saved.setdefault(register, (frame_base[0], frame_base[1] + at))
    return state.rule()


def _operand(codes: ByteReader, operation: int, info: int, frame_offset: int) -> int:
    if operation in (_PUSH, _ALLOCATE_SMALL):
        return WORD * info + WORD
    if operation == _SET_FRAME:
        return frame_offset
    if operation in (_SAVE, _SAVE_XMM) or (operation == _ALLOCATE_LARGE and info == 0):
        return WORD * codes.u16()
    if operation in (_ALLOCATE_LARGE, _SAVE_FAR, _SAVE_XMM_FAR, _SET_FRAME_LARGE):
        return codes.u32()
    raise TargetError(f"unknown unwind operation {operation}")


def epilogue_rule(code: bytes, offset: int, function_size: int, cold: range = range(0)) -> UnwindRule | None:
    """The rule if `code`, at `offset` into its function, is the rest of an epilogue: no table has those.

    `cold` is the offsets at which a part of the function may lie apart from it.
    """
    reader = ByteReader(code)
    state = _Undoing()
    try:
        while True:
            head = code[reader.position : reader.position + 3]
            if head in _ADD_RSP:
                reader.skip(3)
                state.offset += _ADD_RSP[head](reader)
            elif head in _LEA_RSP_FROM_RBP and reader.position == 0:
                reader.skip(3)
                state.base, state.offset = X86_64.fp, _LEA_RSP_FROM_RBP[head](reader)
            else:
                prefix, opcode = 0, reader.u8()
                if opcode >> 4 == 4:
                    prefix, opcode = opcode, reader.u8()
                if opcode & ~7 != _POP:
                    leaves = _leaves(reader, prefix, opcode, offset, (range(1, function_size), cold))
                    return state.rule() if leaves else None
                state.pop(opcode & 7 | (8 if prefix == _REX_B else 0))
    except TargetError as error:
        dropped(error)
        return None


def _leaves(reader: ByteReader, prefix: int, opcode: int, offset: int, parts: tuple[range, range]) -> bool:
    if opcode in (_JMP_NEAR, _JMP_SHORT):
        distance = reader.i32() if opcode == _JMP_NEAR else reader.i8()
        # A jump to the function's own start is a recursive tail call.
        return not any(offset + reader.position + distance in part for part in parts)
    if opcode == _INDIRECT:
        operand = reader.u8()
        # A needless REX.W tells a tail call from the jump of a switch.
        is_marked = prefix & _REX_W == _REX_W or operand == _JMP_RIP_RELATIVE
        return operand >> 3 & 7 == _JMP_OPERATION and is_marked
    return opcode == _RET
