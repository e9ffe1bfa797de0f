"""From bits and addresses to values: numbers, enums, structs, strings, arrays and objects."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterator
from functools import cache, lru_cache, partial
from struct import Struct
from typing import NamedTuple, Protocol

from mixbt.formats.dotnet import signatures
from mixbt.formats.dotnet.signatures import TypeSignature
from mixbt.languages.parts import indexed, misfit
from mixbt.model.arch import WORD
from mixbt.model.errors import NotInCoreError, TargetError
from mixbt.model.log import dropped
from mixbt.model.values import (
    DOTNET,
    EMPTY_NULLABLE,
    NULL,
    Array,
    Character,
    Enum,
    Literal,
    ManagedType,
    Member,
    Object,
    String,
    Summary,
    Unavailable,
    Value,
    View,
    float32,
    float64,
    signed,
    unreadable,
)
from mixbt.process.target import Target
from mixbt.runtimes.clr.heap.loaded_types import LoadedTypes, Scope
from mixbt.runtimes.clr.heap.type_system import Type, TypeSystem
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.fallbacks import on_error, or_unavailable

MAX_STRING_LENGTH = 0x3FFFFFDF  # String.MaxLength

FIELD_DESC = Struct("<8xII")  # vm/field.h: row and flags, offset and type
FIELD_ROW_MASK = 0x1FFFF  # .NET 8 keeps a hash of the name in the higher bits.
FIELD_OFFSET_BITS = 27
_OBJECT_OVERHEAD = 2 * WORD
_GENERATED_FIELD = re.compile(r"<(.+)>(?:k__BackingField|i__Field|P)")
_SPANS = ("System.Span`1[", "System.ReadOnlySpan`1[")
_MAX_SPAN = (1 << 31) - 1
_INLINE_ARRAY, _FLAGS = "System.Runtime.CompilerServices.InlineArrayAttribute", "System.FlagsAttribute"
_NULLABLE = "System.Nullable`1["
_NAMELESS = (signatures.VAR, signatures.MVAR, signatures.FNPTR)


class Load(Hashable, Protocol):
    def __call__(self, address: int, size: int, is_reference: bool = False) -> int:
        """The `size` bytes at an address, as an unsigned number.

        A stale reference raises UnavailableError.
        """


class Shape(NamedTuple):
    """How the values of one type are read."""

    read: Callable[[Load, int], Value]
    """A struct's fields are read later from the same source, which may be registers or memory."""
    size: int | None = WORD
    """None if it is not known."""
    is_reference: bool = False
    """It goes stale once the collector stops updating it."""
    is_struct: bool = False


class Field(NamedTuple):
    name: str
    offset: int
    shape: Shape
    owner: str


def _scalar(size: int, convert: Callable[[int], Value]) -> Shape:
    return Shape(lambda load, address: convert(load(address, size)), size)


def _signed(size: int) -> Shape:
    return Shape(lambda load, address: signed(load(address, size), size), size)


_POINTER = _scalar(WORD, lambda bits: Literal(hex(bits)))
_SCALARS = {
    signatures.BOOLEAN: _scalar(1, bool),
    signatures.CHAR: _scalar(2, Character),
    signatures.I1: _signed(1),
    signatures.U1: _scalar(1, int),
    signatures.I2: _signed(2),
    signatures.U2: _scalar(2, int),
    signatures.I4: _signed(4),
    signatures.U4: _scalar(4, int),
    signatures.I8: _signed(8),
    signatures.U8: _scalar(8, int),
    signatures.R4: _scalar(4, float32),
    signatures.R8: _scalar(8, float64),
    signatures.NATIVE_INT: _POINTER,
    signatures.NATIVE_UINT: _POINTER,
    signatures.PTR: _POINTER,
    signatures.FNPTR: _POINTER,
}
_RECENT_OBJECTS = 64
_TYPE_NOT_FOUND = Unavailable("type not found")
_NOT_AN_OBJECT = Unavailable("not an object")
UNKNOWN = Shape(lambda load, address: _TYPE_NOT_FOUND, None)


