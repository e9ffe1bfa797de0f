"""Writes DWARF that describes frames to GDB as functions, in such a way that no breakpoint can find them.

GDB finds a function by name only at the top level of a unit, so these are nested in one that has no code.
It binds a line only to a row that is a statement, so no row here is one. And the file has no symbol table.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from struct import pack
from typing import NamedTuple

from mixbt.formats.elf.file import SHT_NOBITS, SHT_PROGBITS
from mixbt.formats.writers import dwarf
from mixbt.formats.writers.elf_file import Section, elf_file, uleb
from mixbt.model.arch import Arch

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


# DWARF 4, section 7.7.
_OP_CONST8U, _OP_BRA, _OP_NE, _OP_BREG0, _OP_PIECE, _OP_IMPLICIT_VALUE = 0x0E, 0x28, 0x2E, 0x70, 0x93, 0x9E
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
    debug = {".debug_abbrev": dwarf.ABBREVIATIONS, ".debug_info": info, ".debug_line": lines}
    sections = [Section(name, SHT_PROGBITS, data) for name, data in debug.items()]
    text = Section(".text", SHT_NOBITS, address=no_code, size=1)
    return elf_file(arch, [text, *sections], overlay=False)


def _unit(arch: Arch, scopes: Sequence[Scope], line_program: int, no_code: int) -> bytes:
    start = min(scope.addresses.start for scope in scopes)
    stop = max(scope.addresses.stop for scope in scopes)
    head = dwarf.unit_entry(_UNIT_NAME, _own_folder(scopes), start, stop - start, line_program)
    handle_type = dwarf.UNIT_HEADER_SIZE + len(head)
    head += _type_entry(Constant("", HANDLE_FIELD, Kind.UNSIGNED, bytes(HANDLE_BYTES)), 0)
    types: dict[tuple[str, Kind, int], int] = {}
    body = bytearray(dwarf.function_entry(_UNIT_NAME, no_code, 1))
    for scope in scopes:
        body += dwarf.function_entry(scope.name, scope.addresses.start, _size(scope))
        for tag, constants in (
            (dwarf.TAG_PARAMETER, scope.parameters),
            (dwarf.TAG_VARIABLE, scope.variables),
        ):
            for constant in constants:
                key = constant.type_name, constant.kind, len(constant.data)
                if key not in types:
                    types[key] = dwarf.UNIT_HEADER_SIZE + len(head)
                    head += _type_entry(constant, handle_type)
                location = _location(arch, constant, scope.sp)
                body += dwarf.variable_entry(tag, constant.name, types[key], location)
        body += dwarf.END_OF_CHILDREN
    return dwarf.unit(head + body + dwarf.END_OF_CHILDREN)


def _size(scope: Scope) -> int:
    return scope.addresses.stop - scope.addresses.start


def _type_entry(constant: Constant, handle_type: int) -> bytes:
    name, size = constant.type_name, len(constant.data)
    if isinstance(constant.kind.value, int):
        return dwarf.entry(dwarf.TAG_BASE_TYPE, name, bytes([constant.kind.value]) + uleb(size))
    structure = dwarf.entry(dwarf.TAG_STRUCTURE, name, uleb(size + (constant.kind is Kind.OPAQUE)))
    member = dwarf.entry(dwarf.TAG_MEMBER, HANDLE_FIELD, pack("<IB", handle_type, 0))
    return structure + member + dwarf.END_OF_CHILDREN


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
    rows = []
    for scope in scopes:
        folder, file = scope.source
        if file and scope.line:
            path = file if folder in (own_folder, "") else f"{folder}/{file}"
            number = files.setdefault(path, len(files) + 1)
            rows.append(dwarf.Row(number, scope.addresses.start, _size(scope), scope.line))
    return dwarf.line_program(files, rows, are_statements=False)
