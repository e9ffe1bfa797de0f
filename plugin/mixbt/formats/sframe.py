"""SFrame versions 1 to 3. Constants are those of binutils 2.46, `include/sframe.h`."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterator, Mapping
from struct import Struct
from typing import NamedTuple

from mixbt.formats.reader import ByteReader, Bytes
from mixbt.model.errors import TargetError
from mixbt.model.rules import CFA, Location, UnwindRule, stored_at
from mixbt.model.search import bisect_right

SFRAME = ".sframe"

_BYTE_ORDERS = {b"\xe2\xde": "<", b"\xde\xe2": ">"}
_HEADER = "2xBBBbbBIIIII"
_FDE = {1: "iIIIB", 2: "iIIIBB2x", 3: "qII"}
_V3_ATTRIBUTES = "HBBB"
_TABLE_ALIGNMENT = 8
_SORTED, _START_IS_PC_RELATIVE = 0x1, 0x4
_V1_REPEAT = 16  # The size of a PLT entry.

_ROW_START_WIDTH, _PC_MASK, _KEY_B, _SIGNAL_FRAME = 0x0F, 0x10, 0x20, 0x80
_FDE_TYPE, _FLEXIBLE = 0x1F, 1
_CFA_FROM_SP, _SIGNED_RETURN_ADDRESS = 0x01, 0x80
_BASE_IS_REGISTER, _LOAD, _REGISTER_SHIFT = 0x1, 0x2, 3
_UNSIGNED = (ByteReader.u8, ByteReader.u16, ByteReader.u32)
_WORD_CODES = "bhi"


class Abi(NamedTuple):
    name: str
    sp: int
    fp: int
    return_column: int
    cfa_scale: int = 1
    cfa_bias: int = 0
    """How far the CFA lies above the caller's stack pointer."""


_AARCH64 = Abi("aarch64", 31, 29, 30)
_S390X = Abi("s390x", 15, 11, 14, cfa_scale=8, cfa_bias=160)
_ABIS = {1: _AARCH64, 2: _AARCH64, 3: Abi("x86-64", 7, 6, 16), 4: _S390X}


class Table(NamedTuple):
    version: int
    abi: Abi
    byte_order: str
    fixed_fp: int
    fixed_return_address: int
    rows: Bytes


class Function(NamedTuple):
    start: int
    size: int
    table: Table
    rows_offset: int
    attributes: tuple[int, ...]
    """As versions 1 and 2 list them here. Version 3 keeps them with the rows."""


class Rows(NamedTuple):
    offsets: list[int]
    rules: list[UnwindRule]
    repeat: int
    """The size of the block that the rows describe over and over, as in a PLT; 0 for plain functions."""
    flexible: bool
    signal_frame: bool
    key_b: bool


class SFrame:
    """A section of one or more tables. Rows are decoded a function at a time, on first use.

    For a relocatable object, `relocated` gives the start of each function by the offset of its field.
    """

    def __init__(self, data: Bytes, address: int, relocated: Mapping[int, int] | None = None) -> None:
        self.tables: list[Table] = []
        self.functions: list[Function] = []
        offset = 0
        while offset < len(data):
            offset = self._add_table(data, offset, address, relocated)
            offset += -offset % _TABLE_ALIGNMENT
            # The segment, unlike the section, may run on past the last table.
            if bytes(data[offset : offset + 2]) not in _BYTE_ORDERS:
                break
        self._by_start = sorted((each for each in self.functions if each.size), key=lambda each: each.start)
        self._repeating: dict[int, Rows] = {}
        # One search serves a warm lookup: _answers[n] holds from _bounds[n - 1] up to _bounds[n].
        self._bounds: list[int] = []
        self._answers: list[UnwindRule | int | None] = [None]
        """A number stands for the function of that index, whose rows have not been spliced in."""
        for index, function in enumerate(self._by_start):
            if self._bounds and self._bounds[-1] >= function.start:
                del self._bounds[-1], self._answers[-1]
            self._bounds += function.start, function.start + function.size
            self._answers += index, None

    def rule_at(self, address: int) -> UnwindRule | None:
        answer = self._answers[bisect(self._bounds, address)]
        if type(answer) is not int:
            return answer  # type: ignore[return-value]
        return self._decode(answer, address)

    def function_at(self, address: int) -> Function | None:
        index = bisect_right(self._by_start, address, key=lambda function: function.start)
        function = self._by_start[index - 1] if index else None
        return function if function and address < function.start + function.size else None

    def _decode(self, index: int, address: int) -> UnwindRule | None:
        function = self._by_start[index]
        rows = self._repeating.get(index) or function_rows(function)
        if rows.repeat:
            self._repeating[index] = rows
            row = bisect(rows.offsets, (address - function.start) % rows.repeat)
            return rows.rules[row - 1] if row else None
        position = bisect(self._bounds, address)
        count = bisect(rows.offsets, self._bounds[position] - function.start - 1)
        skipped = 1 if count and rows.offsets[0] == 0 else 0
        self._bounds[position:position] = [function.start + offset for offset in rows.offsets[skipped:count]]
        self._answers[position : position + 1] = [None, *rows.rules[:count]][skipped:]
        return self.rule_at(address)

    def _add_table(self, data: Bytes, offset: int, address: int, relocated: Mapping[int, int] | None) -> int:
        byte_order = _BYTE_ORDERS.get(bytes(data[offset : offset + 2]))
        if byte_order is None:
            raise TargetError("it does not start with SFrame's magic number")
        reader = ByteReader(data, offset)
        header = reader.unpack(Struct(byte_order + _HEADER))
        version, flags, abi, fixed_fp, fixed_return_address, auxiliary_size = header[:6]
        count, _, rows_size, functions_offset, rows_offset = header[6:]
        if version not in _FDE:
            raise TargetError(f"SFrame version {version} is not supported, only versions 1 to 3")
        if abi not in _ABIS:
            raise TargetError(f"SFrame architecture {abi} is not supported")
        layout = Struct(byte_order + _FDE[version])
        body = reader.position + auxiliary_size
        rows = ByteReader(data, body + rows_offset).take(rows_size)
        table = Table(version, _ABIS[abi], byte_order, fixed_fp, fixed_return_address, rows)
        self.tables.append(table)
        field = body + functions_offset
        # Linkers that only concatenate leave tables unsorted, with starts as the relocations made them.
        from_field = flags & _START_IS_PC_RELATIVE or not flags & _SORTED
        for entry in layout.iter_unpack(ByteReader(data, field).take(count * layout.size)):
            if relocated is None:
                start = address + (field if from_field else offset) + entry[0]
            else:
                start = relocated.get(field, entry[0])
            self.functions.append(Function(start, entry[1], table, entry[2], entry[3:]))
            field += layout.size
        return max(field, body + rows_offset + rows_size)


