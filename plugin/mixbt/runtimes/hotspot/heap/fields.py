"""The fields that a Java class declares, read from the VM's table of them."""

from __future__ import annotations

from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from mixbt.formats.hotspot.streams import FIELD_CONSTANTS, FieldInfo, field_infos
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.process.target import Target
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.hotspot.code.metadata import ACC_STATIC, Metadata

# InstanceKlass::_fields, before JDK 21
_OLD_FIELD = Struct("<6H")
_OLD_FIELD_TAG_BITS, _OLD_FIELD_INJECTED, _OLD_FIELD_GENERIC = 2, 0x400, 0x800
_MAX_FIELD_TABLE = 1 << 20


class Field(NamedTuple):
    name: str
    descriptor: str
    offset: int
    static: bool
    injected: bool


def assumed_of_fields() -> dict[str, int]:
    """What is taken for granted of field tables, by the names that the VM's tables have for it."""
    old_field = (
        "access_flags",
        "name_index",
        "signature_index",
        "initval_index",
        "low_packed",
        "high_packed",
    )
    return {
        **{f"FieldInfo::{name}_offset": index for index, name in enumerate(old_field)},
        "FieldInfo::field_slots": _OLD_FIELD.size // 2,
        "FIELDINFO_TAG_SIZE": _OLD_FIELD_TAG_BITS,
        "JVM_ACC_FIELD_INTERNAL": _OLD_FIELD_INJECTED,
        "JVM_ACC_FIELD_HAS_GENERIC_SIGNATURE": _OLD_FIELD_GENERIC,
        **FIELD_CONSTANTS,
    }


class FieldTables:
    """Reads both forms of the table: an array before JDK 21, and a compressed stream since."""

    def __init__(self, target: Target, metadata: Metadata) -> None:
        self._target = target
        self._memory, self._metadata, self._structs = target.memory, metadata, metadata.structs

    @per_stop
    def declared(self, klass: int) -> dict[str, Field]:
        pool = self._structs.read(klass, "InstanceKlass", "_constants")
        fields = (self._named_field(pool, info) for info in self._field_infos(klass))
        return {field.name: field for field in fields}

    def _named_field(self, pool: int, info: FieldInfo) -> Field:
        def symbol(index: int) -> str:
            if not info.injected:
                return self._metadata.pool_symbol(pool, index)
            holder = (
                ("Symbol", "_vm_symbols[0]")
                if self._structs.has("Symbol", "_vm_symbols[0]")
                else ("vmSymbols", "_symbols[0]")
            )
            return self._metadata.symbol(self._memory.u64(self._structs.address(*holder) + WORD * index))

        static = bool(info.access_flags & ACC_STATIC)
        return Field(
            symbol(info.name_index), symbol(info.descriptor_index), info.offset, static, info.injected
        )

    def _field_infos(self, klass: int) -> Iterator[FieldInfo]:
        structs = self._structs
        is_stream = structs.has("InstanceKlass", "_fieldinfo_stream")
        array = structs.read(klass, "InstanceKlass", "_fieldinfo_stream", "_fields")
        size = self._memory.u32(array) * (1 if is_stream else 2)
        if size > _MAX_FIELD_TABLE:
            raise TargetError(f"the class at {klass:#x} is damaged")
        data = self._memory.read(array + structs.offset("Array<u1>", "_data"), size)
        if is_stream:
            yield from field_infos(self._metadata.stream(data))
            return
        start = 0
        while start + _OLD_FIELD.size <= size:
            flags, name, descriptor, _, low, high = _OLD_FIELD.unpack_from(data, start)
            yield FieldInfo(
                name,
                descriptor,
                (high << 16 | low) >> _OLD_FIELD_TAG_BITS,
                flags,
                bool(flags & _OLD_FIELD_INJECTED),
            )
            # Generic signatures follow all the fields, one index each.
            start, size = start + _OLD_FIELD.size, size - (2 if flags & _OLD_FIELD_GENERIC else 0)
