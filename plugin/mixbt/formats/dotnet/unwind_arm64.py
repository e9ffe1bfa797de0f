"""Windows ARM64 unwind data, used by .NET on Linux too ("ARM64 exception handling"; jit/unwindarm64.cpp)."""

from __future__ import annotations

from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from mixbt.formats.dotnet.access import Read, read_u32
from mixbt.formats.reader import ByteReader
from mixbt.model.arch import AARCH64, WORD
from mixbt.model.errors import TargetError
from mixbt.model.rules import CFA, Location, UnwindRule, stored_at

SOURCE = "clr"
RUNTIME_FUNCTION = Struct("<II")  # begin, unwind info
INSTRUCTION = 4

_FP, _LR = AARCH64.fp, AARCH64.return_column
_FIRST_SAVED, _FLOATING = 19, 64
_SUB_SP, _IMMEDIATE_SHIFT = 0xD10003FF, 10  # sub sp, sp, #0
_END, _END_CHAINED, _SAVE_NEXT = 0xE4, 0xE5, 0xE6
_SET_FP, _ADD_FP, _NOP, _ALLOCATE_LARGE, _SIGN_RETURN = 0xE1, 0xE2, 0xE3, 0xE0, 0xFC
_UNSUPPORTED_PACKING = "packed unwind data, which .NET does not emit"


class Code(NamedTuple):
    """The undoing of one instruction: set sp from fp, load registers, then release stack."""

    registers: tuple[int, ...] = ()
    offset: int = 0
    release: int = 0
    below_fp: int | None = None


