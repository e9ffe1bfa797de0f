"""LLVM's `.llvm_stackmaps`, version 3 (llvm/docs/StackMaps.rst and Statepoints.rst)."""

from collections.abc import Iterator, Mapping
from struct import Struct
from typing import NamedTuple

from mixbt.formats.reader import ByteReader, Bytes
from mixbt.model.errors import TargetError
from mixbt.model.rules import ABSOLUTE, Location
from mixbt.model.stack_maps import Reference, StackMap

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
        reader = ByteReader(data, 0, byte_order)
        while not reader.at_end:
            self.functions += _table(reader, relocated)
        self._by_address = {stack_map.address: stack_map for stack_map in self}

    def __iter__(self) -> Iterator[StackMap]:
        return (stack_map for function in self.functions for stack_map in function.maps)

    def stack_map_at(self, address: int) -> StackMap | None:
        return self._by_address.get(address)


def _table(reader: ByteReader, relocated: Mapping[int, int]) -> Iterator[Function]:
    version, function_count, constant_count, record_count = _fields(reader, "B3xIII")
    if version != _VERSION:
        raise TargetError(f"stack map version {version} is not supported, only version {_VERSION}")
    functions = [(reader.position, *_fields(reader, "QQQ")) for _ in range(function_count)]
    constants = [reader.u64() for _ in range(constant_count)]
    if sum(function[3] for function in functions) != record_count:
        raise TargetError("its functions do not add up to its count of records")
    for position, stored_address, frame_size, count in functions:
        address = relocated.get(position, stored_address)
        maps = [_record(reader, address, constants) for _ in range(count)]
        yield Function(address, None if frame_size == _DYNAMIC_FRAME_SIZE else frame_size, maps)


def _fields(reader: ByteReader, layout: str) -> tuple[int, ...]:
    return reader.unpack(Struct(reader.byte_order + layout))


def _record(reader: ByteReader, function_address: int, constants: list[int]) -> StackMap:
    identifier, offset, count = _fields(reader, "QI2xH")
    entries = [_fields(reader, "BxHH2xi") for _ in range(count)]
    reader.skip(-reader.position % _ALIGNMENT)
    live_outs = [_fields(reader, "HxB")[0] for _ in range(_fields(reader, "2xH")[0])]
    reader.skip(-reader.position % _ALIGNMENT)

    locations = [_location(kind, register, value, constants) for kind, _, register, value in entries]
    references: list[Reference] = []
    first_pointer = _first_pointer(entries)
    if first_pointer is None or live_outs:
        values = [(f"#{number}", location) for number, location in enumerate(locations, 1)]
        values += [("live-out", Location(register)) for register in live_outs]
    else:
        deopt = locations[_STATEPOINT_CONSTANTS:first_pointer]
        values = [("calling convention", locations[0]), ("flags", locations[1])]
        values += [(f"deopt {number}", location) for number, location in enumerate(deopt)]
        for index in range(first_pointer, len(entries), 2):
            references += _references(locations[index], locations[index + 1], entries[index + 1][1])
    return StackMap(
        function_address + offset, LLVM_STACK_MAPS, tuple(references), tuple(values), (), identifier
    )


def _location(kind: int, register: int, value: int, constants: list[int]) -> Location:
    if kind in (_REGISTER, _DIRECT, _INDIRECT):
        return Location(register, 0 if kind == _REGISTER else value, kind == _INDIRECT)
    if kind == _CONSTANT:
        return Location(ABSOLUTE, value)
    if kind == _CONSTANT_INDEX and 0 <= value < len(constants):
        return Location(ABSOLUTE, constants[value])
    raise TargetError("a location is of no known kind")


def _first_pointer(entries: list[tuple[int, ...]]) -> int | None:
    """Where a statepoint's pairs of pointers begin. Nothing but its shape marks a statepoint."""
    constants = [value for kind, _, _, value in entries[:_STATEPOINT_CONSTANTS] if kind == _CONSTANT]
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
