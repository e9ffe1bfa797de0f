"""Ark's stack maps (ets_runtime: ecmascript/stackmap), in the three encodings that releases have used."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from struct import Struct
from typing import NamedTuple

from mixbt.formats.reader import ByteReader, Bytes
from mixbt.model.arch import WORD, WORD_MASK, Arch
from mixbt.model.errors import TargetError
from mixbt.model.rules import ABSOLUTE, Location, stored_at
from mixbt.model.search import bisect_right
from mixbt.model.stack_maps import Reference, StackMap


class Encoding(Enum):
    FIXED = "3.2"
    """Fields of fixed width."""
    PAIRED = "4.0 to 5.1"
    """LEB128, with a base for every slot."""
    FLAGGED = "6.0 and later"
    """LEB128, with a flag on a slot that is its own base."""


BYTECODE_OFFSET = "bytecode offset"
FUNCTION = "function"
THIS = "this"
INLINED_METHOD = "inlined method id"

# deoptimizer.h, SpecVregIndex: the meaning of the ids -1, -2 and so on. Ids from 0 are virtual registers.
_LATER_IDS = (BYTECODE_OFFSET, "acc", "env", FUNCTION, "new.target", THIS, "argc")
_SPECIAL_IDS = {
    Encoding.FIXED: ("pc", "acc", BYTECODE_OFFSET, "env"),
    Encoding.PAIRED: _LATER_IDS,
    Encoding.FLAGGED: ("inline depth", *_LATER_IDS),
}
_INLINE_DEPTH_ID = -1
# 4.1 to 5.1 record the method inlined at each of five depths, as FIRST_METHOD_OFFSET_INDEX - depth.
_INLINED_METHOD_DEPTHS = {-((8 + depth) << 3 | depth): depth + 1 for depth in range(5)}
_MAX_INLINE_DEPTH = 255

_FIXED_HEADER, _FIXED_SITE = Struct("<4xI8x"), Struct("<IIIII")
_HEADER, _SITE = Struct("<4xI"), Struct("<IIIHH")
_FIXED_LOCATION = Struct("<Hi")
_FIXED_VALUE = Struct("<iB")
_INDIRECT, _CONSTANT, _LARGE_CONSTANT = 3, 4, 5  # LocationTy::Kind
_FROM_SP = 1
_OWN_BASE = 2
_IS_LOCATION = 1
_MAX_ENTRIES = 1 << 16


class CallSite(NamedTuple):
    references: tuple[Reference, ...]
    levels: list[dict[int | str, Location]]
    """The deopt bundle: the function's own values, then each inlinee's, by virtual register or by role."""

    @property
    def has_own_offset(self) -> bool:
        """Whether the outer function's bytecode offset is recorded.

        Before 6.0, the one bytecode offset of a call in inlined code is not the outer function's.
        """
        return INLINED_METHOD not in self.levels[-1]

    def as_stack_map(self, address: int, source: str, saved: tuple[tuple[int, Location], ...]) -> StackMap:
        values = tuple(
            (value_label(key, depth), location)
            for depth, level in enumerate(self.levels)
            for key, location in level.items()
        )
        return StackMap(address, source, self.references, values, saved)


def value_label(key: int | str, depth: int) -> str:
    return f"deopt {'v' if isinstance(key, int) else ''}{key}" + (f" at depth {depth}" if depth else "")


class CallSites:
    """The stack maps of one module or JIT-compiled function, by return address less the start of the code."""

    def __init__(self, data: Bytes, encoding: Encoding, arch: Arch) -> None:
        self._data = data
        self._encoding = encoding
        self._arch = arch
        header, self._site = (_FIXED_HEADER, _FIXED_SITE) if encoding is Encoding.FIXED else (_HEADER, _SITE)
        self._first = header.size
        self._count = ByteReader(data).unpack(header)[0] if len(data) else 0
        if self._count and self._first + self._count * self._site.size > len(data):
            raise TargetError("an Ark stack map has more call sites than bytes")

    def offsets(self) -> Iterator[int]:
        return map(self._offset, range(self._count))

    def at(self, offset: int) -> CallSite | None:
        index = bisect_right(range(self._count), offset - 1, key=self._offset)
        if index == self._count or self._offset(index) != offset:
            return None
        _, slots, deopts, slot_count, deopt_count = self._fields(index)
        if self._encoding is Encoding.FIXED:
            deopts, slot_count = slot_count, deopts
        if max(slot_count, deopt_count) > _MAX_ENTRIES:
            raise TargetError("an Ark stack map has an implausible number of entries")
        reader = ByteReader(self._data, deopts)
        values = dict(self._value(reader) for _ in range(0, deopt_count, 2))
        return CallSite(self._references(ByteReader(self._data, slots), slot_count), self._levels(values))

    def _fields(self, index: int) -> tuple[int, ...]:
        return self._site.unpack_from(self._data, self._first + index * self._site.size)

    def _offset(self, index: int) -> int:
        return self._fields(index)[0]

    def _references(self, reader: ByteReader, count: int) -> tuple[Reference, ...]:
        references = []
        while count > 0:
            base, is_own_base = self._location(reader)
            derived = base if is_own_base else self._location(reader)[0]
            count -= 1 if is_own_base else 2
            references.append(Reference(base))
            if derived != base:
                references.append(Reference(derived, base))
        return tuple(dict.fromkeys(references))

    def _location(self, reader: ByteReader) -> tuple[Location, bool]:
        if self._encoding is Encoding.FIXED:
            return stored_at(*reader.unpack(_FIXED_LOCATION)), False
        bits = reader.sleb()
        register = self._arch.sp if bits & _FROM_SP else self._arch.fp
        if self._encoding is Encoding.PAIRED:
            return stored_at(register, bits >> 1), False
        return stored_at(register, bits & -WORD), bool(bits & _OWN_BASE)

    def _value(self, reader: ByteReader) -> tuple[int, Location]:
        if self._encoding is not Encoding.FIXED:
            bits = reader.sleb()
            return bits >> 1, self._location(reader)[0] if bits & _IS_LOCATION else _constant(reader.sleb())
        identifier, kind = reader.unpack(_FIXED_VALUE)
        if kind == _INDIRECT:
            return identifier, self._location(reader)[0]
        if kind not in (_CONSTANT, _LARGE_CONSTANT):
            raise TargetError(f"an Ark stack map has a value of the unknown kind {kind}")
        return identifier, _constant(reader.i32() if kind == _CONSTANT else reader.i64())

    def _levels(self, values: dict[int, Location]) -> list[dict[int | str, Location]]:
        names = _SPECIAL_IDS[self._encoding]
        depth = 0
        if self._encoding is Encoding.FLAGGED:
            depth = values.pop(_INLINE_DEPTH_ID, _constant(0)).offset
            if not 0 <= depth <= _MAX_INLINE_DEPTH:
                raise TargetError("an Ark stack map has an implausible depth of inlining")
        levels: list[dict[int | str, Location]] = [{} for _ in range(depth + 1)]
        for identifier, location in values.items():
            if (
                self._encoding is Encoding.PAIRED
                and identifier in _INLINED_METHOD_DEPTHS
                and not location.load
            ):
                level = _INLINED_METHOD_DEPTHS[identifier]
                levels += [{} for _ in range(level + 1 - len(levels))]
                levels[level][INLINED_METHOD] = location
                continue
            # Deoptimizier::EncodeDeoptVregIndex
            number, level = divmod(abs(identifier), 1 << depth.bit_length())
            if level > depth:
                raise TargetError("an Ark stack map has a value beyond its depth of inlining")
            special = names[number - 1] if 0 < number <= len(names) else f"id -{number}"
            levels[level][number if identifier >= 0 else special] = location
        return levels


def _constant(value: int) -> Location:
    return Location(ABSOLUTE, value & WORD_MASK)