class UnwindInfo:
    """An .xdata record."""

    def __init__(self, read: Read, position: int, first_instruction: int | None = None) -> None:
        self._first_instruction = first_instruction
        if position & 3:
            raise TargetError(_UNSUPPORTED_PACKING)
        header = read_u32(read, position)
        if header >> 18 & 3:
            raise TargetError(f"unknown version of unwind info at {position:#x}")
        self.function_size = (header & 0x3FFFF) * INSTRUCTION
        epilogues, words = header >> 22 & 31, header >> 27
        at = position + 4
        if not header >> 22:
            extension = read_u32(read, at)
            epilogues, words = extension & 0xFFFF, extension >> 16 & 0xFF
            at += 4
        # Start and first code of each. One that ends the function is named in the header, with no start.
        self._epilogues: list[tuple[int | None, int]] = [(None, epilogues)]
        if not header >> 21 & 1:
            scopes = Struct("<I").iter_unpack(read(at, 4 * epilogues))
            self._epilogues = [((scope & 0x3FFFF) * INSTRUCTION, scope >> 22) for (scope,) in scopes]
            at += 4 * epilogues
        self._codes = read(at, 4 * words)
        self.size = at + 4 * words + 4 - position
        """With the address of the personality routine, which .NET always adds."""

    def rule(self, offset: int) -> UnwindRule:
        return _rule(self._codes_to_undo(offset))

    def in_body(self, offset: int) -> bool:
        return self._codes_to_undo(offset) == self._sequence(0)[0]

    def _codes_to_undo(self, offset: int) -> list[Code]:
        for start, index in self._epilogues:
            if start is None or start <= offset < start + INSTRUCTION * (len(self._codes) + 1):
                codes, count = self._sequence(index)
                first = self.function_size - INSTRUCTION * (count + 1) if start is None else start
                # Until its first instruction has run, the frame is whole, though its codes may leave out fp.
                if first < offset <= first + INSTRUCTION * count:
                    return codes[(offset - first) // INSTRUCTION :]
        codes, count = self._sequence(0)
        return codes[max(0, count - self._inherits_frame(codes) - offset // INSTRUCTION) :]

    def _inherits_frame(self, prologue: list[Code]) -> bool:
        """Whether the code takes over another's frame.

        On-stack replacement code first has a code for the frame that it takes over, and no instruction.
        """
        if self._first_instruction is None or not prologue or prologue[-1].registers:
            return False
        size = prologue[-1].release
        is_own = self._first_instruction == _SUB_SP | size << _IMMEDIATE_SHIFT
        return size > 0 and (not is_own or prologue[-2:-1] == prologue[-1:])

    def _sequence(self, index: int) -> tuple[list[Code], int]:
        """The codes, and how many are this fragment's own. The rest stand for its host's prologue."""
        codes: list[Code | None] = []
        own = None
        reader = ByteReader(self._codes, index)
        while (first := reader.u8()) != _END:
            if first == _END_CHAINED:
                own = len(codes) if own is None else own
            else:
                codes.append(None if first == _SAVE_NEXT else _decode(first, reader))
        return list(_with_next_pairs(codes))[::-1], len(codes) if own is None else own


def _with_next_pairs(codes: list[Code | None]) -> Iterator[Code]:
    """The codes in the order of the prologue, where "save next" continues the pair before it."""
    previous = Code()
    for code in reversed(codes):
        following = tuple(number + 2 for number in previous.registers)
        previous = Code(following, previous.offset + 2 * WORD) if code is None else code
        yield previous


def _decode(first: int, reader: ByteReader) -> Code:
    if first < 0x20:  # alloc_s
        return Code(release=16 * first)
    if first < 0x40:  # save_r19r20_x
        return Code((_FIRST_SAVED, _FIRST_SAVED + 1), release=WORD * (first & 31))
    if first < 0x80:  # save_fplr
        return Code((_FP, _LR), WORD * (first & 63))
    if first < 0xC0:  # save_fplr_x
        return Code((_FP, _LR), release=WORD * ((first & 63) + 1))
    if first < 0xDF:
        return _decode_two_bytes(first, first << 8 | reader.u8())
    if first == _ALLOCATE_LARGE:
        return Code(release=16 * int.from_bytes(reader.take(3), "big"))
    if first in (_SET_FP, _ADD_FP):
        return Code(below_fp=WORD * reader.u8() if first == _ADD_FP else 0)
    if first in (_NOP, _SIGN_RETURN):
        return Code()
    raise TargetError(f"unknown unwind code {first:#x}")


def _decode_two_bytes(first: int, bits: int) -> Code:
    register, offset = _FIRST_SAVED + (bits >> 6 & 15), WORD * (bits & 63)
    if first < 0xC8:  # alloc_m
        return Code(release=16 * (bits & 0x7FF))
    if first < 0xCC:  # save_regp
        return Code((register, register + 1), offset)
    if first < 0xD0:  # save_regp_x
        return Code((register, register + 1), release=offset + WORD)
    if first < 0xD4:  # save_reg
        return Code((register,), offset)
    if first < 0xD6:  # save_reg_x
        return Code((_FIRST_SAVED + (bits >> 5 & 15),), release=WORD * ((bits & 31) + 1))
    if first < 0xD8:  # save_lrpair
        return Code((_FIRST_SAVED + 2 * (bits >> 6 & 7), _LR), offset)
    if first in (0xDA, 0xDB):  # save_fregp_x
        return Code((_FLOATING,), release=offset + WORD)
    # save_freg_x; the other saves of floating-point registers leave sp alone.
    return Code((_FLOATING,), release=WORD * ((bits & 31) + 1) if first == 0xDE else 0)


def _rule(codes: list[Code]) -> UnwindRule:
    base, position = AARCH64.sp, 0
    places = {}
    for registers, offset, release, below_fp in codes:
        if below_fp is not None:
            base, position = _FP, -below_fp
        for index, register in enumerate(registers):
            places[register] = base, position + offset + WORD * index
        position += release
    saved = {
        register: stored_at(CFA, offset - position) if holder == base else stored_at(holder, offset)
        for register, (holder, offset) in places.items()
        if register <= _LR
    }
    return_address = saved.pop(_LR, Location(_LR))
    return UnwindRule(Location(base, position), return_address, tuple(saved.items()), SOURCE)