class Values:
    def __init__(self, target: Target, types: TypeSystem) -> None:
        memory = self.memory = target.memory
        self._types = types
        self._offsets = types.offsets
        self._loaded = LoadedTypes(target, types)
        self._target = target
        # Whoever reads one field of an object soon reads another.
        self._members = lru_cache(_RECENT_OBJECTS)(self._list_members)
        target.on_resume(self._members.cache_clear)
        self._readers = {1: memory.u8, 2: memory.u16, 4: memory.u32, 8: memory.u64}
        self.reference = Shape(lambda load, address: self.object_at(load(address, WORD, True)), WORD, True)

    def load(self, address: int, size: int, is_reference: bool = False) -> int:
        """The Load for plain memory."""
        return self._readers[size](address)

    def shape(self, signature: TypeSignature, scope: Scope) -> Shape:
        element = signature.element
        if element in _SCALARS:
            return _SCALARS[element]
        if element in signatures.REFERENCES:
            return self.reference
        try:
            if element == signatures.BYREF:
                return self.by_reference(self.shape(signature.arguments[0], scope))
            if element in (signatures.VAR, signatures.MVAR):
                return self.shape_of(scope.variable(signature))
            if signature.arguments:
                return self._generic_struct(signature, scope)
            loaded = self._loaded.named(signature, scope)
            if loaded:
                return self.shape_of(loaded)
            opaque = Object(ManagedType(scope.spell(signature), DOTNET), None)
        except NotInCoreError as error:
            absent = unreadable(error)
            return Shape(lambda load, address: absent, None)
        except TargetError as error:
            dropped(error)
            return UNKNOWN
        return Shape(lambda load, address: opaque, None)

    def by_reference(self, target: Shape) -> Shape:
        def read(load: Load, address: int) -> Value:
            pointer = load(address, WORD, True)
            if not pointer:
                return NULL
            self._types.collector.check_at_rest()
            return target.read(self.load, pointer)

        return Shape(read, WORD, True)

    @per_stop
    @or_unavailable
    def object_at(self, address: int) -> Value:
        """The object, or why there is none to show."""
        if not address:
            return NULL
        return self._read_object(address)

    def field(self, address: int, name: str) -> Value:
        found = (field for field in self._fields_of(self._types.type_of(address)) if field.name == name)
        return next((field.shape.read(self.load, address + WORD + field.offset) for field in found), None)

    def _read_object(self, address: int) -> Value:
        of = self._types.type_of(address)
        if of.is_array:
            return self._array(address, of)
        if of.component_size:
            return self._string(address, of)
        if of.is_value_type and of.element_type in _SCALARS:
            return self.shape_of(of).read(self.load, address + WORD)
        if of.is_value_type:
            return self._struct(of, self.load, address + WORD)._replace(address=address)
        instance = Object(managed_type(of), address, partial(self._members, of, self.load, address + WORD))
        if of.name == "System.RuntimeType":
            return instance._replace(view=partial(self._mirrored, of, address))
        return instance

    def _mirrored(self, of: Type, address: int) -> View | None:
        """The view of a `Type`. A generic parameter has none, since its name is not read."""
        for field in self._fields_of(of):
            if field.name == "m_handle":
                named = self._types.type(self.load(address + WORD + field.offset, WORD))
                is_named = named.is_array or named.element_type not in _NAMELESS
                is_open = any(each.element_type in _NAMELESS for each in named.arguments if not each.is_array)
                return Summary(Literal(f"typeof({named.name})")) if is_named and not is_open else None
        return None

    def _string(self, address: int, of: Type) -> Value:
        length = self.memory.u32(address + self._offsets["String.m_StringLength"])
        first = address + self._offsets["String.m_FirstChar"]
        if length > MAX_STRING_LENGTH:
            return _NOT_AN_OBJECT
        return String(managed_type(of), address, length, partial(self._text, first, length))

    def _array(self, address: int, of: Type) -> Value:
        length = self.memory.u32(address + self._offsets["Array.m_NumComponents"])
        bounds = address + self._offsets["Array.!"]
        first = bounds + WORD * of.rank
        held = of.held
        # The length of each dimension, and then the lower bound of each.
        numbers = self.memory.unpack(Struct(f"<{2 * of.rank}i"), bounds) if of.rank else ()
        dimensions = tuple(range(low, low + count) for count, low in zip(numbers, numbers[of.rank :]))
        return Array(
            managed_type(of),
            address,
            length,
            lambda index: self.shape_of(held).read(self.load, first + index * of.component_size),
            dimensions,
        )

    @per_stop
    def shape_of(self, of: Type) -> Shape:
        scalar = _SCALARS.get(of.element_type)
        if scalar and of.is_value_type and of.parent and of.parent.name == "System.Enum":
            return self._enum(of, scalar)
        if scalar or not of.is_value_type:
            return scalar or self.reference

        def read(load: Load, address: int) -> Value:
            struct = self._struct(of, load, address)
            return _nullable(struct) if of.name.startswith(_NULLABLE) else struct

        return Shape(read, of.base_size - _OBJECT_OVERHEAD, is_struct=True)

    def _struct(self, of: Type, load: Load, address: int) -> Object:
        struct = Object(managed_type(of), None, partial(self._members, of, load, address))
        if of.name.startswith(_SPANS) or self._inline_length(of):
            return struct._replace(view=partial(self._elements, of, load, address))
        return struct

    @per_stop
    @on_error(0)
    def _inline_length(self, of: Type) -> int:
        """The number of elements of an inline array; 0 for any other struct."""
        return int.from_bytes((of.assembly.metadata.attribute(of.row, _INLINE_ARRAY) or b"")[:4], "little")

    def _elements(self, of: Type, load: Load, address: int) -> View:
        """The view of a span or an inline array."""
        if count := self._inline_length(of):
            fields = self._fields_of(of)
            if len(fields) != 1:
                raise misfit()
            element, stride = fields[0].shape, of.value_size // count
            return indexed(count, lambda index: read_value(element, load, address + index * stride))
        offsets = {field.name: address + field.offset for field in self._fields_of(of)}
        if offsets.keys() != {"_reference", "_length"} or not of.arguments:
            raise misfit()
        self._types.collector.check_at_rest()
        first, count = load(offsets["_reference"], WORD, True), load(offsets["_length"], 4)
        held = of.arguments[0]
        element, stride = self.shape_of(held), held.value_size if held.is_value_type else WORD
        if count > _MAX_SPAN or (count and not first):
            raise misfit()
        if held.name == "System.Char":
            text = String(
                ManagedType("System.String", DOTNET), first, count, partial(self._text, first, count)
            )
            return Summary(text, is_bare=False)
        return indexed(count, lambda index: read_value(element, self.load, first + index * stride))

    def _text(self, first: int, length: int, count: int) -> str:
        return (
            self.memory.read(first, 2 * min(count, length)).decode("utf-16-le", "replace") if length else ""
        )

    def _generic_struct(self, signature: TypeSignature, scope: Scope) -> Shape:
        name = scope.spell(signature)
        definition = self._loaded.named(signature, scope)
        instance = cache(partial(self._loaded.struct_instance, signature, scope))

        def base() -> ManagedType | None:
            found = instance()
            return None if found is None else managed_type(found).base

        def elements(load: Load, address: int) -> View | None:
            found = instance()
            return None if found is None else self._elements(found, load, address)

        def members(load: Load, address: int) -> list[Member]:
            found = instance()
            if found is None:
                return [Member("<fields>", lambda: _TYPE_NOT_FOUND)]
            return self._members(found, load, address)

        def read(load: Load, address: int) -> Value:
            if name.startswith(_NULLABLE) and signature.arguments[0].element in _SCALARS:
                held = _SCALARS[signature.arguments[0].element]
                return held.read(load, address + (held.size or 0)) if load(address, 1) else EMPTY_NULLABLE
            kind = ManagedType(name, DOTNET, base, is_struct=True)
            struct = Object(kind, None, partial(members, load, address))
            if name.startswith(_SPANS) or (definition and self._inline_length(definition)):
                return struct._replace(view=partial(elements, load, address))
            return struct

        return Shape(read, None, is_struct=True)

    def _enum(self, of: Type, underlying: Shape) -> Shape:
        size = underlying.size or WORD
        names = cache(lambda: {value: name for name, value in of.assembly.metadata.constants(of.row)})

        def read(load: Load, address: int) -> Value:
            bits = load(address, size)
            name = names().get(bits)
            if name is None and of.assembly.metadata.attribute(of.row, _FLAGS) is not None:
                name = _flag_names(bits, names())
            number = underlying.read(load, address)
            if not name:
                return number
            return Enum(name, Object(managed_type(of), None, lambda: [Member("value__", lambda: number)]))

        return Shape(read, size)

    def _list_members(self, of: Type, load: Load, address: int) -> list[Member]:
        return [
            Member(name, partial(read_value, shape, load, address + offset), owner)
            for name, offset, shape, owner in self._fields_of(of)
        ]

    @per_stop
    def _fields_of(self, of: Type) -> list[Field]:
        """A type's instance fields, inherited ones first.

        Offsets are from the start of the data, after an object's first word.
        """
        owners = reversed(list(of.ancestry()))
        return [field for owner in owners for field in self._own_fields(owner)]

    def _own_fields(self, owner: Type) -> Iterator[Field]:
        """The FieldDescs of instance fields come first, in the order of the metadata."""
        descs = self.memory.u64(owner.ee_class + self._offsets["EEClass.FieldDescList"])
        for index, (row, name, blob) in enumerate(owner.assembly.metadata.instance_fields(owner.row)):
            token, place = self.memory.unpack(FIELD_DESC, descs + index * FIELD_DESC.size)
            if (token ^ row) & FIELD_ROW_MASK:
                raise TargetError(f"the fields of {owner.name} do not match its metadata")
            shape = self.shape(signatures.parse_field(blob), Scope(owner))
            element, offset = divmod(place, 1 << FIELD_OFFSET_BITS)
            if name == "_reference" and owner.name.startswith(_SPANS):
                # In an empty span it points at something else.
                shape = _POINTER
            yield Field(source_name(name), offset, self.or_scalar(shape, element), owner.name)

    @staticmethod
    def or_scalar(shape: Shape, element: int) -> Shape:
        """The shape, or if that is not known, the one of the element type that a FieldDesc has."""
        return _SCALARS.get(element, shape) if shape.size is None else shape


