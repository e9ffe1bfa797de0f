"""Which registers and stack slots hold references (dotnet/runtime: vm/gcinfodecoder.cpp)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mixbt.formats.dotnet.access import Read
from mixbt.model.arch import WORD, X86_64, Arch
from mixbt.model.errors import TargetError

MAX_SIZE = 1 << 20
MAX_ENTRIES = 65536
"""Of a method's slots, safe points or interruptible ranges."""

# GcStackSlotBase, and one more for a slot that is a register.
CALLER_SP, SP, FRAME_REGISTER, IN_REGISTER = 0, 1, 2, 4
# GcSlotFlags.
INTERIOR, PINNED, UNTRACKED = 1, 2, 4
# What a shared generic method keeps to tell its instantiation.
CONTEXT_TYPE, CONTEXT_METHOD, CONTEXT_THIS = 1, 2, 3

# GcInfoHeaderFlags.
_HAS_COOKIE, _HAS_PSP_SYM, _HAS_BASE_REGISTER, _HAS_EDIT_AREA, _HAS_REVERSE_FRAME = 4, 8, 0x40, 0x100, 0x200
_FLAG_BITS = 10
_CHUNK_BITS = 6
_RUN_BASE, _SKIP_BASE, _POINTER_SIZE_BASE, _STACK_SLOT_BASE = 2, 4, 3, 6


class _Encoding(NamedTuple):
    """What differs between AMD64GcInfoEncoding and ARM64GcInfoEncoding."""

    code_shift: int
    frame_register: int
    base_register_base: int
    count_base: int
    edit_area_numbers: int


_X86_64, _AARCH64 = _Encoding(0, 5, 3, 2, 1), _Encoding(2, 29, 2, 3, 2)


class GcSlot(NamedTuple):
    base: int
    offset: int
    """In bytes; or for IN_REGISTER the register, in the processor's own numbering."""
    flags: int


class _Bits:
    """The length is not recorded, so bytes are fetched as they are needed, never past an aligned block."""

    _BLOCK = 256

    def __init__(self, read: Read, start: int) -> None:
        self._read = read
        self._start = start
        self._data = b""
        self.position = 0

    def take(self, count: int) -> int:
        first, end = self.position >> 3, self.position + count + 7 >> 3
        if end > MAX_SIZE:
            raise TargetError("a method's GC info is implausibly large")
        while end > len(self._data):
            missing = self._start + len(self._data)
            self._data += self._read(missing, end - len(self._data) + -(self._start + end) % self._BLOCK)
        value = int.from_bytes(self._data[first:end], "little") >> (self.position & 7)
        self.position += count
        return value & (1 << count) - 1

    def unsigned(self, base: int) -> int:
        value = 0
        for shift in range(0, 40, base):
            group = self.take(base + 1)
            value |= (group & (1 << base) - 1) << shift
            if not group >> base:
                return value
        raise TargetError("a number in a method's GC info is too long")

    def signed(self, base: int) -> int:
        start = self.position
        value = self.unsigned(base)
        width = (self.position - start) // (base + 1) * base
        return value - (value >> width - 1 << width)

    def count(self, base: int) -> int:
        value = self.unsigned(base)
        if value > MAX_ENTRIES:
            raise TargetError("a method's GC info has implausibly many entries")
        return value

    def align(self) -> None:
        self.position += -self.position % 8


