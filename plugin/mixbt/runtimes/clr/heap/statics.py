"""Static fields (vm/methodtable.h: DynamicStaticsInfo; on .NET 8, vm/appdomain.hpp: DomainLocalModule)."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from mixbt.formats.dotnet import signatures
from mixbt.formats.dotnet.metadata import TYPE_DEF
from mixbt.formats.dotnet.signatures import TypeSignature
from mixbt.languages.statics import not_initialised, only_class
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.model.records import NamedTuple
from mixbt.model.values import NULL, Member, Object, String, Unavailable, Value
from mixbt.process.target import Target
from mixbt.runtimes.clr.heap.loaded_types import LoadedTypes, Scope
from mixbt.runtimes.clr.heap.modules import Modules
from mixbt.runtimes.clr.heap.type_system import Type, TypeSystem
from mixbt.runtimes.clr.heap.values import (
    FIELD_DESC,
    FIELD_OFFSET_BITS,
    FIELD_ROW_MASK,
    Shape,
    Values,
    managed_type,
    read_value,
    source_name,
)
from mixbt.runtimes.clr.layout.discovery import Layout
from mixbt.runtimes.common.caches import per_stop

_IS_STATIC, _IS_THREAD_STATIC, _IS_IN_IMAGE = 1 << 24, 1 << 25, 1 << 26
_AUXILIARY_DATA, _NOT_INITIALISED = 32, 1
# .NET 8
_DOMAIN_LOCAL_MODULE, _REFERENCES, _CLASS_FLAGS, _INITIALISED = 1224, 32, 48, 1
_HAS_DYNAMIC_STATICS = 0x6
_DOMAIN_ASSEMBLY_WORDS = 16


class _Bases(NamedTuple):
    references: int
    """Structs are boxed, and so are here too."""
    primitives: int
    has_run_initialiser: bool


class Statics:
    def __init__(self, target: Target, layout: Layout, types: TypeSystem, values: Values) -> None:
        self._target, self._memory = target, target.memory
        self._types, self._values = types, values
        self._modules = Modules(target.memory, layout)
        self._loaded = LoadedTypes(target, types)

    def statics_of(self, name: str) -> Object:
        # A name in the class library needs no other assembly's file.
        found = self._types_in(self._modules.core_library).get(name) or self.types_by_name().get(name, [])
        owner = only_class(name, found)
        if owner.is_generic:
            raise TargetError(f"{name} is generic, and the statics of generic classes are not read")
        members = list(self._members(owner))
        return Object(managed_type(owner), None, lambda: members)

    @per_stop
    def types_by_name(self) -> dict[str, list[Type]]:
        found: dict[str, list[Type]] = {}
        for module in self._modules:
            with dropping(TargetError):
                for name, types in self._types_in(module).items():
                    found.setdefault(name, []).extend(types)
        return found

    @per_stop
    def _types_in(self, module: int) -> dict[str, list[Type]]:
        metadata = self._types.assemblies.of(module).metadata
        found: dict[str, list[Type]] = {}
        for row, loaded in self._loaded.defined_in(module, metadata.counts[TYPE_DEF]):
            found.setdefault(metadata.type_name(TYPE_DEF, row), []).append(loaded)
        return found

    def _members(self, owner: Type) -> Iterator[Member]:
        """The FieldDescs of statics follow those of instance fields. Constants have none."""
        metadata = owner.assembly.metadata
        fields = list(metadata.static_fields(owner.row))
        constants = {row: metadata.constant(row) for row, _, _ in fields}
        first = len(list(metadata.instance_fields(owner.row)))
        descs = self._types.offsets.field(owner.ee_class, "EEClass", "FieldDescList")
        places = {}
        for index in range(first, first + list(constants.values()).count(None)):
            flags, place = self._memory.unpack(FIELD_DESC, descs + index * FIELD_DESC.size)
            places[flags & FIELD_ROW_MASK] = flags, place
        is_stored = any(not flags & (_IS_THREAD_STATIC | _IS_IN_IMAGE) for flags, _ in places.values())
        bases = self._bases(owner) if is_stored else _Bases(0, 0, True)
        if not bases.has_run_initialiser and metadata.has_method(owner.row, ".cctor"):
            raise not_initialised(owner.name)
        for row, name, blob in fields:
            signature = signatures.parse_field(blob)
            shape = self._values.shape(signature, Scope(owner))
            if (data := constants[row]) is not None:
                yield Member(name, partial(self._constant, signature, shape, data))
                continue
            flags, place = places.get(row & FIELD_ROW_MASK, (0, 0))
            if not flags & _IS_STATIC:
                raise TargetError(f"the fields of {owner.name} do not match its metadata")
            yield Member(source_name(name), partial(self._stored, bases, shape, flags, place))

    def _stored(self, bases: _Bases, shape: Shape, flags: int, place: int) -> Value:
        if flags & _IS_THREAD_STATIC:
            return Unavailable("one for each thread")
        if flags & _IS_IN_IMAGE:
            return Unavailable("kept in the assembly's file")
        element, offset = divmod(place, 1 << FIELD_OFFSET_BITS)
        base = bases.references if element in (signatures.CLASS, signatures.VALUETYPE) else bases.primitives
        if not base:
            return Unavailable("not initialised")
        if element == signatures.VALUETYPE:
            box = self._memory.u64(base + offset)
            if not box:
                return Unavailable("not initialised")
            shape, base, offset = self._values.shape_of(self._types.type_of(box)), box, WORD
        return read_value(self._values.or_scalar(shape, element), self._values.load, base + offset)

    def _constant(self, signature: TypeSignature, shape: Shape, data: bytes) -> Value:
        if not shape.is_reference:
            return shape.read(lambda address, size, is_reference=False: int.from_bytes(data, "little"), 0)
        # A null is four zero bytes.
        if signature.element != signatures.STRING or data == bytes(4):
            return NULL
        (string,) = self._types_in(self._modules.core_library)["System.String"]
        return String(
            managed_type(string),
            0,
            len(data) // 2,
            lambda count: data[: 2 * count].decode("utf-16-le", "replace"),
        )

    def _bases(self, owner: Type) -> _Bases:
        memory = self._memory
        unknown = TargetError(f"the statics of {owner.name} are in a layout that is not known")
        if self._types.major > 8:
            info = memory.u64(owner.handle + _AUXILIARY_DATA) - 3 * WORD
            references, primitives, method_table = memory.words(info, 3)
            if method_table != owner.handle:
                raise unknown
            mask = ~_NOT_INITIALISED
            return _Bases(
                references & mask, primitives & mask, not references & primitives & _NOT_INITIALISED
            )
        block = memory.u64(owner.module + _DOMAIN_LOCAL_MODULE)
        is_dynamic = not owner.component_size and memory.u32(owner.handle) & _HAS_DYNAMIC_STATICS
        if is_dynamic or owner.module not in memory.words(memory.u64(block), _DOMAIN_ASSEMBLY_WORDS):
            raise unknown
        flags = memory.u8(block + _CLASS_FLAGS + owner.row - 1)
        return _Bases(memory.u64(block + _REFERENCES), block, bool(flags & _INITIALISED))
