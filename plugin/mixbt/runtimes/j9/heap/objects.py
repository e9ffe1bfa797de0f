"""Java objects as values."""

from functools import partial

from mixbt.formats.java.names import type_name
from mixbt.languages.java.values import PRIMITIVE_SIZES, stored_value, string_value
from mixbt.model.arch import WORD, WORD_MASK
from mixbt.model.errors import TargetError
from mixbt.model.values import NULL, Array, Object, Value, Variable
from mixbt.runtimes.j9.heap.classes import RamClass
from mixbt.runtimes.j9.layout.vm import Vm

_HEADER_FLAGS = 0xFF  # J9_REQUIRED_CLASS_ALIGNMENT
_HOLE_OR_FORWARDED = 0x5  # omr/gc/structs/ForwardedHeader.hpp
_STRING = "java/lang/String"
_MAX_LENGTH = (1 << 31) - 1
_COMPRESSED = 4


class Heap:
    def __init__(self, vm: Vm) -> None:
        self._vm = vm
        self._memory = vm.memory
        self._size = _COMPRESSED if vm.compressed_references else WORD
        self._read_cell = vm.memory.u32 if vm.compressed_references else vm.memory.u64
        self._classes: dict[int, RamClass] = vm.target.stop_cache()

    def value(self, address: int) -> Value:
        """None unless there is an object at the address, and the collector has not just moved it."""
        if not address:
            return NULL
        try:
            kind = self.class_of(address)
            if kind.is_array:
                return self._array(address, kind.descriptor)
            if kind.name == _STRING:
                return self._string(address, kind)
            return Object(type_name(kind.descriptor), address, partial(self._fields, address, kind))
        except TargetError:
            return None

    def value_if_unmoved(self, address: int) -> Value:
        """For a reference that the collector no longer updates. After a collection that could have moved or
        freed its object, another may lie there, and look just as sound."""
        vm = self._vm
        if self._collections("globalGCStats", "MM_GlobalGCStats", "gcCount"):
            return None
        if self._collections("globalVLHGCStats", "MM_GlobalVLHGCStats", "gcCount"):
            return None
        if self._collections("scavengerStats", "MM_ScavengerStats", "_gcCount"):
            read = vm.record("J9VMThread", lowTenureAddress="Q", highTenureAddress="Q")
            low, high = read(vm.own("mainThread"))
            if not low <= address < high:
                return None
        return self.value(address)

    def class_of(self, address: int) -> RamClass:
        header = self._read_cell(address)
        if address % WORD or header & _HOLE_OR_FORWARDED:
            raise TargetError(f"there is no object at {address:#x}")
        pointer = header & ~_HEADER_FLAGS
        if pointer not in self._classes:
            self._classes[pointer] = RamClass(self._vm, pointer, self._size)
        return self._classes[pointer]

    def _collections(self, member: str, structure: str, counter: str) -> int:
        """A collector that is not in use may leave its counter all ones."""
        vm = self._vm
        statistics = vm.own("gcExtensions") + vm.blob.offset("MM_GCExtensionsBase", member)
        return vm.field(statistics, structure, counter) % WORD_MASK

    def _pointer(self, cell: int) -> int:
        shift = self._vm.own("compressedPointersShift") & 0x3F if self._size == _COMPRESSED else 0
        return self._read_cell(cell) << shift

    def _load(self, cell: int) -> Value:
        return self.value(self._pointer(cell))

    def _fields(self, address: int, kind: RamClass) -> list[Variable]:
        if kind.fields is None:
            raise TargetError(f"the layout of {type_name(kind.descriptor)} is not known")
        return [
            Variable(name, stored_value(self._memory, address + offset, descriptor, self._load))
            for name, descriptor, offset in kind.fields
        ]

    def _array(self, address: int, descriptor: str) -> Array:
        element = descriptor[1:]
        size = PRIMITIVE_SIZES.get(element, self._size)
        return Array(
            type_name(descriptor),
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
            return self._pointer(array + header + leaf * self._size) + within
        header = vm.optional(vm.address, "J9JavaVM", "contiguousIndexableHeaderSize") or 2 * self._size
        # A longer header ends with the address of the data, which may lie outside the heap.
        data = self._memory.u64(array + header - WORD) if header > 2 * self._size else 0
        return (data or array + header) + offset

    def _string(self, address: int, kind: RamClass) -> Value:
        offsets = {field.name: address + field.offset for field in kind.fields or ()}
        if "value" not in offsets:
            return Object(type_name(kind.descriptor), address)
        array = self._pointer(offsets["value"])
        descriptor, length = self.class_of(array).descriptor, self._length(array)
        if descriptor == "[B" and "coder" in offsets:
            latin1 = not self._memory.u8(offsets["coder"])
            length //= 1 if latin1 else 2
        elif descriptor == "[C" and "count" in offsets:
            # Java 8. Its sign bit matters only with -XX:+CompactStrings, where it marks UTF-16.
            count = self._memory.u32(offsets["count"])
            latin1, length = length < count <= _MAX_LENGTH, min(count & _MAX_LENGTH, 2 * length)
        else:
            return None
        return string_value(self._memory, self._byte(array, 0) if length else 0, length, latin1)
