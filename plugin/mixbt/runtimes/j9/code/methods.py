"""Methods: a J9Method, its ROM method, and the sections that follow the bytecodes (util/mthutil.c)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING

from mixbt.formats.j9.debug_info import MAX_VARIABLE_SIZE, line_rows, variable_rows
from mixbt.formats.java import names as java
from mixbt.formats.reader import ByteReader
from mixbt.languages.java.values import Declared, LocalVariable, declared_arguments, is_kotlin
from mixbt.model.errors import CutOffError, NotInCoreError, TargetError
from mixbt.model.frames import Site, SourceRecord
from mixbt.model.search import bisect_right
from mixbt.process.memory import Memory
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.j9.layout import constants
from mixbt.runtimes.j9.layout.constants import Part
from mixbt.runtimes.j9.layout.vm import Vm

if TYPE_CHECKING:
    from mixbt.formats.java.smap import Smap

RUNTIME = "j9"
CLASS_EYECATCHER = 0x99669966  # vm/createramclass.cpp

_PARAMETER_SIZE = 6  # J9MethodParameter, packed
_MAX_TABLE_ROWS = 1 << 17
_MAX_METHODS = 0xFFFF


def padded(size: int) -> int:
    return size + 3 & ~3


def read_up_to(memory: Memory, address: int, size: int) -> ByteReader:
    """A reader for a table of unknown length, which may end close to unreadable memory."""
    data = bytearray()
    while len(data) < size:
        at = address + len(data)
        chunk = min(size - len(data), 1024 - at % 1024)
        if data and not memory.readable(at, chunk):
            break
        data += memory.read(at, chunk)
    return ByteReader(data)


def _optional_part(vm: Vm, rom_class: int, flag: int) -> int:
    """The address of a part that a ROM class may lack, or zero (getSRPPtr in util/optinfo.c)."""
    flags = vm.u32(rom_class, "J9ROMClass", "optionalFlags")
    if not flags & flag or not vm.can_read(Part.LINES):
        return 0
    earlier_parts = bin(flags & flag - 1).count("1")
    return vm.follow(vm.pointee(rom_class, "J9ROMClass", "optionalInfo") + 4 * earlier_parts)


def source_file(vm: Vm, rom_class: int) -> str | None:
    name = _optional_part(vm, rom_class, constants.HAS_SOURCE_FILE)
    return vm.utf8(name) if name else None


class Sections:
    """The addresses of a ROM method's optional parts; zero for one that is absent."""

    def __init__(self, vm: Vm, modifiers: int, code_end: int) -> None:
        memory, at = vm.memory, padded(code_end)
        self.exceptions = self.debug_info = self.stack_map = extended = 0
        if modifiers & constants.HAS_EXTENDED_MODIFIERS:
            extended = memory.u32(at)
            at += 4
        if modifiers & constants.HAS_GENERIC_SIGNATURE:
            at += 4
        if modifiers & constants.HAS_EXCEPTION_INFO:
            self.exceptions = at
            at += 4 + memory.u16(at) * vm.blob.size("J9ExceptionHandler") + memory.u16(at + 2) * 4
        annotations = [modifiers & bit for bit in constants.HAS_ANNOTATIONS]
        for _ in filter(None, annotations + [extended & bit for bit in constants.EXTENDED_HAS_ANNOTATIONS]):
            at += 4 + padded(memory.u32(at))
        if modifiers & constants.HAS_DEBUG_INFO:
            # The shared class cache keeps it out of line, behind a pointer, which is even.
            size = memory.u32(at)
            self.debug_info = at if size & 1 else vm.follow(at)
            at += size - 1 if size & 1 else 4
        if modifiers & constants.HAS_STACK_MAP:
            self.stack_map = at
            at += memory.u32(at)
        if modifiers & constants.HAS_PARAMETERS:
            at += padded(1 + memory.u8(at) * _PARAMETER_SIZE)
        self.end = at


