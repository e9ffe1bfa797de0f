"""`.abc` bytecode files (runtime_core: libpandafile, docs/file_format.md), read a record at a time.

An application's file has tens of megabytes, of which a backtrace needs a few hundred bytes a method.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import islice
from struct import Struct
from typing import NamedTuple

from mixbt.formats.ark.bytecode import call_offsets
from mixbt.formats.ark.line_program import DebugInfo, run_line_program
from mixbt.formats.java.names import modified_utf8
from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping

MAGIC = b"PANDA\0\0\0"
HEADER = Struct("<8s4x4sIIIIIII8xII")
MAX_FILE_SIZE = 256 << 20

_REGION = Struct("<IIIIII16x")
_METHOD_HEAD = Struct("<H2xI")
_FIELD_HEAD_SIZE = 8
_OFFSET_SIZE = 4
_MAX_ULEB32_SIZE = 5
_MAX_REGIONS = 1 << 16
_MAX_NAME_UNITS = 1 << 16
_MAX_REGISTERS = 1 << 16
_MAX_METHOD_ITEM_SIZE = 512
_MAX_METHODS_BESIDE = 2000
_MAX_RECORD_SIZE = 1 << 20

# libpandafile/file_items.h. Every other tag is followed by four bytes.
_METHOD_CODE, _METHOD_LANGUAGE, _METHOD_DEBUG_INFO = 1, 2, 5
_CLASS_INTERFACES, _CLASS_LANGUAGE, _CLASS_SOURCE_FILE = 1, 2, 7
_FIELD_INT_VALUE = 1
_LITERAL = Struct("<BI")
_LITERAL_STRING = 5  # literal_data_accessor.h


class Method(NamedTuple):
    offset: int
    """The VM's method id."""
    class_index: int
    name_offset: int
    debug_offset: int
    code_start: int
    """The offset of the first instruction in the file; 0 if there is none."""
    code_size: int
    register_count: int
    argument_count: int
    """Counts the function, new.target and `this` where they are passed."""


def display_name(raw: str) -> str:
    """As the VM spells it (MethodLiteral::ParseFunctionName): `#~@0>#area^1` is `area`."""
    if raw.startswith("#"):
        raw = raw.rpartition("#")[2].rsplit("^", 1)[0]
    return raw or "anonymous"


