"""`.an` files, which hold AOT-compiled functions or the VM's stubs (ets_runtime: compiler/aot_file).

From 4.0 they are ELF files that the VM maps whole. In 3.2 they are a dump of the loader's own records.
Addresses here are offsets in the file.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from mmap import mmap
from struct import Struct
from typing import NamedTuple

from mixbt.formats.ark.stack_maps import CallSite, CallSites, Encoding
from mixbt.formats.elf.file import HEADER_SIZE, MAGIC, Elf, parse_header
from mixbt.formats.reader import ByteReader, Bytes
from mixbt.model.arch import AARCH64, X86_64, Arch
from mixbt.model.errors import TargetError
from mixbt.model.rules import Location, stored_at
from mixbt.model.search import bisect_right
from mixbt.model.stack_maps import StackMap

SUFFIX = ".an"
STACK_MAPS_SECTION = ".ark_stackmaps"

# aot_version.h: e_version has a byte for each part.
_VERSION_OFFSET = 20
_LAST_VERSION_OF_4_0 = 0x04000004
_LAST_VERSION_OF_5_1 = 0x04000104

# aot_file_info.h, FuncEntryDes: 4.1 added the index of the .abc file.
_OLD_ENTRY = Struct("<Q4xIIiII256s")
ENTRY = Struct("<Q4xII4xiII256s4x")
_SAVED_REGISTER = Struct("<ii")
# module_section_des.h, ModuleRegionInfo.
_OLD_MODULE = Struct("<IIIIII")
_MODULE = Struct("<IIIIII8x")
_PAGE_ALIGN, _TEXT_ALIGN = 4096, 16
_SYMBOL = Struct("<IB3xQ8x")
_STT_FUNC = 2
_TEXT_SECTION_OF_3_2 = 6  # ElfSecName::TEXT
_ARCHITECTURES = {"EM_X86_64": X86_64, "EM_AARCH64": AARCH64}


class Function(NamedTuple):
    start: int
    size: int
    method_id: int
    """For a stub, its index among those of its kind."""
    fp_delta: int
    """From its frame pointer to its caller's stack pointer."""
    saved: tuple[tuple[int, Location], ...]
    """Where it keeps the callee-saved registers."""


class _Module(NamedTuple):
    text: int
    text_size: int
    entries: range
    stack_maps: Bytes


def saved_registers(pairs: bytes, count: int, arch: Arch) -> tuple[tuple[int, Location], ...]:
    reader = ByteReader(pairs)
    rows = (reader.unpack(_SAVED_REGISTER) for _ in range(count))
    return tuple((register, stored_at(arch.fp, offset)) for register, offset in rows)