class GcInfo:
    """Version 4 is that of .NET 10; those before it share one format."""

    def __init__(self, read: Read, position: int, version: int, arch: Arch) -> None:
        bits = self._bits = _Bits(read, position)
        encoding = self._encoding = _X86_64 if arch is X86_64 else _AARCH64
        self.version = version
        self.prologue_size = 0
        self.context_offset = 0
        self.base_register: int | None = None
        is_fat = bits.take(1)
        flags = bits.take(_FLAG_BITS) if is_fat else bits.take(1) * _HAS_BASE_REGISTER
        self.context_kind = flags >> 4 & 3
        if version < 4:
            bits.take(4 if is_fat else 2)  # the kind of the return value
        length = bits.unsigned(8)
        self.code_size = length << encoding.code_shift
        if is_fat:
            self._read_fat_header(flags)
        elif flags:
            self.base_register = encoding.frame_register
        self._safe_point_count = bits.count(encoding.count_base)
        self.lists_calls = self._safe_point_count > 0
        self._range_count = bits.count(1) if is_fat else 0
        self._offset_bits = max(length - 1, 0).bit_length()
        self._tables = bits.position

    def live_slots(self, offset: int, is_return_address: bool) -> list[GcSlot] | None:
        """The slots that hold references at an offset.

        None where the collector could not stop the method. Scratch registers are not left out.
        """
        bits, shift = self._bits, self._encoding.code_shift
        bits.position = self._tables
        safe_points = [bits.take(self._offset_bits) for _ in range(self._safe_point_count)]
        # Before version 4, a call was recorded at its last byte.
        recorded = offset - (is_return_address and self.version < 4) >> shift
        at_call = recorded in safe_points and (is_return_address or self.version >= 4)
        interruptible_offset, interruptible_length = self._among_ranges(recorded)
        tracked, untracked = self._slot_table()
        # Unoptimised code tracks nothing, and so has no need to list its calls.
        if not at_call and interruptible_offset is None and (tracked or not is_return_address):
            return None
        if not tracked:
            return untracked
        pointer_bits = bits.unsigned(_POINTER_SIZE_BASE) + 1 if safe_points and bits.take(1) else 0
        if at_call:
            live = self._live_at_call(safe_points.index(recorded), len(tracked), pointer_bits)
        else:
            bits.position += len(safe_points) * len(tracked)
            live = list(self._live_in_range(interruptible_offset or 0, interruptible_length, len(tracked)))
        return [tracked[index] for index in live] + untracked

    def _read_fat_header(self, flags: int) -> None:
        bits, encoding = self._bits, self._encoding
        if flags & _HAS_COOKIE or self.context_kind:
            self.prologue_size = bits.unsigned(5) + 1 << encoding.code_shift
        if flags & _HAS_COOKIE:
            bits.unsigned(3)  # the size of the epilogue
            bits.signed(_STACK_SLOT_BASE)
        if flags & _HAS_PSP_SYM and self.version < 4:
            bits.signed(_STACK_SLOT_BASE)
        if self.context_kind:
            self.context_offset = WORD * bits.signed(_STACK_SLOT_BASE)
        if flags & _HAS_BASE_REGISTER:
            self.base_register = bits.unsigned(encoding.base_register_base) ^ encoding.frame_register
        for _ in range(encoding.edit_area_numbers if flags & _HAS_EDIT_AREA else 0):
            bits.unsigned(4)
        if flags & _HAS_REVERSE_FRAME:
            bits.signed(_STACK_SLOT_BASE)
        bits.unsigned(3)  # the size of the outgoing arguments

    def _among_ranges(self, offset: int) -> tuple[int | None, int]:
        """The offset with the interruptible ranges laid end to end, and their whole length."""
        found = None
        total = end = 0
        for _ in range(self._range_count):
            start = end + self._bits.unsigned(6)
            end = start + self._bits.unsigned(6) + 1
            if start <= offset < end:
                found = total + offset - start
            total += end - start
        return found, total

    def _slot_table(self) -> tuple[list[GcSlot], list[GcSlot]]:
        bits = self._bits
        registers = bits.count(self._encoding.count_base) if bits.take(1) else 0
        stack, untracked = (bits.count(2), bits.count(1)) if bits.take(1) else (0, 0)
        tracked = [*self._register_slots(registers), *self._stack_slots(stack, 0)]
        return tracked, list(self._stack_slots(untracked, UNTRACKED))

    def _register_slots(self, count: int) -> Iterator[GcSlot]:
        """The slots that are registers. After a slot without flags, the next is a difference."""
        bits = self._bits
        number = flags = 0
        for index in range(count):
            if flags or not index:
                number, flags = bits.unsigned(3), bits.take(2)
            else:
                number += bits.unsigned(2) + 1
            yield GcSlot(IN_REGISTER, number, flags)

    def _stack_slots(self, count: int, extra_flags: int) -> Iterator[GcSlot]:
        bits = self._bits
        words = flags = 0
        for index in range(count):
            base = bits.take(2)
            if flags or not index:
                words, flags = bits.signed(_STACK_SLOT_BASE), bits.take(2)
            else:
                words += bits.unsigned(4)
            yield GcSlot(base, WORD * words, flags | extra_flags)

    def _live_at_call(self, index: int, slots: int, pointer_bits: int) -> list[int]:
        bits = self._bits
        if not pointer_bits:
            bits.position += index * slots
            return self._plain_set(slots)
        self._follow(self._safe_point_count, pointer_bits, self._pointer(index, pointer_bits))
        return self._slot_set(slots)

    def _live_in_range(self, offset: int, length: int, slots: int) -> Iterator[int]:
        """Each chunk of code that changes anything has its final state, and the changes that lead to it."""
        bits = self._bits
        pointer_bits = bits.unsigned(_POINTER_SIZE_BASE)
        own_chunk, within_chunk = divmod(offset, 1 << _CHUNK_BITS)
        for chunk in range(own_chunk, -1, -1) if pointer_bits else ():
            if pointer := self._pointer(chunk, pointer_bits):
                break
        else:
            return
        self._follow(-(-length >> _CHUNK_BITS), pointer_bits, pointer - 1)
        candidates = self._slot_set(slots)
        final_states = bits.take(len(candidates))
        for index, slot in enumerate(candidates):
            is_live = final_states >> index & 1
            while chunk == own_chunk and bits.take(1):
                is_live ^= bits.take(_CHUNK_BITS) > within_chunk
            if is_live:
                yield slot

    def _pointer(self, index: int, width: int) -> int:
        """An entry of the table at the present position, which stays."""
        table = self._bits.position
        self._bits.position += index * width
        pointer = self._bits.take(width)
        self._bits.position = table
        return pointer

    def _follow(self, entries: int, width: int, pointer: int) -> None:
        self._bits.position += entries * width
        self._bits.align()
        self._bits.position += pointer

    def _plain_set(self, slots: int) -> list[int]:
        members = self._bits.take(slots)
        return [index for index in range(slots) if members >> index & 1]

    def _slot_set(self, slots: int) -> list[int]:
        """A bit for each slot, or runs of absent and present slots by turns."""
        bits = self._bits
        if not bits.take(1):
            return self._plain_set(slots)
        absent_base, present_base = (_RUN_BASE, _SKIP_BASE) if bits.take(1) else (_SKIP_BASE, _RUN_BASE)
        members: list[int] = []
        index = bits.unsigned(absent_base)
        while index < slots:
            end = index + bits.unsigned(present_base) + 1
            members += range(index, min(end, slots))
            index = end + bits.unsigned(absent_base) + 1 if end < slots else end
        return members