class AbcFile:
    """One `.abc` file. `read(offset, size)` supplies the bytes."""

    def __init__(self, read: Callable[[int, int], bytes]) -> None:
        header = read(0, HEADER.size)
        if len(header) < HEADER.size or not header.startswith(MAGIC):
            raise TargetError("not an .abc file")
        _, version, size, foreign_start, foreign_size, *tables = HEADER.unpack(header)
        self.size: int = size
        self.version = ".".join(map(str, version))
        self._class_count, self._classes, self._program_count, self._programs = tables[:4]
        self._region_count, self._regions = tables[4:]
        if not HEADER.size <= size <= MAX_FILE_SIZE or self._region_count > _MAX_REGIONS:
            raise TargetError(f"the .abc header is damaged, or the file is over {MAX_FILE_SIZE >> 20} MiB")
        self._foreign = range(foreign_start, foreign_start + foreign_size)
        self._read = read
        self._code_index: list[tuple[int, int]] | None = None

    @classmethod
    def of(cls, data: bytes) -> AbcFile:
        return cls(lambda offset, size: data[offset : offset + size])

    def method(self, offset: int) -> Method:
        reader = self._window(offset, _MAX_METHOD_ITEM_SIZE)
        class_index, name, code, debug = _method_item(reader)
        if not code:
            return Method(offset, class_index, name, debug, 0, 0, 0, 0)
        reader = self._window(code, 4 * _MAX_ULEB32_SIZE)
        registers, arguments, size, _ = reader.uleb(), reader.uleb(), reader.uleb(), reader.uleb()
        start = code + reader.position
        if start + size > self.size or max(registers, arguments) > _MAX_REGISTERS:
            raise TargetError(f"the code of the method at offset {offset:#x} is damaged")
        return Method(offset, class_index, name, debug, start, size, registers, arguments)

    def methods_containing(self, offset: int) -> list[Method]:
        """The methods with an instruction at this file offset.

        The first call reads the whole file.

        There may be several: in version 9.0.0.0, methods with equal bytecode share it.
        """
        if self._code_index is None:
            self._code_index = []  # A damaged file is scanned only once.
            self._code_index = sorted(self._code_offsets())
        end = bisect_right(self._code_index, (offset, 0))
        if end == 0:
            return []
        start = bisect_right(self._code_index, (self._code_index[end - 1][0], 0))
        methods = [self.method(method) for _, method in self._code_index[start:end]]
        return methods if 0 <= offset - methods[0].code_start < methods[0].code_size else []

    def methods_beside(self, method: Method) -> Iterator[Method]:
        """The first methods of its record, which in an application is one source file."""
        reader = self._window(self._class_of(method), _MAX_RECORD_SIZE)
        for _, offset in islice(_code_of_class(reader), _MAX_METHODS_BESIDE):
            yield self.method(self._class_of(method) + offset)

    def calls_beside(self, method: Method, file: str) -> Iterator[tuple[int, int]]:
        """The line and column of each call that has both, in the source file that holds the method."""
        for other in self.methods_beside(method):
            with dropping(TargetError):
                info = self.debug_info(other)
                if self.source_file(other, info) != file:
                    continue
                for offset in call_offsets(self.bytecode(other)):
                    line, column = info.line(offset), info.column(offset)
                    if line and column and column > 1:
                        yield line, column

    def first_methods(self) -> Iterator[Method]:
        """One method of each record that has code. This reads the whole file."""
        for codes in self._classes_code():
            yield from [self.method(offset) for _, offset in codes[:1]]

    def name(self, method: Method) -> str:
        return self.string(method.name_offset)

    def record(self, method: Method) -> str:
        """The module that defines the method: `_GLOBAL` for a plain script."""
        return self.string(self._class_of(method)).removeprefix("L").removesuffix(";")

    def bytecode(self, method: Method) -> bytes:
        return self._window(method.code_start, method.code_size).take(method.code_size)

    def debug_info(self, method: Method) -> DebugInfo:
        if not method.debug_offset:
            return DebugInfo([], [], [], 0)
        reader = self._window(method.debug_offset, _MAX_ULEB32_SIZE * (method.argument_count + 3))
        first_line = reader.uleb()
        for _ in range(reader.uleb()):
            reader.uleb()
        pool_size = reader.uleb()
        reader = self._window(method.debug_offset + reader.position, pool_size + _MAX_ULEB32_SIZE)
        pool = ByteReader(reader.take(pool_size))
        # Programs have no length, but each opcode stands for an instruction or for an operand in the pool.
        program = self._window(
            self._entry(self._programs, self._program_count, reader.uleb()),
            1024 + 8 * (method.code_size + pool_size),
        )
        return run_line_program(program, pool, first_line, method.code_size)

    def source_file(self, method: Method, debug_info: DebugInfo) -> str | None:
        offset = debug_info.file or _class_head(self._window(self._class_of(method), _MAX_NAME_UNITS))[2]
        return self.string(offset) if offset else None

    def captured_names(self, method: Method, index: int) -> dict[int, str]:
        """The names of captured variables by slot, from a literal array: a count, then each name and its
        slot.
        """
        *_, count, table = self._region_of(method)
        start = self._entry(table, count, index)
        items = min(self._window(start, _OFFSET_SIZE).u32() // 2, _MAX_REGISTERS)
        reader = self._window(start + _OFFSET_SIZE, items * _LITERAL.size)
        literals = [reader.unpack(_LITERAL) for _ in range(items)]
        pairs = zip(literals[1::2], literals[2::2])
        return {slot: self.string(name) for (tag, name), (_, slot) in pairs if tag == _LITERAL_STRING}

    def operand_name(self, method: Method, index: int) -> str:
        """The string that an instruction of the method refers to by its index."""
        *_, count, table = self._region_of(method)
        return self.string(self._entry(table, count, index))

    def string(self, offset: int) -> str:
        reader = self._window(offset, _MAX_ULEB32_SIZE)
        units = reader.uleb() >> 1
        if units > _MAX_NAME_UNITS:
            raise TargetError(f"the name at offset {offset:#x} is too long")
        return modified_utf8(self._window(offset + reader.position, 4 * units + 1).terminated())

    def _window(self, offset: int, size: int) -> ByteReader:
        if not HEADER.size <= offset <= self.size:
            raise TargetError(f"the offset {offset:#x} is outside the .abc file")
        return ByteReader(self._read(offset, min(size, self.size - offset)))

    def _entry(self, table: int, count: int, index: int) -> int:
        if index >= count:
            raise TargetError(f"the .abc table at offset {table:#x} has no entry {index}")
        return self._window(table + index * _OFFSET_SIZE, _OFFSET_SIZE).u32()

    def _class_of(self, method: Method) -> int:
        _, _, count, table, _, _ = self._region_of(method)
        return self._entry(table, count, method.class_index)

    def _region_of(self, method: Method) -> tuple[int, ...]:
        """The region of a method: its bounds, then the size and offset of its index of classes, and of that
        of its other items.
        """
        regions = self._window(self._regions, self._region_count * _REGION.size)
        for _ in range(self._region_count):
            region = regions.unpack(_REGION)
            if region[0] <= method.offset < region[1]:
                return region
        raise TargetError(f"no region of the .abc file holds the method at offset {method.offset:#x}")

    def _code_offsets(self) -> Iterator[tuple[int, int]]:
        """Each code item with its method."""
        return (pair for codes in self._classes_code() for pair in codes)

    def _classes_code(self) -> Iterator[list[tuple[int, int]]]:
        reader = ByteReader(self._read(0, self.size), self._classes)
        # Classes do not overlap, so in their order each byte is read once, whatever the index says.
        classes = sorted({reader.u32() for _ in range(self._class_count)})
        reader.position = 0
        for start in classes:
            if start < reader.position or start in self._foreign:
                continue
            reader.position = start
            yield list(_code_of_class(reader))


def _code_of_class(reader: ByteReader) -> Iterator[tuple[int, int]]:
    """Each code item of the class, with the reader's position at its method."""
    fields, methods, _ = _class_head(reader)
    for _ in range(fields):
        _skip_field(reader)
    for _ in range(methods):
        offset = reader.position
        code = _method_item(reader)[2]
        if code:
            yield code, offset


def _method_item(reader: ByteReader) -> tuple[int, int, int, int]:
    """The class index and the offsets of the name, the code and the debug info."""
    class_index, name = reader.unpack(_METHOD_HEAD)
    reader.uleb()
    code = debug = 0
    while tag := reader.u8():
        if tag == _METHOD_CODE:
            code = reader.u32()
        elif tag == _METHOD_DEBUG_INFO:
            debug = reader.u32()
        else:
            reader.position += 1 if tag == _METHOD_LANGUAGE else _OFFSET_SIZE
    return class_index, name, code, debug


def _class_head(reader: ByteReader) -> tuple[int, int, int]:
    """The counts of fields and methods, and the offset of the source file's name."""
    reader.uleb()
    reader.terminated()
    reader.skip(_OFFSET_SIZE)
    _, fields, methods = reader.uleb(), reader.uleb(), reader.uleb()
    source_file = 0
    while tag := reader.u8():
        if tag == _CLASS_SOURCE_FILE:
            source_file = reader.u32()
        elif tag == _CLASS_INTERFACES:
            reader.skip(2 * reader.uleb())
        else:
            reader.skip(1 if tag == _CLASS_LANGUAGE else _OFFSET_SIZE)
    return fields, methods, source_file


def _skip_field(reader: ByteReader) -> None:
    reader.skip(_FIELD_HEAD_SIZE)
    reader.uleb()
    while tag := reader.u8():
        if tag == _FIELD_INT_VALUE:
            reader.sleb()
        else:
            reader.skip(_OFFSET_SIZE)
