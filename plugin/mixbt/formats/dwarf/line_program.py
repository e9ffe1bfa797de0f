"""Runs as little of a line program as gives the line at an address (DWARF 5, section 6.2.5).

A *stretch* is the part from one `DW_LNE_set_address` to the next, or to the end of the sequence. Compilers
mostly begin one for each function. Only the wanted stretch is run, and those before it are skimmed.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from mixbt.formats.dwarf.line_skim import (
    ADVANCE_LINE,
    ADVANCE_PC,
    CONST_ADD_PC,
    COPY,
    EXTENDED,
    FIXED_ADVANCE_PC,
    LONGEST,
    NEGATE_STMT,
    SET_COLUMN,
    SET_FILE,
    Skimmer,
)
from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError

# DW_LNE_*
_END_SEQUENCE, _SET_ADDRESS = 1, 2
_SHORT_DISCRIMINATOR = b"\x02\x04"
"""The length and the opcode of a DW_LNE_set_discriminator whose operand is one byte."""
_LAST_OF_AN_OPCODE = re.compile(rb"[\x20-\x7f]")
"""Such a byte is a special opcode, or ends an operand."""
_MAX_FALSE_BOUNDARIES = 3
_MAX_OVERLAP = 64
SHORTEST_SKIMMED = 100
"""It is quicker to run fewer bytes than to skim them."""

_Row = tuple[int, int, int, bool]
"""Address, file number, line, and whether it is a statement."""


class Encoding(NamedTuple):
    """What a table's header says of its opcodes. The lists are indexed by opcode."""

    instruction_size: int
    starts_as_statement: bool
    address_steps: list[int]
    line_steps: list[int]
    operand_counts: bytes
    """It ends before the first special opcode."""


