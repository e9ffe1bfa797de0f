"""ELF symbol tables, searched by address, and the ELF64 relocations that refer to them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from struct import Struct
from typing import NamedTuple

from mixbt.formats.elf.file import Elf
from mixbt.formats.reader import ByteReader, Bytes
from mixbt.model.search import bisect_right

_SYMBOL = "IBxHQQ"
_SYMBOL_SIZE, _START_OFFSET = 24, 8
_SYMBOL_32 = "IIIBxH"
_STT_FUNC, _STT_GNU_IFUNC = 2, 10
_RELOCATION = "QQq"
_STB_LOCAL = 0
_NAMING_TYPES = (0, 1, 2, 10)  # STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_GNU_IFUNC
_SHN_UNDEF, _SHN_ABS = 0, 0xFFF1
_NAME_TABLES = {".symtab": ".strtab", ".dynsym": ".dynstr"}
_MAX_LOOK_BACK = 256
_BLOCK_SIZE, _FIRST_LETTER, _LETTERS = 1 << 8, 1 << 16, 1 << 16
_MAX_SCANS, _SYMBOLS_FOR_EACH_SCAN = 2000, 16


class Symbol(NamedTuple):
    name: str
    start: int
    size: int
    """0 if the table does not say."""


class _Candidate(NamedTuple):
    symbol: Symbol
    local: bool


class SymbolTable:
    """A symbol is decoded when a search meets it.

    Sorting a large table takes longer than a report's few searches. So the first searches scan for the
    symbols of one block of addresses after another, and the table is sorted once that has cost as much.
    """

    def __init__(self, symbols: Bytes, names: Bytes, byte_order: str) -> None:
        """The symbols are in the form of ELF64."""
        self._symbols = symbols
        self._names = names
        self._layout = Struct(byte_order + _SYMBOL)
        self._whole = memoryview(symbols)[: len(symbols) - len(symbols) % _SYMBOL_SIZE]
        self._starts: Sequence[int] = self._whole.cast("Q")[1::3]
        self._scans_left = min(_MAX_SCANS, len(self._starts) // _SYMBOLS_FOR_EACH_SCAN)
        if byte_order == ">":
            self._starts, self._scans_left = [row[3] for row in self._layout.iter_unpack(self._whole)], 0

    @classmethod
    def all_of(cls, elf: Elf) -> Iterator[SymbolTable]:
        for symbols_name, names_name in _NAME_TABLES.items():
            symbols, names = elf.section_data(symbols_name), elf.section_data(names_name)
            if symbols and names:
                yield cls(symbols if elf.bits == 64 else _widened(symbols, elf), names, elf.byte_order)

    def before(self, address: int) -> Iterator[_Candidate]:
        """The symbols from the address down to the first symbol with a size and all its aliases."""
        floor = 0
        for index in islice(self._downwards(address), _MAX_LOOK_BACK):
            name_offset, info, section, start, size = self._layout.unpack_from(
                self._symbols, index * _SYMBOL_SIZE
            )
            if start < floor:
                return
            if info & 0xF not in _NAMING_TYPES or section in (_SHN_UNDEF, _SHN_ABS):
                continue
            name = ByteReader(self._names, name_offset).terminated().decode(errors="replace")
            # ARM marks code and data with $x, $a, $t and $d.
            if name and not name.startswith(("$", ".L")):
                yield _Candidate(Symbol(name, start, size), info >> 4 == _STB_LOCAL)
                floor = start if size else floor

    def _downwards(self, address: int) -> Iterator[int]:
        """The indexes of the symbols that start at or below the address, nearest first."""
        starts = self._starts
        while self._scans_left > 0 and address >= 0:
            low, candidates = address & -_BLOCK_SIZE, list(self._scan(address))
            self._scans_left -= 1 + len(candidates) // _SYMBOLS_FOR_EACH_SCAN
            found = [index for index in candidates if low <= starts[index] <= address]
            yield from sorted(found, key=starts.__getitem__)[::-1]
            address = low - 1
        if address >= 0:
            position = bisect_right(self._order, address, key=starts.__getitem__)
            yield from map(self._order.__getitem__, range(position - 1, -1, -1))

    def _scan(self, address: int) -> Iterator[int]:
        """The indexes of the symbols in the address's block, and in those that have the same letter."""
        letter = chr(_FIRST_LETTER + address // _BLOCK_SIZE % _LETTERS)
        index = -1
        while (index := self._letters.find(letter, index + 1)) >= 0:
            yield index

    @cached_property
    def _letters(self) -> str:
        """One letter for each symbol, made of the second and third bytes of its address.

        Python searches a string in C. Each of these letters is a valid one, above the surrogates.
        """
        text = bytearray(_FIRST_LETTER.to_bytes(4, "little")) * len(self._starts)
        text[0::4] = self._whole[_START_OFFSET + 1 :: _SYMBOL_SIZE]
        text[1::4] = self._whole[_START_OFFSET + 2 :: _SYMBOL_SIZE]
        return text.decode("utf-32-le")

    @cached_property
    def _order(self) -> list[int]:
        starts = list(self._starts)
        return sorted(range(len(starts)), key=starts.__getitem__)


def _widened(symbols: Bytes, elf: Elf) -> bytes:
    """An ELF32 table in the form of ELF64, without the bit that marks a function as Thumb code."""
    narrow, wide = Struct(elf.byte_order + _SYMBOL_32), Struct(elf.byte_order + _SYMBOL)
    marked = (_STT_FUNC, _STT_GNU_IFUNC) if elf.machine == "EM_ARM" else ()
    rows = narrow.iter_unpack(symbols[: len(symbols) - len(symbols) % narrow.size])
    return b"".join(
        wide.pack(name, info, section, start & -2 if info & 0xF in marked else start, size)
        for name, start, size, info, section in rows
    )


def symbol_at(tables: list[SymbolTable], address: int) -> Symbol | None:
    """Chooses as GDB does (`lookup_minimal_symbol_by_pc_section`), so that both print the same name."""
    found = {candidate for table in tables for candidate in table.before(address)}
    ranked = sorted(found, key=lambda candidate: (candidate.symbol.start, candidate.symbol.name))
    sized = [candidate for candidate in ranked if candidate.symbol.size]
    if sized:
        best = sized[-1]
        if best.local and len(sized) > 1 and not sized[-2].local and sized[-2].symbol[1:] == best.symbol[1:]:
            best = sized[-2]
        if address < best.symbol.start + best.symbol.size:
            return best.symbol
    return ranked[-1].symbol if ranked and not ranked[-1].symbol.size else None


def relocated_addresses(elf: Elf, section_name: str) -> dict[int, int]:
    """Symbol plus addend for each relocation that applies to a section, by offset in that section."""
    section = elf.section(section_name)
    relocations = elf.section_data(".rela" + section_name if elf.relocatable else ".rela.dyn")
    if section is None or not relocations or elf.bits != 64:
        return {}
    symbols = elf.section_data(".symtab" if elf.relocatable else ".dynsym") or b""
    relocation, symbol = Struct(elf.byte_order + _RELOCATION), Struct(elf.byte_order + _SYMBOL)
    whole = relocations[: len(relocations) - len(relocations) % relocation.size]
    return {
        place - section.address: ByteReader(symbols, (info >> 32) * _SYMBOL_SIZE).unpack(symbol)[3] + addend
        for place, info, addend in relocation.iter_unpack(whole)
        if 0 <= place - section.address < section.size
    }
