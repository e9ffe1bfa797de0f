"""The map from a method's native code to its IL and its variables (dotnet/runtime: vm/debuginfostore.cpp)."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from mixbt.formats.dotnet.access import Read, read_u32
from mixbt.model.errors import TargetError

MAX_SIZE = 4 << 20

# ICorDebugInfo::MappingTypes, in inc/cordebuginfo.h.
NO_MAPPING, PROLOG, EPILOG = -1, -2, -3
# ICorDebugInfo::VarLocType.
REGISTER, REGISTER_BYREF, FLOAT_REGISTER, STACK, STACK_BYREF, REGISTER_PAIR = range(6)
_OPERAND_COUNTS = (1, 1, 1, 2, 2, 2, 3, 3, 2, 1, 1)

HAS_PATCHPOINTS, _HAS_RICH_INFO = 1, 2
_INSTRUMENTED_BOUNDS = 0xFFFFFFFF
_CALL_INSTRUCTION, _PACKED_CALL_INSTRUCTION = 0x10, 1
_PACKED_FLAG_BITS = 2
_IL_OFFSET_BIAS, _VARIABLE_BIAS = 3, 4


class Home(NamedTuple):
    """Where a variable is while the code offset is in a range."""

    start: int
    end: int
    variable: int
    """`this`, the arguments and the locals are numbered in one run. Hidden arguments are negative."""
    kind: int
    register: int
    operand: int
    """An offset from the register, or the second register of a pair."""


class DebugInfo:
    def __init__(self, read: Read, position: int, packed_bounds: bool) -> None:
        """.NET 10 packs the bounds into bit fields."""
        self._read = read
        self._packed = packed_bounds
        header = _Nibbles(read, position)
        bounds_size, skipped = header.number(), 0
        if bounds_size == _INSTRUMENTED_BOUNDS:
            bounds_size, skipped = header.number(), header.number()
        variables_size = header.number()
        if max(bounds_size, variables_size) > MAX_SIZE:
            raise TargetError("a method's debug info is implausibly large")
        self._bounds = header.end, bounds_size
        self._variables = header.end + bounds_size + skipped, variables_size

    def bounds(self) -> Iterator[tuple[int, int]]:
        """Native offset and IL offset of each statement, in the order of the code."""
        if not self._bounds[1]:
            return iter(())
        return self._packed_bounds() if self._packed else self._nibble_bounds()

    def il_offset(self, native_offset: int) -> int:
        """The IL offset of the statement, PROLOG or NO_MAPPING.

        An epilogue is part of the statement before it.
        """
        found = NO_MAPPING
        for native, il_offset in self.bounds():
            if native > native_offset:
                break
            if il_offset != EPILOG:
                found = il_offset
        return found

    def homes(self) -> Iterator[Home]:
        numbers = _numbers(self._read(*self._variables))
        try:
            for _ in range(next(numbers, 0)):
                start, length, variable, kind = islice(numbers, 4)
                register, *others = islice(numbers, _OPERAND_COUNTS[kind])
                operand = others[0] if others else 0
                if kind in (STACK, STACK_BYREF):
                    operand = -(operand >> 1) if operand & 1 else operand >> 1
                yield Home(start, start + length, variable - _VARIABLE_BIAS, kind, register, operand)
        except (ValueError, IndexError):
            raise TargetError("a method's table of variables is damaged") from None

    def variables_fixed_in_frame(self, frame_register: int) -> int:
        """How many variables there are, if all stay in the frame from prologue to end; otherwise 0.

        Unoptimised code keeps them so. Nothing else in the debug info says how a method was compiled.
        """
        ranges: dict[int, list[tuple[int, int]]] = {}
        for home in self.homes():
            own = ranges.setdefault(home.variable, [])
            if home.start:
                if home.kind not in (STACK, STACK_BYREF) or home.register != frame_register:
                    return 0
                own.append((home.start, home.end))
        first, *others = [sorted(own) for variable, own in ranges.items() if variable >= 0] or [[]]
        if not first or any(own != first for own in others):
            return 0
        # With `stackalloc`, a check of the stack lies between the end of the homes and the epilogue.
        last_mark = max((native for native, il_offset in self.bounds() if il_offset != EPILOG), default=0)
        return 1 + len(others) if first[-1][1] >= last_mark else 0

    def _nibble_bounds(self) -> Iterator[tuple[int, int]]:
        numbers = _numbers(self._read(*self._bounds))
        native = 0
        for _, advance, il_offset, flags in zip(range(next(numbers, 0)), numbers, numbers, numbers):
            native += advance
            if not flags & _CALL_INSTRUCTION:
                yield native, il_offset - _IL_OFFSET_BIAS

    def _packed_bounds(self) -> Iterator[tuple[int, int]]:
        start, size = self._bounds
        header = _Nibbles(self._read, start)
        count, native_bits, il_bits = header.number(), header.number() + 1, header.number() + 1
        width = _PACKED_FLAG_BITS + native_bits + il_bits
        data = self._read(header.end, start + size - header.end)
        if max(native_bits, il_bits) > 32 or count * width > 8 * len(data):
            raise TargetError("a method's table of statements is damaged")
        native_mask, il_mask = (1 << native_bits) - 1, (1 << il_bits) - 1
        native = 0
        for bit in range(0, count * width, width):
            entry = int.from_bytes(data[bit >> 3 : bit + width + 7 >> 3], "little") >> (bit & 7)
            native += entry >> _PACKED_FLAG_BITS & native_mask
            if not entry & _PACKED_CALL_INSTRUCTION:
                yield native, (entry >> _PACKED_FLAG_BITS + native_bits & il_mask) - _IL_OFFSET_BIAS


def skip_jit_prefix(read: Read, position: int, patchpoint_size: int, patchpoint_locals: int) -> int:
    """The JIT puts a flag byte and optional records first. The arguments describe PatchpointInfo."""
    flags = read(position, 1)[0]
    position += 1
    if flags & HAS_PATCHPOINTS:
        position += patchpoint_size + 4 * read_u32(read, position + patchpoint_locals)
    if flags & _HAS_RICH_INFO:
        position += 4 + read_u32(read, position)
    return position


def _numbers(data: bytes) -> Iterator[int]:
    """Three bits to a nibble, the most significant first; the fourth bit says that more follow."""
    value = 0
    for byte in data:
        value = (value << 3 | byte & 7) & 0xFFFFFFFF
        if not byte & 0x08:
            yield value
            value = 0
        value = (value << 3 | byte >> 4 & 7) & 0xFFFFFFFF
        if not byte & 0x80:
            yield value
            value = 0


class _Nibbles:
    """The same numbers, for a header whose length is not known beforehand."""

    _LONGEST = 11

    def __init__(self, read: Read, position: int) -> None:
        self._read = read
        self._nibble = 2 * position

    @property
    def end(self) -> int:
        return self._nibble + 1 >> 1

    def number(self) -> int:
        value = 0
        for _ in range(self._LONGEST):
            nibble = self._read(self._nibble >> 1, 1)[0] >> 4 * (self._nibble & 1)
            self._nibble += 1
            value = value << 3 | nibble & 7
            if not nibble & 8:
                return value
        raise TargetError("a number in a method's debug info is too long")