class AnFile:
    def __init__(self, data: bytes | mmap, name: str) -> None:
        self.name = name
        self._data = data
        self._elf = None
        self._assembler_stubs = 0
        self._entry = _OLD_ENTRY
        self.encoding = Encoding.FIXED
        # 3.2's stub file does not say; its stack maps name their own registers.
        self.arch = X86_64
        if data[: len(MAGIC)] != MAGIC:
            self._entries, self._modules = self._read_dump(ByteReader(data), with_stubs=True)
            return
        header = parse_header(data, name)
        if header.machine not in _ARCHITECTURES or header.bits != 64:
            raise TargetError(f"{name} is not for x86-64 or AArch64")
        self.arch = _ARCHITECTURES[header.machine]
        if header.section_count == 0:
            self._entries, self._modules = self._read_dump(ByteReader(data, HEADER_SIZE), with_stubs=False)
            return
        self._elf = Elf(data, name)
        version = ByteReader(data, _VERSION_OFFSET).u32()
        self.encoding = Encoding.PAIRED if version <= _LAST_VERSION_OF_5_1 else Encoding.FLAGGED
        self._entry = _OLD_ENTRY if version <= _LAST_VERSION_OF_4_0 else ENTRY
        self._entries, self._modules = self._read_sections(self._elf)

    @property
    def holds_stubs(self) -> bool:
        return self._assembler_stubs != 0

    def function_at(self, address: int) -> Function | None:
        index = bisect_right(self._starts, address, key=lambda row: row[0])
        function = self._function(*self._starts[index - 1]) if index else None
        return function if function and address < function.start + function.size else None

    def functions(self) -> Iterator[Function]:
        return (self._function(*row) for row in self._starts)

    def function_of(self, method_id: int) -> Function | None:
        rows = (row for row in self._starts if self._fields(row[1])[1] == method_id)
        return next((self._function(*row) for row in rows), None)

    def symbol(self, function: Function) -> str | None:
        """A function's symbol: `BCStub_HandleAdd2Imm8V8`, or `<name>@<file>@<method id>@<abc>` for an
        application's function.
        """
        offset = self._symbols.get(function.start)
        names = self._elf and self._elf.section_data(".strtab")
        if offset is None or not names:
            return None
        return ByteReader(names, offset).terminated().decode(errors="replace")

    def call_site(self, return_address: int) -> CallSite | None:
        for module in self._modules:
            if 0 < return_address - module.text <= module.text_size:
                return CallSites(module.stack_maps, self.encoding, self.arch).at(return_address - module.text)
        return None

    def stack_map_at(self, address: int) -> StackMap | None:
        site = self.call_site(address)
        return site and self._stack_map(site, address)

    def __iter__(self) -> Iterator[StackMap]:
        for module in self._modules:
            sites = CallSites(module.stack_maps, self.encoding, self.arch)
            for offset in sites.offsets():
                site = sites.at(offset)
                if site is None:
                    raise TargetError(f"the call sites of {self.name} are out of order")
                yield self._stack_map(site, module.text + offset)

    def _stack_map(self, site: CallSite, address: int) -> StackMap:
        function = self.function_at(address - 1)
        return site.as_stack_map(address, STACK_MAPS_SECTION, function.saved if function else ())

    def _fields(self, index: int) -> tuple[int, ...]:
        return self._entry.unpack_from(self._entries, index * self._entry.size)

    def _function(self, start: int, index: int) -> Function:
        entry = self._entry.unpack_from(self._entries, index * self._entry.size)
        _, method_id, _, fp_delta, size, count, pairs = entry
        return Function(start, size, method_id, fp_delta, saved_registers(pairs, count, self.arch))

    @cached_property
    def _starts(self) -> list[tuple[int, int]]:
        """Each function's address and entry. The entries that no module lists are hand-written stubs."""
        starts = []
        for index in range(len(self._entries) // self._entry.size):
            offset, _, number = self._fields(index)[:3]
            listed = number < len(self._modules) and index in self._modules[number].entries
            starts.append((offset + (self._modules[number].text if listed else self._assembler_stubs), index))
        return sorted(starts)

    @cached_property
    def _symbols(self) -> dict[int, int]:
        table = (self._elf and self._elf.section_data(".symtab")) or b""
        rows = _SYMBOL.iter_unpack(table[: len(table) - len(table) % _SYMBOL.size])
        return {address: name for name, kind, address in rows if kind & 0xF == _STT_FUNC}

    def _read_sections(self, elf: Elf) -> tuple[Bytes, list[_Module]]:
        text, entries = elf.section(".text"), elf.section_data(".ark_funcentry")
        if text is None or entries is None:
            raise TargetError(f"{self.name} has no Ark function entries")
        stack_maps = elf.section_data(STACK_MAPS_SECTION) or b""
        if stubs := elf.section(".ark_asmstub"):
            self._assembler_stubs = stubs.offset
        module_table = elf.section_data(".ark_moduleinfo")
        if not module_table:
            return entries, [_Module(text.offset, text.size, range(len(entries)), stack_maps)]
        modules = []
        reader = ByteReader(module_table)
        position = maps_position = 0
        while not reader.at_end:
            if self._entry is ENTRY:
                first, count, before, after, size, maps_size = reader.unpack(_MODULE)
            else:
                first, count, constants, size, maps_size, is_after = reader.unpack(_OLD_MODULE)
                before, after = (0, constants) if is_after else (constants, 0)
            position = _align(_align(position, _PAGE_ALIGN) + before, _TEXT_ALIGN)
            maps = stack_maps[maps_position : maps_position + maps_size]
            modules.append(_Module(text.offset + position, size, range(first, first + count), maps))
            position = _align(position + size, _TEXT_ALIGN) + after
            maps_position += maps_size
        return entries, modules

    def _read_dump(self, reader: ByteReader, *, with_stubs: bool) -> tuple[Bytes, list[_Module]]:
        """3.2: aot_file_manager.cpp, StubFileInfo::Save and AnFileInfo::Save."""
        entries = reader.take(reader.u32() * self._entry.size)
        module_count = reader.u32()
        reader.u32()
        if with_stubs:
            size = reader.u32()
            self._assembler_stubs = reader.position
            reader.skip(size)
        modules = []
        for _ in range(module_count):
            text = text_size = 0
            for _ in range(reader.u32()):
                section, size = reader.u8(), reader.u32()
                if section == _TEXT_SECTION_OF_3_2:
                    text, text_size = reader.position, size
                reader.skip(size)
            stack_maps = reader.take(reader.u32())
            first, count = reader.u32(), reader.u32()
            modules.append(_Module(text, text_size, range(first, first + count), stack_maps))
        if not modules or not reader.at_end:
            raise TargetError(f"{self.name} is not an .an file")
        return entries, modules


def _align(offset: int, alignment: int) -> int:
    return offset + -offset % alignment
