"""The types of methods, fields and local variables (ECMA-335 II.23.2)."""

from typing import NamedTuple

from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError

# CorElementType, II.23.1.16.
VOID, BOOLEAN, CHAR, I1, U1, I2, U2, I4, U4, I8, U8, R4, R8, STRING, PTR, BYREF = range(0x01, 0x11)
VALUETYPE, CLASS, VAR, ARRAY, GENERICINST, TYPEDBYREF = range(0x11, 0x17)
NATIVE_INT, NATIVE_UINT = 0x18, 0x19
FNPTR, OBJECT, SZARRAY, MVAR, CMOD_REQD, CMOD_OPT = range(0x1B, 0x21)
SENTINEL, PINNED = 0x41, 0x45

REFERENCES = frozenset((STRING, CLASS, ARRAY, OBJECT, SZARRAY))
BUILT_IN_NAMES = {
    VOID: "System.Void",
    BOOLEAN: "System.Boolean",
    CHAR: "System.Char",
    I1: "System.SByte",
    U1: "System.Byte",
    I2: "System.Int16",
    U2: "System.UInt16",
    I4: "System.Int32",
    U4: "System.UInt32",
    I8: "System.Int64",
    U8: "System.UInt64",
    R4: "System.Single",
    R8: "System.Double",
    STRING: "System.String",
    TYPEDBYREF: "System.TypedReference",
    NATIVE_INT: "System.IntPtr",
    NATIVE_UINT: "System.UIntPtr",
    OBJECT: "System.Object",
}

_GENERIC, _HAS_THIS = 0x10, 0x20
_TOKEN_TABLES = (0x02, 0x01, 0x1B, 0x3F)  # TypeDef, TypeRef, TypeSpec, none
_MAX_DEPTH = 64


class TypeSignature(NamedTuple):
    element: int
    """A generic instance is CLASS or VALUETYPE, with arguments."""
    number: int = 0
    """A named type's row, a type variable's index, or an array's rank."""
    table: int = 0
    arguments: tuple["TypeSignature", ...] = ()  # type: ignore[misc, unused-ignore]
    """Those of a generic instance, or the one type that is pointed to or held."""


class MethodSignature(NamedTuple):
    has_this: bool
    parameters: tuple[TypeSignature, ...]
    returns_value: bool


def read_unsigned(reader: ByteReader) -> int:
    first = reader.u8()
    if first < 0x80:
        return first
    if first < 0xC0:
        return (first & 0x3F) << 8 | reader.u8()
    return (first & 0x1F) << 24 | int.from_bytes(reader.take(3), "big")


def read_signed(reader: ByteReader) -> int:
    """The sign is rotated into the lowest bit."""
    start = reader.position
    value = read_unsigned(reader)
    bits = {1: 6, 2: 13, 4: 28}[reader.position - start]
    return (value >> 1) - ((value & 1) << bits)


def parse_method(blob: bytes) -> MethodSignature:
    return _method(ByteReader(blob), 0)


def parse_field(blob: bytes) -> TypeSignature:
    return _type(ByteReader(blob, 1), 0)


def parse_locals(blob: bytes) -> tuple[TypeSignature, ...]:
    return _types(ByteReader(blob, 1), 0)


def _method(reader: ByteReader, depth: int) -> MethodSignature:
    convention = reader.u8()
    if convention & _GENERIC:
        read_unsigned(reader)
    count = read_unsigned(reader)
    result, *parameters = [_type(reader, depth) for _ in range(1 + count)]
    return MethodSignature(bool(convention & _HAS_THIS), tuple(parameters), result != TypeSignature(VOID))


def _types(reader: ByteReader, depth: int) -> tuple[TypeSignature, ...]:
    return tuple([_type(reader, depth) for _ in range(read_unsigned(reader))])


def _type(reader: ByteReader, depth: int) -> TypeSignature:
    if depth > _MAX_DEPTH:
        raise TargetError("a type's signature is nested too deeply")
    element = reader.u8()
    if element in BUILT_IN_NAMES:
        return TypeSignature(element)
    depth += 1
    if element in (CLASS, VALUETYPE):
        token = read_unsigned(reader)
        return TypeSignature(element, token >> 2, _TOKEN_TABLES[token & 3])
    if element in (PTR, BYREF, SZARRAY):
        return TypeSignature(element, 1, 0, (_type(reader, depth),))
    if element in (VAR, MVAR):
        return TypeSignature(element, read_unsigned(reader))
    if element == GENERICINST:
        return _type(reader, depth)._replace(arguments=_types(reader, depth))
    if element == ARRAY:
        held, rank = _type(reader, depth), read_unsigned(reader)
        for _sizes_then_lower_bounds in range(2):
            for _ in range(read_unsigned(reader)):
                read_unsigned(reader)
        return TypeSignature(element, rank, 0, (held,))
    if element == FNPTR:
        _method(reader, depth)
        return TypeSignature(element)
    if element in (CMOD_REQD, CMOD_OPT):
        read_unsigned(reader)
    elif element not in (SENTINEL, PINNED):
        raise TargetError(f"unknown element type {element:#x} in a signature")
    return _type(reader, depth)
