"""A checked cursor over bytes, for formats whose records vary in length."""

from collections.abc import Callable
from mmap import mmap
from struct import Struct, error
from typing import Union

from mixbt.model.errors import TargetError

Bytes = Union[bytes, bytearray, memoryview, mmap]

_MAX_LEB128_BITS = 70
_MAX_STRING = 1 << 20


def signed(value: int, bits: int) -> int:
    """The lowest `bits` bits of `value`, as a two's complement number."""
    sign = 1 << (bits - 1)
    return (value & (2 * sign - 1) ^ sign) - sign


def _integer_reader(code: str) -> Callable[["ByteReader"], int]:
    layouts = {order: Struct(order + code) for order in "<>"}

    def read_integer(reader: "ByteReader") -> int:
        return reader.unpack(layouts[reader.byte_order])[0]

    return read_integer


class ByteReader:
    """Reading outside the data raises TargetError."""

    __slots__ = ("byte_order", "data", "position")

    def __init__(self, data: Bytes, position: int = 0, byte_order: str = "<") -> None:
        self.data = data
        self.position = position
        self.byte_order = byte_order

    i8 = _integer_reader("b")
    u16 = _integer_reader("H")
    i16 = _integer_reader("h")
    u32 = _integer_reader("I")
    i32 = _integer_reader("i")
    u64 = _integer_reader("Q")
    i64 = _integer_reader("q")

    @property
    def at_end(self) -> bool:
        return self.position >= len(self.data)

    def u8(self) -> int:
        position = self.position
        if not 0 <= position < len(self.data):
            raise self._overrun()
        self.position = position + 1
        return self.data[position]

    def unpack(self, layout: Struct) -> tuple[int, ...]:
        if self.position < 0:
            raise self._overrun()
        try:
            values = layout.unpack_from(self.data, self.position)
        except (error, OverflowError):
            raise self._overrun() from None
        self.position += layout.size
        return values

    def uleb(self) -> int:
        data, position = self.data, self.position
        if 0 <= position < len(data) and (value := data[position]) < 0x80:
            self.position = position + 1
            return value
        value = 0
        for shift in range(0, _MAX_LEB128_BITS, 7):
            byte = self.u8()
            value |= (byte & 0x7F) << shift
            if not byte & 0x80:
                return value
        raise TargetError(f"a number at offset {self.position:#x} is too long")

    def sleb(self) -> int:
        start = self.position
        value = self.uleb()
        bits = 7 * (self.position - start)
        return value - (1 << bits) if value >> (bits - 1) else value

    def skip(self, size: int) -> None:
        if size < 0 or not 0 <= self.position <= len(self.data) - size:
            raise self._overrun()
        self.position += size

    def take(self, size: int) -> bytes:
        self.skip(size)
        return bytes(self.data[self.position - size : self.position])

    def terminated(self) -> bytes:
        """The bytes before the next zero, which is consumed too."""
        window = 64
        while self.position >= 0 and window <= _MAX_STRING:
            text, zero, _ = bytes(self.data[self.position : self.position + window]).partition(b"\0")
            if zero:
                self.position += len(text) + 1
                return text
            window *= 4
        raise TargetError(f"the string at offset {self.position:#x} has no end")

    def _overrun(self) -> TargetError:
        return TargetError(f"the data ends before the record at offset {self.position:#x} does")
