"""A method's lines, columns and named variables (runtime_core: libpandafile/line_number_program.h)."""

from __future__ import annotations

from typing import NamedTuple

from mixbt.formats.reader import ByteReader
from mixbt.model.search import bisect_right

# LineNumberProgramItem::Opcode. Those that are missing here have no operand and no effect.
_END = 0
_ADVANCE_PC = 1
_ADVANCE_LINE = 2
_START_LOCAL = 3
_START_LOCAL_EXTENDED = 4
_END_LOCAL = 5
_SET_FILE = 9
_SET_SOURCE_CODE = 10
_SET_COLUMN = 11
_OPCODE_BASE = 12
_LINE_RANGE = 15
_LINE_BASE = -4

_U32 = (1 << 32) - 1
_MAX_POSITION = (1 << 31) - 1


class Local(NamedTuple):
    register: int
    name_offset: int
    start: int
    end: int


class DebugInfo(NamedTuple):
    lines: list[tuple[int, int]]
    """Bytecode offsets, each with the line that starts there. Lines and columns count from 0, as u32."""
    columns: list[tuple[int, int]]
    variables: list[Local]
    file: int
    """The offset of the source file's name, or 0."""

    def line(self, offset: int) -> int | None:
        return _position(self.lines, offset)

    def column(self, offset: int) -> int | None:
        return _position(self.columns, offset)

    def next_column(self, offset: int) -> int | None:
        """The column that stands for an instruction.

        In a release build only calls have a column: that of this call, or of the next on its line.
        """
        line = self.line(offset)
        end = next((start for start, _ in self.lines if start > offset and self.line(start) != line), None)
        later = (start for start, _ in self.columns if start > offset and (end is None or start < end))
        return next((column for at in (offset, *later) if (column := self.column(at) or 1) > 1), None)


def _position(rows: list[tuple[int, int]], offset: int) -> int | None:
    """Counted from 1. The compiler's own instructions have the position -1."""
    index = bisect_right(rows, offset, key=lambda row: row[0])
    return rows[index - 1][1] + 1 if index and rows[index - 1][1] < _MAX_POSITION else None


def run_line_program(program: ByteReader, pool: ByteReader, line: int, code_size: int) -> DebugInfo:
    """Methods share programs, so the operands come from the method's own pool."""
    lines = [(0, line & _U32)]
    columns: list[tuple[int, int]] = []
    variables: list[Local] = []
    open_variables: dict[int, list[int]] = {}
    pc = file = 0
    while (opcode := program.u8()) != _END:
        if opcode >= _OPCODE_BASE:
            pc_step, line_step = divmod(opcode - _OPCODE_BASE, _LINE_RANGE)
            pc += pc_step
            line += line_step + _LINE_BASE
            lines.append((pc, line & _U32))
        elif opcode == _ADVANCE_PC:
            pc += pool.uleb()
        elif opcode == _ADVANCE_LINE:
            line += pool.sleb()
        elif opcode == _SET_COLUMN:
            columns.append((pc, pool.uleb() & _U32))
        elif opcode in (_START_LOCAL, _START_LOCAL_EXTENDED):
            register = program.sleb()
            open_variables.setdefault(register, []).append(len(variables))
            variables.append(Local(register, pool.uleb(), pc, code_size))
            pool.uleb()
            if opcode == _START_LOCAL_EXTENDED:
                pool.uleb()
        elif opcode == _END_LOCAL:
            if started := open_variables.get(program.sleb()):
                index = started.pop()
                variables[index] = variables[index]._replace(end=pc)
        elif opcode == _SET_FILE:
            file = pool.uleb()
        elif opcode == _SET_SOURCE_CODE:
            pool.uleb()
    return DebugInfo(lines, columns, variables, file)
