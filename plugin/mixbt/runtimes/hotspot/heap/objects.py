"""Java objects. Every reference is checked before it is followed."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from mixbt.formats.java.names import type_name
from mixbt.languages.java.objects import java_object
from mixbt.languages.java.values import Reading, array_value, stored_member, string_value
from mixbt.languages.statics import not_initialised, only_class
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.values import (
    JAVA,
    NULL,
    ManagedType,
    Member,
    Object,
    String,
    Unavailable,
    Value,
)
from mixbt.process.target import Target
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.fallbacks import or_unavailable
from mixbt.runtimes.hotspot.code.metadata import Metadata
from mixbt.runtimes.hotspot.heap.fields import Field, FieldTables, assumed_of_fields
from mixbt.runtimes.hotspot.heap.moved import MovedError
from mixbt.runtimes.hotspot.layout.threads import Threads

if TYPE_CHECKING:
    from mixbt.runtimes.hotspot.heap.zgc import Zgc

_NARROW = 4
# markWord
_LOCK_MASK = _FORWARDED = 3
# Klass::_layout_helper of an array
_HEADER_SIZE_SHIFT = 16
_MAX_SUPERCLASSES = 1000
_MAX_CLASSES = 2_000_000
_MAX_NAME = 1000
_STRING = "java/lang/String"


class _Layout(NamedTuple):
    reference_size: int
    narrow_base: int
    narrow_shift: int
    klass_offset: int
    klass_size: int
    klass_bits_shift: int
    """Where the class is within the mark word, with compact headers."""
    klass_base: int
    klass_shift: int


class _State(NamedTuple):
    reserved: range
    is_collecting: bool


def _assumed() -> dict[str, int]:
    """What is taken for granted here, by the names that the VM's tables have for it."""
    return {
        **{f"{mark}::lock_mask": _LOCK_MASK for mark in ("markWord", "markOopDesc")},
        **{f"{mark}::marked_value": _FORWARDED for mark in ("markWord", "markOopDesc")},
        **{f"oopDesc::{name}": WORD for name in ("_metadata._klass", "_compressed_klass")},
        "Klass::_lh_header_size_shift": _HEADER_SIZE_SHIFT,
        **assumed_of_fields(),
    }


