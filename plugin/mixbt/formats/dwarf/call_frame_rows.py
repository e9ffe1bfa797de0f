"""Runs the program of one entry of call frame information, which gives its unwind rules.

The instructions are those of DWARF 5, sections 6.4.2 and 7.24. pyelftools can run most of them, but it takes
longer to import than a small report takes to make, and it misreads some that real libraries use.
"""

from __future__ import annotations

from mixbt.formats.dwarf.call_frames import Fde
from mixbt.formats.dwarf.expression import expression_location
from mixbt.formats.reader import ByteReader
from mixbt.model.arch import Arch
from mixbt.model.errors import TargetError
from mixbt.model.rules import ABSOLUTE, CFA, UNDEFINED, Location, UnwindRule

_MAX_CELLS = 1 << 20
"""Each row holds a copy of every register's rule, so the work is the product of the two counts."""

# DW_CFA_*. The first three hold an operand in their low bits.
_ADVANCE_LOC, _OFFSET, _RESTORE, _OPERAND_MASK = 0x40, 0x80, 0xC0, 0x3F
_NOP, _SET_LOC, _ADVANCE_LOC1, _ADVANCE_LOC2, _ADVANCE_LOC4 = range(0x05)
_OFFSET_EXTENDED, _RESTORE_EXTENDED, _UNDEFINED, _SAME_VALUE, _REGISTER = range(0x05, 0x0A)
_REMEMBER_STATE, _RESTORE_STATE, _DEF_CFA, _DEF_CFA_REGISTER, _DEF_CFA_OFFSET = range(0x0A, 0x0F)
_DEF_CFA_EXPRESSION, _EXPRESSION, _OFFSET_EXTENDED_SF, _DEF_CFA_SF, _DEF_CFA_OFFSET_SF = range(0x0F, 0x14)
_VAL_OFFSET, _VAL_OFFSET_SF, _VAL_EXPRESSION = range(0x14, 0x17)
_NEGATE_RA_STATE_WITH_PC, _NEGATE_RA_STATE, _GNU_ARGS_SIZE = range(0x2C, 0x2F)

_ADVANCES = {_ADVANCE_LOC1: ByteReader.u8, _ADVANCE_LOC2: ByteReader.u16, _ADVANCE_LOC4: ByteReader.u32}
_LOST = Location(UNDEFINED)


def rows(fde: Fde, arch: Arch) -> list[tuple[int, UnwindRule]]:
    """The rule from each address on, in rising order."""
    try:
        return _Table(fde, arch).rows()
    except TargetError:
        raise TargetError(f"the {fde.source} program for {fde.start:#x} is damaged or too large") from None


