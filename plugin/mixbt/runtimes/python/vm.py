"""What every part of the reader needs of one CPython."""

from __future__ import annotations

from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from mixbt.model.errors import TargetError
from mixbt.process.target import Target
from mixbt.runtimes.common.caches import per_object
from mixbt.runtimes.common.fields import Fields
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.python.layout.discovery import Build
from mixbt.runtimes.python.layout.releases import OB_SIZE, OB_TYPE

_MEMBER = Struct("<Qi4xq16x")
_MAX_MEMBERS = 10_000
_MAX_NAME = 10_000
_MAX_TABLE = 16 << 20
_COMPACT, _ASCII = 1 << 5, 1 << 6
_CODECS = {1: "latin-1", 4: "utf-32-le"}


class Slot(NamedTuple):
    """A field that a type declares in its `tp_members`."""

    name: str
    kind: int
    offset: int


class Vm(Fields):
    """Reads fields by name, and the few kinds of object that frames are made of."""

    def __init__(self, target: Target, build: Build) -> None:
        super().__init__(target.memory, self.offset)
        self.target = target
        self.build = build
        self.minor = build.minor

    def offset(self, structure: str, name: str) -> int:
        return self.build.offsets[structure][name]

    def has(self, structure: str, name: str) -> bool:
        return name in self.build.offsets.get(structure, ())

    @per_object
    def symbol(self, name: str) -> int:
        """The address of a variable. A program that uses one of a library's has the copy that counts."""
        program = self.target.program
        address = (program and program.exported(name)) or self.build.module.exported(name)
        if not address:
            raise TargetError(f"{self.build.module.name} does not export {name}")
        return address

    def interpreters(self) -> Iterator[int]:
        """The interpreters, newest first, so that the main one is last."""
        first = self.field(self.build.state, "runtime", "interpreters")
        return follow(first, lambda each: self.field(each, "interpreter", "next"), "the list of interpreters")

    def main_interpreter(self) -> int:
        interpreters = list(self.interpreters())
        if not interpreters:
            raise TargetError("CPython has no interpreter")
        return interpreters[-1]

    def thread_states(self, interpreter: int) -> Iterator[int]:
        """An interpreter's thread states, newest first."""
        first = self.field(interpreter, "interpreter", "threads")
        return follow(first, lambda each: self.field(each, "thread", "next"), "the list of thread states")

    def gil(self, interpreter: int) -> int:
        if self.has("runtime", "gil"):
            return self.build.state + self.offset("runtime", "gil")
        return self.field(interpreter, "interpreter", "gil")

    def type_of(self, address: int) -> int:
        return self.memory.u64(address + OB_TYPE)

    def is_exactly(self, address: int, type_symbol: str) -> bool:
        return self.type_of(address) == self.symbol(type_symbol)

    def type_name(self, type_address: int) -> str:
        return self._c_string(self.field(type_address, "type", "name"))

    def builtin_name(self, address: int) -> str:
        """The name of a function that is written in C."""
        return self._c_string(self.memory.u64(self.field(address, "builtin", "definition")))

    def _c_string(self, address: int) -> str:
        return self.memory.terminated(address).decode(errors="replace")

    def slots(self, type_address: int) -> list[Slot]:
        """The fields that a type itself declares."""
        table = self.field(type_address, "type", "members")
        slots: list[Slot] = []
        while table and len(slots) < _MAX_MEMBERS:
            name, kind, offset = self.memory.unpack(_MEMBER, table + len(slots) * _MEMBER.size)
            if not name:
                break
            slots.append(Slot(self._c_string(name), kind, offset))
        return slots

    def text(self, address: int, limit: int = _MAX_NAME) -> str:
        """The first characters of a `str`."""
        state = self.u32(address, "str", "state")
        length, width = min(self.field(address, "str", "length"), limit), state >> 2 & 7
        if width not in (1, 2, 4):
            raise TargetError(f"there is no string at {address:#x}")
        start = address + self.offset("str", "compact_data")
        if not state & _COMPACT:
            start = self.memory.u64(start)
        elif state & _ASCII:
            start = address + self.offset("str", "ascii_data")
        data = self.memory.read(start, length * width)
        if width == 2:
            # These are code points. A codec would join two surrogates, which Python keeps apart.
            return "".join(map(chr, memoryview(data).cast("H")))
        try:
            return data.decode(_CODECS[width], "surrogatepass")
        except UnicodeDecodeError:
            raise TargetError(f"there is no string at {address:#x}") from None

    def bytes_of(self, address: int) -> bytes:
        return self.memory.read(address + self.offset("bytes", "data"), self.size(address, "PyBytes_Type"))

    def tuple_items(self, address: int) -> tuple[int, ...]:
        return self.memory.words(address + self.offset("tuple", "items"), self.size(address, "PyTuple_Type"))

    def size(self, address: int, type_symbol: str) -> int:
        """The length of one of a code object's tables, which must be of this very type."""
        size = self.memory.u64(address + OB_SIZE)
        if not self.is_exactly(address, type_symbol) or size > _MAX_TABLE:
            raise TargetError(f"a code object's table at {address:#x} is damaged")
        return size
