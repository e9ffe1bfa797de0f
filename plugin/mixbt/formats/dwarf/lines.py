"""A unit's line table (DWARF 5, section 6.2).

pyelftools takes half a second over the program of one large C++ unit, and its parser of the header does not
bound the lists of files.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from mixbt.formats.dwarf.forms import FormSizes, read_value
from mixbt.formats.dwarf.sections import unit_length
from mixbt.formats.dwarf.units import Unit
from mixbt.formats.lean_import import lean_import
from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError
from mixbt.model.search import bisect_right

with lean_import():
    from elftools.dwarf.enums import DW_FORM_raw2name

# DW_LNS_*, DW_LNE_*, DW_LNCT_*
_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _SET_COLUMN, _NEGATE_STMT = range(7)
_CONST_ADD_PC, _FIXED_ADVANCE_PC = 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2
_PATH, _DIRECTORY_INDEX = 1, 2
_SHORT_DISCRIMINATOR = b"\x02\x04"
"""The length and the opcode of a DW_LNE_set_discriminator whose operand is one byte."""

_Row = tuple[int, int, int]
"""Address, file number, line."""
_Fields = dict[int, tuple[str, int]]


class LineTable:
    def __init__(self, unit: Unit, offset: int, fills_gaps: bool = True) -> None:
        """With `fills_gaps`, code that the compiler has given no line has the line before it, as in GDB."""
        self._unit = unit
        self._fills_gaps = fills_gaps
        self._data = unit.file.section("line").unit(offset)
        reader = ByteReader(self._data)
        offset_size = unit_length(reader)[1]
        version = reader.u16()
        if not 2 <= version <= 5:
            raise TargetError(f"line tables of version {version} are not supported")
        reader.skip(2 if version == 5 else 0)  # The sizes of an address and of a segment selector.
        program = read_value(reader, offset_size) + reader.position
        self._instruction_size = reader.u8()
        reader.skip(1 if version >= 4 else 0)  # Operations in an instruction.
        self._starts_as_statement = bool(reader.u8())
        line_base, line_range, self._opcode_base = reader.i8(), reader.u8(), reader.u8()
        if not line_range:
            raise TargetError("a line table has a line range of 0")
        # What each special opcode adds to the address and to the line.
        adjusted = range(-self._opcode_base, 0x100 - self._opcode_base)
        self._address_steps = [each // line_range * self._instruction_size for each in adjusted]
        self._line_steps = [line_base + each % line_range for each in adjusted]
        self._operand_counts = b"\0" + reader.take(self._opcode_base - 1)
        if version == 5:
            sizes = FormSizes(version, offset_size, unit.address_size)
            self._directories, self._files = _described_list(reader, sizes), _described_list(reader, sizes)
        else:
            self._directories, self._files = _plain_list(reader, 0), _plain_list(reader, 3)
        reader.position = program
        self._pending = self._sequences(reader)
        self._decoded: list[tuple[list[_Row], int]] = []

    def file(self, number: int | None) -> str | None:
        """As the compiler was given it: without the folder in which it ran, if that is absolute."""
        name = self._path(self._files, number)
        if name is None or number is None:
            return None
        index = self._files[number].get(_DIRECTORY_INDEX, ("", 0))[1]
        directory = self._path(self._directories, index) or ""
        return name if index == 0 and posixpath.isabs(directory) else posixpath.join(directory, name)

    def place(self, address: int) -> tuple[str | None, int | None]:
        found = next((rows for rows, end in self._decoded if rows[0][0] <= address < end), None)
        while found is None and (sequence := next(self._pending, None)):
            self._decoded.append(sequence)
            rows, end = sequence
            found = rows if rows[0][0] <= address < end else None
        if found is None:
            return None, None
        _, file, line = found[bisect_right(found, address, key=lambda row: row[0]) - 1]
        return (self.file(file), line) if line else (None, None)

    def _path(self, entries: list[_Fields], index: int | None) -> str | None:
        if index is None or index >= len(entries) or _PATH not in entries[index]:
            return None
        return self._unit.string(*entries[index][_PATH], self._data)

    def _sequences(self, reader: ByteReader) -> Iterator[tuple[list[_Row], int]]:
        while not reader.at_end:
            try:
                rows, end = self._sequence(reader)
            except IndexError:
                raise TargetError("a line table ends within a sequence") from None
            # Linkers move the sequences of discarded functions to address 0.
            if rows and rows[0][0] > 1:
                yield rows, end

    def _sequence(self, reader: ByteReader) -> tuple[list[_Row], int]:
        """Of the rows at one address the last counts, unless one before it is a statement in its file.

        One unit may have millions of opcodes, so the common ones with short operands are read in place.
        """
        step, address_steps, line_steps = self._instruction_size, self._address_steps, self._line_steps
        data, position, opcode_base = self._data, reader.position, self._opcode_base
        rows: list[_Row] = []
        address, file, line, statement = 0, 1, 1, self._starts_as_statement
        last_address, last_is_statement = -1, False
        while True:
            opcode = data[position]
            position += 1
            if opcode >= opcode_base or opcode == _COPY:
                if opcode != _COPY:
                    address += address_steps[opcode]
                    line += line_steps[opcode]
                if address != last_address and (line or not self._fills_gaps):
                    rows.append((address, file, line))
                    last_address, last_is_statement = address, statement
                elif line and (statement or not last_is_statement or file != rows[-1][1]):
                    rows[-1], last_is_statement = (address, file, line), statement
            elif opcode == _SET_COLUMN and data[position] < 0x80:
                position += 1
            elif opcode == _NEGATE_STMT:
                statement = not statement
            elif opcode == _ADVANCE_LINE and (operand := data[position]) < 0x80:
                line += (operand ^ 0x40) - 0x40
                position += 1
            elif opcode == _ADVANCE_LINE and data[position + 1] < 0x80:
                line += (((data[position + 1] ^ 0x40) - 0x40) << 7) + (operand & 0x7F)
                position += 2
            elif opcode == _SET_FILE and data[position] < 0x80:
                file = data[position]
                position += 1
            elif opcode == _CONST_ADD_PC:
                address += address_steps[0xFF]
            elif opcode == _EXTENDED and data.startswith(_SHORT_DISCRIMINATOR, position):
                position += len(_SHORT_DISCRIMINATOR) + 1
            else:
                reader.position = position
                if opcode == _ADVANCE_LINE:
                    line += reader.sleb()
                elif opcode == _SET_FILE:
                    file = reader.uleb()
                elif opcode == _EXTENDED:
                    body = reader.take(reader.uleb()) or b"\0"
                    if body[0] == _END_SEQUENCE:
                        return rows, address
                    if body[0] == _SET_ADDRESS:
                        address = int.from_bytes(body[1:], "little")
                elif opcode == _ADVANCE_PC:
                    address += reader.uleb() * step
                elif opcode == _FIXED_ADVANCE_PC:
                    address += reader.u16()
                else:
                    for _ in range(self._operand_counts[opcode]):
                        reader.uleb()
                position = reader.position


def _described_list(reader: ByteReader, sizes: FormSizes) -> list[_Fields]:
    layout = [(reader.uleb(), DW_FORM_raw2name.get(reader.uleb(), "?")) for _ in range(reader.u8())]
    count = reader.uleb()
    if count > len(reader.data):
        raise TargetError("a line table lists more files than it has room for")
    return [
        {content: (form, read_value(reader, sizes[form])) for content, form in layout} for _ in range(count)
    ]


def _plain_list(reader: ByteReader, numbers: int) -> list[_Fields]:
    """Before DWARF 5, entries count from 1. A file's name is followed by its directory, time and size."""
    entries: list[_Fields] = [{}]
    while True:
        position = reader.position
        if not reader.terminated():
            return entries
        directory, *_ = [reader.uleb() for _ in range(numbers)] or [0]
        entries.append({_PATH: ("DW_FORM_string", position), _DIRECTORY_INDEX: ("DW_FORM_udata", directory)})
