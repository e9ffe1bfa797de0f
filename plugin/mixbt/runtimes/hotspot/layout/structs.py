"""The tables in which HotSpot describes its own structures (runtime/vmStructs.hpp)."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from struct import Struct
from typing import NamedTuple

from mixbt.model.arch import PAGE, WORD
from mixbt.model.errors import TargetError
from mixbt.process.modules import Module
from mixbt.process.target import Target

STRUCTS_SYMBOL = "gHotSpotVMStructs"

_MAX_ENTRIES = 20_000
_MAX_STRIDE = 256
_MAX_NAME = 512
_MAX_INHERITANCE = 16

Reader = Callable[[int], int]
"""From the address of a structure to the value of one of its fields."""


class _Field(NamedTuple):
    type_string: int
    offset: int
    address: int


class VmStructs:
    """The VM's own description of its types, fields and constants, cached for the process.

    Names are decoded on demand: of the thousands, a walk needs about a hundred. Where a method takes several
    names, they are those that one field has had in different releases.
    """

    def __init__(self, target: Target, module: Module) -> None:
        self._target, self._module, self._memory = target, module, target.memory
        self._fields: dict[str, dict[str, _Field]] = {}
        self._readers: dict[tuple[str, tuple[str, ...]], Reader] = {}
        self._find = cache(self._search)
        by_pointer: dict[int, list[tuple[int, ...]]] = {}
        for row in self._table(
            "Struct", TypeName="Q", FieldName="Q", TypeString="Q", Offset="Q", Address="Q"
        ):
            by_pointer.setdefault(row[0], []).append(row)
        self._rows: dict[str, list[tuple[int, ...]]] = {}
        for pointer, rows in by_pointer.items():
            self._rows.setdefault(self.text(pointer), []).extend(rows)
        types = self._table("Type", TypeName="Q", SuperclassName="Q", IsUnsigned="i", Size="Q")
        self._types = {self.text(name): rest for name, *rest in types}

    def text(self, address: int) -> str:
        return self._memory.terminated(address, _MAX_NAME).decode("ascii", "replace")

    def has(self, type_name: str, *names: str) -> bool:
        return self._find(type_name, names) is not None

    def offset(self, type_name: str, *names: str) -> int:
        return self._field(type_name, names).offset

    def type_of(self, type_name: str, *names: str) -> str:
        pointer = self._field(type_name, names).type_string
        return self.text(pointer).replace("const ", "").replace("volatile ", "") if pointer else ""

    def address(self, type_name: str, *names: str) -> int:
        """The address of a static field."""
        return self._field(type_name, names).address

    def static(self, type_name: str, *names: str) -> int:
        return self.reader(type_name, *names)(0)

    def read(self, address: int, type_name: str, *names: str) -> int:
        return (self._readers.get((type_name, names)) or self.reader(type_name, *names))(address)

    def reader(self, type_name: str, *names: str) -> Reader:
        key = (type_name, names)
        if key not in self._readers:
            field = self._field(type_name, names)
            read, offset = (
                self._integer_reader(self.type_of(type_name, *names)),
                field.address or field.offset,
            )
            self._readers[key] = lambda address: read(address + offset)
        return self._readers[key]

    def size(self, type_name: str) -> int:
        if type_name not in self._types:
            raise TargetError(f"this HotSpot release does not describe the type {type_name}")
        return self._types[type_name][2]

    def constant(self, name: str) -> int:
        if name not in self._constants:
            raise TargetError(f"this HotSpot release does not describe the constant {name}")
        return self._constants[name]

    def require(self, assumed: dict[str, int]) -> None:
        """Raises TargetError if the tables give another value for a constant, a type's size or an offset."""
        for name, value in assumed.items():
            type_name, _, field = name.rpartition("::")
            if name in self._types:
                found = self.size(name)
            elif self.has(type_name, field):
                found = self.offset(type_name, field)
            else:
                found = self._constants.get(name, value)
            if found != value:
                raise TargetError(f"this HotSpot build has {found} for {name}, and only {value} can be read")

    def flag(self, name: str) -> bool:
        """A boolean -XX option; false if this release has none of that name."""
        return name in self._options and self._memory.u8(self._options[name]) != 0

    def option(self, name: str) -> int | None:
        """A numeric -XX option that is known to be small."""
        return self._memory.u32(self._options[name]) if name in self._options else None

    @cached_property
    def _constants(self) -> dict[str, int]:
        rows = (
            *self._table("IntConstant", Name="Q", Value="i"),
            *self._table("LongConstant", Name="Q", Value="q"),
        )
        return {self.text(name): value for name, value in rows}

    @cached_property
    def _options(self) -> dict[str, int]:
        flag = "JVMFlag" if self.has("JVMFlag", "flags") else "Flag"
        columns = ((self.offset(flag, "_name"), "Q"), (self.offset(flag, "_addr"), "Q"))
        rows = self._rows_at(self.static(flag, "flags"), self.size(flag), columns)
        return {self.text(name): address for name, address in rows}

    def _search(self, type_name: str, names: tuple[str, ...]) -> _Field | None:
        for _ in range(_MAX_INHERITANCE):
            if type_name not in self._fields:
                rows = self._rows.get(type_name, ())
                self._fields[type_name] = {self.text(row[1]): _Field(*row[2:]) for row in rows}
            for name in names:
                if name in self._fields[type_name]:
                    return self._fields[type_name][name]
            superclass = self._types.get(type_name, [0])[0]
            if not superclass:
                break
            type_name = self.text(superclass)
        return None

    def _field(self, type_name: str, names: tuple[str, ...]) -> _Field:
        field = self._find(type_name, names)
        if field is None:
            raise TargetError(f"this HotSpot release does not describe {type_name}::{names[0]}")
        return field

    def _integer_reader(self, name: str) -> Reader:
        """The reader for an integer type.

        Widths change between releases. A type that the tables leave out is a pointer.
        """
        _, unsigned, size = self._types.get(name, (0, 1, WORD))
        memory = self._memory
        readers = {1: (memory.i8, memory.u8), 2: (memory.i16, memory.u16), 4: (memory.i32, memory.u32)}
        return readers[size][bool(unsigned)] if size in readers else memory.u64

    def _table(self, kind: str, **codes: str) -> Iterator[tuple[int, ...]]:
        entry = f"gHotSpotVM{kind}Entry"
        columns = [(self._variable(f"{entry}{name}Offset"), code) for name, code in codes.items()]
        return self._rows_at(
            self._variable(f"gHotSpotVM{kind}s"), self._variable(f"{entry}ArrayStride"), columns
        )

    def _variable(self, name: str) -> int:
        address = self._target.exported(name, self._module)
        if address is None:
            raise TargetError(f"{self._module.name} does not export {name}")
        return self._memory.u64(address)

    def _rows_at(
        self, address: int, stride: int, columns: Sequence[tuple[int, str]]
    ) -> Iterator[tuple[int, ...]]:
        """A table's rows, up to the one whose first column is zero. The columns come in the order given."""
        if not 0 < stride <= _MAX_STRIDE or any(
            not 0 <= offset <= stride - Struct(code).size for offset, code in columns
        ):
            raise TargetError("HotSpot's description of its structures is damaged")
        layouts = [
            Struct(f"<{offset}x{code}{stride - offset - Struct(code).size}x") for offset, code in columns
        ]
        end = address + _MAX_ENTRIES * stride
        while address < end:
            # The next page may be unreadable, so it is touched only for a row that reaches into it.
            data = self._memory.read(address, max(1, (PAGE - address % PAGE) // stride) * stride)
            address += len(data)
            for row in zip(*[[value for (value,) in layout.iter_unpack(data)] for layout in layouts]):
                if not row[0]:
                    return
                yield row
        raise TargetError("HotSpot's description of its structures has no end")
