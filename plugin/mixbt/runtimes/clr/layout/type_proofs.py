"""Proves the layouts of types, modules and objects on System.String and System.Object, which never differ."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.process.target import Target
from mixbt.runtimes.clr.layout.offsets import NoWitnessError, Offsets, Proof
from mixbt.runtimes.clr.layout.roots import string_type

_NAMES, _VALUES = "the names of .NET methods and types", "some .NET values"
_CORE_LIBRARY = "System.Private.CoreLib.dll"
_STRING_SIZE, _OBJECT_SIZE, _OBJECT_VIRTUALS = 22, 24, 4
_ELEMENT_CLASS = 0x12
_ELEMENT_POINTER, _ELEMENT_BYREF = 0x0F, 0x10
_HAS_CONTENTS, _LAYOUT_FLAGS = 2, 0xFF  # PEImageLayout
_LEAST_LIBRARY_SIZE = 1 << 16
_LOW_MODULE_FLAGS, _IS_TENURED = 0x7, 1
_MAX_ROWS = 1 << 20
_TYPE_DESC, _HASH_END_MARK, _SPECIAL_BUCKETS = 2, 1, 3
_END_MARK_SHIFT = 6
_SAMPLED_BUCKETS, _SAMPLED_LINKS = 2048, 16


class TypeProofs:
    def __init__(self, target: Target, offsets: Offsets, dac_table: int) -> None:
        self._target = target
        self._memory = target.memory
        self._offsets = offsets
        self._dac_table = dac_table

    def __iter__(self) -> Iterator[Proof]:
        def proof(subject: str, holds: Callable[[], bool], **types: str) -> Proof:
            entries = (f"{name}.{field}" for name, fields in types.items() for field in fields.split())
            return Proof(subject, tuple(entries), holds, is_checked_again=subject != _VALUES)

        yield proof(
            _NAMES,
            self._method_tables,
            MethodTable="MTFlags BaseSize MTFlags2 NumVirtuals ParentMethodTable Module EEClassOrCanonMT",
            EEClass="MethodTable",
        )
        yield proof(
            _NAMES,
            self._images,
            Module="PEAssembly",
            PEAssembly="PEImage",
            PEImage="LoadedImageLayout",
            PEImageLayout="Base Size Flags",
        )
        yield proof("the paths of .NET assemblies", self._paths, PEImage="Path")
        yield proof(
            "the checks of .NET assemblies' files", self._importers, PEAssembly="MDImportIsRW MDImport"
        )
        yield proof(
            "the symbols that came with .NET assemblies", self._symbols, Module="GrowableSymbolStream"
        )
        yield proof("the signs of hot reload", self._module_flags, Module="Flags")
        yield proof(_VALUES, self._classes, EEClass="FieldDescList InternalCorElementType")
        yield proof(_VALUES, self._objects, String="m_StringLength m_FirstChar", Array="! m_NumComponents")
        yield proof(
            _VALUES,
            self._lookup_maps,
            Module="TypeDefToMethodTableMap TypeRefToMethodTableMap",
            ModuleLookupMap="Next TableData Count SupportedFlagsMask",
        )
        yield proof(
            _VALUES,
            self._instantiations,
            Module="AvailableTypeParams",
            EETypeHashTable="Buckets VolatileEntryValue VolatileEntryNextEntry",
        )
        yield proof(_VALUES, self._pointer_types, ParamTypeDesc="TypeArg")

    def _method_tables(self) -> bool:
        string, root = self._string, self._word(self._string, "MethodTable.ParentMethodTable")
        virtuals = self._memory.u16(root + self._offsets["MethodTable.NumVirtuals"])
        return (
            self._u32(string, "MethodTable.MTFlags") & 0xFFFF == 2
            and self._u32(string, "MethodTable.BaseSize") == _STRING_SIZE
            and self._u32(root, "MethodTable.BaseSize") == _OBJECT_SIZE
            and virtuals == _OBJECT_VIRTUALS
            # Its neighbours are small numbers, and the row is in the high bits.
            and self._u32(root, "MethodTable.MTFlags2") >> 8 != 0
            and self._word(root, "MethodTable.ParentMethodTable") == 0
            and self._word(root, "MethodTable.Module") == self._module
            and self._word(string, "MethodTable.EEClassOrCanonMT", "EEClass.MethodTable") == string
        )

    def _images(self) -> bool:
        layout = self._word(self._image, "PEImage.LoadedImageLayout")
        base, flags = self._word(layout, "PEImageLayout.Base"), self._u32(layout, "PEImageLayout.Flags")
        size = self._u32(layout, "PEImageLayout.Size")
        if not flags & _HAS_CONTENTS or flags > _LAYOUT_FLAGS or size < _LEAST_LIBRARY_SIZE:
            return False
        mapping = self._target.mapping_at(base)
        # The file may be missing or of another build, which is not the layout's fault.
        if mapping and mapping.path.removesuffix(" (deleted)").endswith(".dll"):
            return base == mapping.start
        if mapping and not self._memory.readable(base):
            return bool(mapping.path)
        return self._memory.read(base, 2) == b"MZ"

    def _paths(self) -> bool:
        """Whether an image's path is where the table says.

        In a single-file app, the path is a static empty string.
        """
        text = self._word(self._image, "PEImage.Path")
        path = self._memory.terminated(text, width=2).decode("utf-16-le", "replace")
        return path.endswith(_CORE_LIBRARY) if path else self._target.module_at(text) is not None

    def _importers(self) -> bool:
        assembly = self._word(self._module, "Module.PEAssembly")
        vtable = self._memory.u64(self._word(assembly, "PEAssembly.MDImport"))
        is_flag = self._u32(assembly, "PEAssembly.MDImportIsRW") <= 1
        follows_image = self._offsets["PEAssembly.MDImportIsRW"] == self._offsets["PEAssembly.PEImage"] + WORD
        return is_flag and follows_image and self._target.module_at(vtable) is not None

    def _symbols(self) -> bool:
        """Whether a module's symbols are where the table says.

        The class library has none, and the map of its types comes next.
        """
        field = self._module + self._offsets["Module.GrowableSymbolStream"]
        stream, next_block, table, count = self._memory.words(field, 4)
        return stream == next_block == 0 and table > _MAX_ROWS > count & 0xFFFFFFFF > 0

    def _module_flags(self) -> bool:
        """Whether a module's flags are where the table says.

        They fill the start of a word, and say that the class library stays loaded.
        """
        is_aligned = self._offsets["Module.Flags"] % WORD == 0
        return is_aligned and self._u32(self._module, "Module.Flags") & _LOW_MODULE_FLAGS == _IS_TENURED

    def _classes(self) -> bool:
        """A FieldDesc begins with its type."""
        ee_class = self._word(self._string, "MethodTable.EEClassOrCanonMT")
        element = self._memory.u8(ee_class + self._offsets["EEClass.InternalCorElementType"])
        first_field = self._word(ee_class, "EEClass.FieldDescList")
        has_second_field = self._memory.u64(first_field + 2 * WORD) == self._string
        return (
            element == _ELEMENT_CLASS and self._memory.u64(first_field) == self._string and has_second_field
        )

    def _objects(self) -> bool:
        """A base size counts the header word, and for a string its closing zero."""
        offsets = self._offsets
        first_char = self._u32(self._string, "MethodTable.BaseSize") - WORD - 2
        length = offsets["String.m_StringLength"]
        return (
            offsets["String.m_FirstChar"] == first_char == length + 4
            # The collector reads the length of both from one place.
            and offsets["Array.m_NumComponents"] == length
            and offsets["Array.!"] == length + WORD
        )

    def _lookup_maps(self) -> bool:
        definitions = self._module + self._offsets["Module.TypeDefToMethodTableMap"]
        references = self._module + self._offsets["Module.TypeRefToMethodTableMap"]
        flags = self._u32(self._string, "MethodTable.MTFlags2")
        count = self._u32(definitions, "ModuleLookupMap.Count")
        table = self._word(definitions, "ModuleLookupMap.TableData")
        # The row is the top 16 bits on .NET 8, and the top 24 later.
        rows = [row for row in (flags >> 16, flags >> 8) if row < count < _MAX_ROWS]
        return (
            any(self._memory.u64(table + WORD * row) & -WORD == self._string for row in rows)
            and self._word(definitions, "ModuleLookupMap.SupportedFlagsMask") < WORD
            and not self._word(definitions, "ModuleLookupMap.Next")
            and not self._word(references, "ModuleLookupMap.Next")
            # The maps of a module are cut from one block, in this order.
            and self._word(references, "ModuleLookupMap.TableData") == table + WORD * count
        )

    def _instantiations(self) -> bool:
        handle = next((handle for handle in self._instances() if not handle & _TYPE_DESC), 0)
        link = self._word(handle, "MethodTable.EEClassOrCanonMT")
        canonical = link & -WORD if link % WORD else handle
        return self._word(canonical, "MethodTable.EEClassOrCanonMT", "EEClass.MethodTable") == canonical

    def _pointer_types(self) -> bool:
        for handle in self._instances():
            desc = handle - _TYPE_DESC
            if handle & _TYPE_DESC and self._memory.u8(desc) in (_ELEMENT_POINTER, _ELEMENT_BYREF):
                held = self._word(desc, "ParamTypeDesc.TypeArg")
                if not held & _TYPE_DESC and self._word(held, "MethodTable.Module") == self._module:
                    return True
        return False

    def _instances(self) -> Iterator[int]:
        """The class library's generic types, pointers and arrays. Each chain must end with its own index."""
        buckets = self._word(self._module, "Module.AvailableTypeParams", "EETypeHashTable.Buckets")
        count = self._memory.u64(buckets)
        if count >> 32:
            raise TargetError("a hash table has an address in place of its length")
        for index in range(_SPECIAL_BUCKETS, _SPECIAL_BUCKETS + min(count, _SAMPLED_BUCKETS)):
            link = self._memory.u64(buckets + WORD * index)
            handles: list[int] = []
            while link and not link & _HASH_END_MARK and len(handles) < _SAMPLED_LINKS:
                handles.append(self._word(link, "EETypeHashTable.VolatileEntryValue") & ~1)
                link = self._word(link, "EETypeHashTable.VolatileEntryNextEntry")
            if link >> _END_MARK_SHIFT == index:
                yield from handles

    @cached_property
    def _string(self) -> int:
        found = string_type(self._memory, self._dac_table)
        if found is None:
            raise NoWitnessError("the runtime's own types are not in memory")
        return found

    @property
    def _module(self) -> int:
        return self._word(self._string, "MethodTable.Module")

    @property
    def _image(self) -> int:
        return self._word(self._module, "Module.PEAssembly", "PEAssembly.PEImage")

    def _word(self, address: int, *fields: str) -> int:
        """Follows a chain of pointers."""
        for field in fields:
            address = self._memory.u64(address + self._offsets[field])
        return address

    def _u32(self, address: int, field: str) -> int:
        return self._memory.u32(address + self._offsets[field])
