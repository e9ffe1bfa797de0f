"""Writes the small ELF files through which a debugger learns of managed methods.

They hold no code: symbols, DWARF 4 for names, lines and constant variables, and optionally call frame data.
No library writes DWARF, hence this module.
"""

from __future__ import annotations

from collections.abc import Sequence
from struct import Struct, pack
from typing import NamedTuple

from mixbt.formats.elf.file import ET_EXEC, SHT_NOBITS, SHT_PROGBITS, SHT_STRTAB, SHT_SYMTAB
from mixbt.model.arch import ARM, WORD, Arch


class Constant(NamedTuple):
    """A variable with a known value: a little-endian integer of a named type."""

    name: str
    type_name: str
    signed: bool
    data: bytes
    label: str | None = None
    """Shown in place of the number: the type is then an enumeration with this one member."""
    opaque: bool = False
    """The number only stands for the value, so its type is a structure, which allows no arithmetic."""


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


class _Section(NamedTuple):
    name: str
    type: int
    data: bytes = b""
    address: int = 0
    size: int = 0
    link: int = 0


MAX_RANGES = 30_000
"""Each takes a section, and a symbol's section index has 16 bits."""


class _ElfClass(NamedTuple):
    identity: bytes
    header: Struct
    section: Struct
    symbol: Struct
    flags: int = 0


# The DWARF in either has addresses of 8 bytes, since each unit states its own size.
_ELF64 = _ElfClass(b"\x7fELF\2\1\1", Struct("<16sHHIQQQIHHHHHH"), Struct("<IIQQQQIIQQ"), Struct("<IBBHQQ"))
_EF_ARM_EABI_VER5 = 0x05000000
_ELF32 = _ElfClass(
    b"\x7fELF\1\1\1", Struct("<16sHHIIIIIHHHHHH"), Struct("<10I"), Struct("<IIIBBH"), _EF_ARM_EABI_VER5
)
_ET_NONE = 0
_EM_X86_64, _EM_AARCH64 = 62, 183
_SHF_WRITE, _SHF_ALLOC_EXECINSTR = 0x1, 0x6
_GLOBAL_OBJECT, _GLOBAL_FUNCTION = 0x11, 0x12

_DWARF_VERSION = 4
_DW_LANG_C99 = 0x0C
_DW_ATE_SIGNED, _DW_ATE_UNSIGNED = 5, 7
_UNIT_HEADER_SIZE = 11
_UNIT, _TYPE, _FUNCTION, _PARAMETER, _VARIABLE, _ENUMERATION, _MEMBER, _STRUCTURE = range(1, 9)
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
        *(_STRUCTURE, 0x13, 0, *_NAME, 0x0B, 0x0B, 0, 0),
        0,
    )
)
# Instruction length and operations, is_stmt, line base and range, then the standard opcodes' operand counts.
_LINE_PARAMETERS = bytes((1, 1, 1, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1))
_SET_ADDRESS, _END_SEQUENCE = b"\0\x09\x02", b"\0\x01\x01"
_COPY, _ADVANCE_PC, _ADVANCE_LINE = b"\x01", b"\x02", b"\x03"


def uleb(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes((*encoded, value))


def sleb(value: int) -> bytes:
    encoded = bytearray()
    while not -0x40 <= value < 0x40:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes((*encoded, value & 0x7F))


def symbol_file(
    arch: Arch, functions: Sequence[Function], debug_frame: bytes = b"", *, overlay: bool = False
) -> bytes:
    """The functions must not overlap. Only their own addresses are claimed, not the gaps between them.

    An `overlay` has no type, and writable code. LLDB would take an executable for the program, forget the
    user's `$` variables on unloading a library, and read other code from the file, not from memory.
    """
    texts: list[_Section] = []
    names, symbols = bytearray(b"\0"), bytearray(_class_of(arch).symbol.size)
    info, lines = bytearray(), bytearray()
    for function in sorted(functions, key=lambda function: function.address):
        if texts and texts[-1].address + texts[-1].size == function.address:
            texts[-1] = texts[-1]._replace(size=texts[-1].size + function.size)
        elif len(texts) < MAX_RANGES:
            texts.append(_Section(".text", SHT_NOBITS, address=function.address, size=function.size))
        else:
            break
        kind = _GLOBAL_FUNCTION if function.is_code else _GLOBAL_OBJECT
        symbols += _symbol(arch, len(names), kind, len(texts), function)
        names += _string(function.name)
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
        _Section(".strtab", SHT_STRTAB, bytes(names)),
        _Section(".symtab", SHT_SYMTAB, bytes(symbols), link=len(texts) + 1),
        *(_Section(name, SHT_PROGBITS, bytes(data)) for name, data in debug.items() if data),
    ]
    return _elf(arch.elf_machine, sections, overlay)


