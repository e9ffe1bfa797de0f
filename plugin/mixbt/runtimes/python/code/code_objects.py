"""Code objects. One may be freed and its memory used again, so none is kept past a stop."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from mixbt.model.errors import TargetError
from mixbt.model.frames import Site
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.python.code import handlers, lines
from mixbt.runtimes.python.layout.releases import FIRST_TRACEABLE_BEFORE_INSTRUCTIONS, OB_SIZE
from mixbt.runtimes.python.vm import Vm

NAME = "python"
_OPTIMIZED, _VARARGS, _VARKEYWORDS = 1, 4, 8
_GENERATOR, _COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x200
_IN_CELL = 0x40 | 0x80


class Declared(NamedTuple):
    """A variable of a function."""

    name: str
    position: int
    """Its place among the frame's variables."""
    in_cell: bool


class CodeObject:
    def __init__(self, vm: Vm, address: int) -> None:
        if not address or not vm.is_exactly(address, "PyCode_Type"):
            raise TargetError(f"there is no code object at {address:#x}")
        self._vm, self._address = vm, address
        self._sites: dict[int, Site] = {}
        self._flags = vm.u32(address, "code", "flags")
        self.is_generator = bool(self._flags & (_GENERATOR | _COROUTINE | _ASYNC_GENERATOR))
        self.is_function = bool(self._flags & _OPTIMIZED)
        if vm.minor == 10:
            self.start = self.first_traceable = 0
            self.size = vm.size(vm.field(address, "code", "code"), "PyBytes_Type")
        else:
            self.start = address + vm.offset("code", "instructions")
            self.size = vm.memory.u64(address + OB_SIZE) * lines.CODE_UNIT
            first = vm.memory.u32(self.start - FIRST_TRACEABLE_BEFORE_INSTRUCTIONS)
            self.first_traceable = first * lines.CODE_UNIT

    def site(self, offset: int) -> Site:
        """The place of the instruction that is so many bytes into the bytecode."""
        if offset not in self._sites:
            self._sites[offset] = self._unplaced._replace(line=self._line(offset))
        return self._sites[offset]

    def handler_depth(self, offset: int) -> int:
        """From 3.11 on, how many operands the handler of the instruction at an offset keeps."""
        vm = self._vm
        return handlers.depth_at(vm.bytes_of(vm.field(self._address, "code", "exceptiontable")), offset)

    @cached_property
    def argument_count(self) -> int:
        named = sum(self._vm.u32(self._address, "code", name) for name in ("argcount", "kwonlyargcount"))
        return named + bool(self._flags & _VARARGS) + bool(self._flags & _VARKEYWORDS)

    @cached_property
    def variables(self) -> list[Declared]:
        """The arguments, and then the others."""
        vm = self._vm
        if vm.minor > 10:
            kinds = vm.bytes_of(vm.field(self._address, "code", "variable_kinds"))
            pairs = enumerate(zip(self._names("variable_names"), kinds))
            return [Declared(name, index, bool(kind & _IN_CELL)) for index, (name, kind) in pairs]
        plain = self._names("varnames")
        names = enumerate([*plain, *self._names("cellvars"), *self._names("freevars")])
        # An argument that a closure uses has been moved to a cell, which has a place of its own.
        return list({name: Declared(name, index, index >= len(plain)) for index, name in names}.values())

    @cached_property
    def _unplaced(self) -> Site:
        vm = self._vm
        function, file = (vm.text(vm.field(self._address, "code", name)) for name in ("name", "filename"))
        return Site(NAME, "interpreted", function, file, source_path=None if file.startswith("<") else file)

    def _line(self, offset: int) -> int | None:
        vm = self._vm
        first = vm.u32(self._address, "code", "firstlineno")
        if offset < 0:
            return first
        decode = lines.ranges_3_10 if vm.minor == 10 else lines.ranges
        table = vm.bytes_of(vm.field(self._address, "code", "linetable"))
        return next((line or None for end, line in decode(table, first) if offset < end), None)

    def _names(self, field: str) -> list[str]:
        vm = self._vm
        return [vm.text(each) for each in vm.tuple_items(vm.field(self._address, "code", field))]


class CodeObjects:
    def __init__(self, vm: Vm) -> None:
        self._vm, self._target = vm, vm.target

    @per_stop
    def at(self, address: int) -> CodeObject:
        return CodeObject(self._vm, address)
