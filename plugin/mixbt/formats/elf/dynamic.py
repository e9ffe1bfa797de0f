"""Exported symbols, found as the dynamic linker finds them. It serves a file and a loaded image alike."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from struct import Struct

from mixbt.model.errors import TargetError

# glibc's elf.h
DT_NULL, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SONAME, DT_DEBUG = 0, 4, 5, 6, 10, 14, 21
DT_GNU_HASH, DT_VERSYM = 0x6FFFFEF5, 0x6FFFFFF0
SHN_UNDEF = 0
VERSYM_HIDDEN = 0x8000

_ADDRESS_TAGS = (DT_HASH, DT_STRTAB, DT_SYMTAB, DT_GNU_HASH, DT_VERSYM)
_ENTRY = {32: "II", 64: "QQ"}
_SYMBOL = {32: "II4x2xH", 64: "I2xHQ8x"}
_MAX_DYNAMIC_SIZE = 1 << 16
_MAX_CHAIN = 1 << 14
_MAX_BUCKETS = 1 << 22


def gnu_hash(name: bytes) -> int:
    value = 5381
    for byte in name:
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


def sysv_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ ((value & 0xF0000000) >> 24)) & 0x0FFFFFFF
    return value


class DynamicSymbols:
    """The symbols that a dynamic section exports.

    `read` takes link addresses. Give `bias` for a loaded image, whose table glibc may have relocated.
    """

    def __init__(
        self,
        read: Callable[[int, int], bytes],
        address: int,
        size: int,
        bits: int,
        byte_order: str,
        bias: int = 0,
    ) -> None:
        self._read = read
        self._bits = bits
        self._byte_order = byte_order
        self._symbol = Struct(byte_order + _SYMBOL[bits])
        self.symbol_size = self._symbol.size
        entry = Struct(byte_order + _ENTRY[bits])
        size = min(size, _MAX_DYNAMIC_SIZE)
        self.tags: dict[int, int] = {}
        for tag, value in entry.iter_unpack(read(address, size - size % entry.size)):
            if tag == DT_NULL:
                break
            self.tags[tag] = value - bias if tag in _ADDRESS_TAGS and value >= bias > 0 else value

    def find(self, name: str) -> int | None:
        if DT_SYMTAB not in self.tags or DT_STRTAB not in self.tags:
            return None
        wanted = name.encode(errors="surrogateescape")
        old_version = None
        for index in self._gnu_chain(wanted) if DT_GNU_HASH in self.tags else self._sysv_chain(wanted):
            record = self._read(self.tags[DT_SYMTAB] + index * self.symbol_size, self.symbol_size)
            name_offset, second, third = self._symbol.unpack(record)
            section, value = (second, third) if self._bits == 64 else (third, second)
            if section != SHN_UNDEF and self._is_named(name_offset, wanted + b"\0"):
                if not self._is_hidden(index):
                    return int(value)
                old_version = int(value)
        return old_version

    def count(self) -> int:
        """How many symbols there are, which only the hash tables tell."""
        if DT_GNU_HASH not in self.tags:
            return self._words(self.tags[DT_HASH], 2)[1] if DT_HASH in self.tags else 0
        bucket_count, first, buckets, chains = self._gnu_table()
        last = max(self._words(buckets, min(bucket_count, _MAX_BUCKETS)), default=0)
        if last < first:
            return first
        return max(index for index, _ in self._gnu_entries(chains, last)) + 1

    def _words(self, address: int, count: int) -> tuple[int, ...]:
        return Struct(f"{self._byte_order}{count}I").unpack(self._read(address, 4 * count))

    def _is_named(self, offset: int, name: bytes) -> bool:
        if offset + len(name) > self.tags.get(DT_STRSZ, 0):
            return False
        return self._read(self.tags[DT_STRTAB] + offset, len(name)) == name

    def _is_hidden(self, index: int) -> bool:
        if DT_VERSYM not in self.tags:
            return False
        (version,) = Struct(self._byte_order + "H").unpack(self._read(self.tags[DT_VERSYM] + 2 * index, 2))
        return bool(version & VERSYM_HIDDEN)

    def _gnu_table(self) -> tuple[int, int, int, int]:
        table = self.tags[DT_GNU_HASH]
        bucket_count, first, bloom_words, _ = self._words(table, 4)
        buckets = table + 16 + bloom_words * self._bits // 8
        return bucket_count, first, buckets, buckets + 4 * (bucket_count - first)

    def _gnu_entries(self, chains: int, start: int) -> Iterator[tuple[int, int]]:
        for index in range(start, start + _MAX_CHAIN):
            (entry,) = self._words(chains + 4 * index, 1)
            yield index, entry
            if entry & 1:
                return
        raise TargetError("a chain of the symbol hash table has no end")

    def _gnu_chain(self, name: bytes) -> Iterator[int]:
        bucket_count, first, buckets, chains = self._gnu_table()
        code = gnu_hash(name)
        start = self._words(buckets + 4 * (code % bucket_count), 1)[0] if bucket_count else 0
        if start and start >= first:
            yield from (index for index, entry in self._gnu_entries(chains, start) if entry | 1 == code | 1)

    def _sysv_chain(self, name: bytes) -> Iterator[int]:
        table = self.tags.get(DT_HASH)
        if table is None or not (bucket_count := self._words(table, 1)[0]):
            return
        buckets = table + 8
        (index,) = self._words(buckets + 4 * (sysv_hash(name) % bucket_count), 1)
        for _ in range(_MAX_CHAIN):
            if not index:
                return
            yield index
            (index,) = self._words(buckets + 4 * (bucket_count + index), 1)
        raise TargetError("a chain of the symbol hash table has no end")