def _class_of(arch: Arch) -> _ElfClass:
    return _ELF64 if arch.pointer_size == WORD else _ELF32


def _symbol(arch: Arch, name: int, kind: int, section: int, function: Function) -> bytes:
    if _class_of(arch) is _ELF64:
        return _ELF64.symbol.pack(name, kind, 0, section, function.address, function.size)
    return _ELF32.symbol.pack(name, function.address, function.size, kind, 0, section)


def _string(text: str) -> bytes:
    return text.replace("\0", "").encode(errors="backslashreplace") + b"\0"


def _with_length(body: bytes) -> bytes:
    return pack("<I", len(body)) + body


def _compilation_unit(function: Function, line_program: int) -> bytes:
    pc_range = pack("<QQ", function.address, function.size)
    entries = bytes([_UNIT]) + _string(function.file or function.name) + _string(function.directory)
    entries += bytes([_DW_LANG_C99]) + pc_range + pack("<I", line_program)
    types: dict[tuple[str, bool, int, str | None], int] = {}
    children = b""
    for code, constants in ((_PARAMETER, function.parameters), (_VARIABLE, function.variables)):
        for constant in constants:
            name, type_name, signed, data, label, _ = constant
            key = type_name, signed, len(data), label
            if key not in types:
                types[key] = _UNIT_HEADER_SIZE + len(entries)
                entries += _type_entry(constant)
            location = _CONSTU + uleb(int.from_bytes(data, "little")) + _STACK_VALUE
            children += (
                bytes([code]) + _string(name) + pack("<I", types[key]) + uleb(len(location)) + location
            )
    entries += bytes([_FUNCTION]) + _string(function.name) + pc_range + children + b"\0\0"
    return _with_length(pack("<HIB", _DWARF_VERSION, 0, 8) + entries)


def _type_entry(constant: Constant) -> bytes:
    _, name, signed, data, label, opaque = constant
    if opaque:
        return bytes([_STRUCTURE, *_string(name), len(data)])
    if label is None:
        return bytes([_TYPE, *_string(name), _DW_ATE_SIGNED if signed else _DW_ATE_UNSIGNED, len(data)])
    member = bytes([_MEMBER]) + _string(label) + uleb(int.from_bytes(data, "little"))
    return bytes([_ENUMERATION, *_string(name), len(data)]) + member + b"\0"


def _line_program(function: Function) -> bytes:
    no_directories, no_attributes = b"\0", b"\0\0\0"
    header = (
        _LINE_PARAMETERS + no_directories + _string(function.file or function.name) + no_attributes + b"\0"
    )
    program = b""
    if function.file and function.line:
        program = (
            _SET_ADDRESS + pack("<Q", function.address) + _ADVANCE_LINE + sleb(function.line - 1) + _COPY
        )
        program += _ADVANCE_PC + uleb(function.size) + _END_SEQUENCE
    return _with_length(pack("<H", _DWARF_VERSION) + _with_length(header) + program)


def _elf(machine: int, sections: list[_Section], overlay: bool) -> bytes:
    form = _ELF32 if machine == ARM.elf_machine else _ELF64
    file_type, code_flags = (_ET_NONE, _SHF_WRITE) if overlay else (ET_EXEC, 0)
    names = dict.fromkeys(["", *(section.name for section in sections), ".shstrtab"])
    name_table = b"".join(map(_string, names))
    sections = [*sections, _Section(".shstrtab", SHT_STRTAB, name_table)]
    body, headers = bytearray(), bytearray(form.section.size)
    for name, kind, data, address, size, link in sections:
        is_symbols = kind == SHT_SYMTAB
        headers += form.section.pack(
            name_table.index(_string(name)),
            kind,
            _SHF_ALLOC_EXECINSTR | code_flags if kind == SHT_NOBITS else 0,
            address,
            form.header.size + len(body),
            size or len(data),
            link,
            is_symbols,  # The first global symbol.
            1,
            form.symbol.size if is_symbols else 0,
        )
        body += data + bytes(-len(data) % 8)
    count = len(sections) + 1
    layout = (
        form.header.size + len(body),
        form.flags,
        form.header.size,
        0,
        0,
        form.section.size,
        count,
        count - 1,
    )
    return form.header.pack(form.identity, file_type, machine, 1, 0, 0, *layout) + body + headers
