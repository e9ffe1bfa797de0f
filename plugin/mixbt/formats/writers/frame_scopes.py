"""Writes DWARF that describes frames to GDB as functions, in such a way that no breakpoint can find them.

GDB finds a function by name only at the top level of a unit, so these are nested in one that has no code.
It binds a line only to a row that is a statement, so no row here is one. And the file has no symbol table.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from struct import pack

from mixbt.formats.elf.file import SHT_NOBITS, SHT_PROGBITS
from mixbt.formats.writers.elf_file import Section, c_string, elf_file, sleb, uleb, with_length
from mixbt.model.arch import Arch
from mixbt.model.records import NamedTuple

HANDLE_FIELD = "handle"
HANDLE_BYTES = 4


class Kind(Enum):
    """How GDB may use a value. The numbers are DW_ATE encodings, where there is one."""

    BOOLEAN = 0x02
    FLOAT = 0x04
    SIGNED = 0x05
    UNSIGNED = 0x07
    REFERENCE = "a structure that holds a handle: it is true, and equal only to itself"
    OPAQUE = "a structure that holds a handle and a missing byte: it can only be printed"
    MISSING = "optimized out"


class Constant(NamedTuple):
    name: str
    type_name: str
    kind: Kind
    data: bytes


class Scope(NamedTuple):
    name: str
    addresses: range
    source: tuple[str, str]
    """A folder, and the name of a file in it. The name is empty if there is no file."""
    line: int | None
    sp: int | None
    """If set, the variables cannot be read in a frame with another stack pointer."""
    parameters: Sequence[Constant]
    variables: Sequence[Constant]


# The numbers of DWARF 4, sections 7.5 to 7.7 and 7.21.
_VERSION, _UNIT_HEADER_SIZE, _ADDRESS_SIZE, _LANG_C99 = 4, 11, 8, 0x0C
_TAG_MEMBER, _TAG_UNIT, _TAG_STRUCTURE, _TAG_BASE_TYPE = 0x0D, 0x11, 0x13, 0x24
_TAG_PARAMETER, _TAG_SUBPROGRAM, _TAG_VARIABLE = 0x05, 0x2E, 0x34
# Each attribute is a DW_AT with its DW_FORM.
_NAME, _COMP_DIR, _LANGUAGE, _STMT_LIST = (0x03, 0x08), (0x1B, 0x08), (0x13, 0x0B), (0x10, 0x17)
_PC_RANGE, _TYPE, _LOCATION = (0x11, 0x01, 0x12, 0x07), (0x49, 0x13), (0x02, 0x18)
_ENCODING, _BYTE_SIZE, _MEMBER_OFFSET = (0x3E, 0x0B), (0x0B, 0x0F), (0x38, 0x0B)
_OP_CONST8U, _OP_BRA, _OP_NE, _OP_BREG0, _OP_PIECE, _OP_IMPLICIT_VALUE = 0x0E, 0x28, 0x2E, 0x70, 0x93, 0x9E
_SET_ADDRESS, _END_SEQUENCE = b"\0\x09\x02", b"\0\x01\x01"
_COPY, _ADVANCE_PC, _ADVANCE_LINE = b"\x01", b"\x02", b"\x03"
# Instruction length and operations, is_stmt, line base and range, then the standard opcodes' operand counts.
_LINE_PARAMETERS = bytes((1, 1, 0, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1))
_SET_FILE = b"\x04"

# An entry's abbreviation has its tag for a code.
_ENTRIES = {
    _TAG_UNIT: (True, *_NAME, *_COMP_DIR, *_LANGUAGE, *_PC_RANGE, *_STMT_LIST),
    _TAG_BASE_TYPE: (False, *_NAME, *_ENCODING, *_BYTE_SIZE),
    _TAG_STRUCTURE: (True, *_NAME, *_BYTE_SIZE),
    _TAG_MEMBER: (False, *_NAME, *_TYPE, *_MEMBER_OFFSET),
    _TAG_SUBPROGRAM: (True, *_NAME, *_PC_RANGE),
    _TAG_PARAMETER: (False, *_NAME, *_TYPE, *_LOCATION),
    _TAG_VARIABLE: (False, *_NAME, *_TYPE, *_LOCATION),
}
_ABBREVIATIONS = b"".join(bytes((tag, tag, *rest, 0, 0)) for tag, rest in _ENTRIES.items()) + b"\0"
_UNIT_NAME = "<managed frames>"


def frame_scopes(arch: Arch, scopes: Sequence[Scope], no_code: int) -> bytes:
    """An ELF file for scopes that do not overlap.

    No program has addresses from `no_code` on. The outer function is there, and scopes there share one unit.
    """
    shared = [scope for scope in scopes if scope.addresses.start >= no_code]
    units = [[scope] for scope in scopes if scope.addresses.start < no_code]
    info, lines = b"", b""
    for unit in filter(None, [*units, shared]):
        info += _unit(arch, unit, len(lines), no_code)
        lines += _line_program(unit)
    debug = {".debug_abbrev": _ABBREVIATIONS, ".debug_info": info, ".debug_line": lines}
    sections = [Section(name, SHT_PROGBITS, data) for name, data in debug.items()]
    text = Section(".text", SHT_NOBITS, address=no_code, size=1)
    return elf_file(arch, [text, *sections], overlay=False)


def _unit(arch: Arch, scopes: Sequence[Scope], line_program: int, no_code: int) -> bytes:
    start = min(scope.addresses.start for scope in scopes)
    stop = max(scope.addresses.stop for scope in scopes)
    head = bytearray([_TAG_UNIT]) + c_string(_UNIT_NAME) + c_string(_own_folder(scopes)) + bytes([_LANG_C99])
    head += pack("<QQI", start, stop - start, line_program)
    handle_type = _UNIT_HEADER_SIZE + len(head)
    head += _type_entry(Constant("", HANDLE_FIELD, Kind.UNSIGNED, bytes(HANDLE_BYTES)), 0)
    types: dict[tuple[str, Kind, int], int] = {}
    body = bytearray([_TAG_SUBPROGRAM]) + c_string(_UNIT_NAME) + pack("<QQ", no_code, 1)
    for scope in scopes:
        body += bytes([_TAG_SUBPROGRAM]) + c_string(scope.name)
        body += pack("<QQ", scope.addresses.start, scope.addresses.stop - scope.addresses.start)
        for tag, constants in ((_TAG_PARAMETER, scope.parameters), (_TAG_VARIABLE, scope.variables)):
            for constant in constants:
                key = constant.type_name, constant.kind, len(constant.data)
                if key not in types:
                    types[key] = _UNIT_HEADER_SIZE + len(head)
                    head += _type_entry(constant, handle_type)
                location = _location(arch, constant, scope.sp)
                body += bytes([tag]) + c_string(constant.name) + pack("<I", types[key])
                body += uleb(len(location)) + location
        body += b"\0"
    return with_length(pack("<HIB", _VERSION, 0, _ADDRESS_SIZE) + head + body + b"\0\0")


def _type_entry(constant: Constant, handle_type: int) -> bytes:
    name, size = c_string(constant.type_name), len(constant.data)
    if isinstance(constant.kind.value, int):
        return bytes([_TAG_BASE_TYPE]) + name + bytes([constant.kind.value]) + uleb(size)
    member = bytes([_TAG_MEMBER]) + c_string(HANDLE_FIELD) + pack("<IB", handle_type, 0)
    return bytes([_TAG_STRUCTURE]) + name + uleb(size + (constant.kind is Kind.OPAQUE)) + member + b"\0"


def _location(arch: Arch, constant: Constant, sp: int | None) -> bytes:
    if constant.kind is Kind.MISSING:
        return b""
    value = bytes([_OP_IMPLICIT_VALUE]) + uleb(len(constant.data)) + constant.data
    if constant.kind is Kind.OPAQUE:
        value += bytes([_OP_PIECE]) + uleb(len(constant.data)) + bytes([_OP_PIECE, 1])
    if sp is None:
        return value
    # In another frame this jumps past the value, and GDB reports an error.
    return pack("<BBBQBBh", _OP_BREG0 + arch.sp, 0, _OP_CONST8U, sp, _OP_NE, _OP_BRA, len(value)) + value


def _own_folder(scopes: Sequence[Scope]) -> str:
    """The unit's folder. GDB shows the files in it by their names alone."""
    return next((scope.source[0] for scope in scopes if scope.line), "")


def _line_program(scopes: Sequence[Scope]) -> bytes:
    own_folder = _own_folder(scopes)
    files: dict[str, int] = {}
    program = bytearray()
    for scope in scopes:
        folder, file = scope.source
        if file and scope.line:
            path = file if folder in (own_folder, "") else f"{folder}/{file}"
            program += _SET_FILE + uleb(files.setdefault(path, len(files) + 1))
            program += _SET_ADDRESS + pack("<Q", scope.addresses.start)
            program += _ADVANCE_LINE + sleb(scope.line - 1) + _COPY
            program += _ADVANCE_PC + uleb(scope.addresses.stop - scope.addresses.start) + _END_SEQUENCE
    no_folders, no_attributes = b"\0", b"\0\0\0"
    names = b"".join(c_string(path) + no_attributes for path in files)
    header = _LINE_PARAMETERS + no_folders + names + b"\0"
    return with_length(pack("<H", _VERSION) + with_length(header) + program)
