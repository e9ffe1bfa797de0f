"""Java objects as values."""

from __future__ import annotations

from functools import cache, partial

from mixbt.formats.java.names import type_name
from mixbt.languages.java.objects import java_object
from mixbt.languages.java.values import PRIMITIVE_SIZES, array_type, stored_member, stored_value, string_value
from mixbt.languages.statics import not_initialised, only_class
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.values import (
    BEING_MOVED,
    JAVA,
    NULL,
    Array,
    ManagedType,
    Member,
    Object,
    Unavailable,
    Value,
)
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.fallbacks import or_unavailable
from mixbt.runtimes.j9.heap.classes import RamClass, loaded_classes
from mixbt.runtimes.j9.heap.collector import Collector
from mixbt.runtimes.j9.layout import constants
from mixbt.runtimes.j9.layout.constants import Part
from mixbt.runtimes.j9.layout.vm import Vm

_OTHER_LAYOUT = Unavailable("in a layout that is not known")
_STRING = "java/lang/String"
_MAX_LENGTH = (1 << 31) - 1
_COMPRESSED = 4


class Heap:
    def __init__(self, vm: Vm, collector: Collector) -> None:
        self.collector = collector
        self._vm = vm
        self._target, self._memory = vm.target, vm.memory
        self._size = _COMPRESSED if vm.compressed_references else WORD
        self._read_cell = vm.memory.u32 if vm.compressed_references else vm.memory.u64

    @or_unavailable
    def value(self, address: int) -> Value:
        if not address:
            return NULL
        if not self._vm.can_read(Part.VALUES):
            return _OTHER_LAYOUT
        if self.collector.is_moving_objects() or self._is_forwarded(address):
            return BEING_MOVED
        kind = self.class_of(address)
        if kind.is_array:
            return self._array(address, kind.descriptor)
        if kind.name == _STRING:
            return self._string(address, kind)
        members = partial(self._members, address, kind)
        return java_object(self.type_of(kind.address), address, members, self._mirrored_name)

    def value_if_unmoved(self, address: int) -> Value:
        """The value of a reference that the collector no longer updates.

        After a collection that could have moved or freed its object, another may lie there, and look just as
        sound.
        """
        return self.value(address) if self.collector.has_left_alone(address) else None

    def class_of(self, address: int) -> RamClass:
        header = self._read_cell(address)
        if address % WORD or header & (constants.HEAP_HOLE | constants.FORWARDED):
            raise TargetError(f"there is no object at {address:#x}")
        return self._class(header & -constants.CLASS_ALIGNMENT)

    def statics_of(self, name: str) -> Object:
        """The static fields of the class that Java calls `name`."""
        kind = only_class(name, self.classes_by_name().get(name, ()))
        if not kind.is_initialised:
            raise not_initialised(name)
        return self.statics(kind)

    def statics(self, kind: RamClass) -> Object:
        members = [
            stored_member(
                self._memory, field, cell, descriptor, self._load_uncompressed, read_as=kind.field_reading
            )
            for field, descriptor, cell, _ in kind.statics()
        ]
        return Object(self.type_of(kind.address), None, lambda: members)

    @per_stop
    def classes_by_name(self) -> dict[str, list[RamClass]]:
        """The loaded classes, less those of arrays."""
        if not self._vm.can_read(Part.VALUES):
            raise TargetError("the VM's classes are in a layout that is not known")
        found: dict[str, list[RamClass]] = {}
        for kind in map(self._class, loaded_classes(self._vm)):
            if kind.is_current and not kind.is_array:
                found.setdefault(kind.name.replace("/", "."), []).append(kind)
        return found

    @per_stop
    def type_of(self, class_address: int) -> ManagedType:
        kind = self._class(class_address)

        @cache
        def base() -> ManagedType | None:
            superclasses = kind.superclasses()
            return self.type_of(superclasses[-1].address) if superclasses else None

        return ManagedType(type_name(kind.descriptor), JAVA, base, statics_of=self.statics_of)

    def _mirrored_name(self, mirror: int) -> str | None:
        fields = self.class_of(mirror).fields or ()
        cell = next((mirror + field.offset for field in fields if field.name == "vmRef"), None)
        return None if cell is None else self.type_of(self._memory.u64(cell)).name

    def _load_uncompressed(self, cell: int) -> Value:
        return self.value(self._memory.u64(cell))

    @per_stop
    def _class(self, address: int) -> RamClass:
        return RamClass(self._vm, address, self._size)

    def _is_forwarded(self, address: int) -> bool:
        """Whether the object has been copied, as the concurrent scavenger does while Java code runs."""
        return not address % WORD and bool(self._read_cell(address) & constants.FORWARDED)

    def pointer(self, cell: int) -> int:
        shift = self._vm.own("compressedPointersShift") & 0x3F if self._size == _COMPRESSED else 0
        return self._read_cell(cell) << shift

    def _load(self, cell: int) -> Value:
        return self.value(self.pointer(cell))

    def _members(self, address: int, kind: RamClass) -> list[Member]:
        if kind.fields is None:
            raise TargetError(f"the layout of {type_name(kind.descriptor)} is not known")
        return [
            stored_member(
                self._memory, name, address + offset, descriptor, self._load, owner, kind.field_reading
            )
            for name, descriptor, offset, owner in kind.fields
        ]

    def _array(self, address: int, descriptor: str) -> Array:
        element = descriptor[1:]
        size = PRIMITIVE_SIZES.get(element, self._size)
        return Array(
            array_type(descriptor),
            address,
            self._length(address),
            lambda index: stored_value(self._memory, self._byte(address, index * size), element, self._load),
        )

    def _length(self, array: int) -> int:
        """An array that is empty, or split into leaves, has a zero before its length."""
        length = self._memory.u32(array + self._size) or self._memory.u32(array + self._size + 4)
        if length > _MAX_LENGTH:
            raise TargetError(f"there is no array at {array:#x}")
        return length

    def _byte(self, array: int, offset: int) -> int:
        """The address of a byte of an array's data."""
        vm = self._vm
        if not self._memory.u32(array + self._size):
            header = vm.optional(vm.address, "J9JavaVM", "discontiguousIndexableHeaderSize") or 2 * WORD
            leaf, within = divmod(offset, vm.own("arrayletLeafSize") or 1)
            return self.pointer(array + header + leaf * self._size) + within
        header = vm.optional(vm.address, "J9JavaVM", "contiguousIndexableHeaderSize") or 2 * self._size
        # A longer header ends with the address of the data, which may lie outside the heap.
        data = self._memory.u64(array + header - WORD) if header > 2 * self._size else 0
        return (data or array + header) + offset

    def _string(self, address: int, kind: RamClass) -> Value:
        offsets = {field.name: address + field.offset for field in kind.fields or ()}
        if "value" not in offsets:
            return Object(self.type_of(kind.address), address)
        array = self.pointer(offsets["value"])
        if self._is_forwarded(array):
            return BEING_MOVED
        descriptor, length = self.class_of(array).descriptor, self._length(array)
        if descriptor == "[B" and "coder" in offsets:
            latin1 = not self._memory.u8(offsets["coder"])
            length //= 1 if latin1 else 2
        elif descriptor == "[C" and "count" in offsets:
            # Java 8. Its sign bit matters only with -XX:+CompactStrings, where it marks UTF-16.
            count = self._memory.u32(offsets["count"])
            latin1, length = length < count <= _MAX_LENGTH, min(count & _MAX_LENGTH, 2 * length)
        else:
            return _OTHER_LAYOUT
        return string_value(self._memory, address, self._byte(array, 0) if length else 0, length, latin1)
