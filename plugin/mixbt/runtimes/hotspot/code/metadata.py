"""Classes and methods: their names, lines and variable tables."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from struct import Struct
from typing import TYPE_CHECKING, NamedTuple

from mixbt.formats.hotspot.streams import Stream, line_at, line_table
from mixbt.formats.java.names import class_name, modified_utf8, source_path
from mixbt.formats.reader import ByteReader
from mixbt.languages.java.values import Declared, LocalVariable, declared_arguments, is_kotlin
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import Site, SourceRecord
from mixbt.process.target import Target
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.hotspot.layout.platforms import NAME
from mixbt.runtimes.hotspot.layout.structs import VmStructs

if TYPE_CHECKING:
    from mixbt.languages.java.source_maps import SourceMap

ACC_STATIC, ACC_SYNCHRONIZED, ACC_NATIVE = 0x8, 0x20, 0x100

_COUNTERS = ("_invocation_counter", "_backedge_counter")
# Tier3MinInvocationThreshold, shifted past a counter's bit of state. Old releases have three such bits.
_HOT_COUNTER = 100 << 1

# ConstMethod's flags, which are the same in every release.
_HAS_LINES, _HAS_CHECKED_EXCEPTIONS, _HAS_LOCALS, _HAS_HANDLERS = 0x1, 0x2, 0x4, 0x8
_HAS_GENERIC_SIGNATURE, _HAS_PARAMETERS, _HAS_ANNOTATIONS = 0x10, 0x20, 0x780
# The tables at the end of a ConstMethod, last first. Each is followed by its length.
_TABLES = (
    (_HAS_PARAMETERS, Struct("<2H")),
    (_HAS_CHECKED_EXCEPTIONS, Struct("<H")),
    (_HAS_HANDLERS, Struct("<4H")),
    (_HAS_LOCALS, Struct("<6H")),
)
_TABLE_NAMES = ("MethodParameters", "CheckedException", "ExceptionTable", "LocalVariableTable")
_ANNOTATION_KINDS = ("method_annotations", "parameter_annotations", "type_annotations", "default_annotations")
_MAX_CONST_METHOD = 4 << 20
# Those of Kotlin, and those that a JSP compiler writes or reads. Other classes are not searched for a map.
_MAPPED_FILES = (".kt", ".kts", "_jsp.java", "_jspx.java", "_tag.java", "_tagx.java", ".jsp", ".jspx")
_HIDDEN_SUFFIX = re.compile(r"\+(0x[0-9a-f]+;?)$")
# Its tables do not tell which classes are anonymous.
_ANONYMOUS_IN_JDK8 = r"\$\$Lambda\$\d+$|^java\.lang\.invoke\.LambdaForm\$(?:[DB]?MH|NFI)$"
# markOop.hpp
_LOCK_MASK, _UNLOCKED, _HASH_SHIFT, _HASH_MASK = 7, 1, 8, 0x7FFFFFFF
_FIRST_RELEASE_WITHOUT_ZERO_BYTES = 20


def _assumed(release: int) -> dict[str, int]:
    flags = {
        "linenumber_table": _HAS_LINES,
        "checked_exceptions": _HAS_CHECKED_EXCEPTIONS,
        "localvariable_table": _HAS_LOCALS,
        "exception_table": _HAS_HANDLERS,
        "generic_signature": _HAS_GENERIC_SIGNATURE,
        "method_parameters": _HAS_PARAMETERS,
        **dict(zip(_ANNOTATION_KINDS, (1 << bit for bit in range(16) if _HAS_ANNOTATIONS >> bit & 1))),
    }
    prefixes = ("ConstMethod::_has_", "ConstMethodFlags::_misc_has_")
    assumed = {prefix + name: flag for prefix in prefixes for name, flag in flags.items()}
    assumed |= {f"{name}Element": row.size for name, (_, row) in zip(_TABLE_NAMES, _TABLES)}
    if release == 8:
        assumed |= {"markOopDesc::hash_shift": _HASH_SHIFT, "markOopDesc::unlocked_value": _UNLOCKED}
    return assumed


class Holder(NamedTuple):
    """The class that a method belongs to."""

    name: str
    file: str | None
    source_path: str | None
    source_map: SourceMap | None


class Metadata:
    """The VM's classes, methods and symbols. They can be unloaded, so they are cached for one stop."""

    def __init__(
        self,
        target: Target,
        structs: VmStructs,
        release: int,
        source_map_of: Callable[[int], SourceMap | None],
    ) -> None:
        self._source_map_of = source_map_of
        self.memory = target.memory
        self.structs = structs
        # With the wrong choice, line tables and scopes fail their checks.
        self._excluded = int(release >= _FIRST_RELEASE_WITHOUT_ZERO_BYTES)
        structs.require(_assumed(release))
        self._target = target
        self._symbol_length = structs.reader("Symbol", "_length")
        self._symbol_body = structs.offset("Symbol", "_body")
        self._pool_size = structs.size("ConstantPool")
        self.is_jdk8 = release == 8
        self._has_anonymous_classes = release >= 11 and structs.has("ClassLoaderData", "_is_anonymous")
        self._names_by_hash = release <= 9

    def stream(self, data: bytes, position: int = 0) -> Stream:
        return Stream(data, position, self._excluded)

    @per_stop
    def method(self, address: int) -> Method:
        return Method(self, address)

    @per_stop
    def symbol(self, address: int) -> str:
        return modified_utf8(self.symbol_bytes(address))

    def symbol_bytes(self, address: int) -> bytes:
        return self.memory.read(address + self._symbol_body, self._symbol_length(address))

    def pool_entry(self, pool: int, index: int) -> int:
        return self.memory.u64(pool + self._pool_size + WORD * index)

    def pool_symbol(self, pool: int, index: int) -> str:
        return self.symbol(self.pool_entry(pool, index))

    @per_stop
    def pool_texts(self, klass: int) -> dict[int, bytes]:
        """The Utf8 entries of a class's constant pool, by index."""
        from mixbt.formats.java.class_file import UTF8

        structs = self.structs
        pool = structs.read(klass, "InstanceKlass", "_constants")
        first_tag = structs.read(pool, "ConstantPool", "_tags") + structs.offset("Array<u1>", "_data")
        tags = self.memory.read(first_tag, structs.read(pool, "ConstantPool", "_length") & 0xFFFF)
        indexes = (index for index, tag in enumerate(tags) if tag == UTF8)
        return {index: self.symbol_bytes(self.pool_entry(pool, index)) for index in indexes}

    @per_stop
    def has_value_classes(self, klass: int) -> bool:
        """Whether this is a class of Kotlin's that may have unsigned fields or arguments."""
        if not is_kotlin(self._source_file(klass)):
            return False
        from mixbt.languages.java.kotlin import names_value_classes

        return names_value_classes(self.pool_texts(klass).values())

    def internal_name(self, klass: int) -> str:
        return self.symbol(self.structs.read(klass, "Klass", "_name"))

    def external_name(self, klass: int) -> str:
        """A class's name as Klass::external_name gives it.

        That marks a lambda's class with its address, or up to JDK 9 its hash.
        """
        name = _HIDDEN_SUFFIX.sub(r"/\1", class_name(self.internal_name(klass)))
        if self._has_anonymous_classes and not name.startswith("["):
            loader = self.structs.read(klass, "Klass", "_class_loader_data")
            if self.structs.read(loader, "ClassLoaderData", "_is_anonymous"):
                return f"{name}/{klass:#018x}"
        if self._names_by_hash and re.search(_ANONYMOUS_IN_JDK8, name):
            # The mark has a hash once the VM has itself printed the name.
            mark = self.memory.u64(self.structs.read(klass, "Klass", "_java_mirror"))
            if mark & _LOCK_MASK == _UNLOCKED and (code := mark >> _HASH_SHIFT & _HASH_MASK):
                return f"{name}/{code}"
        return name

    @per_stop
    def holder(self, pool: int) -> Holder:
        structs = self.structs
        klass = structs.read(pool, "ConstantPool", "_pool_holder")
        file = self._source_file(klass)
        path = file and source_path(self.internal_name(klass), file)
        source_map = self._source_map_of(klass) if file and file.endswith(_MAPPED_FILES) else None
        return Holder(self.external_name(klass), file, path, source_map)

    def _source_file(self, klass: int) -> str | None:
        structs = self.structs
        # The methods that link method handles have a small pool of their own.
        class_pool = structs.read(klass, "InstanceKlass", "_constants")
        if structs.has("ConstantPool", "_source_file_name_index"):
            index = structs.read(class_pool, "ConstantPool", "_source_file_name_index")
        else:
            index = structs.read(klass, "InstanceKlass", "_source_file_name_index")
        return self.pool_symbol(class_pool, index) if index else None


