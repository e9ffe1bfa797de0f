"""Holds what was read of a method or a generic type against its metadata, which has no part in any layout."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from mixbt.formats.dotnet.metadata import GENERIC_PARAM, METHOD_DEF, METHOD_PTR, TYPE_DEF, Metadata
from mixbt.formats.dotnet.signatures import read_unsigned
from mixbt.formats.reader import ByteReader
from mixbt.model.errors import UnreadableMemoryError
from mixbt.model.log import dropping
from mixbt.process.memory import Memory
from mixbt.runtimes.clr.layout.offsets import Offsets

if TYPE_CHECKING:
    from mixbt.runtimes.clr.heap.type_system import Method, Type

_SUBJECT = "the names of some .NET methods and types"
_METHOD_LIST_COLUMN, _OWNER_COLUMN = 5, 2
_DYNAMIC_KINDS = 0xC000
_IS_GENERIC = 0x10
_MAX_ADDED_METHODS = 1 << 12


def checked_method(offsets: Offsets, memory: Memory, address: int, read: Callable[[int], Method]) -> Method:
    """What `read` makes of the MethodDesc at `address`."""
    with offsets.reading(_SUBJECT):
        method = read(address)
    if method.row:
        _check(offsets, lambda: _fits_metadata(method))
    elif method.owner.is_array:
        _check(offsets, lambda: bool(method.owner.ee_class))
    else:
        _check(offsets, lambda: _is_dynamic(offsets, memory, address, method))
    return method


def check_instance(offsets: Offsets, of: Type, dictionaries: int, arguments: int) -> None:
    """Checks what was read of a generic instance.

    A type has a dictionary for itself and for each generic ancestor.
    """

    def holds() -> bool:
        if dictionaries != sum(ancestor.is_generic for ancestor in of.ancestry()):
            return False
        if of.assembly.problem or of.row > of.assembly.metadata.counts[TYPE_DEF]:
            return arguments > 0
        parameters = of.assembly.metadata.rows_with(GENERIC_PARAM, _OWNER_COLUMN, of.row << 1)
        return arguments == len(list(parameters))

    _check(offsets, holds)


def check_element(offsets: Offsets, element: Callable[[], Type]) -> None:
    """Checks the type of an array's elements."""
    _check(offsets, lambda: _are_types((element(),), 1))


def _check(offsets: Offsets, holds: Callable[[], bool]) -> None:
    # A small dump has only what leads to a name.
    with dropping(UnreadableMemoryError):
        offsets.require(_SUBJECT, holds)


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
