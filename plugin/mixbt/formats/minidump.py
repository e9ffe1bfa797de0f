"""Minidumps of Linux processes, as Breakpad, Crashpad, LLDB and OpenHarmony's kernel write them.

The records are those of Microsoft's minidumpapiset.h, and the Linux streams those of Breakpad's
minidump_format.h.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple

from mixbt.formats.lean_import import lean_import
from mixbt.model.arch import AARCH64, X86_64, Arch, Registers
from mixbt.model.errors import TargetError

with lean_import():
    from construct import Array, Bytes, ConstructError, Int16ul, Int32ul, Int64ul, Padding, Struct

MAX_STREAM_SIZE = 16 << 20
MAX_RECORDS = 100_000
_MAX_NAME_SIZE, _MAX_ID_SIZE = 8192, 256

_THREADS, _MODULES, _MEMORY, _EXCEPTION, _SYSTEM, _LARGE_MEMORY, _THREAD_NAMES = 3, 4, 5, 6, 7, 9, 24
LINUX_STATUS, LINUX_COMMAND, LINUX_AUXV, LINUX_MAPS = 0x47670004, 0x47670006, 0x47670008, 0x47670009

_LINUX_SYSTEMS = (0x8201, 0x8203, 0x8209)  # Linux, Android, and HarmonyOS's own kernel
_OTHER_SYSTEMS = {0: "Windows", 1: "Windows", 2: "Windows", 0x8101: "macOS", 0x8102: "iOS"}
_PROCESSORS = {9: X86_64, 12: AARCH64, 0x8003: AARCH64}
_OTHER_PROCESSORS = {0: "32-bit x86", 5: "32-bit ARM"}
_ELF_BUILD_ID = b"LEpB"
_CHECKSUM_SIZE = 4
"""LLDB records a checksum in place of a build ID that a file lacks."""
_HAS_SEGMENT_BASES = 1 << 31
"""LLDB's own flag in an x86-64 context."""
_SEGMENT_BASES_OFFSET = 720
_LLDB_EXCEPTION = int.from_bytes(b"LLDB", "big")
"""With these flags an exception's address is the pc, and its parameters hold LLDB's text for the stop."""
_LLDB_FAULT = re.compile(rb"signal (SIG[A-Z]+: [a-z ]+?)(?: \(fault address[=: ]+(0x[0-9a-f]{1,16})\))?\0")
# The `si_code` of each text, as in LLDB's LinuxSignals.cpp.
_LLDB_CODES = {
    b"SIGILL: illegal opcode": 1,
    b"SIGILL: illegal operand": 2,
    b"SIGBUS: illegal alignment": 1,
    b"SIGBUS: illegal address": 2,
    b"SIGFPE: integer divide by zero": 1,
    b"SIGSEGV: address not mapped to object": 1,
    b"SIGSEGV: invalid permissions for mapped object": 2,
}

