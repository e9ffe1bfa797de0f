"""A unit's line table (DWARF 5, section 6.2).

pyelftools takes half a second over the program of one large C++ unit, and its parser of the header does not
bound the lists of files.
"""

from __future__ import annotations

import posixpath

from mixbt.formats.dwarf.forms import FormSizes, form_sizes, read_value
from mixbt.formats.dwarf.line_program import LineProgram, read_encoding
from mixbt.formats.dwarf.sections import unit_length
from mixbt.formats.dwarf.units import Unit
from mixbt.formats.lean_import import lean_import
from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError

with lean_import():
    from elftools.dwarf.enums import DW_FORM_raw2name

# DW_LNCT_*
_PATH, _DIRECTORY_INDEX = 1, 2

_Fields = dict[int, tuple[str, int]]


class LineTable:
    def __init__(self, unit: Unit, offset: int, fills_gaps: bool = True) -> None:
        """With `fills_gaps`, code that the compiler has given no line has the line before it, as in GDB."""
        self._unit = unit
        self._data = unit.file.section("line").unit(offset)
        reader = ByteReader(self._data)
        offset_size = unit_length(reader)[1]
        version = reader.u16()
        if not 2 <= version <= 5:
            raise TargetError(f"line tables of version {version} are not supported")
        reader.skip(2 if version == 5 else 0)  # The sizes of an address and of a segment selector.
        program = read_value(reader, offset_size) + reader.position
        encoding = read_encoding(reader, version)
        if version == 5:
            sizes = form_sizes(version, offset_size, unit.address_size)
            self._directories, self._files = _described_list(reader, sizes), _described_list(reader, sizes)
        else:
            self._directories, self._files = _plain_list(reader, 0), _plain_list(reader, 3)
        self._program = LineProgram(self._data, program, encoding, unit.address_size, fills_gaps)

    def file(self, number: int | None) -> str | None:
        """As the compiler was given it: without the folder in which it ran, if that is absolute."""
        name = self._path(self._files, number)
        if name is None or number is None:
            return None
        index = self._files[number].get(_DIRECTORY_INDEX, ("", 0))[1]
        directory = self._path(self._directories, index) or ""
        return name if index == 0 and posixpath.isabs(directory) else posixpath.join(directory, name)

    def place(self, address: int) -> tuple[str | None, int | None]:
        file, line = self._program.place(address)
        return (self.file(file), line) if line else (None, None)

    def _path(self, entries: list[_Fields], index: int | None) -> str | None:
        if index is None or index >= len(entries) or _PATH not in entries[index]:
            return None
        return self._unit.string(*entries[index][_PATH], self._data)


def _described_list(reader: ByteReader, sizes: FormSizes) -> list[_Fields]:
    layout = [(reader.uleb(), DW_FORM_raw2name.get(reader.uleb(), "?")) for _ in range(reader.u8())]
    count = reader.uleb()
    if count > len(reader.data):
        raise TargetError("a line table lists more files than it has room for")
    return [
        {content: (form, read_value(reader, sizes[form])) for content, form in layout} for _ in range(count)
    ]


def _plain_list(reader: ByteReader, numbers: int) -> list[_Fields]:
    """A list of folders or files in its older form.

    Before DWARF 5, entries count from 1. A file's name is followed by its directory, time and size.
    """
    entries: list[_Fields] = [{}]
    while True:
        position = reader.position
        if not reader.terminated():
            return entries
        directory, *_ = [reader.uleb() for _ in range(numbers)] or [0]
        entries.append({_PATH: ("DW_FORM_string", position), _DIRECTORY_INDEX: ("DW_FORM_udata", directory)})
