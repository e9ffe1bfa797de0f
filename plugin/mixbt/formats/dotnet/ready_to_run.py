"""Precompiled code in an assembly (dotnet/runtime: inc/readytorun.h, vm/nativeformatreader.h)."""

from __future__ import annotations

from struct import Struct

from mixbt.formats.dotnet.access import Read, read_record, read_u32
from mixbt.model.errors import TargetError

RUNTIME_FUNCTIONS, DEBUG_INFO, DELAY_LOAD_THUNKS, HOT_COLD_MAP = 102, 105, 106, 120

_HEADER = Struct("<IH6xI")  # signature, major version, sections
_SIGNATURE = 0x00525452
_SECTION = Struct("<III")
_MAX_SECTIONS = 256
_BLOCK_SIZE = 16


class ReadyToRunImage:
    """An image that is laid out by address from `base`."""

    def __init__(self, read: Read, base: int, header: int) -> None:
        self._read = read
        signature, _, count = read_record(read, _HEADER, header)
        if signature != _SIGNATURE or count > _MAX_SECTIONS:
            raise TargetError("no ReadyToRun header")
        table = _SECTION.iter_unpack(read(header + _HEADER.size, count * _SECTION.size))
        self._sections = {kind: range(base + rva, base + rva + size) for kind, rva, size in table}

    def section(self, kind: int) -> range:
        return self._sections.get(kind, range(0))

    def debug_info(self, function_index: int) -> int | None:
        """Where the debug info of the method that begins with this runtime function lies."""
        section = self.section(DEBUG_INFO)
        element = sparse_element(self._read, section.start, function_index) if section else None
        if element is None:
            return None
        look_back, after = _unsigned(self._read, element)
        return element - look_back if look_back else after


def sparse_element(read: Read, array: int, index: int) -> int | None:
    """The position of an element of a NativeArray: an index of blocks, each of them a binary tree."""
    header, blocks = _unsigned(read, array)
    if index >= header >> 2:
        return None
    width = 1 << min(header & 3, 2)
    position = blocks + int.from_bytes(read(blocks + index // _BLOCK_SIZE * width, width), "little")
    for bit in (8, 4, 2, 1):
        node, after = _unsigned(read, position)
        if index & bit and node & 2:
            position += node >> 2
        elif not index & bit and node & 1:
            position = after
        else:
            is_only_leaf = node & 3 == 0 and node >> 2 == index % _BLOCK_SIZE
            return after if is_only_leaf else None
    return position


def _unsigned(read: Read, position: int) -> tuple[int, int]:
    """A number, whose trailing one bits count its further bytes, and the position after it."""
    first = read(position, 1)[0]
    size = (~first & first + 1).bit_length()
    if size > 4:
        return read_u32(read, position + 1), position + 5
    return int.from_bytes(read(position, size), "little") >> size, position + size
