"""The unwind tables of 32-bit ARM (Exception Handling ABI for the Arm Architecture, sections 6, 7 and 10).

An entry describes its function's frame as it is at calls, not in the prologue or the epilogue. Linkers merge
the equal entries of neighbouring functions.
"""

from __future__ import annotations

from collections.abc import Callable
from struct import Struct

from mixbt.formats.reader import ByteReader, Bytes, signed
from mixbt.model.arch import ARM, ARM_PC
from mixbt.model.errors import TargetError
from mixbt.model.rules import Location, UnwindRule
from mixbt.model.search import bisect_right

EXIDX = ".ARM.exidx"

_ENTRY = Struct("<II")
_CANNOT_UNWIND = 1
_COMPACT = 1 << 31
_FINISH, _REFUSE = 0xB0, 0x8000
_FIRST_SAVED = 4


class ExceptionIndex:
    """Addresses are link addresses. `read` gives the file's bytes at one."""

    def __init__(self, table: Bytes, address: int, read: Callable[[int, int], bytes]) -> None:
        self._table = table
        self._address = address
        self._read = read
        self._count = len(table) // _ENTRY.size

    def bounds(self, address: int) -> range | None:
        """The code of the entry that covers an address. None for the last, whose end is not recorded."""
        index = self._index(address)
        return range(self._start(index), self._start(index + 1)) if 0 <= index < self._count - 1 else None

    def rule_at(self, address: int) -> UnwindRule | None:
        """The unwind rule at an address. None if the table says that the code cannot be unwound."""
        index = self._index(address)
        if index < 0:
            return None
        content = _ENTRY.unpack_from(self._table, index * _ENTRY.size)[1]
        if content == _CANNOT_UNWIND:
            return None
        if content & _COMPACT:
            return decode(content.to_bytes(4, "big")[1:])
        return decode(self._program(self._address + index * _ENTRY.size + 4 + signed(content, 31)))

    def _index(self, address: int) -> int:
        return bisect_right(range(self._count), address, key=self._start) - 1

    def _start(self, index: int) -> int:
        offset = index * _ENTRY.size
        return self._address + offset + signed(_ENTRY.unpack_from(self._table, offset)[0], 31) & -2

    def _program(self, address: int) -> bytes:
        """The unwinding instructions in `.ARM.extab`.

        The instructions run from the highest byte of each word to the lowest.
        """
        head = self._read(address, 4)[::-1]
        if head[0] == 0x80:
            return head[1:]
        if head[0] in (0x81, 0x82):
            head = head[1:]
        elif head[0] < 0x80:
            # The address of a personality routine. Those of GCC and LLVM all have the same data after it.
            address += 4
            head = self._read(address, 4)[::-1]
        else:
            raise TargetError(f"the entry at {address:#x} of .ARM.extab is of no known kind")
        more_words = range(address + 4, address + 4 + 4 * head[0], 4)
        return head[1:] + b"".join(self._read(each, 4)[::-1] for each in more_words)


class _Frame:
    """The specification's virtual stack pointer, and where the registers that it has passed are."""

    def __init__(self) -> None:
        self.sp = Location(ARM.sp)
        self.saved: dict[int, Location] = {}

    def move(self, distance: int) -> None:
        if self.sp.load:
            raise TargetError(f"an entry of {EXIDX} goes on from a stack pointer that it has loaded")
        self.sp = self.sp._replace(offset=self.sp.offset + distance)

    def pop(self, mask: int) -> None:
        for number in range(16):
            if mask >> number & 1:
                self.saved[number] = self.sp._replace(load=True)
                self.move(ARM.pointer_size)
        self.sp = self.saved.pop(ARM.sp, self.sp)


def decode(program: bytes) -> UnwindRule | None:
    """The rule that unwinding instructions give. None if the instructions refuse to unwind."""
    reader, frame = ByteReader(program), _Frame()
    while not reader.at_end and (opcode := reader.u8()) != _FINISH:
        if opcode < 0x80:
            frame.move((4 + 4 * (opcode & 0x3F)) * (-1 if opcode & 0x40 else 1))
        elif opcode < 0x90:
            instruction = opcode << 8 | reader.u8()
            if instruction == _REFUSE:
                return None
            frame.pop((instruction & 0xFFF) << _FIRST_SAVED)
        elif opcode < 0xA0 and opcode & 15 not in (ARM.sp, ARM_PC):
            frame.sp = frame.saved.get(opcode & 15, Location(opcode & 15))
        elif opcode >> 4 == 0xA:
            frame.pop(((2 << (opcode & 7)) - 1) << _FIRST_SAVED | (opcode >> 3 & 1) << ARM.return_column)
        elif opcode == 0xB1:
            frame.pop(reader.u8() & 15)
        else:
            frame.move(_skipped(opcode, reader))
    saved = frame.saved
    return_address = saved.pop(ARM_PC, None) or saved.pop(ARM.return_column, Location(ARM.return_column))
    return UnwindRule(frame.sp, return_address, tuple(saved.items()), EXIDX)


def _skipped(opcode: int, reader: ByteReader) -> int:
    """The bytes of a large frame, or of registers that no walk needs."""
    if opcode == 0xB2:
        return 0x204 + 4 * reader.uleb()
    # FSTMFDX stores one word more than its registers.
    padding = 4 if opcode < 0xC0 else 0
    if opcode in (0xB3, 0xC6, 0xC8, 0xC9):
        return 8 + 8 * (reader.u8() & 15) + padding
    if opcode == 0xC7:
        return 4 * bin(reader.u8() & 15).count("1")
    if opcode & 0xF8 in (0xB8, 0xC0, 0xD0):
        return 8 + 8 * (opcode & 7) + padding
    raise TargetError(f"the instruction {opcode:#x} of {EXIDX} is not known")