class Method:
    """One J9Method. It is valid for one stop, since classes can be unloaded and redefined."""

    def __init__(self, methods: Methods, address: int) -> None:
        self.vm = vm = methods.vm
        self._methods = methods
        self.address = address
        self.code, constant_pool = methods.read_method(address)
        self.constant_pool = constant_pool & ~constants.CONSTANT_POOL_TAGS
        self.ram_class = vm.field(self.constant_pool, "J9ConstantPool", "ramClass")
        eyecatcher, self.rom_class = methods.read_class(self.ram_class)
        if eyecatcher != CLASS_EYECATCHER:
            raise TargetError(f"{address:#x} is not a method")
        self._rom = self.code - methods.rom_method_size
        self.modifiers, self.max_stack, low, high, self.argument_slots, temporaries = methods.read_rom(
            self._rom
        )
        self.code_size = high << 16 | low
        self.local_slots = self.argument_slots + temporaries
        self.is_native = bool(self.modifiers & constants.NATIVE)
        # The object that the method locked, or the one that Object.<init> may register for finalization.
        constructs = (
            self.modifiers & (constants.OBJECT_CONSTRUCTOR | constants.EMPTY_METHOD)
            == constants.OBJECT_CONSTRUCTOR
        )
        self.frame_slots = self.local_slots + bool(self.modifiers & constants.SYNCHRONIZED or constructs)
        self.class_name = vm.utf8(vm.pointee(self.rom_class, "J9ROMClass", "className"))
        names = self._rom + vm.blob.offset("J9ROMMethod", "nameAndSignature")
        self.name, self.descriptor = vm.name_and_signature(names)
        self.function = f"{java.class_name(self.class_name)}.{self.name}"
        self._sites: dict[tuple[str, int | None], Site] = {}

    def holds(self, pc: int) -> bool:
        return 0 <= pc - self.code < self.code_size and not self.is_native

    def site(self, kind: str, bci: int | None) -> Site:
        site = self._sites.get((kind, bci))
        if site is None:
            file = self._source_file
            site = Site(
                RUNTIME,
                kind,
                self.function,
                file,
                None if bci is None else self._line(bci),
                offset=None if bci is None else f"bci_{bci}",
                source_path=file and java.source_path(self.class_name, file),
                source_record=None if bci is None else SourceRecord(line_table=tuple(self._lines)),
            )
            site = self._sites[kind, bci] = site if site.line is None else self._in_true_source(site)
        return site

    def _in_true_source(self, site: Site) -> Site:
        """The site in the file that the programmer wrote.

        Kotlin and JSP compilers number lines in a file that nobody wrote, and add a map from it.
        """
        try:
            smap = self._methods.source_map(self.rom_class)
        except TargetError as error:
            return site._replace(line=None, uncertain=f"the class's source map cannot be read: {error}")
        return site if smap is None else smap.translate(site)

    @cached_property
    def original_code(self) -> int:
        """A Java debugger's breakpoints go in a copy of the ROM method (getOriginalROMMethod)."""
        vm, methods = self.vm, self._methods
        if 0 <= self._rom - self.rom_class < vm.u32(self.rom_class, "J9ROMClass", "romSize"):
            return self.code
        index = (self.address - vm.field(self.ram_class, "J9Class", "ramMethods")) // vm.blob.size("J9Method")
        if not 0 <= index < min(vm.u32(self.rom_class, "J9ROMClass", "romMethodCount"), _MAX_METHODS):
            return self.code
        rom = vm.pointee(self.rom_class, "J9ROMClass", "romMethods")
        for _ in range(index):
            modifiers, _, low, high, _, _ = methods.read_rom(rom)
            rom = Sections(vm, modifiers, rom + methods.rom_method_size + (high << 16 | low)).end
        return rom + methods.rom_method_size

    @cached_property
    def sections(self) -> Sections:
        if Part.LINES in self.vm.proof.contradictions:
            raise TargetError(self.vm.proof.contradictions[Part.LINES])
        return Sections(self.vm, self.modifiers, self.original_code + self.code_size)

    @cached_property
    def arguments(self) -> Sequence[Declared]:
        arguments = declared_arguments(
            self.descriptor, bool(self.modifiers & constants.STATIC), self.variables
        )
        if not is_kotlin(self._source_file):
            return arguments
        from mixbt.languages.java.kotlin import typed_arguments

        # A class may keep its texts in another's memory, so they cannot rule value classes out.
        return typed_arguments(arguments, self.name, has_value_classes=True)

    def typed_locals(self, declared: Sequence[Declared]) -> Sequence[Declared]:
        if not is_kotlin(self._source_file):
            return declared
        from mixbt.languages.java.kotlin import typed_locals

        return typed_locals(declared, has_value_classes=True)

    @cached_property
    def variables(self) -> Sequence[LocalVariable]:
        """The table of local variables. It is empty unless the class was compiled with `-g`."""
        vm = self.vm
        if not vm.can_read(Part.LINES):
            return ()
        try:
            info = self.sections.debug_info
            count = info and vm.u32(info, "J9MethodDebugInfo", "varInfoCount")
            if not 0 < count <= _MAX_TABLE_ROWS:
                return ()
            lines, size, _ = self._line_table(info)
            table = lines + size if vm.memory.u32(info) & 1 else vm.follow(info)
            rows = variable_rows(read_up_to(vm.memory, table, count * MAX_VARIABLE_SIZE), count)
            return [
                LocalVariable(start, length, slot, vm.utf8(table + name), vm.utf8(table + signature))
                for start, length, slot, name, signature in rows
            ]
        except TargetError as error:
            self._report_lost("variable names", error)
            return ()

    def _line(self, bci: int) -> int | None:
        row = bisect_right(self._lines, bci, key=itemgetter(0))
        return self._lines[row - 1][1] if row else None

    @cached_property
    def _lines(self) -> Sequence[tuple[int, int]]:
        try:
            if not self.vm.can_read(Part.LINES) or not self.sections.debug_info:
                return ()
            table, size, count = self._line_table(self.sections.debug_info)
            return list(line_rows(self.vm.memory.read(table, size), count))
        except TargetError as error:
            self._report_lost("lines", error)
            return ()

    def _line_table(self, info: int) -> tuple[int, int, int]:
        """The address, size and number of rows of the line table."""
        counts = self.vm.u32(info, "J9MethodDebugInfo", "lineNumberCount")
        table = info + self.vm.blob.size("J9MethodDebugInfo")
        if not counts & 1:
            return table, counts >> 16, counts >> 1 & 0x7FFF
        size = self.vm.memory.u32(table)
        if size > 5 * _MAX_TABLE_ROWS:
            raise TargetError(f"the line table at {table:#x} is damaged")
        return table + 4, size, counts >> 1

    @cached_property
    def _source_file(self) -> str | None:
        try:
            return source_file(self.vm, self.rom_class)
        except TargetError as error:
            self._report_lost("file", error)
            return None

    def _report_lost(self, what: str, error: TargetError) -> None:
        is_absent = isinstance(error, NotInCoreError) and not isinstance(error, CutOffError)
        remedy = "; dump with coredump_filter 0x7f" if is_absent else ""
        self.vm.target.report(f"no {what} for {self.function}: {error}{remedy}")