def source_name(field: str) -> str:
    """The name of a field, or of the property or primary constructor's parameter that it stands for."""
    generated = _GENERATED_FIELD.fullmatch(field)
    return generated[1] if generated else field


@or_unavailable
def read_value(shape: Shape, load: Load, address: int) -> Value:
    return shape.read(load, address)


def managed_type(of: Type) -> ManagedType:
    return ManagedType(
        of.name,
        DOTNET,
        lambda: managed_type(of.parent) if of.parent else None,
        of.is_value_type,
        of.statics_of,
    )


def _flag_names(bits: int, names: dict[int, str]) -> str | None:
    """The members that make up a value, as `Enum.ToString` picks them. None if some bit has no name."""
    picked = []
    for value in sorted(filter(None, names), reverse=True):
        if bits & value == value:
            picked.append(names[value])
            bits -= value
    return None if bits else " | ".join(reversed(picked))


def _nullable(struct: Object) -> Value:
    """What it holds. Around a struct it stays, so that `.Value` cannot be taken for a field of that."""
    fields = struct.fields()
    if len(fields) != 2:
        return _TYPE_NOT_FOUND
    (_, has_value), (_, held) = fields
    if not isinstance(has_value, bool):
        return has_value
    if not has_value:
        return EMPTY_NULLABLE
    return struct if isinstance(held, Object) else held
