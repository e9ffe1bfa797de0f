"""Oop maps: which of a blob's stack slots and registers hold references (compiler/oopMap.hpp)."""

from __future__ import annotations

from struct import iter_unpack

from mixbt.arch.x86_64.instructions import DWARF_NUMBERS
from mixbt.formats.hotspot.streams import CALLEE_SAVED, DERIVED_OOP, NARROW_OOP, OOP, OopMapEntry, oop_map
from mixbt.model.arch import WORD, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.rules import UNDEFINED, Location, stored_at
from mixbt.model.stack_maps import Reference, StackMap
from mixbt.process.target import Target
from mixbt.runtimes.hotspot.code.code_cache import Blob, CompiledMethod
from mixbt.runtimes.hotspot.code.metadata import Metadata
from mixbt.runtimes.hotspot.layout.platforms import NAME, STACK_SLOT
from mixbt.runtimes.hotspot.layout.structs import VmStructs

_KINDS = {"oop": OOP, "narrowoop": NARROW_OOP, "callee_saved": CALLEE_SAVED, "derived_oop": DERIVED_OOP}
_MAX_MAPS = 1 << 20
_MAX_REGISTERS = 4096


class OopMaps:
    def __init__(self, target: Target, structs: VmStructs, metadata: Metadata) -> None:
        self._memory, self._structs, self._metadata, self._arch = (
            target.memory,
            structs,
            metadata,
            target.arch,
        )
        structs.require({"ImmutableOopMapPair": WORD})
        self._type_bits = structs.constant("OopMapValue::type_bits") & 0xF
        self._kinds = {structs.constant(f"OopMapValue::{name}_value"): kind for name, kind in _KINDS.items()}
        # From JDK 20 on, a VMReg is a true pointer and no longer a number in disguise.
        self._first_stack_slot = structs.static("VMRegImpl", "stack0")
        if self._first_stack_slot > _MAX_REGISTERS:
            self._first_stack_slot = (structs.constant("ConcreteRegisterImpl::number_of_registers") + 7) & ~7

    def stack_offset(self, vm_register: int) -> int | None:
        return (
            STACK_SLOT * (vm_register - self._first_stack_slot)
            if vm_register >= self._first_stack_slot
            else None
        )

    def dwarf_number(self, vm_register: int) -> int | None:
        """The DWARF number of a VMReg, if it is a general register. Each of those has two VMRegs."""
        numbers = DWARF_NUMBERS if self._arch is X86_64 else range(self._arch.sp)
        return numbers[vm_register // 2] if vm_register // 2 < len(numbers) else None

    def at(self, blob: Blob, pc: int) -> list[OopMapEntry] | None:
        found = self._find(blob, pc)
        if found is None:
            return None
        count, data, size = found
        stream = self._metadata.stream(self._memory.read(data, size))
        entries = oop_map(stream, count, self._type_bits, self._kinds)
        if any(kind == OOP and (self.stack_offset(place) or 0) % WORD for kind, place, _ in entries):
            raise TargetError(f"the oop map of {pc:#x} does not fit its frame")
        return entries

    def is_safepoint(self, code: CompiledMethod, pc: int) -> bool:
        """Whether the JIT's record of this pc is one that the VM itself relies on. Those have an oop map.

        With -XX:+DebugNonSafepoints other instructions have records too, but some name the wrong method.
        """
        return code.has_record(pc) and self._find(code, pc) is not None

    def first_pc(self, blob: Blob) -> int:
        """The address of a blob's first map. That of a native method's wrapper holds for its whole call."""
        structs = self._structs
        maps = blob.field("CodeBlob", "_oop_maps")
        if structs.has("ImmutableOopMapSet", "_count"):
            return blob.code_start + self._memory.i32(maps + structs.size("ImmutableOopMapSet"))
        first = self._memory.u64(structs.read(maps, "OopMapSet", "_om_data"))
        return blob.code_start + structs.read(first, "OopMap", "_pc_offset")

    def saved_registers(self, blob: Blob, pc: int, sp: int) -> dict[int, int]:
        """Where a stub's frame has put its caller's registers, by VMReg."""
        saved = {}
        for kind, place, content in self.at(blob, pc) or ():
            offset = self.stack_offset(place)
            if kind == CALLEE_SAVED and content is not None and offset is not None:
                saved[content] = sp + offset
        return saved

    def stack_map(self, blob: Blob, pc: int) -> StackMap | None:
        entries = self.at(blob, pc)
        if entries is None:
            return None
        references, saved = [], []
        for kind, place, content in entries:
            if kind != CALLEE_SAVED:
                base = None if content is None else self._location(content)
                references.append(
                    Reference(self._location(place), base, "narrow" if kind == NARROW_OOP else "")
                )
            elif (
                content is not None
                and content % 2 == 0
                and (number := self.dwarf_number(content)) is not None
            ):
                saved.append((number, self._location(place)))
        return StackMap(pc, NAME, tuple(references), (), tuple(saved))

    def _location(self, vm_register: int) -> Location:
        offset, number = self.stack_offset(vm_register), self.dwarf_number(vm_register)
        if offset is not None:
            return stored_at(self._arch.sp, offset)
        return Location(UNDEFINED if number is None else number)

    def _find(self, blob: Blob, pc: int) -> tuple[int, int, int] | None:
        """A map's number of entries, their address, and a bound on their size."""
        maps = blob.field("CodeBlob", "_oop_maps")
        if not maps:
            return None
        find = self._immutable if self._structs.has("ImmutableOopMapSet", "_count") else self._of_jdk8
        return find(maps, pc - blob.code_start)

    def _immutable(self, maps: int, pc_offset: int) -> tuple[int, int, int] | None:
        """The number of entries, their address, and at most how many bytes they take."""
        structs = self._structs
        count = _checked(structs.read(maps, "ImmutableOopMapSet", "_count"))
        pairs = maps + structs.size("ImmutableOopMapSet")
        table = self._memory.read(pairs, count * WORD)
        offset = next((offset for pc, offset in iter_unpack("<2i", table) if pc == pc_offset), None)
        if offset is None:
            return None
        address = pairs + len(table) + offset
        data = address + structs.size("ImmutableOopMap")
        end = maps + structs.read(maps, "ImmutableOopMapSet", "_size")
        return structs.read(address, "ImmutableOopMap", "_count"), data, end - data

    def _of_jdk8(self, maps: int, pc_offset: int) -> tuple[int, int, int] | None:
        read = self._structs.read
        count = _checked(read(maps, "OopMapSet", "_om_count"))
        for address in self._memory.words(read(maps, "OopMapSet", "_om_data"), count):
            if read(address, "OopMap", "_pc_offset") == pc_offset:
                entries, data, size = (
                    read(address, "OopMap", f"_omv_{name}") for name in ("count", "data", "data_size")
                )
                return entries, data, size
        return None


def _checked(count: int) -> int:
    if not 0 <= count <= _MAX_MAPS:
        raise TargetError("a set of oop maps is damaged")
    return count
