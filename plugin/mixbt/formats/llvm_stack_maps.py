"""LLVM's `.llvm_stackmaps`, version 3 (llvm/docs/StackMaps.rst and Statepoints.rst)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from io import BytesIO
from itertools import islice
from typing import Any, NamedTuple

from mixbt.formats.lean_import import lean_import
from mixbt.formats.reader import Bytes
from mixbt.model.errors import TargetError
from mixbt.model.rules import ABSOLUTE, Location
from mixbt.model.stack_maps import Reference, StackMap

with lean_import():
    from construct import ConstructError, FormatField, Padding, PrefixedArray, StopIf, Struct, Tell, this

LLVM_STACK_MAPS = ".llvm_stackmaps"

_VERSION = 3
_ALIGNMENT = 8
_DYNAMIC_FRAME_SIZE = (1 << 64) - 1
_REGISTER, _DIRECT, _INDIRECT, _CONSTANT, _CONSTANT_INDEX = range(1, 6)
_STATEPOINT_CONSTANTS = 3
_MAX_CALLING_CONVENTION, _STATEPOINT_FLAGS = 1023, 3
_WORD = 8


class Function(NamedTuple):
    address: int
    frame_size: int | None
    """None if it is only known at run time."""
    maps: list[StackMap]


class LlvmStackMaps:
    """A section of one table for each object that was linked. `relocated` is by offset in the section."""

    def __init__(self, data: Bytes, byte_order: str, relocated: Mapping[int, int]) -> None:
        self.functions: list[Function] = []
        stream = BytesIO(data)
        while stream.tell() < len(data):
            try:
                table = _table_format(byte_order).parse_stream(stream)
            except ConstructError:
                raise TargetError("the data ends in the middle of a table") from None
            self.functions += _functions(table, relocated)
        self._by_address = {stack_map.address: stack_map for stack_map in self}

    def __iter__(self) -> Iterator[StackMap]:
        return (stack_map for function in self.functions for stack_map in function.maps)

    def stack_map_at(self, address: int) -> StackMap | None:
        return self._by_address.get(address)


@cache
def _table_format(byte_order: str) -> Any:
    u8, u16, u32, u64, i32 = (FormatField(byte_order, code) for code in "BHLQl")
    location = Struct("kind" / u8, Padding(1), "size" / u16, "register" / u16, Padding(2), "value" / i32)
    live_out = Struct("register" / u16, Padding(1), "size" / u8)
    to_alignment = Padding(lambda context: -context._io.tell() % _ALIGNMENT)
    record = Struct(
        "identifier" / u64,
        "offset" / u32,
        Padding(2),
        "locations" / PrefixedArray(u16, location),
        to_alignment,
        Padding(2),
        "live_outs" / PrefixedArray(u16, live_out),
        to_alignment,
    )
    function = Struct("position" / Tell, "address" / u64, "frame_size" / u64, "record_count" / u64)
    return Struct(
        "version" / u8,
        StopIf(this.version != _VERSION),
        Padding(3),
        "function_count" / u32,
        "constant_count" / u32,
        "record_count" / u32,
        "functions" / function[this.function_count],
        "constants" / u64[this.constant_count],
        "records" / record[this.record_count],
    )


def _functions(table: Any, relocated: Mapping[int, int]) -> Iterator[Function]:
    if table.version != _VERSION:
        raise TargetError(f"stack map version {table.version} is not supported, only version {_VERSION}")
    if sum(function.record_count for function in table.functions) != table.record_count:
        raise TargetError("its functions do not add up to its count of records")
    records = iter(table.records)
    for function in table.functions:
        address = relocated.get(function.position, function.address)
        maps = [
            _stack_map(record, address, table.constants) for record in islice(records, function.record_count)
        ]
        yield Function(
            address, None if function.frame_size == _DYNAMIC_FRAME_SIZE else function.frame_size, maps
        )


def _stack_map(record: Any, function_address: int, constants: list[int]) -> StackMap:
    entries, live_outs = record.locations, record.live_outs
    locations = [_location(entry.kind, entry.register, entry.value, constants) for entry in entries]
    references: list[Reference] = []
    first_pointer = _first_pointer(entries)
    if first_pointer is None or live_outs:
        values = [(f"#{number}", location) for number, location in enumerate(locations, 1)]
        values += [("live-out", Location(live_out.register)) for live_out in live_outs]
    else:
        deopt = locations[_STATEPOINT_CONSTANTS:first_pointer]
        values = [("calling convention", locations[0]), ("flags", locations[1])]
        values += [(f"deopt {number}", location) for number, location in enumerate(deopt)]
        for index in range(first_pointer, len(entries), 2):
            references += _references(locations[index], locations[index + 1], entries[index + 1].size)
    return StackMap(
        function_address + record.offset,
        LLVM_STACK_MAPS,
        tuple(references),
        tuple(values),
        (),
        record.identifier,
    )


def _location(kind: int, register: int, value: int, constants: list[int]) -> Location:
    if kind in (_REGISTER, _DIRECT, _INDIRECT):
        return Location(register, 0 if kind == _REGISTER else value, kind == _INDIRECT)
    if kind == _CONSTANT:
        return Location(ABSOLUTE, value)
    if kind == _CONSTANT_INDEX and 0 <= value < len(constants):
        return Location(ABSOLUTE, constants[value])
    raise TargetError("a location is of no known kind")


def _first_pointer(entries: list[Any]) -> int | None:
    """Where a statepoint's pairs of pointers begin. Nothing but its shape marks a statepoint."""
    constants: list[int] = [
        entry.value for entry in entries[:_STATEPOINT_CONSTANTS] if entry.kind == _CONSTANT
    ]
    if len(constants) < _STATEPOINT_CONSTANTS:
        return None
    convention, flags, deopt_count = constants
    first = _STATEPOINT_CONSTANTS + deopt_count
    if not (0 <= convention <= _MAX_CALLING_CONVENTION and 0 <= flags <= _STATEPOINT_FLAGS):
        return None
    if not _STATEPOINT_CONSTANTS <= first <= len(entries) or (len(entries) - first) % 2:
        return None
    return first


def _references(base: Location, derived: Location, size: int) -> Iterator[Reference]:
    """A spilled vector of pointers is one pair of locations."""
    for offset in range(0, size, _WORD) if derived.load else (0,):
        place = derived._replace(offset=derived.offset + offset)
        yield Reference(place, None if base == derived else base._replace(offset=base.offset + offset))
