"""The pieces of DWARF 4 that our symbol files are made of. The numbers are from sections 7.5 and 7.21."""

from __future__ import annotations

from collections.abc import Iterable
from struct import pack
from typing import NamedTuple

from mixbt.formats.writers.elf_file import c_string, sleb, uleb, with_length

UNIT_HEADER_SIZE = 11
TAG_ENUMERATION, TAG_PARAMETER, TAG_MEMBER, TAG_STRUCTURE = 0x04, 0x05, 0x0D, 0x13
TAG_TYPEDEF, TAG_UNION, TAG_BASE_TYPE, TAG_ENUMERATOR, TAG_VARIABLE = 0x16, 0x17, 0x24, 0x28, 0x34
_TAG_UNIT, _TAG_SUBPROGRAM = 0x11, 0x2E
_VERSION, _ADDRESS_SIZE, _LANG_C99 = 4, 8, 0x0C
# Each attribute is a DW_AT with its DW_FORM.
_NAME, _COMP_DIR, _LANGUAGE, _STMT_LIST = (0x03, 0x08), (0x1B, 0x08), (0x13, 0x0B), (0x10, 0x17)
_PC_RANGE, _TYPE, _LOCATION = (0x11, 0x01, 0x12, 0x07), (0x49, 0x13), (0x02, 0x18)
_ENCODING, _BYTE_SIZE, _MEMBER_OFFSET, _CONST_VALUE = (0x3E, 0x0B), (0x0B, 0x0F), (0x38, 0x0B), (0x1C, 0x0F)
# With this, no expression takes an enumerator for a number.
_ENUM_CLASS = (0x6D, 0x19)
# For each tag: whether its entries have children, and their attributes.
_ENTRIES = {
    _TAG_UNIT: (True, *_NAME, *_COMP_DIR, *_LANGUAGE, *_PC_RANGE, *_STMT_LIST),
    TAG_BASE_TYPE: (False, *_NAME, *_ENCODING, *_BYTE_SIZE),
    TAG_STRUCTURE: (True, *_NAME, *_BYTE_SIZE),
    TAG_UNION: (True, *_NAME, *_BYTE_SIZE),
    TAG_TYPEDEF: (False, *_NAME, *_TYPE),
    TAG_MEMBER: (False, *_NAME, *_TYPE, *_MEMBER_OFFSET),
    TAG_ENUMERATION: (True, *_NAME, *_BYTE_SIZE, *_ENUM_CLASS),
    TAG_ENUMERATOR: (False, *_NAME, *_CONST_VALUE),
    _TAG_SUBPROGRAM: (True, *_NAME, *_PC_RANGE),
    TAG_PARAMETER: (False, *_NAME, *_TYPE, *_LOCATION),
    TAG_VARIABLE: (False, *_NAME, *_TYPE, *_LOCATION),
}
ABBREVIATIONS = b"".join(bytes((tag, tag, *rest, 0, 0)) for tag, rest in _ENTRIES.items()) + b"\0"
"""The section .debug_abbrev. The code of each abbreviation is its tag."""
END_OF_CHILDREN = b"\0"

# The line base and range, the first special opcode, and the standard opcodes' operand counts.
_OPCODE_PARAMETERS = bytes((0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1))
_SET_ADDRESS, _END_SEQUENCE = b"\0\x09\x02", b"\0\x01\x01"
_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE = b"\x01", b"\x02", b"\x03", b"\x04"


class Row(NamedTuple):
    """A range of code that is all on one line."""

    file_number: int
    """The first file has the number 1."""
    address: int
    size: int
    line: int


def entry(tag: int, name: str, rest: bytes) -> bytes:
    """An entry, given its attributes after the name."""
    return bytes([tag]) + c_string(name) + rest


def unit_entry(name: str, folder: str, address: int, size: int, line_program: int) -> bytes:
    """The first entry of a unit. `line_program` is an offset in .debug_line."""
    return entry(_TAG_UNIT, name, c_string(folder) + pack("<BQQI", _LANG_C99, address, size, line_program))


def function_entry(name: str, address: int, size: int) -> bytes:
    return entry(_TAG_SUBPROGRAM, name, pack("<QQ", address, size))


def variable_entry(tag: int, name: str, type_offset: int, location: bytes) -> bytes:
    """A parameter or a variable. `type_offset` counts from the start of the unit's header."""
    return entry(tag, name, pack("<I", type_offset) + uleb(len(location)) + location)


def unit(entries: bytes) -> bytes:
    """A whole unit, from a `unit_entry` and its children."""
    return with_length(pack("<HIB", _VERSION, 0, _ADDRESS_SIZE) + entries + END_OF_CHILDREN)


def line_program(files: Iterable[str], rows: Iterable[Row], *, are_statements: bool) -> bytes:
    """A whole line program, with a sequence for each row. Breakpoints bind only to statements."""
    instruction_length, operations, no_folders, no_attributes = 1, 1, b"\0", b"\0\0\0"
    header = bytes((instruction_length, operations, are_statements)) + _OPCODE_PARAMETERS + no_folders
    header += b"".join(c_string(path) + no_attributes for path in files) + b"\0"
    program = bytearray()
    for file_number, address, size, line in rows:
        program += _SET_FILE + uleb(file_number) + _SET_ADDRESS + pack("<Q", address)
        program += _ADVANCE_LINE + sleb(line - 1) + _COPY + _ADVANCE_PC + uleb(size) + _END_SEQUENCE
    return with_length(pack("<H", _VERSION) + with_length(header) + program)
