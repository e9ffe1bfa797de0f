"""Finds a class's source map, which the VM drops unless a Java debugger's agent has asked for such maps.

Kotlin 1.8 and later repeat the map in the constant pool. For others it is read from the class's file.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mixbt.formats.java.class_file import SMAP_ATTRIBUTE, UTF8, LineTable, read_class_file
from mixbt.formats.java.smap import MAX_SMAP_SIZE, Smap
from mixbt.languages.java.values import LocalVariable
from mixbt.model.errors import TargetError
from mixbt.model.frames import Site
from mixbt.model.log import dropping
from mixbt.model.records import NamedTuple

if TYPE_CHECKING:
    from mixbt.runtimes.hotspot.vm import Vm

_MAX_CLASS_FILE = 16 << 20
# Kotlin marks the code of each inline function with a variable whose name starts so.
_INLINE_MARK = "$i$f$"
_NO_MAP = (
    "this is an inline function's code, and its line is left out: the class's file was not found, or differs"
)
_NO_PAGE = (
    "this code was generated from a page, whose line is left out: the class's file was not found, or differs"
)
_KOTLIN_FILES = (".kt", ".kts")


class SourceMap(NamedTuple):
    smap: Smap | None
    """None if the class has one that cannot be had."""
    line_tables: set[LineTable] | None = None
    """For a map from a file: those of the methods that it was written for."""

    def translate(self, site: Site, bci: int, lines: LineTable, variables: Sequence[LocalVariable]) -> Site:
        if self.smap and (self.line_tables is None or lines in self.line_tables):
            return self.smap.translate(site)
        if site.file and not site.file.endswith(_KOTLIN_FILES):
            # The numbers are those of the generated Java file, even where the class names the page.
            return site._replace(line=site.line if site.file.endswith(".java") else None, uncertain=_NO_PAGE)
        own_mark = _INLINE_MARK + site.function.rpartition(".")[2]
        in_scope = (each.name for each in variables if each.start <= bci < each.start + each.length)
        if any(name.startswith(_INLINE_MARK) and name != own_mark for name in in_scope):
            return site._replace(line=None, uncertain=_NO_MAP)
        return site


def source_map_of(vm: Vm, klass: int) -> SourceMap | None:
    if kept := vm.structs.read(klass, "InstanceKlass", "_source_debug_extension"):
        return SourceMap(_smap(vm.memory.terminated(kept, MAX_SMAP_SIZE)))
    texts = _pool_texts(vm, vm.structs.read(klass, "InstanceKlass", "_constants"))
    if SMAP_ATTRIBUTE not in texts.values():
        return None
    # One that is too long for a single entry is in pieces.
    for text in texts.values():
        if text.startswith(b"SMAP\n") and text.endswith(b"*E\n") and _is_annotated(texts):
            return SourceMap(_smap(text))
    with dropping(TargetError):
        found = read_class_file(_class_file(vm, klass))
        if found.smap and found.texts.items() <= texts.items():
            return SourceMap(_smap(found.smap), found.line_tables)
    return SourceMap(None)


def _smap(text: bytes) -> Smap:
    """A parsed source map. The attribute may hold any bytes, and the VM does not check them."""
    return Smap(text.decode("utf-8", "replace"))


def _is_annotated(texts: dict[int, bytes]) -> bool:
    return b"Lkotlin/jvm/internal/SourceDebugExtension;" in texts.values()


def _pool_texts(vm: Vm, pool: int) -> dict[int, bytes]:
    structs, metadata = vm.structs, vm.metadata
    first_tag = structs.read(pool, "ConstantPool", "_tags") + structs.offset("Array<u1>", "_data")
    tags = vm.memory.read(first_tag, structs.read(pool, "ConstantPool", "_length") & 0xFFFF)
    indexes = (index for index, tag in enumerate(tags) if tag == UTF8)
    return {index: metadata.symbol_bytes(metadata.pool_entry(pool, index)) for index in indexes}


def _class_file(vm: Vm, klass: int) -> bytes:
    """A class's file, from the folder or jar that its loader has named as its origin."""
    import zlib
    from zipfile import BadZipFile, ZipFile

    origin, name = _origin(vm, klass), f"{vm.metadata.internal_name(klass)}.class"
    try:
        if path := vm.target.find_file(os.path.join(origin, name)):
            with open(path, "rb") as file:
                return file.read(_MAX_CLASS_FILE)
        if path := vm.target.find_file(origin):
            with ZipFile(path) as jar, jar.open(name) as member:
                return member.read(_MAX_CLASS_FILE)
    except (OSError, KeyError, ValueError, EOFError, RuntimeError, BadZipFile, zlib.error) as error:
        raise TargetError(f"{name} cannot be read from {origin}: {error}") from None
    raise TargetError(f"{origin} is missing")


def _origin(vm: Vm, klass: int) -> str:
    from urllib.parse import unquote

    heap = vm.heap
    mirror = heap.mirror(klass)
    # It was a hidden field before JDK 24.
    field = "protectionDomain" if heap.has_field(mirror, "protectionDomain") else "protection_domain"
    url = heap.child(heap.child(heap.child(mirror, field), "codesource"), "location")
    if heap.text(heap.child(url, "protocol")) != "file":
        raise TargetError("the class did not come from a file")
    return unquote(heap.text(heap.child(url, "path")) or "")
