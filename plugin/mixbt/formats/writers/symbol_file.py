"""Writes the small ELF files through which a debugger learns of managed methods.

They hold no code: symbols, DWARF 4 for names, lines and constant variables, and optionally call frame data.
No library writes DWARF, hence this module.
"""

from __future__ import annotations

from collections.abc import Sequence
from struct import pack

from mixbt.formats.elf.file import SHT_NOBITS, SHT_PROGBITS, SHT_STRTAB, SHT_SYMTAB
from mixbt.formats.writers.elf_file import Section, c_string, elf_file, sleb, symbol_entry, uleb, with_length
from mixbt.model.arch import Arch
from mixbt.model.records import NamedTuple


class Constant(NamedTuple):
    """A variable with a known value: a little-endian integer of a named type."""

    name: str
    type_name: str
    signed: bool
    data: bytes
    label: str | None = None
    """Shown in place of the number: the type is then an enumeration with this one member."""


class Function(NamedTuple):
    name: str
    address: int
    size: int
    file: str | None = None
    line: int | None = None
    directory: str = ""
    """What `file` is relative to."""
    parameters: Sequence[Constant] = ()
    variables: Sequence[Constant] = ()
    is_code: bool = True
    """If not, its symbol is one for data: it names the address, but no breakpoint binds to it."""


MAX_RANGES = 30_000
"""Each takes a section, and a symbol's section index has 16 bits."""


_GLOBAL_OBJECT, _GLOBAL_FUNCTION = 0x11, 0x12

_DWARF_VERSION = 4
_DW_LANG_C99 = 0x0C
_DW_ATE_SIGNED, _DW_ATE_UNSIGNED = 5, 7
_UNIT_HEADER_SIZE = 11
_UNIT, _TYPE, _FUNCTION, _PARAMETER, _VARIABLE, _ENUMERATION, _MEMBER = range(1, 8)
_NAME, _PC_RANGE = (0x03, 0x08), (0x11, 0x01, 0x12, 0x07)  # DW_AT_name; DW_AT_low_pc and DW_AT_high_pc
_TYPED_CONSTANT = (*_NAME, 0x49, 0x13, 0x02, 0x18)  # DW_AT_type, DW_AT_location
_SCOPED = (0x6D, 0x19)  # DW_AT_enum_class, with which no expression takes the member for a number
# GDB 13 leaves a variable with a block for DW_AT_const_value out of `info locals`.
_CONSTU, _STACK_VALUE = b"\x10", b"\x9f"
# For each: its code, DW_TAG, whether it has children, then pairs of DW_AT and DW_FORM (DWARF 4, 7.5).
_ABBREVIATIONS = bytes(
    (
        *(_UNIT, 0x11, 1, *_NAME, 0x1B, 0x08, 0x13, 0x0B, *_PC_RANGE, 0x10, 0x17, 0, 0),
        *(_TYPE, 0x24, 0, *_NAME, 0x3E, 0x0B, 0x0B, 0x0B, 0, 0),
        *(_FUNCTION, 0x2E, 1, *_NAME, *_PC_RANGE, 0, 0),
        *(_PARAMETER, 0x05, 0, *_TYPED_CONSTANT, 0, 0),
        *(_VARIABLE, 0x34, 0, *_TYPED_CONSTANT, 0, 0),
        *(_ENUMERATION, 0x04, 1, *_NAME, 0x0B, 0x0B, *_SCOPED, 0, 0),
        *(_MEMBER, 0x28, 0, *_NAME, 0x1C, 0x0F, 0, 0),
        0,
    )
)
# Instruction length and operations, is_stmt, line base and range, then the standard opcodes' operand counts.
_LINE_PARAMETERS = bytes((1, 1, 1, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1))
_SET_ADDRESS, _END_SEQUENCE = b"\0\x09\x02", b"\0\x01\x01"
_COPY, _ADVANCE_PC, _ADVANCE_LINE = b"\x01", b"\x02", b"\x03"


