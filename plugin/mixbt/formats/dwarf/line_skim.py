"""Finds what a long run of a line program does to the file and the line, without running it.

Link-time optimisation makes programs of millions of opcodes, and the line at one address depends on all
that come before. So the bytes are taken as one large integer, and each operation acts on all of them at once.
A *mask* is such an integer in which each chosen byte is 1 and every other is 0. Shifting it left by 8 bits
chooses the following bytes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mixbt.formats.reader import ByteReader, signed

# DW_LNS_*
EXTENDED, COPY, ADVANCE_PC, ADVANCE_LINE, SET_FILE, SET_COLUMN, NEGATE_STMT = range(7)
CONST_ADD_PC, FIXED_ADVANCE_PC = 8, 9

LONGEST = 1 << 16
"""The sum of so many bytes stays below `_MODULUS`."""
_MODULUS = (1 << 24) - 1
_EVERY_THIRD_BYTE = int.from_bytes(b"\xff\0\0" * (LONGEST // 3 + 1), "little")
_MAX_OPERAND_SIZE = 10
_STANDARD_OPERAND_COUNTS = bytes([0, 1, 1, 1, 1, 0, 0, 0, 1])
_DIGITS = bytes(byte & 0x7F if byte & 0x80 else signed(byte, 7) & 0xFF for byte in range(0x100))
"""What each byte of a signed LEB128 number counts for, as a signed byte."""

# The bits that describe a byte. All but the second say what it would mean as an opcode.
_TAKES_OPERAND, _CONTINUES, _ADVANCES_LINE, _NEGATES, _SETS_FILE, _IS_EXTENDED, _IS_UNUSUAL = range(7)


class Effect(NamedTuple):
    """What a run of opcodes does to the registers that `DW_LNE_set_address` leaves alone."""

    lines: int
    negates_statement: bool
    file: int | None
    """None if the run sets no file."""


class Skimmer:
    def __init__(self, operand_counts: bytes, line_steps: Sequence[int]) -> None:
        """Both are indexed by opcode. The special opcodes are those that have no operand count."""
        base = len(operand_counts)
        self._is_usable = (
            operand_counts[1:].startswith(_STANDARD_OPERAND_COUNTS)
            and base <= 0x80
            and max(line_steps) < 0x80
        )
        self._steps = bytes(base) + bytes(step & 0xFF for step in line_steps[base:])
        kinds = [0] * 0x80 + [1 << _CONTINUES] * 0x80
        for opcode, count in enumerate(operand_counts):
            if count:
                kinds[opcode] = 1 << (_TAKES_OPERAND if count == 1 else _IS_UNUSUAL)
        kinds[FIXED_ADVANCE_PC] = 1 << _IS_UNUSUAL
        kinds[ADVANCE_LINE] |= 1 << _ADVANCES_LINE
        kinds[NEGATE_STMT] |= 1 << _NEGATES
        kinds[SET_FILE] |= 1 << _SETS_FILE
        # DW_LNE_set_discriminator is a 0, a length, a 4 and a number. That reads as two opcodes with an
        # operand each, of which the second only looks like DW_LNS_set_file.
        kinds[EXTENDED] = 1 << _TAKES_OPERAND | 1 << _IS_EXTENDED
        self._kinds = bytes(kinds)

    def effect(self, run: bytes) -> Effect | None:
        """What a run of opcodes does to the state.

        None if the run ends within an operand, or holds an opcode that is not common.

        It must begin with an opcode, and have at most LONGEST bytes.
        """
        if not self._is_usable:
            return None
        size = len(run)
        every = int.from_bytes(b"\1" * size, "little")
        kinds = int.from_bytes(run.translate(self._kinds), "little")
        continuing = kinds >> _CONTINUES & every
        operands = _operands(kinds >> _TAKES_OPERAND & every, continuing)
        opcodes = every ^ operands
        files = kinds >> _SETS_FILE & opcodes
        discriminators = (kinds >> _IS_EXTENDED & opcodes) << 16
        if operands >> 8 * size or kinds >> _IS_UNUSUAL & opcodes or discriminators & files != discriminators:
            return None

        lines = 0
        digits = int.from_bytes(run.translate(_DIGITS), "little")
        steps = int.from_bytes(run.translate(self._steps), "little") & opcodes * 0xFF
        signs = every << 7
        chosen = (kinds >> _ADVANCES_LINE & opcodes) << 8
        for place in range(_MAX_OPERAND_SIZE):
            # Flipping the sign bit adds 128 to a signed byte.
            lines += (_sum_of_bytes((steps | digits & chosen * 0xFF) ^ signs) - 128 * size) << 7 * place
            steps, chosen = 0, (chosen & continuing) << 8
            if not chosen:
                break
        else:
            return None
        negations = (kinds >> _NEGATES & opcodes).to_bytes(size, "little").count(1)
        last_file = (files ^ discriminators).bit_length()
        file = ByteReader(run, last_file // 8 + 1).uleb() if last_file else None
        return Effect(lines, negations % 2 == 1, file)


def _operands(taking: int, continuing: int) -> int:
    """The mask of the bytes that belong to operands.

    Whether the next byte is one depends on this byte in three ways. One that would take an operand flips
    the answer, one that would continue a number keeps it, and any other makes it no. So the answer is the
    parity of the flips since the last other byte. Each round doubles the distance that is looked back.
    """
    parity, unbroken, distance = taking, taking | continuing, 8
    while unbroken:
        parity ^= parity << distance & unbroken
        unbroken &= unbroken << distance
        distance *= 2
    return parity << 8


def _sum_of_bytes(number: int) -> int:
    """A number and the sum of its digits leave the same remainder by one less than the base."""
    third = _EVERY_THIRD_BYTE
    return ((number & third) + (number >> 8 & third) + (number >> 16 & third)) % _MODULUS
