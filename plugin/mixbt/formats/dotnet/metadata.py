"""The tables and heaps of ECMA-335 metadata (II.22, II.24), and of portable PDBs. Rows are read on demand."""

from __future__ import annotations

from collections.abc import Iterator
from struct import Struct
from typing import Union

from mixbt.formats.dotnet.access import Read, read_record, read_u32
from mixbt.formats.dotnet.signatures import read_unsigned
from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError

MAX_NAME = 16384
MAX_BLOB = 16 << 20
MAX_LIST = 65536
"""Of a type's fields, a method's parameters or a scope's variables."""

# fmt: off
(
    MODULE, TYPE_REF, TYPE_DEF, FIELD_PTR, FIELD, METHOD_PTR, METHOD_DEF, PARAM_PTR, PARAM, INTERFACE_IMPL,
    MEMBER_REF, CONSTANT, CUSTOM_ATTRIBUTE, FIELD_MARSHAL, DECL_SECURITY, CLASS_LAYOUT, FIELD_LAYOUT,
    STAND_ALONE_SIG, EVENT_MAP, EVENT_PTR, EVENT, PROPERTY_MAP, PROPERTY_PTR, PROPERTY, METHOD_SEMANTICS,
    METHOD_IMPL, MODULE_REF, TYPE_SPEC, IMPL_MAP, FIELD_RVA, ENC_LOG, ENC_MAP, ASSEMBLY, ASSEMBLY_PROCESSOR,
    ASSEMBLY_OS, ASSEMBLY_REF, ASSEMBLY_REF_PROCESSOR, ASSEMBLY_REF_OS, FILE, EXPORTED_TYPE,
    MANIFEST_RESOURCE, NESTED_CLASS, GENERIC_PARAM, METHOD_SPEC, GENERIC_PARAM_CONSTRAINT,
) = range(0x2D)
DOCUMENT, METHOD_DEBUG_INFORMATION, LOCAL_SCOPE, LOCAL_VARIABLE, LOCAL_CONSTANT = range(0x30, 0x35)
IMPORT_SCOPE, STATE_MACHINE_METHOD, CUSTOM_DEBUG_INFORMATION = range(0x35, 0x38)
_UNUSED = 0x3F

