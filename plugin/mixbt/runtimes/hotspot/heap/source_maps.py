"""Finds a class's source map, which the VM drops unless a Java debugger's agent has asked for such maps.

Kotlin 1.8 and later repeat the map in the constant pool. For others it is read from the class's file.
"""

from __future__ import annotations

import os

from mixbt.formats.java.class_file import SMAP_ATTRIBUTE, read_class_file
from mixbt.formats.java.smap import MAX_SMAP_SIZE, Smap
from mixbt.formats.stored_file import open_member, reading_zip
from mixbt.languages.java.source_maps import SourceMap
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.process.target import Target
from mixbt.runtimes.hotspot.code.metadata import Metadata
from mixbt.runtimes.hotspot.heap.objects import Heap

_MAX_CLASS_FILE = 16 << 20


def source_map_of(target: Target, metadata: Metadata, heap: Heap, klass: int) -> SourceMap | None:
    if kept := metadata.structs.read(klass, "InstanceKlass", "_source_debug_extension"):
        return SourceMap(_smap(metadata.memory.terminated(kept, MAX_SMAP_SIZE)))
    texts = metadata.pool_texts(klass)
    if SMAP_ATTRIBUTE not in texts.values():
        return None
    # One that is too long for a single entry is in pieces.
    for text in texts.values():
        if text.startswith(b"SMAP\n") and text.endswith(b"*E\n") and _is_annotated(texts):
            return SourceMap(_smap(text))
    with dropping(TargetError):
        found = read_class_file(
            _class_file(target, _origin(heap, klass), f"{metadata.internal_name(klass)}.class")
        )
        if found.smap and found.texts.items() <= texts.items():
            return SourceMap(_smap(found.smap), found.line_tables)
    return SourceMap(None)


def _smap(text: bytes) -> Smap:
    """A parsed source map. The attribute may hold any bytes, and the VM does not check them."""
    return Smap(text.decode("utf-8", "replace"))


def _is_annotated(texts: dict[int, bytes]) -> bool:
    return b"Lkotlin/jvm/internal/SourceDebugExtension;" in texts.values()


def _class_file(target: Target, origin: str, name: str) -> bytes:
    """A class's file, from the folder or jar that its loader has named as its origin."""
    from zipfile import ZipFile

    with reading_zip(f"{name} cannot be read from {origin}"):
        if path := target.find_file(os.path.join(origin, name)):
            with open(path, "rb") as file:
                return file.read(_MAX_CLASS_FILE)
        if path := target.find_file(origin):
            with ZipFile(path) as jar, open_member(jar, jar.getinfo(name)) as member:
                return member.read(_MAX_CLASS_FILE)
    raise TargetError(f"{origin} is missing")


def _origin(heap: Heap, klass: int) -> str:
    from urllib.parse import unquote

    mirror = heap.mirror(klass)
    # It was a hidden field before JDK 24.
    field = "protectionDomain" if heap.has_field(mirror, "protectionDomain") else "protection_domain"
    url = heap.child(heap.child(heap.child(mirror, field), "codesource"), "location")
    if heap.text(heap.child(url, "protocol")) != "file":
        raise TargetError("the class did not come from a file")
    return unquote(heap.text(heap.child(url, "path")) or "")