class Methods:
    def __init__(self, vm: Vm) -> None:
        self.vm, self._target = vm, vm.target
        self.rom_method_size = vm.blob.size("J9ROMMethod")
        self.read_method = vm.record("J9Method", bytecodes="Q", constantPool="Q")
        self.read_class = vm.record("J9Class", eyecatcher="Q", romClass="Q")
        self.read_rom = vm.record(
            "J9ROMMethod",
            modifiers="I",
            maxStack="H",
            bytecodeSizeLow="H",
            bytecodeSizeHigh="B",
            argCount="B",
            tempCount="H",
        )

    @per_stop
    def at(self, address: int) -> Method:
        """The J9Method at an address. TargetError if there is none."""
        return Method(self, address)

    @per_stop
    def source_map(self, rom_class: int) -> Smap | None:
        """The class's SourceDebugExtension attribute, which the VM keeps as a size and the bytes."""
        address = _optional_part(self.vm, rom_class, constants.HAS_SOURCE_MAP)
        if not address:
            return None
        from mixbt.formats.java.smap import MAX_SMAP_SIZE, Smap

        size = self.vm.u32(address, "J9SourceDebugExtension", "size")
        if size > MAX_SMAP_SIZE:
            raise TargetError(f"it is larger than {MAX_SMAP_SIZE >> 20} MiB")
        text = self.vm.memory.read(address + self.vm.blob.size("J9SourceDebugExtension"), size)
        return Smap(text.decode("utf-8", "replace"))
