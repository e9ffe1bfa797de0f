"""From a type in a signature to the MethodTable that the runtime has loaded for it, if any."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from mixbt.formats.dotnet import signatures
from mixbt.formats.dotnet.metadata import TYPE_DEF, TYPE_REF
from mixbt.formats.dotnet.signatures import BUILT_IN_NAMES, TypeSignature
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.process.target import Target
from mixbt.runtimes.clr.heap.type_system import CANON, MAX_TYPE_DEPTH, Type, TypeSystem, bracketed

MAX_INSTANTIATIONS = 200_000
"""Searched in one module."""

_LOOKUP_MAPS = {TYPE_DEF: "Module.TypeDefToMethodTableMap", TYPE_REF: "Module.TypeRefToMethodTableMap"}
_MAX_MAP_BLOCKS = 64
# DacEnumerableHashTable: the length, the next array and the end mark precede the buckets.
_SPECIAL_BUCKETS = 3
_END_MARK = 1
_SUFFIXES = {signatures.PTR: "*", signatures.BYREF: "&", signatures.SZARRAY: "[]"}


class Scope(NamedTuple):
    """What the tokens and type variables of a signature refer to."""

    owner: Type
    method_arguments: tuple[Type, ...] = ()

    def variable(self, signature: TypeSignature) -> Type:
        arguments = self.owner.arguments if signature.element == signatures.VAR else self.method_arguments
        if signature.number >= len(arguments):
            raise TargetError("a signature names a type argument that is not there")
        return arguments[signature.number]

    def spell(self, signature: TypeSignature) -> str:
        element, number, table, arguments = signature
        if element in (signatures.VAR, signatures.MVAR):
            return self.variable(signature).name
        names = [self.spell(argument) for argument in arguments]
        if element in (signatures.CLASS, signatures.VALUETYPE):
            return self.owner.assembly.metadata.type_name(table, number) + bracketed(names)
        if names:
            return names[0] + _SUFFIXES.get(element, f"[{',' * (min(number, 32) - 1)}]")
        return BUILT_IN_NAMES.get(element, "method*")


class LoadedTypes:
    def __init__(self, target: Target, types: TypeSystem) -> None:
        self._types = types
        self._memory = types.memory
        self._offsets = types.offsets
        self._structs: dict[int, dict[int, list[Type]]] = target.stop_cache()

    def named(self, signature: TypeSignature, scope: Scope) -> Type | None:
        """The loaded type that a signature names. For a generic instance, its definition."""
        if signature.table not in _LOOKUP_MAPS:
            return None
        return self._look_up(scope.owner.module, signature.table, signature.number)

    def defined_in(self, module: int, count: int) -> Iterator[tuple[int, Type]]:
        """The row and type of each of a module's `count` definitions that has been loaded."""
        for row in range(1, min(count, MAX_INSTANTIATIONS) + 1):
            if found := self._look_up(module, TYPE_DEF, row):
                yield row, found

    def _look_up(self, module: int, table: int, row: int) -> Type | None:
        memory, offsets = self._memory, self._offsets
        block = module + offsets[_LOOKUP_MAPS[table]]
        flags = memory.u64(block + offsets["ModuleLookupMap.SupportedFlagsMask"])
        for _ in range(_MAX_MAP_BLOCKS):
            count = memory.u32(block + offsets["ModuleLookupMap.Count"])
            if row < count:
                handle = (
                    memory.u64(memory.u64(block + offsets["ModuleLookupMap.TableData"]) + WORD * row) & ~flags
                )
                return self._types.type(handle) if handle else None
            block, row = memory.u64(block + offsets["ModuleLookupMap.Next"]), row - count
            if not block:
                break
        return None

    def struct_instance(self, signature: TypeSignature, scope: Scope) -> Type | None:
        """A generic struct that is laid out as this one. It takes a search, so ask only for its fields."""
        definition = self.named(signature, scope)
        if definition is None:
            return None
        for module in dict.fromkeys(
            [definition.module, scope.owner.module, *self._modules(signature, scope)]
        ):
            for candidate in self._structs_in(module).get(definition.row, ()):
                if self._has_layout(candidate, signature, scope):
                    return candidate
        return None

    def _has_layout(self, candidate: Type, signature: TypeSignature, scope: Scope) -> bool:
        """Whether a type is the one of a signature, but for `__Canon` in the place of references."""
        if signature.element in (signatures.VAR, signatures.MVAR):
            return _stands_for(candidate, scope.variable(signature))
        if candidate.name == scope.spell(signature):
            return True
        if signature.element in signatures.REFERENCES:
            return candidate.name == CANON
        definition = self.named(signature, scope) if signature.arguments else None
        return (
            definition is not None
            and _are_instances_of_one(candidate, definition)
            and all(map(partial(self._has_layout, scope=scope), candidate.arguments, signature.arguments))
        )

    def _modules(self, signature: TypeSignature, scope: Scope) -> Iterator[int]:
        """An instance is kept by the module of its definition or of one of its arguments."""
        for argument in signature.arguments:
            is_variable = argument.element in (signatures.VAR, signatures.MVAR)
            found = scope.variable(argument) if is_variable else self.named(argument, scope)
            if found and found.is_value_type:
                yield found.module
            yield from self._modules(argument, scope)

    def _structs_in(self, module: int) -> dict[int, list[Type]]:
        """A module's generic structs, by the row of their definition."""
        if module not in self._structs:
            by_row = self._structs[module] = {}
            for _, handle in zip(range(MAX_INSTANTIATIONS), self.instantiations(module)):
                found = self._types.type(handle)
                if found.is_value_type:
                    by_row.setdefault(found.row, []).append(found)
        return self._structs[module]

    def instantiations(self, module: int) -> Iterator[int]:
        memory, offsets = self._memory, self._offsets
        table = memory.u64(module + offsets["Module.AvailableTypeParams"])
        buckets = memory.u64(table + offsets["EETypeHashTable.Buckets"])
        for entry in memory.words(
            buckets + WORD * _SPECIAL_BUCKETS, min(memory.u64(buckets), MAX_INSTANTIATIONS)
        ):
            link = entry
            while link and not link & _END_MARK:
                yield memory.u64(link + offsets["EETypeHashTable.VolatileEntryValue"]) & ~1
                link = memory.u64(link + offsets["EETypeHashTable.VolatileEntryNextEntry"])


def _are_instances_of_one(one: Type, other: Type) -> bool:
    return one.is_value_type and one.is_generic and (one.module, one.row) == (other.module, other.row)


def _stands_for(candidate: Type, actual: Type, depth: int = MAX_TYPE_DEPTH) -> bool:
    """Whether one type is another, but for `__Canon` in the place of references."""
    if candidate.name == actual.name:
        return True
    if not actual.is_value_type:
        return candidate.name == CANON
    return (
        depth > 0
        and _are_instances_of_one(candidate, actual)
        and all(map(partial(_stands_for, depth=depth - 1), candidate.arguments, actual.arguments))
    )