class _Table:
    """The row that a program is building, and those that it has finished."""

    def __init__(self, fde: Fde, arch: Arch) -> None:
        self._fde, self._cie = fde, fde.cie
        self._register_count = len(arch.register_names)
        self._finished: list[tuple[int, UnwindRule]] = []
        self._cells = 0
        self._address = fde.start
        self._cfa = _LOST
        # The offset outlasts an expression: hand-written code comes back from one by naming a register alone.
        self._cfa_offset = 0
        self._places: dict[int, Location] = {}
        self._is_signed = False
        self._initial_places: dict[int, Location] = {}
        self._remembered: list[tuple[Location, int, dict[int, Location], bool]] = []

    def rows(self) -> list[tuple[int, UnwindRule]]:
        self._run(self._cie.program)
        self._finished.clear()
        self._address, self._initial_places = self._fde.start, dict(self._places)
        self._run(self._fde.program)
        if self._cfa is not _LOST or self._places:
            self._finish_row(self._fde.end)
        return self._finished

    def _run(self, program: bytes) -> None:
        reader, cie = ByteReader(program), self._cie
        while reader.position < len(program):
            opcode = reader.u8()
            if opcode >= _RESTORE:
                self._restore(opcode & _OPERAND_MASK)
            elif opcode >= _OFFSET:
                self._set(opcode & _OPERAND_MASK, Location(CFA, reader.uleb() * cie.data_alignment, True))
            elif opcode >= _ADVANCE_LOC:
                self._finish_row(self._address + (opcode & _OPERAND_MASK) * cie.code_alignment)
            elif opcode in _ADVANCES:
                self._finish_row(self._address + _ADVANCES[opcode](reader) * cie.code_alignment)
            elif opcode != _NOP and not self._change_cfa(opcode, reader):
                self._run_other(opcode, reader)

    def _change_cfa(self, opcode: int, reader: ByteReader) -> bool:
        """Runs the instruction if it defines the CFA, and says whether it does."""
        if opcode == _DEF_CFA_EXPRESSION:
            self._cfa = expression_location(reader.take(reader.uleb()), ABSOLUTE, False)
            return True
        if opcode in (_DEF_CFA, _DEF_CFA_SF, _DEF_CFA_REGISTER):
            base = reader.uleb()
        elif opcode in (_DEF_CFA_OFFSET, _DEF_CFA_OFFSET_SF):
            base = UNDEFINED if self._cfa.load or self._cfa.expression is not None else self._cfa.base
        else:
            return False
        if opcode in (_DEF_CFA_SF, _DEF_CFA_OFFSET_SF):
            self._cfa_offset = reader.sleb() * self._cie.data_alignment
        elif opcode != _DEF_CFA_REGISTER:
            self._cfa_offset = reader.uleb()
        self._cfa = _LOST if base == UNDEFINED else Location(base, self._cfa_offset)
        return True

    def _run_other(self, opcode: int, reader: ByteReader) -> None:
        if opcode == _REMEMBER_STATE:
            self._count_cells()
            self._remembered.append((self._cfa, self._cfa_offset, dict(self._places), self._is_signed))
        elif opcode == _RESTORE_STATE and self._remembered:
            self._cfa, self._cfa_offset, self._places, self._is_signed = self._remembered.pop()
        elif opcode in (_NEGATE_RA_STATE, _NEGATE_RA_STATE_WITH_PC):
            self._is_signed = not self._is_signed
        elif opcode == _GNU_ARGS_SIZE:
            reader.uleb()
        elif opcode == _SET_LOC:
            self._finish_row(reader.u64())
        elif opcode == _RESTORE_EXTENDED:
            self._restore(reader.uleb())
        else:
            number = reader.uleb()
            self._set(number, self._place(opcode, number, reader))

    def _place(self, opcode: int, number: int, reader: ByteReader) -> Location:
        """Where an instruction says that the caller's value of a register is."""
        if opcode in (_OFFSET_EXTENDED, _VAL_OFFSET):
            return Location(CFA, reader.uleb() * self._cie.data_alignment, opcode == _OFFSET_EXTENDED)
        if opcode in (_OFFSET_EXTENDED_SF, _VAL_OFFSET_SF):
            return Location(CFA, reader.sleb() * self._cie.data_alignment, opcode == _OFFSET_EXTENDED_SF)
        if opcode in (_EXPRESSION, _VAL_EXPRESSION):
            return expression_location(reader.take(reader.uleb()), CFA, opcode == _EXPRESSION)
        if opcode == _REGISTER:
            return Location(reader.uleb())
        if opcode == _SAME_VALUE:
            return Location(number)
        if opcode == _UNDEFINED:
            return _LOST
        raise TargetError(f"the instruction {opcode:#x} cannot be run")

    def _set(self, number: int, place: Location) -> None:
        """Records where a register is saved.

        Only the general registers and the return address play a part in a walk.
        """
        if number < self._register_count or number == self._cie.return_column:
            self._places[number] = place

    def _restore(self, number: int) -> None:
        if number in self._initial_places:
            self._places[number] = self._initial_places[number]
        else:
            self._places.pop(number, None)

    def _finish_row(self, next_address: int) -> None:
        self._count_cells()
        column = self._cie.return_column
        saved = dict(self._places)
        return_address = saved.pop(column, None) or Location(column)
        rule = UnwindRule(
            self._cfa,
            None if return_address.base == UNDEFINED else return_address,
            tuple(sorted(saved.items())),
            self._fde.source,
            self._cie.signal_frame,
            self._is_signed,
        )
        self._finished.append((self._address, rule))
        self._address = next_address

    def _count_cells(self) -> None:
        self._cells += len(self._places)
        if self._cells > _MAX_CELLS:
            raise TargetError("the table is too large")