def read_encoding(reader: ByteReader, version: int) -> Encoding:
    instruction_size = reader.u8()
    reader.skip(1 if version >= 4 else 0)  # Operations in an instruction.
    starts_as_statement = bool(reader.u8())
    line_base, line_range, opcode_base = reader.i8(), reader.u8(), reader.u8()
    if not line_range:
        raise TargetError("a line table has a line range of 0")
    adjusted = range(-opcode_base, 0x100 - opcode_base)
    return Encoding(
        instruction_size,
        starts_as_statement,
        [each // line_range * instruction_size for each in adjusted],
        [line_base + each % line_range for each in adjusted],
        b"\0" + reader.take(opcode_base - 1),
    )


class _State(NamedTuple):
    """A position in the program, and the registers there."""

    position: int
    address: int
    file: int
    line: int
    is_statement: bool


class _Stretch(NamedTuple):
    start: _State
    previous: int | None
    """The position of the one before it in its sequence."""


class _Decoded(NamedTuple):
    rows: list[_Row]
    end: int
    """The address after the last one that the rows cover."""
    has_earlier: bool
    """Whether the sequence has stretches before those that were run."""


class LineProgram:
    def __init__(
        self, data: bytes, start: int, encoding: Encoding, address_size: int, fills_gaps: bool
    ) -> None:
        self._data, self._start, self._encoding = data, start, encoding
        self._address_size, self._fills_gaps = address_size, fills_gaps
        self._set_address = bytes([EXTENDED, address_size + 1, _SET_ADDRESS])
        self._likely_boundary = re.compile(re.escape(self._set_address) + rb"|\x00\x01\x01")
        self._pending = self._pass_stretches()
        self._reached = start
        self._stretches: dict[int, _Stretch] = {}
        self._decoded: dict[tuple[int, int], _Decoded] = {}

    def place(self, address: int) -> tuple[int, int]:
        """The number of the file, and the line. The line is 0 if there is none."""
        for position in islice(self._stretches_below(address), _MAX_OVERLAP):
            if row := self._row(position, address):
                return row[1], row[2]
        return 0, 0

    def _stretches_below(self, address: int) -> Iterator[int]:
        """The positions of the stretches that begin at or below an address, nearest first."""
        candidates = self._candidates
        for index in reversed(range(bisect_right(candidates, (address + 1,)))):
            position = -candidates[index][1]
            while self._reached < position:
                self._reached = next(self._pending, len(self._data))
            if position in self._stretches:
                yield position

    @cached_property
    def _candidates(self) -> list[tuple[int, int]]:
        """The address and the negated position of all that looks like a stretch. Operands may look so too.

        Of two sequences at one address, the first in the program thus sorts last, and is tried first.
        """
        data, size = self._data, self._address_size
        ends = (each.end() for each in re.compile(re.escape(self._set_address)).finditer(data, self._start))
        return sorted((int.from_bytes(data[end : end + size], "little"), -end - size) for end in ends)

    def _row(self, position: int, address: int) -> _Row | None:
        """The row for an address, if the stretch at this position covers it.

        The first row is in doubt. Earlier stretches may have one at its address, or one that lasts up to it.
        """
        count = 1
        while True:
            if (position, count) not in self._decoded:
                self._decoded[position, count] = self._decode(position, count)
            rows, end, has_earlier = self._decoded[position, count]
            if address >= end:
                return None
            index = bisect_right(rows, (address + 1,))
            if index > 1 or not has_earlier:
                return rows[index - 1] if index else None
            count *= 2

    def _decode(self, position: int, count: int) -> _Decoded:
        """Runs so many stretches of one sequence, of which the last is at this position."""
        stretches = [self._stretches[position]]
        while len(stretches) < count and (previous := stretches[-1].previous) is not None:
            stretches.append(self._stretches[previous])
        rows: list[_Row] = []
        for stretch in reversed(stretches):
            last = self._run(stretch.start, rows)
        next_address = self._boundary(last)[0]
        end = last.address if next_address is None else next_address
        return _Decoded(rows, end, has_earlier=stretches[-1].previous is not None)

    def _pass_stretches(self) -> Iterator[int]:
        """Records the true stretches in the program's order, and gives the position of each."""
        data = self._data
        position = self._start
        while position < len(data):
            state = _State(position, 0, 1, 1, self._encoding.starts_as_statement)
            previous, is_discarded = None, False
            while True:
                state = self._pass(state)
                address, position = self._boundary(state)
                if address is None:
                    break
                state = _State(position, address, state.file, state.line, state.is_statement)
                # Linkers move the sequences of discarded functions to address 0 or 1.
                is_discarded = is_discarded or (previous is None and address <= 1)
                if not is_discarded:
                    self._stretches[position] = _Stretch(state, previous)
                previous = position
                yield position

    def _boundary(self, state: _State) -> tuple[int | None, int]:
        """The address that the next opcode sets, or None if it ends the sequence; and where it ends."""
        found = self._likely_boundary.match(self._data, state.position)
        if found is None:
            raise TargetError("an opcode that sets an address or ends a sequence has the wrong length")
        if found[0] != self._set_address:
            return None, found.end()
        end = found.end() + self._address_size
        return int.from_bytes(self._data[found.end() : end], "little"), end

    @cached_property
    def _skimmer(self) -> Skimmer:
        return Skimmer(self._encoding.operand_counts, self._encoding.line_steps)

    def _pass(self, state: _State) -> _State:
        """The state at the end of a stretch, but for its address. What cannot be skimmed is run."""
        data, searched = self._data, state.position
        for _ in range(_MAX_FALSE_BOUNDARIES):
            boundary = self._likely_boundary.search(data, searched)
            if boundary is None or boundary.start() - state.position < SHORTEST_SKIMMED:
                break
            while boundary.start() - state.position > LONGEST:
                cut = _LAST_OF_AN_OPCODE.search(data, state.position + LONGEST // 2, state.position + LONGEST)
                further = cut and self._skim(state, cut.end())
                if further is None:
                    return self._run(state, [])
                state = further
            if last := self._skim(state, boundary.start()):
                return last
            searched = boundary.start() + 1
        return self._run(state, [])

    def _skim(self, state: _State, end: int) -> _State | None:
        effect = self._skimmer.effect(self._data[state.position : end])
        if effect is None:
            return None
        file = state.file if effect.file is None else effect.file
        return _State(end, 0, file, state.line + effect.lines, state.is_statement != effect.negates_statement)

    def _run(self, state: _State, rows: list[_Row]) -> _State:
        """Adds the rows up to the end of the stretch, and returns the state there."""
        try:
            return self._run_opcodes(state, rows)
        except IndexError:
            raise TargetError("a line table ends within a sequence") from None

    def _run_opcodes(self, state: _State, rows: list[_Row]) -> _State:
        """Runs opcodes, and adds their rows.

        Of the rows at one address the last counts, unless one before it is a statement in its file.

        One stretch may have very many opcodes, so the common ones with short operands are read in place.
        """
        step, _, address_steps, line_steps, operand_counts = self._encoding
        data, reader, opcode_base = self._data, ByteReader(self._data), len(operand_counts)
        position, address, file, line, statement = state
        last_address, last_is_statement = (rows[-1][0], rows[-1][3]) if rows else (-1, False)
        while True:
            opcode = data[position]
            position += 1
            if opcode >= opcode_base or opcode == COPY:
                if opcode != COPY:
                    address += address_steps[opcode]
                    line += line_steps[opcode]
                if address != last_address and (line or not self._fills_gaps):
                    rows.append((address, file, line, statement))
                    last_address, last_is_statement = address, statement
                elif line and (statement or not last_is_statement or file != rows[-1][1]):
                    rows[-1], last_is_statement = (address, file, line, statement), statement
            elif opcode == SET_COLUMN and data[position] < 0x80:
                position += 1
            elif opcode == NEGATE_STMT:
                statement = not statement
            elif opcode == ADVANCE_LINE and (operand := data[position]) < 0x80:
                line += (operand ^ 0x40) - 0x40
                position += 1
            elif opcode == ADVANCE_LINE and data[position + 1] < 0x80:
                line += (((data[position + 1] ^ 0x40) - 0x40) << 7) + (operand & 0x7F)
                position += 2
            elif opcode == SET_FILE and data[position] < 0x80:
                file = data[position]
                position += 1
            elif opcode == CONST_ADD_PC:
                address += address_steps[0xFF]
            elif opcode == EXTENDED and data.startswith(_SHORT_DISCRIMINATOR, position):
                position += len(_SHORT_DISCRIMINATOR) + 1
            else:
                reader.position = position
                if opcode == ADVANCE_LINE:
                    line += reader.sleb()
                elif opcode == SET_FILE:
                    file = reader.uleb()
                elif opcode == EXTENDED:
                    body = reader.take(reader.uleb()) or b"\0"
                    if body[0] in (_END_SEQUENCE, _SET_ADDRESS):
                        return _State(position - 1, address, file, line, statement)
                elif opcode == ADVANCE_PC:
                    address += reader.uleb() * step
                elif opcode == FIXED_ADVANCE_PC:
                    address += reader.u16()
                else:
                    for _ in range(operand_counts[opcode]):
                        reader.uleb()
                position = reader.position