def symbol_file(
    arch: Arch, functions: Sequence[Function], debug_frame: bytes = b"", *, overlay: bool = False
) -> bytes:
    """The functions must not overlap. Only their own addresses are claimed, not the gaps between them.

    An `overlay` has no type, and writable code. LLDB would take an executable for the program, forget the
    user's `$` variables on unloading a library, and read other code from the file, not from memory.
    """
    texts: list[Section] = []
    names, symbols = bytearray(b"\0"), bytearray(symbol_entry(arch, 0, 0, 0, 0, 0))
    info, lines = bytearray(), bytearray()
    for function in sorted(functions, key=lambda function: function.address):
        if texts and texts[-1].address + texts[-1].size == function.address:
            texts[-1] = texts[-1]._replace(size=texts[-1].size + function.size)
        elif len(texts) < MAX_RANGES:
            texts.append(Section(".text", SHT_NOBITS, address=function.address, size=function.size))
        else:
            break
        kind = _GLOBAL_FUNCTION if function.is_code else _GLOBAL_OBJECT
        symbols += symbol_entry(arch, len(names), kind, len(texts), function.address, function.size)
        names += c_string(function.name)
        if function.file or function.parameters or function.variables:
            info += _compilation_unit(function, len(lines))
            lines += _line_program(function)
    debug = {
        ".debug_abbrev": _ABBREVIATIONS,
        ".debug_info": info,
        ".debug_line": lines,
        ".debug_frame": debug_frame,
    }
    sections = [
        *texts,
        Section(".strtab", SHT_STRTAB, bytes(names)),
        Section(".symtab", SHT_SYMTAB, bytes(symbols), link=len(texts) + 1),
        *(Section(name, SHT_PROGBITS, bytes(data)) for name, data in debug.items() if data),
    ]
    return elf_file(arch, sections, overlay=overlay)


def _compilation_unit(function: Function, line_program: int) -> bytes:
    pc_range = pack("<QQ", function.address, function.size)
    entries = bytes([_UNIT]) + c_string(function.file or function.name) + c_string(function.directory)
    entries += bytes([_DW_LANG_C99]) + pc_range + pack("<I", line_program)
    types: dict[tuple[str, bool, int, str | None], int] = {}
    children = b""
    for code, constants in ((_PARAMETER, function.parameters), (_VARIABLE, function.variables)):
        for constant in constants:
            name, type_name, signed, data, label = constant
            key = type_name, signed, len(data), label
            if key not in types:
                types[key] = _UNIT_HEADER_SIZE + len(entries)
                entries += _type_entry(constant)
            location = _CONSTU + uleb(int.from_bytes(data, "little")) + _STACK_VALUE
            children += (
                bytes([code]) + c_string(name) + pack("<I", types[key]) + uleb(len(location)) + location
            )
    entries += bytes([_FUNCTION]) + c_string(function.name) + pc_range + children + b"\0\0"
    return with_length(pack("<HIB", _DWARF_VERSION, 0, 8) + entries)


def _type_entry(constant: Constant) -> bytes:
    _, name, signed, data, label = constant
    if label is None:
        return bytes([_TYPE, *c_string(name), _DW_ATE_SIGNED if signed else _DW_ATE_UNSIGNED, len(data)])
    member = bytes([_MEMBER]) + c_string(label) + uleb(int.from_bytes(data, "little"))
    return bytes([_ENUMERATION, *c_string(name), len(data)]) + member + b"\0"


def _line_program(function: Function) -> bytes:
    no_directories, no_attributes = b"\0", b"\0\0\0"
    header = (
        _LINE_PARAMETERS + no_directories + c_string(function.file or function.name) + no_attributes + b"\0"
    )
    program = b""
    if function.file and function.line:
        program = (
            _SET_ADDRESS + pack("<Q", function.address) + _ADVANCE_LINE + sleb(function.line - 1) + _COPY
        )
        program += _ADVANCE_PC + uleb(function.size) + _END_SEQUENCE
    return with_length(pack("<H", _DWARF_VERSION) + with_length(header) + program)
