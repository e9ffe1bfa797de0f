"""MethodDescs (vm/method.hpp). What is read of one is held against its metadata, which no layout affects."""

from __future__ import annotations

from typing import NamedTuple

from mixbt.formats.dotnet.metadata import METHOD_DEF, METHOD_PTR, TYPE_DEF, Metadata
from mixbt.formats.dotnet.signatures import read_unsigned
from mixbt.formats.reader import ByteReader
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.log import dropped
from mixbt.process.memory import Memory
from mixbt.runtimes.clr.heap.type_system import (
    MAX_TYPE_ARGUMENTS,
    NAMES,
    Type,
    TypeSystem,
    bracketed,
    check_names,
)
from mixbt.runtimes.clr.layout.assemblies import base_name
from mixbt.runtimes.clr.layout.offsets import Offsets

_CLASSIFICATION_MASK, _ARRAY_METHOD, _INSTANTIATED, _DYNAMIC = 7, 4, 5, 7
_TOKEN_REMAINDER_BITS = 12
_IS_IL_STUB = 0x8000
_METHOD_LIST_COLUMN = 5
_DYNAMIC_KINDS = 0xC000
_IS_GENERIC = 0x10
_MAX_ADDED_METHODS = 1 << 12


class Method(NamedTuple):
    owner: Type
    row: int
    """In the MethodDef table; 0 for a method that the runtime or the program generated."""
    arguments: tuple[Type, ...] = ()
    generated_name: str = ""
    is_il_stub: bool = False

    @property
    def name(self) -> str:
        """As a stack trace spells it, with the generic arguments in brackets."""
        if not self.row:
            return self.generated_name
        assembly = self.owner.assembly
        if not assembly.has_row(METHOD_DEF, self.row):
            return f"{base_name(assembly.name)}!{0x06000000 | self.row:#010x}"
        arguments = bracketed([argument.name for argument in self.arguments])
        return f"{self.owner.name}.{assembly.metadata.method_name(self.row)}{arguments}"

    def il_code(self) -> bytes:
        assembly = self.owner.assembly
        return assembly.image.il_code(assembly.metadata.method_body(self.row))


def method_at(types: TypeSystem, address: int) -> Method:
    """The method of a MethodDesc. TargetError if it fails its check."""
    memory, offsets = types.memory, types.offsets
    with offsets.reading(NAMES):
        method = _read_method(types, address)
    if method.row:
        check_names(offsets, lambda: _fits_metadata(method))
    elif method.owner.is_array:
        check_names(offsets, lambda: bool(method.owner.ee_class))
    else:
        check_names(offsets, lambda: _is_dynamic(offsets, memory, address, method))
    return method


def _read_method(types: TypeSystem, address: int) -> Method:
    memory, offsets = types.memory, types.offsets
    chunk = (
        address - offsets["MethodDescChunk.!"] - WORD * memory.u8(address + offsets["MethodDesc.ChunkIndex"])
    )
    owner = types.type(memory.u64(chunk + offsets["MethodDescChunk.MethodTable"]))
    classification = memory.u16(address + offsets["MethodDesc.Flags"]) & _CLASSIFICATION_MASK
    if classification == _DYNAMIC:
        is_il_stub = bool(memory.u32(address + offsets["StoredSigMethodDesc.ExtendedFlags"]) & _IS_IL_STUB)
        return Method(owner, 0, (), _dynamic_name(types, address, is_il_stub), is_il_stub)
    if classification == _ARRAY_METHOD:
        return Method(owner, 0, (), "array access", True)
    mask = (1 << _TOKEN_REMAINDER_BITS) - 1
    row = (memory.u16(chunk + offsets["MethodDescChunk.FlagsAndTokenRange"]) & mask) << _TOKEN_REMAINDER_BITS
    row |= memory.u16(address + offsets["MethodDesc.Flags3AndTokenRemainder"]) & mask
    if not row:
        raise TargetError(f"{address:#x} is not a MethodDesc")
    if classification != _INSTANTIATED:
        return Method(owner, row)
    count = min(memory.u16(address + offsets["InstantiatedMethodDesc.NumGenericArgs"]), MAX_TYPE_ARGUMENTS)
    handles = (
        memory.words(memory.u64(address + offsets["InstantiatedMethodDesc.PerInstInfo"]), count)
        if count
        else ()
    )
    return Method(owner, row, tuple(map(types.type, handles)))


def _dynamic_name(types: TypeSystem, address: int, is_il_stub: bool) -> str:
    try:
        name = types.memory.terminated(
            types.memory.u64(address + types.offsets["DynamicMethodDesc.MethodName"])
        )
    except TargetError as error:
        # Small dumps leave the name out.
        dropped(error)
        return "IL_STUB" if is_il_stub else "<dynamic method>"
    return name.decode(errors="replace")


def _fits_metadata(method: Method) -> bool:
    owner = method.owner
    if owner.assembly.problem:
        return bool(owner.ee_class)
    metadata = owner.assembly.metadata
    # Reflection.Emit adds methods out of order, and hot reload adds some after the last.
    added = method.row - metadata.counts[METHOD_DEF]
    if metadata.counts[METHOD_PTR] or added > 0:
        return bool(owner.ee_class) and added < _MAX_ADDED_METHODS
    signature = ByteReader(metadata.method_signature(method.row))
    arity = read_unsigned(signature) if signature.u8() & _IS_GENERIC else 0
    return method.row in _methods_of(metadata, owner.row) and _are_types(method.arguments, arity)


def _is_dynamic(offsets: Offsets, memory: Memory, address: int, method: Method) -> bool:
    """Whether the method fits an IL stub or a DynamicMethod.

    It is never both, and the names of stubs say so.
    """
    kinds = memory.u32(address + offsets["StoredSigMethodDesc.ExtendedFlags"]) & _DYNAMIC_KINDS
    if kinds in (0, _DYNAMIC_KINDS):
        return False
    name = memory.terminated(memory.u64(address + offsets["DynamicMethodDesc.MethodName"]))
    text = name.decode(errors="surrogateescape")
    is_name = text.isprintable() and text == method.generated_name
    return is_name and text.startswith("IL_STUB") == method.is_il_stub


def _are_types(types: tuple[Type, ...], count: int) -> bool:
    return len(types) == count and all(each.element_type for each in types)


def _methods_of(metadata: Metadata, type_def: int) -> range:
    end = metadata.counts[METHOD_DEF] + 1
    if type_def < metadata.counts[TYPE_DEF]:
        end = metadata.row(TYPE_DEF, type_def + 1)[_METHOD_LIST_COLUMN]
    return range(metadata.row(TYPE_DEF, type_def)[_METHOD_LIST_COLUMN], end)
