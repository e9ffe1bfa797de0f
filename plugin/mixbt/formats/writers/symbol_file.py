"""Writes the small ELF files through which a debugger learns of managed methods.

They hold no code: symbols, DWARF 4 for names, lines and constant variables, and optionally call frame data.
No library writes DWARF, hence this module.
"""

from __future__ import annotations

from collections.abc import Sequence
from struct import pack
from typing import NamedTuple

from mixbt.formats.elf.file import SHT_NOBITS, SHT_PROGBITS, SHT_STRTAB, SHT_SYMTAB
from mixbt.formats.writers import dwarf
from mixbt.formats.writers.elf_file import Section, c_string, elf_file, symbol_entry, uleb
from mixbt.model.arch import Arch

Outline = dict[str, "Outline"]
"""The names of a value's members, each with those of its own."""


class Constant(NamedTuple):
    """A variable with a known value: a little-endian integer of a named type."""

    name: str
    type_name: str
    signed: bool
    data: bytes
    label: str | None = None
    """Shown in place of the number: the type is then an enumeration with this one member."""
    outline: Outline | None = None
    """With one, the type is a union that is named `label`. Its members have no meaningful values."""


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
_DW_ATE_SIGNED, _DW_ATE_UNSIGNED = 5, 7
# GDB 13 leaves a variable with a block for DW_AT_const_value out of `info locals`.
_CONSTU, _STACK_VALUE = b"\x10", b"\x9f"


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
        ".debug_abbrev": dwarf.ABBREVIATIONS,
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
    address, size = function.address, function.size
    file = function.file or function.name
    head = bytearray(dwarf.unit_entry(file, function.directory, address, size, line_program))
    body = dwarf.function_entry(function.name, address, size)
    types: dict[tuple[str, bool, int, str | None], int] = {}
    for tag, constants in (
        (dwarf.TAG_PARAMETER, function.parameters),
        (dwarf.TAG_VARIABLE, function.variables),
    ):
        for constant in constants:
            name, type_name, signed, data, label, outline = constant
            key = type_name, signed, len(data), label
            if outline:
                union = _add_union(head, label or "", len(data), outline)
                types[key] = _add(head, dwarf.entry(dwarf.TAG_TYPEDEF, type_name, pack("<I", union)))
            elif key not in types:
                types[key] = _add(head, _type_entry(constant))
            location = _CONSTU + uleb(int.from_bytes(data, "little")) + _STACK_VALUE
            body += dwarf.variable_entry(tag, name, types[key], location)
    return dwarf.unit(bytes(head) + body + dwarf.END_OF_CHILDREN)


def _add(head: bytearray, entry: bytes) -> int:
    """Appends an entry to those of a unit, and returns its offset."""
    offset = dwarf.UNIT_HEADER_SIZE + len(head)
    head += entry
    return offset


def _add_union(head: bytearray, name: str, size: int, outline: Outline) -> int:
    """A member with none of its own is an enumeration, so that no expression can compute with it."""
    leaf = _add(head, dwarf.entry(dwarf.TAG_ENUMERATION, "", uleb(1)) + dwarf.END_OF_CHILDREN)
    members = b""
    for member, inner in outline.items():
        kind = _add_union(head, "", size, inner) if inner else leaf
        members += dwarf.entry(dwarf.TAG_MEMBER, member, pack("<IB", kind, 0))
    return _add(head, dwarf.entry(dwarf.TAG_UNION, name, uleb(size)) + members + dwarf.END_OF_CHILDREN)


def _type_entry(constant: Constant) -> bytes:
    _, name, signed, data, label, _ = constant
    if label is None:
        encoding = _DW_ATE_SIGNED if signed else _DW_ATE_UNSIGNED
        return dwarf.entry(dwarf.TAG_BASE_TYPE, name, bytes([encoding]) + uleb(len(data)))
    member = dwarf.entry(dwarf.TAG_ENUMERATOR, label, uleb(int.from_bytes(data, "little")))
    return dwarf.entry(dwarf.TAG_ENUMERATION, name, uleb(len(data))) + member + dwarf.END_OF_CHILDREN


def _line_program(function: Function) -> bytes:
    rows = (
        [dwarf.Row(1, function.address, function.size, function.line)]
        if function.file and function.line
        else []
    )
    return dwarf.line_program([function.file or function.name], rows, are_statements=True)