# A column is a struct code, a heap, a table, or the tables among which a coded index chooses.
_Column = Union[str, int, tuple[int, ...]]
_STRING, _GUID, _BLOB = "#Strings", "#GUID", "#Blob"
_TYPE_DEF_OR_REF = (TYPE_DEF, TYPE_REF, TYPE_SPEC)
_HAS_CONSTANT = (FIELD, PARAM, PROPERTY)
_RESOLUTION_SCOPE = (MODULE, MODULE_REF, ASSEMBLY_REF, TYPE_REF)
_METHOD_DEF_OR_REF = (METHOD_DEF, MEMBER_REF)
_IMPLEMENTATION = (FILE, ASSEMBLY_REF, EXPORTED_TYPE)
_HAS_CUSTOM_ATTRIBUTE = (
    METHOD_DEF, FIELD, TYPE_REF, TYPE_DEF, PARAM, INTERFACE_IMPL, MEMBER_REF, MODULE, DECL_SECURITY, PROPERTY,
    EVENT, STAND_ALONE_SIG, MODULE_REF, TYPE_SPEC, ASSEMBLY, ASSEMBLY_REF, FILE, EXPORTED_TYPE,
    MANIFEST_RESOURCE, GENERIC_PARAM, GENERIC_PARAM_CONSTRAINT, METHOD_SPEC,
)
_HAS_CUSTOM_DEBUG_INFORMATION = (
    *_HAS_CUSTOM_ATTRIBUTE, DOCUMENT, LOCAL_SCOPE, LOCAL_VARIABLE, LOCAL_CONSTANT, IMPORT_SCOPE,
)
# fmt: on
_COLUMNS: dict[int, tuple[_Column, ...]] = {
    MODULE: ("H", _STRING, _GUID, _GUID, _GUID),
    TYPE_REF: (_RESOLUTION_SCOPE, _STRING, _STRING),
    TYPE_DEF: ("I", _STRING, _STRING, _TYPE_DEF_OR_REF, FIELD, METHOD_DEF),
    FIELD_PTR: (FIELD,),
    FIELD: ("H", _STRING, _BLOB),
    METHOD_PTR: (METHOD_DEF,),
    METHOD_DEF: ("I", "H", "H", _STRING, _BLOB, PARAM),
    PARAM_PTR: (PARAM,),
    PARAM: ("H", "H", _STRING),
    INTERFACE_IMPL: (TYPE_DEF, _TYPE_DEF_OR_REF),
    MEMBER_REF: ((TYPE_DEF, TYPE_REF, MODULE_REF, METHOD_DEF, TYPE_SPEC), _STRING, _BLOB),
    CONSTANT: ("H", _HAS_CONSTANT, _BLOB),
    CUSTOM_ATTRIBUTE: (_HAS_CUSTOM_ATTRIBUTE, (_UNUSED, _UNUSED, METHOD_DEF, MEMBER_REF, _UNUSED), _BLOB),
    FIELD_MARSHAL: ((FIELD, PARAM), _BLOB),
    DECL_SECURITY: ("H", (TYPE_DEF, METHOD_DEF, ASSEMBLY), _BLOB),
    CLASS_LAYOUT: ("H", "I", TYPE_DEF),
    FIELD_LAYOUT: ("I", FIELD),
    STAND_ALONE_SIG: (_BLOB,),
    EVENT_MAP: (TYPE_DEF, EVENT),
    EVENT_PTR: (EVENT,),
    EVENT: ("H", _STRING, _TYPE_DEF_OR_REF),
    PROPERTY_MAP: (TYPE_DEF, PROPERTY),
    PROPERTY_PTR: (PROPERTY,),
    PROPERTY: ("H", _STRING, _BLOB),
    METHOD_SEMANTICS: ("H", METHOD_DEF, (EVENT, PROPERTY)),
    METHOD_IMPL: (TYPE_DEF, _METHOD_DEF_OR_REF, _METHOD_DEF_OR_REF),
    MODULE_REF: (_STRING,),
    TYPE_SPEC: (_BLOB,),
    IMPL_MAP: ("H", (FIELD, METHOD_DEF), _STRING, MODULE_REF),
    FIELD_RVA: ("I", FIELD),
    ENC_LOG: ("I", "I"),
    ENC_MAP: ("I",),
    ASSEMBLY: ("I", "4H", "I", _BLOB, _STRING, _STRING),
    ASSEMBLY_PROCESSOR: ("I",),
    ASSEMBLY_OS: ("3I",),
    ASSEMBLY_REF: ("4H", "I", _BLOB, _STRING, _STRING, _BLOB),
    ASSEMBLY_REF_PROCESSOR: ("I", ASSEMBLY_REF),
    ASSEMBLY_REF_OS: ("3I", ASSEMBLY_REF),
    FILE: ("I", _STRING, _BLOB),
    EXPORTED_TYPE: ("I", "I", _STRING, _STRING, _IMPLEMENTATION),
    MANIFEST_RESOURCE: ("I", "I", _STRING, _IMPLEMENTATION),
    NESTED_CLASS: (TYPE_DEF, TYPE_DEF),
    GENERIC_PARAM: ("H", "H", (TYPE_DEF, METHOD_DEF), _STRING),
    DOCUMENT: (_BLOB, _GUID, _BLOB, _GUID),
    METHOD_DEBUG_INFORMATION: (DOCUMENT, _BLOB),
    LOCAL_SCOPE: (METHOD_DEF, IMPORT_SCOPE, LOCAL_VARIABLE, LOCAL_CONSTANT, "I", "I"),
    LOCAL_VARIABLE: ("H", "H", _STRING),
    LOCAL_CONSTANT: (_STRING, _BLOB),
    IMPORT_SCOPE: (IMPORT_SCOPE, _BLOB),
    STATE_MACHINE_METHOD: (METHOD_DEF, METHOD_DEF),
    CUSTOM_DEBUG_INFORMATION: (_HAS_CUSTOM_DEBUG_INFORMATION, _GUID, _BLOB),
}
_INDIRECT = {FIELD: FIELD_PTR, PARAM: PARAM_PTR}

