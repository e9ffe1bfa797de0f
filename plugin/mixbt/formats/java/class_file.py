"""The parts of a class file that concern its lines (JVM specification, 4.1 to 4.7)."""

from __future__ import annotations

from typing import NamedTuple

from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError

UTF8 = 1
SMAP_ATTRIBUTE = b"SourceDebugExtension"

_MAGIC = 0xCAFEBABE
_LONG, _DOUBLE = 5, 6
_TAGS_BY_SIZE = {2: (7, 8, 16, 19, 20), 3: (15,), 4: (3, 4, 9, 10, 11, 12, 17, 18), 8: (_LONG, _DOUBLE)}
_CONSTANT_SIZES = {tag: size for size, tags in _TAGS_BY_SIZE.items() for tag in tags}

LineTable = tuple[tuple[int, int], ...]
"""Pairs of bytecode index and line."""


class ClassFile(NamedTuple):
    texts: dict[int, bytes]
    """The constant pool's Utf8 entries, by index."""
    line_tables: set[LineTable]
    smap: bytes | None


def read_class_file(data: bytes) -> ClassFile:
    reader = _big_endian(data)
    if reader.u32() != _MAGIC:
        raise TargetError("it is not a class file")
    reader.skip(4)
    texts = _texts(reader)
    reader.skip(6)
    reader.skip(2 * reader.u16())
    line_tables = set()
    for _ in ("fields", "methods"):
        for _ in range(reader.u16()):
            reader.skip(6)
            if code := _attributes(reader, texts).get(b"Code"):
                line_tables.add(_line_table(_big_endian(code), texts))
    return ClassFile(texts, line_tables, _attributes(reader, texts).get(SMAP_ATTRIBUTE))


def _big_endian(data: bytes) -> ByteReader:
    reader = ByteReader(data)
    reader.byte_order = ">"
    return reader


def _texts(reader: ByteReader) -> dict[int, bytes]:
    texts, index, count = {}, 1, reader.u16()
    while index < count:
        tag = reader.u8()
        if tag == UTF8:
            texts[index] = bytes(reader.take(reader.u16()))
        elif tag in _CONSTANT_SIZES:
            reader.skip(_CONSTANT_SIZES[tag])
        else:
            raise TargetError(f"a class file has a constant of unknown kind {tag}")
        index += 2 if tag in (_LONG, _DOUBLE) else 1
    return texts


def _attributes(reader: ByteReader, texts: dict[int, bytes]) -> dict[bytes | None, bytes]:
    return {texts.get(reader.u16()): bytes(reader.take(reader.u32())) for _ in range(reader.u16())}


def _line_table(code: ByteReader, texts: dict[int, bytes]) -> LineTable:
    code.skip(4)
    code.skip(code.u32())
    code.skip(8 * code.u16())
    table = _big_endian(_attributes(code, texts).get(b"LineNumberTable", bytes(2)))
    return tuple((table.u16(), table.u16()) for _ in range(table.u16()))