class Method:
    def __init__(self, metadata: Metadata, address: int) -> None:
        read = metadata.structs.read
        self.metadata = metadata
        self.address = address
        self._const = const = read(address, "Method", "_constMethod")
        self.pool = read(const, "ConstMethod", "_constants")
        self.code_start = const + metadata.structs.size("ConstMethod")
        self.code_size = read(const, "ConstMethod", "_code_size")
        self._access_flags = read(address, "Method", "_access_flags")
        self.is_native = bool(self._access_flags & ACC_NATIVE)
        self._flags = read(const, "ConstMethod", "_flags", "_flags._flags")
        self._holder = metadata.holder(self.pool)
        self.name = f"{self._holder.name}.{metadata.pool_symbol(self.pool, self._field('_name_index'))}"
        self._sites: dict[tuple[str, int | None], Site] = {}

    @property
    def is_static(self) -> bool:
        return bool(self._access_flags & ACC_STATIC)

    @property
    def is_synchronized(self) -> bool:
        return bool(self._access_flags & ACC_SYNCHRONIZED)

    @property
    def max_locals(self) -> int:
        return self._field("_max_locals")

    @property
    def max_stack(self) -> int:
        return self._field("_max_stack")

    @property
    def bytecode(self) -> bytes:
        """The method's bytecode, as the VM has rewritten it."""
        return self._body[: self.code_size]

    def bci_of(self, bytecode_pointer: int) -> int | None:
        bci = bytecode_pointer - self.code_start
        return bci if 0 <= bci < self.code_size else None

    def saved_bci(self, word: int) -> int | None:
        """The bytecode index that a frame's saved pointer stands for.

        For a full collection, JDK 8 puts the index in place of a frame's pointer (frame::gc_prologue).
        """
        return word if word < self.code_size and self.metadata.is_jdk8 else self.bci_of(word)

    def site(self, kind: str, bci: int | None) -> Site:
        site = self._sites.get((kind, bci))
        if site is None:
            line, offset, uncertain = None, None, None
            if bci is not None:
                offset = f"bci_{bci}"
                if self._lines is None:
                    uncertain = "the method's table of lines fails its check, so the line is left out"
                else:
                    line = line_at(self._lines, bci)
            _, file, path, source_map = self._holder
            site = Site(
                NAME,
                kind,
                self.name,
                file,
                line,
                None,
                offset,
                None,
                path,
                uncertain=uncertain,
                source_record=self._record if line else None,
            )
            if source_map and bci is not None and self._lines:
                site = source_map.translate(site, bci, tuple(self._lines), self.variable_table)
            self._sites[kind, bci] = site
        return site

    @cached_property
    def arguments(self) -> list[Declared]:
        """The method's arguments.

        Without a variable table they take the names that `javac -parameters` recorded, if it did.
        """
        symbol = self.metadata.pool_symbol
        descriptor = symbol(self.pool, self._field("_signature_index"))
        arguments = declared_arguments(descriptor, self.is_static, self.variable_table)
        if self._flags & _HAS_PARAMETERS and not self._flags & _HAS_LOCALS:
            first = 0 if self.is_static else 1
            for index, (name, _) in zip(range(first, len(arguments)), self._table(_HAS_PARAMETERS)):
                if name:
                    arguments[index] = arguments[index]._replace(name=symbol(self.pool, name))
        if not is_kotlin(self._holder.file):
            return arguments
        from mixbt.languages.java.kotlin import typed_arguments

        return typed_arguments(arguments, self.name.rpartition(".")[2], self._has_value_classes)

    def typed_locals(self, declared: Sequence[Declared]) -> Sequence[Declared]:
        if not is_kotlin(self._holder.file):
            return declared
        from mixbt.languages.java.kotlin import typed_locals

        return typed_locals(declared, self._has_value_classes)

    @property
    def _has_value_classes(self) -> bool:
        return self.metadata.has_value_classes(
            self.metadata.structs.read(self.pool, "ConstantPool", "_pool_holder")
        )

    @cached_property
    def has_been_hot(self) -> bool:
        """Whether it may have been compiled. Under C1 alone, discarded code leaves only the counters."""
        read = self.metadata.structs.read
        if any(read(self.address, "Method", name) for name in ("_method_data", "_code")):
            return True
        if not (counters := read(self.address, "Method", "_method_counters")):
            return False
        places = (counters + self.metadata.structs.offset("MethodCounters", name) for name in _COUNTERS)
        return any(read(place, "InvocationCounter", "_counter") >= _HOT_COUNTER for place in places)

    @cached_property
    def variable_table(self) -> list[LocalVariable]:
        symbol, pool = self.metadata.pool_symbol, self.pool
        return [
            LocalVariable(start, length, slot, symbol(pool, name), symbol(pool, descriptor))
            for start, length, name, descriptor, _, slot in self._table(_HAS_LOCALS)
        ]

    def handlers(self) -> Iterator[tuple[int, ...]]:
        """The exception handlers. Each has the start and end of its range, its own index, and its class."""
        return self._table(_HAS_HANDLERS)

    def _field(self, name: str) -> int:
        return self.metadata.structs.read(self._const, "ConstMethod", name)

    @cached_property
    def _body(self) -> bytes:
        size = self._const + WORD * self._field("_constMethod_size") - self.code_start
        if not self.code_size <= size <= _MAX_CONST_METHOD:
            raise TargetError(f"the method at {self.address:#x} is damaged")
        return self.metadata.memory.read(self.code_start, size)

    @cached_property
    def _record(self) -> SourceRecord:
        return SourceRecord(line_table=tuple(self._lines or ()))

    @cached_property
    def _lines(self) -> list[tuple[int, int]] | None:
        """The line table, or None if it does not fit the method."""
        if not self._flags & _HAS_LINES:
            return []
        rows = line_table(self.metadata.stream(self._body, self.code_size))
        return rows if all(0 <= bci < self.code_size and 0 <= line <= 0xFFFF for bci, line in rows) else None

    def _table(self, wanted: int) -> Iterator[tuple[int, ...]]:
        flags = self._flags
        if not flags & wanted:
            return
        reader = ByteReader(self._body)
        end = len(self._body) - WORD * bin(flags & _HAS_ANNOTATIONS).count("1")
        end -= 2 if flags & _HAS_GENERIC_SIGNATURE else 0
        for flag, row in _TABLES:
            if flags & flag:
                reader.position = end - 2
                count = reader.u16()
                reader.position = end = end - 2 - count * row.size
                if flag == wanted:
                    yield from (reader.unpack(row) for _ in range(count))