def function_rows(function: Function) -> Rows:
    table = function.table
    reader = ByteReader(table.rows, function.rows_offset, table.byte_order)
    kind = 0
    if table.version == 3:
        count, info, kind, repeat = reader.unpack(Struct(table.byte_order + _V3_ATTRIBUTES))
    else:
        count, info, repeat = (*function.attributes, _V1_REPEAT)[:3]
    damaged = TargetError(f"the SFrame rows of the function at {function.start:#x} are damaged")
    width = info & _ROW_START_WIDTH
    if width >= len(_UNSIGNED) or kind & _FDE_TYPE > _FLEXIBLE or (info & _PC_MASK and not repeat):
        raise damaged
    flexible = kind & _FDE_TYPE == _FLEXIBLE
    signal_frame = table.version == 3 and bool(info & _SIGNAL_FRAME)
    rows = Rows([], [], repeat if info & _PC_MASK else 0, flexible, signal_frame, bool(info & _KEY_B))
    for _ in range(count):
        offset, row_info = _UNSIGNED[width](reader), reader.u8()
        word_count, word_width = row_info >> 1 & 0xF, row_info >> 5 & 0x3
        if word_width >= len(_WORD_CODES) or (rows.offsets and offset < rows.offsets[-1]):
            raise damaged
        words = reader.unpack(Struct(f"{table.byte_order}{word_count}{_WORD_CODES[word_width]}"))
        if flexible:
            locations = _flexible_locations(words, 8 << word_width)
        else:
            locations = _default_locations(words, row_info, table)
        rows.offsets.append(offset)
        rows.rules.append(_rule(locations, table, signal_frame, bool(row_info & _SIGNED_RETURN_ADDRESS)))
    return rows


def _default_locations(words: tuple[int, ...], row_info: int, table: Table) -> Iterator[Location | None]:
    """The locations of the CFA, the return address and the frame pointer, as far as the row has them."""
    if not words:
        return
    yield Location(table.abi.sp if row_info & _CFA_FROM_SP else table.abi.fp, words[0])
    if table.fixed_return_address:
        yield None
    for word in words[1:]:
        if table.abi is _S390X and word == 0:
            yield None
        elif table.abi is _S390X and table.version == 2 and word & 1:
            yield Location(word >> 1)
        else:
            yield stored_at(CFA, word)


def _flexible_locations(words: tuple[int, ...], bits: int) -> Iterator[Location | None]:
    remaining = iter(words)
    for word in remaining:
        control = word % (1 << bits)
        if not control:
            yield None
            continue
        offset = next(remaining, None)
        if offset is None:
            raise TargetError("a flexible SFrame row lacks an offset")
        base = control >> _REGISTER_SHIFT if control & _BASE_IS_REGISTER else CFA
        yield Location(base, offset, bool(control & _LOAD))


def _rule(locations: Iterator[Location | None], table: Table, signal_frame: bool, signed: bool) -> UnwindRule:
    abi = table.abi
    cfa, return_address, fp = next(locations, None), next(locations, None), next(locations, None)
    if cfa is None:
        return UnwindRule(Location(abi.sp), None, (), SFRAME)
    if abi.cfa_bias:
        cfa = cfa._replace(offset=cfa.offset * abi.cfa_scale + abi.cfa_bias)
    if return_address is None:
        fixed = table.fixed_return_address
        return_address = stored_at(CFA, fixed) if fixed else Location(abi.return_column)
    if fp is None and table.fixed_fp:
        fp = stored_at(CFA, table.fixed_fp)
    saved: tuple[tuple[int, Location], ...] = () if fp is None else ((abi.fp, fp),)
    if abi.cfa_bias:
        saved += ((abi.sp, Location(CFA, -abi.cfa_bias)),)
    return UnwindRule(cfa, return_address, saved, SFRAME, signal_frame, signed)