class Heap:
    """Objects move, so what is read is cached for one stop. Addresses that fail a check raise TargetError."""

    def __init__(self, target: Target, metadata: Metadata, threads: Threads) -> None:
        self._target, self._threads = target, threads
        self._memory, self._metadata, self._structs = target.memory, metadata, metadata.structs
        self._fields = FieldTables(target, metadata)

    @or_unavailable
    def root_value(self, word: int, frame: int | None = None) -> Value:
        """The value of a reference in compiled code, or in the frame that has this stack pointer."""
        return self.value(self.root(word, frame))

    def root(self, word: int, frame: int | None = None) -> int:
        return self._current(self._zgc.root(word, frame) if word and self._zgc else word)

    def handle(self, cell: int) -> int:
        """The object in one of the VM's own full-width cells."""
        word = self._memory.u64(cell)
        return self._current(self._zgc.field(word) if word and self._zgc else word)

    def holds(self, address: int) -> bool:
        """Whether the address is in the range that is reserved for objects."""
        return address in self._state().reserved

    def load(self, cell: int) -> int:
        """The object in a field or an array element."""
        if self._layout.reference_size == WORD:
            return self.handle(cell)
        return self._current(self.widened(self._memory.u32(cell)))

    def widened(self, narrow: int) -> int:
        return narrow and self._layout.narrow_base + (narrow << self._layout.narrow_shift)

    @property
    def reference_size(self) -> int:
        return self._layout.reference_size

    @property
    def narrow_base(self) -> int:
        return self._layout.narrow_base

    def klass(self, address: int) -> int:
        layout = self._layout
        if layout.klass_size == _NARROW:
            bits = self._memory.u32(address + layout.klass_offset)
        else:
            bits = self._memory.u64(address + layout.klass_offset) >> layout.klass_bits_shift
        klass = layout.klass_base + (bits << layout.klass_shift)
        if address % WORD or self._root_class(klass) != self._object_class:
            raise TargetError(f"{address:#x} is not an object")
        return klass

    def well_known(self, name: str) -> int:
        """One of the classes that the VM loads first, by its short name."""
        if self._structs.has(
            "vmClasses", field := f"_klasses[static_cast<int>(vmClassID::{name}_klass_knum)]"
        ):
            return self._structs.static("vmClasses", field)
        return self._structs.static(
            "SystemDictionary", f"_well_known_klasses[SystemDictionary::{name}_klass_knum]"
        )

    def mirrored_class(self, mirror: int) -> int:
        return self._memory.u64(mirror + self._structs.static("java_lang_Class", "_klass_offset"))

    def class_title(self, klass: int) -> str:
        name = self._metadata.external_name(klass)
        return type_name(self._metadata.internal_name(klass)) if name.startswith("[") else name

    def is_instance(self, address: int, internal_name: str) -> bool:
        return internal_name in map(self._metadata.internal_name, self._lineage(self.klass(address)))

    def cell(self, address: int, name: str, *, own: bool = False) -> int:
        """Where an object has the field of this name; with `own`, that of its class and no superclass's."""
        return address + self._field(self.klass(address), name, own=own).offset

    def has_field(self, address: int, name: str) -> bool:
        return name in self._fields.declared(self.klass(address))

    def static_cell(self, klass: int, name: str) -> int:
        return self.mirror(klass) + self._field(klass, name, own=True).offset

    def mirror(self, klass: int) -> int:
        """The java.lang.Class object. JDK 8 has it in the class itself, and later releases in a handle."""
        cell = klass + self._structs.offset("Klass", "_java_mirror")
        return self.handle(cell if self._metadata.is_jdk8 else self._memory.u64(cell))

    def child(self, address: int, name: str, *, own: bool = False) -> int:
        return self.load(self.cell(address, name, own=own))

    def elements(self, array: int) -> Iterator[int]:
        data, length = self._array_bounds(array, self.klass(array))
        return (self.load(data + index * self.reference_size) for index in range(length))

    def text(self, string: int) -> str | None:
        """The text of a string that is a name, cut at a length that no sane one has."""
        value = self.value(string)
        return value.prefix(_MAX_NAME) if isinstance(value, String) else None

    @per_stop
    def value(self, address: int) -> Value:
        if not address:
            return NULL
        klass = self.klass(address)
        name = self._metadata.internal_name(klass)
        if name.startswith("["):
            data, length = self._array_bounds(address, klass)
            return array_value(
                self._memory, address, name, data, length, self.reference_size, self._loaded_value
            )
        if name == _STRING:
            return self._string(address, klass)
        return java_object(
            self.type_of(klass), address, lambda: self._members(address, klass), self._mirrored_name
        )

    @or_unavailable
    def value_at(self, address: int) -> Value:
        """The object at an address that comes from the user, and so may be stale."""
        return self.value(self._current(address))

    def all_classes(self) -> Iterator[int]:
        """Every loaded class: they form a tree under java.lang.Object."""
        child, sibling = (self._structs.reader("Klass", link) for link in ("_subklass", "_next_sibling"))
        pending = [self.well_known("Object")]
        seen: set[int] = set()
        while pending:
            if klass := pending.pop():
                if klass in seen or len(seen) == _MAX_CLASSES:
                    raise TargetError("the VM's tree of classes is damaged")
                seen.add(klass)
                yield klass
                pending += child(klass), sibling(klass)

    @per_stop
    def classes_by_name(self) -> dict[str, list[int]]:
        """The loaded classes, less those of arrays."""
        found: dict[str, list[int]] = {}
        for klass in self.all_classes():
            name = self._metadata.internal_name(klass)
            if not name.startswith("["):
                found.setdefault(name.replace("/", "."), []).append(klass)
        return found

    def is_initialised(self, klass: int) -> bool:
        state = self._structs.read(klass, "InstanceKlass", "_init_state")
        return state == self._structs.constant("InstanceKlass::fully_initialized")

    def statics_of(self, name: str) -> Object:
        """The static fields of the class that Java calls `name`."""
        klass = only_class(name, self.classes_by_name().get(name, ()))
        if not self.is_initialised(klass):
            raise not_initialised(name)

        def members() -> list[Member]:
            mirror = self.mirror(klass)
            return [
                stored_member(
                    self._memory,
                    name,
                    mirror + field.offset,
                    field.descriptor,
                    self._loaded_value,
                    read_as=self._field_reading(klass),
                )
                for name, field in self._fields.declared(klass).items()
                if field.static and not field.injected
            ]

        return Object(self.type_of(klass), None, members)

    def _mirrored_name(self, mirror: int) -> str:
        klass = self.mirrored_class(mirror)
        if klass:
            return self.class_title(klass)
        # A primitive type has no class, but its arrays have.
        arrays = self._memory.u64(mirror + self._structs.static("java_lang_Class", "_array_klass_offset"))
        return self.class_title(arrays).removesuffix("[]") if arrays else "void"

    @per_stop
    def type_of(self, klass: int) -> ManagedType:
        def base() -> ManagedType | None:
            lineage = self._lineage(klass)
            return self.type_of(lineage[1]) if len(lineage) > 1 else None

        return ManagedType(self.class_title(klass), JAVA, base, statics_of=self.statics_of)

    @or_unavailable
    def _loaded_value(self, cell: int) -> Value:
        return self.value(self.load(cell))

    def _members(self, address: int, klass: int) -> list[Member]:
        memory, load = self._memory, self._loaded_value
        return [
            stored_member(memory, field.name, address + field.offset, field.descriptor, load, owner, read_as)
            for owner, read_as, field in self._instance_fields(klass)
        ]

    @per_stop
    def _instance_fields(self, klass: int) -> list[tuple[str, Reading | None, Field]]:
        """Each with the name of the class that declares it and the way to read it, inherited ones first."""
        return [
            (self.type_of(holder).name, self._field_reading(holder), field)
            for holder in reversed(self._lineage(klass))
            for field in self._fields.declared(holder).values()
            if not (field.static or field.injected)
        ]

    def _field_reading(self, klass: int) -> Reading | None:
        if not self._metadata.has_value_classes(klass):
            return None
        from mixbt.languages.java.kotlin import field_reading

        return field_reading(self.class_title(klass))

    def _string(self, address: int, klass: int) -> Value:
        array = self.child(address, "value")
        if not array:
            return Unavailable("under construction")
        data, length = self._array_bounds(array, self.klass(array))
        if "coder" not in self._fields.declared(klass):
            return string_value(self._memory, address, data, length, latin1=False)
        wide = self._memory.u8(self.cell(address, "coder")) & 1
        return string_value(self._memory, address, data, length >> wide, latin1=not wide)

    def _array_bounds(self, address: int, klass: int) -> tuple[int, int]:
        helper = self._structs.read(klass, "Klass", "_layout_helper")
        length = self._memory.i32(address + self._layout.klass_offset + self._layout.klass_size)
        if helper >= 0 or length < 0:
            raise TargetError(f"{address:#x} is not an array")
        return address + (helper >> _HEADER_SIZE_SHIFT & 0xFF), length

    def is_collecting(self) -> bool:
        return self._state().is_collecting

    def _current(self, address: int) -> int:
        """The copy of an object that the program uses now."""
        if not address:
            return 0
        state = self._state()
        if state.is_collecting:
            raise MovedError("a collection is moving objects")
        if not self._zgc and address not in state.reserved:
            raise TargetError(f"{address:#x} is not in the Java heap")
        mark = self._memory.u64(address)
        if mark & _LOCK_MASK != _FORWARDED:
            return address
        if not self._structs.flag("UseShenandoahGC"):
            raise MovedError(f"the object at {address:#x} has been moved")
        return mark & ~_LOCK_MASK or address

    @cached_property
    def _zgc(self) -> Zgc | None:
        if not self._structs.flag("UseZGC"):
            return None
        from mixbt.runtimes.hotspot.heap.zgc import zgc_of

        return zgc_of(self._target, self._structs, self._threads)

    @per_stop
    def _state(self) -> _State:
        structs = self._structs
        heap = structs.static("Universe", "_collectedHeap")
        region = heap + structs.offset("CollectedHeap", "_reserved")
        start, words = (structs.read(region, "MemRegion", name) for name in ("_start", "_word_size"))
        return _State(
            range(start, start + words * WORD),
            bool(structs.read(heap, "CollectedHeap", "_is_stw_gc_active", "_is_gc_active")),
        )

    @cached_property
    def _layout(self) -> _Layout:
        structs = self._structs

        def encoding(holder: str, old_name: str) -> tuple[int, int]:
            if not structs.has(holder, "_base", f"{old_name}._base"):
                holder = "Universe"
            base, shift = (structs.static(holder, part, f"{old_name}.{part}") for part in ("_base", "_shift"))
            return base, shift & 0x3F

        if not self._object_class:
            raise TargetError("the Java heap does not exist yet")
        structs.require(_assumed())
        references = (
            _NARROW if structs.flag("UseCompressedOops") else WORD,
            *encoding("CompressedOops", "_narrow_oop"),
        )
        classes = encoding("CompressedKlassPointers", "_narrow_klass")
        if structs.flag("UseCompactObjectHeaders"):
            return _Layout(*references, 0, WORD, structs.constant("markWord::klass_shift") & 0x3F, *classes)
        # JDK 27 has no option for it, and no room for a full pointer.
        if structs.flag("UseCompressedClassPointers") or not structs.has("oopDesc", "_metadata._klass"):
            return _Layout(*references, WORD, _NARROW, 0, *classes)
        return _Layout(*references, WORD, WORD, 0, 0, 0)

    @cached_property
    def _object_class(self) -> int:
        return self._root_class(self.well_known("String"))

    def _root_class(self, klass: int) -> int:
        """java.lang.Object for every true class, which makes it a good test of one."""
        return self._structs.read(klass, "Klass", "_primary_supers[0]")

    @per_stop
    def _lineage(self, klass: int) -> list[int]:
        """The class, then its superclasses."""
        lineage = [klass]
        while parent := self._structs.read(lineage[-1], "Klass", "_super"):
            if len(lineage) == _MAX_SUPERCLASSES:
                raise TargetError(f"the superclasses of the class at {klass:#x} form a cycle")
            lineage.append(parent)
        return lineage

    @per_stop
    def _field(self, klass: int, name: str, *, own: bool = False) -> Field:
        """A subclass may reuse a name, so the search starts at the root."""
        for holder in (klass,) if own else reversed(self._lineage(klass)):
            if field := self._fields.declared(holder).get(name):
                return field
        raise TargetError(f"{self.class_title(klass)} has no field {name}")