_LOCATION = Struct("size" / Int32ul, "offset" / Int32ul)
_HEADER = Struct(Padding(8), "count" / Int32ul, "directory" / Int32ul, Padding(16))
_STREAM = Struct("type" / Int32ul, "location" / _LOCATION)
_SYSTEM_INFO = Struct("processor" / Int16ul, Padding(18), "system" / Int32ul)
_RANGE = Struct("address" / Int64ul, "location" / _LOCATION)
_LARGE_LIST = Struct("count" / Int64ul, "offset" / Int64ul)
_LARGE_RANGE = Struct("address" / Int64ul, "size" / Int64ul)
_THREAD = Struct("tid" / Int32ul, Padding(20), "stack" / _RANGE, "context" / _LOCATION)
_THREAD_NAME = Struct("tid" / Int32ul, "name" / Int64ul)
_MODULE = Struct(
    "base" / Int64ul,
    "size" / Int32ul,
    Padding(8),
    "name" / Int32ul,
    Padding(52),
    "identity" / _LOCATION,
    Padding(24),
)
_EXCEPTION_INFO = Struct(
    "tid" / Int32ul,
    Padding(4),
    "code" / Int32ul,
    "flags" / Int32ul,
    Padding(8),
    "address" / Int64ul,
    Padding(8),
    "parameters" / Bytes(120),
    "context" / _LOCATION,
)
_X86_64_ORDER = ("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *(f"r{n}" for n in range(8, 16)))
# Both forms of AArch64's context have their registers at the same offset.
_CONTEXTS = {
    X86_64: Struct(
        Padding(48), "flags" / Int32ul, Padding(68), "values" / Array(16, Int64ul), "pc" / Int64ul
    ),
    AARCH64: Struct(Padding(8), "values" / Array(32, Int64ul), "pc" / Int64ul),
}


class MemoryRange(NamedTuple):
    address: int
    size: int
    offset: int
    """In the file."""


class DumpedModule(NamedTuple):
    path: str
    base: int
    size: int
    """LLDB gives that of the first segment only."""
    build_id: bytes | None


class Context(NamedTuple):
    pc: int
    registers: Registers
    thread_pointer: int | None


def _fault(exception: Any) -> tuple[int, int | None]:
    if exception.flags != _LLDB_EXCEPTION:
        return exception.flags, exception.address
    found = _LLDB_FAULT.match(exception.parameters)
    if found is None:
        return 0, None
    return _LLDB_CODES.get(found[1], 0), int(found[2], 16) if found[2] else None


class Minidump:
    """One minidump file. `read` takes an offset and a size, and gives fewer bytes at the end of the file."""

    def __init__(self, read: Callable[[int, int], bytes], name: str) -> None:
        self._read = read
        self._name = name
        header = self._record(_HEADER, 0)
        self._streams = self._records(_STREAM, header.directory, header.count)
        self.size = max((each.location.offset + each.location.size for each in self._streams), default=0)
        """Where its last stream ends."""
        self.arch = self._architecture()

    def stream(self, kind: int) -> bytes:
        """Empty if there is none."""
        place = next(self._locations(kind), None)
        return self._read(place.offset, min(place.size, MAX_STREAM_SIZE)) if place else b""

    def contexts(self) -> dict[int, Context]:
        """The registers by thread id.

        That of a thread with a signal is the one in which it took the signal.
        """
        places = [(thread.tid, thread.context) for thread in self._list(_THREADS, _THREAD)]
        places += [(exception.tid, exception.context) for exception in self._exceptions()]
        return {tid: context for tid, place in places if (context := self._context(place))}

    def signals(self) -> dict[int, int]:
        """The signals by thread id.

        A dump that was merely asked for has some other code in place of a signal.
        """
        return {exception.tid: exception.code for exception in self._exceptions()}

    def faults(self) -> dict[int, tuple[int, int | None]]:
        """Each signal's `si_code` and address, by thread id. Not every writer fills them in."""
        return {exception.tid: _fault(exception) for exception in self._exceptions()}

    def thread_names(self) -> dict[int, str]:
        return {each.tid: self._string(each.name) for each in self._list(_THREAD_NAMES, _THREAD_NAME)}

    def modules(self) -> list[DumpedModule]:
        return [
            DumpedModule(self._string(each.name), each.base, each.size, self._build_id(each.identity))
            for each in self._list(_MODULES, _MODULE)
        ]

    def memory(self, unreadable: Container[int]) -> list[MemoryRange]:
        """The ranges may overlap. `unreadable` has the starts of mappings that no debugger can read."""
        listed = [*self._list(_MEMORY, _RANGE), *(each.stack for each in self._list(_THREADS, _THREAD))]
        ranges = [MemoryRange(each.address, each.location.size, each.location.offset) for each in listed]
        # Offset 0 is the header: such a stack is only to be found in the lists.
        ranges = [each for each in ranges if each.offset]
        if place := self._whole_stream(_LARGE_MEMORY):
            ranges += self._large_ranges(place, unreadable)
        return [each for each in ranges if each.size]

    def _large_ranges(self, place: Any, unreadable: Container[int]) -> Iterator[MemoryRange]:
        """The ranges in the list of large memory. Their contents follow each other to the end of the file."""
        head = self._record(_LARGE_LIST, place.offset)
        listed = self._records(_LARGE_RANGE, place.offset + _LARGE_LIST.sizeof(), head.count)
        # LLDB may list a range that it has failed to read, and write nothing for it.
        readable = [each for each in listed if each.address not in unreadable]
        end = head.offset + sum(each.size for each in readable)
        offset = head.offset
        for each in readable if end and len(self._read(end - 1, 2)) == 1 else listed:
            yield MemoryRange(each.address, each.size, offset)
            offset += each.size

    def _architecture(self) -> Arch:
        place = next(self._locations(_SYSTEM), None)
        if place is None:
            raise TargetError(f"{self._name} is damaged: it does not say what system it is from")
        info = self._record(_SYSTEM_INFO, place.offset)
        if info.system not in _LINUX_SYSTEMS:
            system = _OTHER_SYSTEMS.get(info.system, "another system")
            raise TargetError(f"{self._name} is a minidump from {system}; only Linux targets are supported")
        if info.processor not in _PROCESSORS:
            processor = _OTHER_PROCESSORS.get(info.processor, "another processor")
            raise TargetError(
                f"{self._name} is a minidump from {processor}; only those of x86-64 and AArch64 are supported"
            )
        return _PROCESSORS[info.processor]

    def _locations(self, kind: int) -> Iterator[Any]:
        return (each.location for each in self._streams if each.type == kind and each.location.size)

    def _is_whole(self, place: Any) -> bool:
        return bool(self._read(place.offset + place.size - 1, 1))

    def _whole_stream(self, kind: int) -> Any:
        """The location of a stream, or None if it is absent or cut off."""
        return next(filter(self._is_whole, self._locations(kind)), None)

    def _exceptions(self) -> list[Any]:
        """LLDB writes a stream for each thread that has stopped for a reason."""
        places = filter(self._is_whole, self._locations(_EXCEPTION))
        return [self._record(_EXCEPTION_INFO, place.offset) for place in places]

    def _list(self, kind: int, layout: Any) -> list[Any]:
        place = self._whole_stream(kind)
        if place is None:
            return []
        count = self._record(Int32ul, place.offset)
        # Some writers pad the count to 8 bytes.
        count_size = 8 if place.size == 8 + count * layout.sizeof() else 4
        return self._records(layout, place.offset + count_size, count)

    def _record(self, layout: Any, offset: int) -> Any:
        return self._records(layout, offset, 1)[0]

    def _records(self, layout: Any, offset: int, count: int) -> list[Any]:
        if count > MAX_RECORDS:
            raise TargetError(
                f"{self._name} claims a list of {count:,} records; the limit is {MAX_RECORDS:,}"
            )
        try:
            return list(Array(count, layout).parse(self._read(offset, count * layout.sizeof())))
        except ConstructError:
            raise TargetError(f"{self._name} is truncated or damaged at offset {offset:#x}") from None

    def _string(self, offset: int) -> str:
        size = min(int.from_bytes(self._read(offset, 4), "little"), _MAX_NAME_SIZE)
        return self._read(offset + 4, size).decode("utf-16-le", "replace").partition("\0")[0]

    def _build_id(self, place: Any) -> bytes | None:
        record = self._read(place.offset, min(place.size, _MAX_ID_SIZE))
        identity = record.removeprefix(_ELF_BUILD_ID)
        return identity if identity != record and len(identity) > _CHECKSUM_SIZE and any(identity) else None

    def _context(self, place: Any) -> Context | None:
        layout = _CONTEXTS[self.arch]
        if place.size < layout.sizeof() or not self._is_whole(place):
            return None
        context = self._record(layout, place.offset)
        if self.arch is AARCH64:
            return Context(context.pc, dict(enumerate(context["values"])), None)
        registers = dict(zip(map(X86_64.register, _X86_64_ORDER), context["values"]))
        thread_pointer = None
        if context.flags & _HAS_SEGMENT_BASES and place.size > _SEGMENT_BASES_OFFSET:
            thread_pointer = self._record(Int64ul, place.offset + _SEGMENT_BASES_OFFSET) or None
        return Context(context.pc, registers, thread_pointer)
