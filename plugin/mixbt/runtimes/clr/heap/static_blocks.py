"""Where a class keeps its static fields, for the process and for each thread.

See vm/methodtable.h (DynamicStaticsInfo) and vm/threadstatics.h; on .NET 8 also vm/appdomain.hpp.
"""

from __future__ import annotations

from typing import NamedTuple

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.process.memory import Memory
from mixbt.runtimes.clr.heap.type_system import Type, TypeSystem
from mixbt.runtimes.common.lists import follow

_ARRAY_DATA = 2 * WORD
# From .NET 9 on, these precede a MethodTable's auxiliary data.
_AUXILIARY_DATA, _STATICS_INFO, _TLS_INDEXES = 32, -3 * WORD, -5 * WORD
_NOT_INITIALISED = 1
# TLSIndex
_UNALLOCATED, _KIND_SHIFT = 0xFFFFFFFF, 24
_IN_ARRAY, _BEHIND_HANDLE, _DIRECT = range(3)
# .NET 8: Module, DomainLocalModule and ThreadLocalModule.
_DOMAIN_LOCAL_MODULE = 1224
_DYNAMIC_CLASSES, _REFERENCES, _MODULE_INDEX, _CLASS_FLAGS = 8, 32, 40, 48
_THREAD_REFERENCES = 16
_INITIALISED, _COLLECTIBLE = 1, 8
_HAS_DYNAMIC_STATICS = 0x6
_DOMAIN_ASSEMBLY_WORDS = 16
_MAX_MODULES = 1 << 14


class Bases(NamedTuple):
    """What the offsets of a class's static fields count from. A base is 0 until it is allocated."""

    references: int = 0
    """Structs are boxed, and so are here too."""
    primitives: int = 0
    has_run_initialiser: bool = False


class Blocks:
    """The blocks of .NET 9 and later."""

    def __init__(self, types: TypeSystem) -> None:
        self._types = types
        self._memory: Memory = types.memory

    def of_process(self, owner: Type) -> Bases:
        references, primitives, _ = self._memory.words(self._auxiliary_data(owner) + _STATICS_INFO, 3)
        mask = ~_NOT_INITIALISED
        return Bases(references & mask, primitives & mask, not references & primitives & _NOT_INITIALISED)

    def of_thread(self, owner: Type, link: int) -> Bases:
        """`link` is the place in a Thread that leads to its statics."""
        indexes = self._auxiliary_data(owner) + _TLS_INDEXES
        data = self._memory.u64(link)
        if not data:
            return Bases()
        primitives, references = (self._base(data, self._memory.u32(indexes + at)) for at in (0, 4))
        return Bases(references, primitives)

    def is_link(self, link: int, thread: int) -> bool:
        """Whether a place in a Thread leads to its statics. Their record points back at it."""
        counts, array, _, owner = self._memory.words(self._memory.u64(link), 4)
        return owner == thread and (self._is_object_array(array) if array else not counts)

    def _is_object_array(self, address: int) -> bool:
        return self._types.type_of(address).name == "System.Object[]"

    def _auxiliary_data(self, owner: Type) -> int:
        data = self._memory.u64(owner.handle + _AUXILIARY_DATA)
        if self._memory.u64(data - WORD) != owner.handle:
            raise _unknown(owner)
        return data

    def _base(self, data: int, index: int) -> int:
        """What a TLSIndex stands for in a ThreadLocalData."""
        memory = self._memory
        if index == _UNALLOCATED:
            return 0
        kind, place = divmod(index, 1 << _KIND_SHIFT)
        if kind == _DIRECT:
            return data + place
        self._types.collector.check_at_rest()
        counts, array, handles, _, in_flight = memory.words(data, 5)
        base = 0
        if kind == _IN_ARRAY and place < counts & 0xFFFFFFFF:
            # The places count from the start of the array, and not of its elements.
            base = memory.u64(array + WORD * place)
        elif kind == _BEHIND_HANDLE and place < counts >> 32:
            base = self._behind(memory.u64(handles + WORD * place))
        if base:
            return base
        # It is in a list while the class's initialiser runs.
        for entry in follow(in_flight, memory.u64, "the list of new thread statics"):
            if memory.u32(entry + WORD) == index:
                return self._behind(memory.u64(entry + 2 * WORD))
        return 0

    def _behind(self, handle: int) -> int:
        return handle and self._memory.u64(handle)


class ModuleBlocks(Blocks):
    """The blocks of .NET 8. Each module has one, with a table for the instances of generic classes."""

    def of_process(self, owner: Type) -> Bases:
        memory, block = self._memory, self._block(owner)
        if owner.generic_statics():
            entry, flags = self._generic_entry(owner, block + _DYNAMIC_CLASSES)
            return Bases(self._behind(entry), entry, bool(flags & _INITIALISED))
        flags = memory.u8(block + _CLASS_FLAGS + owner.row - 1)
        return Bases(memory.u64(block + _REFERENCES), block, bool(flags & _INITIALISED))

    def of_thread(self, owner: Type, link: int) -> Bases:
        memory = self._memory
        index = memory.u64(self._block(owner) + _MODULE_INDEX)
        table, count = memory.words(link, 2)
        block = memory.u64(table + WORD * index) if table and index < count else 0
        handle_place = block + _THREAD_REFERENCES
        if block and owner.generic_statics():
            block = handle_place = self._generic_entry(owner, block)[0]
        if not block:
            return Bases()
        self._types.collector.check_at_rest()
        array = self._behind(memory.u64(handle_place))
        return Bases(array and array + _ARRAY_DATA, block)

    def is_link(self, link: int, thread: int) -> bool:
        """Whether a place has a table of blocks and its length. A block has the handle of an array."""
        table, count = self._memory.words(link, 2)
        blocks = self._memory.words(table, count) if 0 < count <= _MAX_MODULES else ()
        handles = [self._memory.u64(block + _THREAD_REFERENCES) for block in blocks if block]
        return any(handles) and all(self._is_object_array(self._behind(each)) for each in handles if each)

    def _block(self, owner: Type) -> int:
        memory, module = self._memory, owner.loader_module
        block = memory.u64(module + _DOMAIN_LOCAL_MODULE)
        is_dynamic = not owner.component_size and memory.u32(owner.handle) & _HAS_DYNAMIC_STATICS
        if is_dynamic and not owner.generic_statics():
            raise _unknown(owner)
        if module not in memory.words(memory.u64(block), _DOMAIN_ASSEMBLY_WORDS):
            raise _unknown(owner)
        return block

    def _generic_entry(self, owner: Type, header: int) -> tuple[int, int]:
        """A generic class's own block and flags, from the table that `header` has with its length."""
        memory = self._memory
        fields, number = owner.generic_statics() or (0, 0)
        # A FieldDesc begins with its class.
        if memory.u64(fields) != owner.handle:
            raise _unknown(owner)
        table, count = memory.words(header, 2)
        if number >= count:
            return 0, 0
        entry, flags = memory.words(table + 2 * WORD * number, 2)
        if flags & _COLLECTIBLE:
            raise _unknown(owner)
        return entry, flags


def _unknown(owner: Type) -> TargetError:
    return TargetError(f"the statics of {owner.name} are in a layout that is not known")
