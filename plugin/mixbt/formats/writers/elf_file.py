"""The ELF container of a generated symbol file, and the encodings that DWARF uses in it."""

from __future__ import annotations

from struct import Struct, pack
from typing import NamedTuple

from mixbt.formats.elf.file import ET_EXEC, SHT_NOBITS, SHT_STRTAB, SHT_SYMTAB
from mixbt.model.arch import WORD, Arch


class Section(NamedTuple):
    name: str
    type: int
    data: bytes = b""
    address: int = 0
    size: int = 0
    link: int = 0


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
_SHF_WRITE, _SHF_ALLOC_EXECINSTR = 0x1, 0x6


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


def c_string(text: str) -> bytes:
    return text.replace("\0", "").encode(errors="backslashreplace") + b"\0"


def with_length(body: bytes) -> bytes:
    return pack("<I", len(body)) + body


def _class_of(arch: Arch) -> _ElfClass:
    return _ELF64 if arch.pointer_size == WORD else _ELF32


def symbol_entry(arch: Arch, name: int, kind: int, section: int, address: int, size: int) -> bytes:
    if _class_of(arch) is _ELF64:
        return _ELF64.symbol.pack(name, kind, 0, section, address, size)
    return _ELF32.symbol.pack(name, address, size, kind, 0, section)


def elf_file(arch: Arch, sections: list[Section], *, overlay: bool) -> bytes:
    form = _class_of(arch)
    file_type, code_flags = (_ET_NONE, _SHF_WRITE) if overlay else (ET_EXEC, 0)
    names = dict.fromkeys(["", *(section.name for section in sections), ".shstrtab"])
    name_table = b"".join(map(c_string, names))
    sections = [*sections, Section(".shstrtab", SHT_STRTAB, name_table)]
    body, headers = bytearray(), bytearray(form.section.size)
    for name, kind, data, address, size, link in sections:
        is_symbols = kind == SHT_SYMTAB
        headers += form.section.pack(
            name_table.index(c_string(name)),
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
    return form.header.pack(form.identity, file_type, arch.elf_machine, 1, 0, 0, *layout) + body + headers
