"""Cached, checked reads of the target's memory. All walkable architectures are little-endian."""

from __future__ import annotations

from collections.abc import Callable
from struct import Struct, unpack_from

from mixbt.model.arch import WORD, WORD_MASK
from mixbt.model.errors import TargetError, UnreadableMemoryError

MAX_READ = 256 << 20
MAX_CACHED_BYTES = 128 << 20
_LARGEST_CACHED_READ = 4096
_WITHOUT_TAG = (1 << 56) - 1


def _integer_reader(code: str) -> Callable[[Memory, int], int]:
    layout = Struct("<" + code)
    decode, size = layout.unpack_from, layout.size

    def read_integer(memory: Memory, address: int) -> int:
        try:
            value: int = decode(memory.blocks[address >> memory.shift], address & memory.mask)[0]
        except Exception:  # Not cached, or across two blocks
            value = decode(memory.read(address, size))[0]
        else:
            if memory.log is not None:
                memory.log += address, size
        return value

    return read_integer


class Memory:
    """Every method raises UnreadableMemoryError for an address that cannot be read. Cached for one stop."""

    __slots__ = ("_fetch", "address_mask", "blocks", "log", "mask", "pointer", "pointer_size", "shift")

    def __init__(
        self,
        fetch: Callable[[int, int], bytes],
        block_size: int,
        *,
        tagged: bool = False,
        pointer_size: int = WORD,
    ) -> None:
        """If `tagged`, the top byte of an address is ignored, as AArch64 does. HWASan and MTE use it."""
        self.address_mask = _WITHOUT_TAG if tagged else WORD_MASK
        self.pointer_size = pointer_size
        self.pointer: Callable[[int], int] = self.u64 if pointer_size == WORD else self.u32
        """Reads one of the target's pointers."""
        self._fetch = fetch
        self.blocks: dict[int, bytes] = {}
        self.log: list[int] | None = None
        """If set, the address and the size of each read that the cache answers are added to it, in turn.

        It is for a source that logs its own reads in the same list. Loading a block is then taken off the
        list, so that it holds just the bytes that were asked for.
        """
        self.shift = block_size.bit_length() - 1
        self.mask = block_size - 1

    u8 = _integer_reader("B")
    i8 = _integer_reader("b")
    u16 = _integer_reader("H")
    i16 = _integer_reader("h")
    u32 = _integer_reader("I")
    i32 = _integer_reader("i")
    u64 = _integer_reader("Q")
    i64 = _integer_reader("q")

    def read(self, address: int, size: int) -> bytes:
        """Reads of more than a page bypass the cache, so a scan of memory does not fill it."""
        if not 0 <= size <= MAX_READ:
            raise TargetError(f"implausible length {size} at {address:#x}")
        if address < 0 or (address + size) >> 64:
            raise UnreadableMemoryError(address)
        address &= self.address_mask
        if size > _LARGEST_CACHED_READ:
            return self._fetch(address, size)
        if self.log is not None:
            self.log += address, size
        start = address & self.mask
        first, last = address >> self.shift, (address + size - 1) >> self.shift
        try:
            if first == last:
                return (self.blocks.get(first) or self._load(first))[start : start + size]
            blocks = [self.blocks.get(index) or self._load(index) for index in range(first, last + 1)]
        except UnreadableMemoryError:
            # Partial dumps and the ends of files hold less than whole blocks.
            return self._fetch(address, size)
        return b"".join(blocks)[start : start + size]

    def unpack(self, layout: Struct, address: int) -> tuple[int, ...]:
        try:
            values = layout.unpack_from(self.blocks[address >> self.shift], address & self.mask)
        except Exception:  # Not cached, or across two blocks
            return layout.unpack(self.read(address, layout.size))
        if self.log is not None:
            self.log += address, layout.size
        return values

    def words(self, address: int, count: int) -> tuple[int, ...]:
        data = self.read(address, count * WORD)
        return unpack_from(f"<{count}Q", data)

    def pointers(self, address: int, count: int) -> tuple[int, ...]:
        data = self.read(address, count * self.pointer_size)
        return unpack_from(f"<{count}{'Q' if self.pointer_size == WORD else 'I'}", data)

    def terminated(self, address: int, limit: int = 4096, width: int = 1) -> bytes:
        """A string up to its zero, of characters `width` bytes wide. Over `limit` bytes is an error."""
        start = address & self.mask
        block = self.blocks.get(address >> self.shift, b"")
        if width == 1 and (end := block.find(0, start, start + limit)) >= 0:
            if self.log is not None:
                self.log += address, end + 1 - start
            return block[start:end]
        text = b""
        while len(text) <= limit:
            at = address + len(text)
            try:
                text += self.read(at, 64 - at % 64)
            except UnreadableMemoryError:
                text += self.read(at, 1)
            end = text.find(bytes(width))
            while end > 0 and end % width:
                end = text.find(bytes(width), end + 1)
            if end >= 0:
                return text[:end]
        raise TargetError(f"the string at {address:#x} is longer than {limit} bytes")

    def readable(self, address: int, size: int = 1) -> bool:
        try:
            self.read(address, size)
        except UnreadableMemoryError:
            return False
        return True

    def _load(self, index: int) -> bytes:
        if len(self.blocks) << self.shift >= MAX_CACHED_BYTES:
            self.blocks.clear()
        logged = len(self.log or ())
        block = self.blocks[index] = self._fetch(index << self.shift, self.mask + 1)
        if self.log is not None:
            del self.log[logged:]
        return block
