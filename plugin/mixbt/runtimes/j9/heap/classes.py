"""Classes: their names, and where instances keep their fields (vm/ObjectFieldInfo.cpp)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from mixbt.languages.java.values import Reading, is_kotlin, is_reference, slot_count
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.j9.code.methods import CLASS_EYECATCHER, padded, source_file
from mixbt.runtimes.j9.layout import constants
from mixbt.runtimes.j9.layout.vm import Vm

_NO_LOCK_WORD = (1 << 64) - 1
_CLASS_LIST = "the list of classes"
_SINGLE = 4
_MAX_FIELDS = 0xFFFF
_MAX_CHAIN = 4096
_PRIMITIVE_LETTERS = {
    "boolean": "Z",
    "byte": "B",
    "char": "C",
    "short": "S",
    "int": "I",
    "long": "J",
    "float": "F",
    "double": "D",
}


class Field(NamedTuple):
    name: str
    """Empty for one that only the VM knows."""
    descriptor: str
    offset: int = 0
    owner: str = ""
    """The class that declares an instance field, as Java spells it."""


def _static_run(field: Field) -> int:
    return 0 if is_reference(field.descriptor) else slot_count(field.descriptor)


def loaded_classes(vm: Vm) -> Iterator[int]:
    """The address of every J9Class."""
    first = vm.field(vm.own("classMemorySegments"), "J9MemorySegmentList", "nextSegment")
    for segment in follow(first, lambda at: vm.field(at, "J9MemorySegment", "nextSegment"), _CLASS_LIST):
        if vm.field(segment, "J9MemorySegment", "type") & constants.RAM_CLASS_SEGMENT:
            head = vm.memory.u64(vm.field(segment, "J9MemorySegment", "heapBase"))
            yield from follow(head, lambda at: vm.field(at, "J9Class", "nextClassInSegment"), _CLASS_LIST)


class RamClass:
    """A J9Class. Valid for one stop."""

    def __init__(self, vm: Vm, address: int, reference_size: int) -> None:
        self._vm = vm
        self._reference_size = reference_size
        self.address = address
        if self._word("eyecatcher") != CLASS_EYECATCHER:
            raise TargetError(f"{address:#x} is not a class")
        self._rom = self._word("romClass")
        self._depth_and_flags = self._word("classDepthAndFlags")
        self.is_array = bool(self._depth_and_flags & constants.RAM_ARRAY)

    @cached_property
    def name(self) -> str:
        return self._vm.utf8(self._vm.pointee(self._rom, "J9ROMClass", "className"))

    @cached_property
    def descriptor(self) -> str:
        if not self.is_array:
            return _PRIMITIVE_LETTERS.get(self.name, f"L{self.name};")
        arity, leaf = self._vm.record("J9ArrayClass", arity="B", leafComponentType="Q")(self.address)
        element = self._other(leaf)
        if element.is_array or not arity:
            raise TargetError(f"the array class at {self.address:#x} is damaged")
        return "[" * arity + element.descriptor

    @cached_property
    def fields(self) -> Sequence[Field] | None:
        """The instance fields, inherited ones first.

        None unless the offsets agree with the class's own map of its references.
        """
        classes = [*self.superclasses(), self]
        fields = [
            field._replace(owner=inner.name.replace("/", "."))
            for outer, inner in zip(classes, classes[1:])
            for field in inner._own_fields(outer)
        ]
        size = self._reference_size
        end = size + self._word("totalInstanceSize")
        for _, descriptor, offset, _ in fields:
            if offset >= end or self._is_reference_slot(offset // size - 1) != is_reference(descriptor):
                return None
        # Padding against false sharing (@Contended) moves every field.
        if end - max((field.offset for field in fields), default=0) > 4 * WORD:
            return None
        return [field for field in fields if field.name]

    @cached_property
    def field_reading(self) -> Reading | None:
        """How to read the numbers in its fields, if it or a superclass was written in Kotlin."""
        if not any(is_kotlin(source_file(self._vm, each._rom)) for each in (self, *self.superclasses())):
            return None
        from mixbt.languages.java.kotlin import field_reading

        return field_reading(self.name.replace("/", "."))

    @property
    def is_current(self) -> bool:
        """False once the class has been redefined, or is being unloaded."""
        return not self._depth_and_flags & constants.REPLACED_OR_DYING

    @property
    def is_initialised(self) -> bool:
        return self._word("initializeStatus") == constants.INITIALISED

    def statics(self) -> list[Field]:
        """The static fields, with addresses for offsets. References lie first, and wide numbers last."""
        declared = list(self._declared_fields(static=True))
        slots = sorted(declared, key=_static_run)
        first = self._word("ramStatics")
        addresses = {field: first + WORD * index for index, field in enumerate(slots)}
        return [field._replace(offset=addresses[field]) for field in declared]

    def _word(self, name: str) -> int:
        return self._vm.field(self.address, "J9Class", name)

    def _other(self, address: int) -> RamClass:
        return RamClass(self._vm, address, self._reference_size)

    def superclasses(self) -> list[RamClass]:
        """java.lang.Object first."""
        depth = self._depth_and_flags & constants.DEPTH_MASK
        if depth > _MAX_CHAIN:
            raise TargetError(f"the class at {self.address:#x} is damaged")
        return (
            list(map(self._other, self._vm.memory.words(self._word("superclasses"), depth))) if depth else []
        )

    def _is_reference_slot(self, index: int) -> bool:
        """The bits of a small class are in the pointer itself, above a tag."""
        description = self._word("instanceDescription")
        if description & 1:
            return bool(description >> 1 + index & 1)
        return bool(self._vm.memory.u8(description + index // 8) >> index % 8 & 1)

    def _own_fields(self, parent: RamClass) -> list[Field]:
        size = self._reference_size
        declared = [*self._declared_fields(static=False), *self._hidden_fields(parent)]
        position = size + parent._word("totalInstanceSize")
        hole = parent._word("backfillOffset")
        if not parent._depth_and_flags & constants.DEPTH_MASK and self._word("lockOffset") == _NO_LOCK_WORD:
            position = hole = size
        if not size <= hole < position:
            hole = 0

        def width(field: Field) -> int:
            return size if is_reference(field.descriptor) else _SINGLE * slot_count(field.descriptor)

        def rank(index: int) -> int:
            """Wide numbers lie first, then references, then the rest."""
            if is_reference(declared[index].descriptor):
                return 1
            return 0 if width(declared[index]) == WORD else 2

        if position % WORD and any(width(field) == WORD for field in declared):
            hole, position = position, position + _SINGLE
        order = sorted(range(len(declared)), key=rank)
        narrow = [index for index in order if width(declared[index]) == _SINGLE]
        filler = max(narrow, key=rank) if hole and narrow else None
        offsets = {}
        for index in order:
            offsets[index] = hole if index == filler else position
            position += 0 if index == filler else width(declared[index])
        return [field._replace(offset=offsets[index]) for index, field in enumerate(declared)]

    def _declared_fields(self, *, static: bool) -> Iterator[Field]:
        vm = self._vm
        count = vm.u32(self._rom, "J9ROMClass", "romFieldCount")
        if count > _MAX_FIELDS:
            raise TargetError(f"the fields of {self.name} are damaged")
        at = vm.pointee(self._rom, "J9ROMClass", "romFields")
        for _ in range(count):
            modifiers = vm.u32(at, "J9ROMFieldShape", "modifiers")
            if bool(modifiers & constants.STATIC) == static:
                yield Field(*self._shape(at))
            at += vm.blob.size("J9ROMFieldShape")
            if modifiers & constants.FIELD_HAS_CONSTANT:
                at += WORD if modifiers & constants.FIELD_DOUBLE_SIZE else _SINGLE
            if modifiers & constants.FIELD_HAS_GENERIC_SIGNATURE:
                at += 4
            for bit in constants.FIELD_HAS_ANNOTATIONS:
                at += 4 + padded(vm.memory.u32(at)) if modifiers & bit else 0

    def _hidden_fields(self, parent: RamClass) -> Iterator[Field]:
        vm = self._vm
        hidden = vm.own("hiddenInstanceFields")
        for _ in range(_MAX_CHAIN):
            if not hidden:
                break
            owner, shape, hidden = vm.record("J9HiddenInstanceField", className="Q", shape="Q", next="Q")(
                hidden
            )
            if vm.utf8(owner) == self.name:
                yield Field("", self._shape(shape)[1])
        for name, absent in (("lockOffset", _NO_LOCK_WORD), ("finalizeLinkOffset", 0)):
            if self._word(name) not in (absent, parent._word(name)):
                yield Field("", "J" if self._reference_size == WORD else "I")

    def _shape(self, address: int) -> tuple[str, str]:
        return self._vm.name_and_signature(
            address + self._vm.blob.offset("J9ROMFieldShape", "nameAndSignature")
        )