_ROOT = Struct("<I8xI")  # signature, length of the version string
_SIGNATURE = 0x424A5342
_STREAM = Struct("<II")
_MAX_STREAMS = 16
_MAX_STREAM_NAME = 32
_TABLES_HEADER = Struct("<6xBxQQ")  # heap sizes, tables present, tables sorted
_WIDE_HEAPS = {_STRING: 1, _GUID: 2, _BLOB: 4}
_EXTRA_DATA = 0x40
_TABLE_COUNT = 64
_GUID_SIZE = 16
_PDB_ID_SIZE = 20
_PDB_TABLES = Struct("<24xQ")
_MAX_NESTING = 64
_STATIC_FIELD = 0x10
_ATTRIBUTE_PROLOGUE = 2
_ATTRIBUTE_PARENT_BITS, _BY_MEMBER_REF, _OF_TYPE_REF = 5, 3, 1
_FIRST_NAME_READ = 64


class Metadata:
    def __init__(self, read: Read, root: int = 0) -> None:
        self._read = read
        self.streams = dict(_streams(read, root))
        """Position and size by name."""
        self.extent = range(root, max((start + size for start, size in self.streams.values()), default=root))
        start, _ = self.streams.get("#~") or self._stream("#-")
        heap_sizes, present, self._sorted = read_record(read, _TABLES_HEADER, start)
        self.counts = [0] * _TABLE_COUNT
        position = self._read_counts(present, start + _TABLES_HEADER.size)
        if heap_sizes & _EXTRA_DATA:
            position += 4
        self.pdb_identifier: bytes | None = None
        if "#Pdb" in self.streams:
            # The widths of a PDB's indexes depend on the tables of its assembly too.
            pdb, _ = self.streams["#Pdb"]
            self.pdb_identifier = read(pdb, _PDB_ID_SIZE)
            self._read_counts(read_record(read, _PDB_TABLES, pdb)[0], pdb + _PDB_TABLES.size)
        self._tables: dict[int, tuple[int, Struct]] = {}
        for table, columns in _COLUMNS.items():
            if present >> table & 1:
                layout = Struct("<" + "".join([self._code(column, heap_sizes) for column in columns]))
                self._tables[table] = position, layout
                position += layout.size * self.counts[table]
        self._type_names: dict[tuple[int, int], str] = {}

    def row(self, table: int, number: int) -> tuple[int, ...]:
        """Rows are numbered from 1."""
        if not 0 < number <= self.counts[table] or table not in self._tables:
            raise TargetError(f"metadata table {table:#x} has no row {number}")
        start, layout = self._tables[table]
        return layout.unpack(self._read(start + (number - 1) * layout.size, layout.size))

    def string(self, index: int) -> str:
        start, size = self._stream(_STRING)
        for wanted in (_FIRST_NAME_READ, 16 * _FIRST_NAME_READ, MAX_NAME):
            text, zero, _ = self._read(start + index, min(wanted, size - index)).partition(b"\0")
            if zero:
                return text.decode(errors="replace")
        raise TargetError(f"the metadata string at {index:#x} has no end")

    def blob(self, index: int) -> bytes:
        start, size = self._stream(_BLOB)
        prefix = ByteReader(self._read(start + index, min(4, size - index)))
        length = read_unsigned(prefix)
        if length > min(MAX_BLOB, size - index - prefix.position):
            raise TargetError(f"the metadata blob at {index:#x} is too long")
        return self._read(start + index + prefix.position, length)

    def guid(self, index: int) -> bytes:
        """One of the GUIDs, which are numbered from 1."""
        start, size = self._stream(_GUID)
        if not 0 < index <= size // _GUID_SIZE:
            raise TargetError(f"the metadata has no GUID {index}")
        return self._read(start + (index - 1) * _GUID_SIZE, _GUID_SIZE)

    def rows_with(self, table: int, column: int, key: int) -> Iterator[int]:
        """The numbers of the rows that have `key` in the column by which the table is sorted."""
        low, high = 1, self.counts[table] + 1
        if not self._sorted >> table & 1:
            yield from (row for row in range(1, min(high, MAX_LIST)) if self.row(table, row)[column] == key)
            return
        while low < high:
            middle = (low + high) // 2
            if self.row(table, middle)[column] < key:
                low = middle + 1
            else:
                high = middle
        for number in range(low, min(self.counts[table] + 1, low + MAX_LIST)):
            if self.row(table, number)[column] != key:
                return
            yield number

    def members(self, table: int, number: int, column: int, member_table: int) -> list[int]:
        """The rows of a list that runs up to where the next row's begins."""
        pointers = _INDIRECT.get(member_table, _UNUSED)
        first = self.row(table, number)[column]
        end = (self.counts[pointers] or self.counts[member_table]) + 1
        if number < self.counts[table]:
            end = min(end, self.row(table, number + 1)[column])
        rows = range(first, min(end, first + MAX_LIST))
        return [self.row(pointers, row)[0] for row in rows] if self.counts[pointers] else list(rows)

    def mvid_extent(self) -> range:
        """Where the module's version ID is."""
        start = self._stream(_GUID)[0] + (self.row(MODULE, 1)[2] - 1) * _GUID_SIZE
        return range(start, start + _GUID_SIZE)

    def module_name(self) -> str:
        return self.string(self.row(MODULE, 1)[1])

    def type_name(self, table: int, number: int) -> str:
        """The name of a TypeDef or TypeRef, with a dot before a nested type's name, as in a stack trace."""
        if (table, number) not in self._type_names:
            self._type_names[table, number] = ".".join(reversed(list(self._name_parts(table, number))))
        return self._type_names[table, number]

    def field_name(self, token: int) -> str:
        """The token may be a Field's or a MemberRef's, which have their names in the same column."""
        return self.string(self.row(FIELD if token >> 24 == FIELD else MEMBER_REF, token & 0xFFFFFF)[1])

    def method_name(self, method: int) -> str:
        return self.string(self.row(METHOD_DEF, method)[3])

    def method_signature(self, method: int) -> bytes:
        return self.blob(self.row(METHOD_DEF, method)[4])

    def callee_signature(self, token: int) -> bytes | None:
        """The signature of the method that a call names. None for an instance of a generic method."""
        table, number = token >> 24, token & 0xFFFFFF
        if table == METHOD_DEF:
            return self.method_signature(number)
        return self.blob(self.row(MEMBER_REF, number)[2]) if table == MEMBER_REF else None

    def method_body(self, method: int) -> int:
        """An address in the image; 0 for a method with no IL."""
        return self.row(METHOD_DEF, method)[0]

    def parameter_names(self, method: int) -> dict[int, str]:
        """The names of a method's parameters by position, from 1."""
        rows = (self.row(PARAM, number) for number in self.members(METHOD_DEF, method, 5, PARAM))
        return {position: self.string(name) for _, position, name in rows}

    def locals_signature(self, token: int) -> bytes:
        return self.blob(self.row(STAND_ALONE_SIG, token & 0xFFFFFF)[0])

    def instance_fields(self, type_def: int) -> Iterator[tuple[int, str, bytes]]:
        """Row, name and signature."""
        for number in self.members(TYPE_DEF, type_def, 4, FIELD):
            flags, name, signature = self.row(FIELD, number)
            if not flags & _STATIC_FIELD:
                yield number, self.string(name), self.blob(signature)

    def static_fields(self, type_def: int) -> Iterator[tuple[int, str, bytes]]:
        """Row, name and signature. Constants are among them."""
        for number in self.members(TYPE_DEF, type_def, 4, FIELD):
            flags, name, signature = self.row(FIELD, number)
            if flags & _STATIC_FIELD:
                yield number, self.string(name), self.blob(signature)

    def constant(self, field: int) -> bytes | None:
        """The bytes of a field's value, if it is a constant."""
        row = next(self.rows_with(CONSTANT, 1, field << 2 | _HAS_CONSTANT.index(FIELD)), None)
        return None if row is None else self.blob(self.row(CONSTANT, row)[2])

    def has_method(self, type_def: int, name: str) -> bool:
        return name in map(self.method_name, self.members(TYPE_DEF, type_def, 5, METHOD_DEF))

    def attribute(self, type_def: int, name: str) -> bytes | None:
        """The arguments of a type's attribute of this full name. None if it has no such attribute."""
        parent = type_def << _ATTRIBUTE_PARENT_BITS | _HAS_CUSTOM_ATTRIBUTE.index(TYPE_DEF)
        for number in self.rows_with(CUSTOM_ATTRIBUTE, 0, parent):
            _, constructor, arguments = self.row(CUSTOM_ATTRIBUTE, number)
            if self._class_constructed_by(constructor) == name:
                return self.blob(arguments)[_ATTRIBUTE_PROLOGUE:]
        return None

    def _class_constructed_by(self, constructor: int) -> str | None:
        row, tag = divmod(constructor, 8)
        if tag != _BY_MEMBER_REF:
            return self.type_name(TYPE_DEF, self._owner_of(row))
        owner, tag = divmod(self.row(MEMBER_REF, row)[0], 8)
        return self.type_name(TYPE_REF, owner) if tag == _OF_TYPE_REF else None

    def _owner_of(self, method: int) -> int:
        """The last type whose list of methods starts no later than this one."""
        low, high = 1, self.counts[TYPE_DEF]
        while low < high:
            middle = (low + high + 1) // 2
            if self.row(TYPE_DEF, middle)[5] <= method:
                low = middle
            else:
                high = middle - 1
        return low

    def constants(self, type_def: int) -> Iterator[tuple[str, int]]:
        """The members of an enum, with their values as unsigned numbers."""
        for number in self.members(TYPE_DEF, type_def, 4, FIELD):
            if (value := self.constant(number)) is not None:
                yield self.string(self.row(FIELD, number)[1]), int.from_bytes(value, "little")

    def _name_parts(self, table: int, number: int) -> Iterator[str]:
        """The parts of a type's name, innermost first."""
        if table not in (TYPE_DEF, TYPE_REF):
            raise TargetError(f"rows of metadata table {table:#x} are not named types")
        for _ in range(_MAX_NESTING):
            scope, name, namespace = self.row(table, number)[:3]
            yield self.string(name)
            if namespace and (prefix := self.string(namespace)):
                yield prefix
                return
            if table == TYPE_REF:
                number = scope >> 2 if _RESOLUTION_SCOPE[scope & 3] == TYPE_REF else 0
            else:
                nesting = next(self.rows_with(NESTED_CLASS, 0, number), None)
                number = self.row(NESTED_CLASS, nesting)[1] if nesting else 0
            if not number:
                return
        raise TargetError("the metadata nests a type in itself")

    def _stream(self, name: str) -> tuple[int, int]:
        if name not in self.streams:
            raise TargetError(f"the metadata has no {name} stream")
        return self.streams[name]

    def _read_counts(self, present: int, position: int) -> int:
        tables = [table for table in range(_UNUSED) if present >> table & 1]
        layout = Struct(f"<{len(tables)}I")
        for table, count in zip(tables, read_record(self._read, layout, position)):
            self.counts[table] = count
        return position + layout.size

    def _code(self, column: _Column, heap_sizes: int) -> str:
        if isinstance(column, str):
            if column not in _WIDE_HEAPS:
                return column
            return "I" if heap_sizes & _WIDE_HEAPS[column] else "H"
        if isinstance(column, int):
            return "I" if self.counts[column] >> 16 else "H"
        tag_bits = (len(column) - 1).bit_length()
        return "I" if max([self.counts[table] for table in column]) >> 16 - tag_bits else "H"


def _streams(read: Read, root: int) -> Iterator[tuple[str, tuple[int, int]]]:
    signature, version_length = read_record(read, _ROOT, root)
    if signature != _SIGNATURE:
        raise TargetError("no metadata signature")
    position = root + _ROOT.size + version_length
    count = read_u32(read, position) >> 16
    position += 4
    for _ in range(min(count, _MAX_STREAMS)):
        offset, size = read_record(read, _STREAM, position)
        name = read(position + _STREAM.size, _MAX_STREAM_NAME).partition(b"\0")[0]
        yield name.decode(errors="replace"), (root + offset, size)
        position += _STREAM.size + (len(name) + 4 & ~3)
