"""From an address to the runtime's record of the code there (vm/codeman.cpp; ExecutionManager.md)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from struct import Struct
from typing import NamedTuple

from mixbt.formats.dotnet import ready_to_run
from mixbt.formats.dotnet.debug_info import HAS_PATCHPOINTS, DebugInfo, skip_jit_prefix
from mixbt.formats.dotnet.nibble_map import nearest_start
from mixbt.formats.dotnet.ready_to_run import ReadyToRunImage
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.search import bisect_right
from mixbt.process.memory import Memory
from mixbt.runtimes.clr.code.machine import Machine
from mixbt.runtimes.clr.layout.discovery import Layout
from mixbt.runtimes.clr.layout.roots import COLLECTIBLE, RANGE_MAP_SHIFTS, reaches_block

JIT, READY_TO_RUN = "jit", "ready-to-run"
PRECODE, IMPORT_THUNK = "precode", "import thunk"
INTERFACE_RESOLVE, INTERFACE_LOOKUP = "interface resolve", "interface lookup"

FIRST_PACKED_BOUNDS = 10
"""The release in which debug info changed its format."""
MAX_FUNCLETS = 65536

_ADDRESS_BITS = 57
_MAX_FRAGMENTS = 1024
_IMAGE, _CODE_HEAP, _RANGE_LIST = 0, 2, 4
_SECTION_SHAPES = ((_IMAGE, False, True), (_CODE_HEAP, True, False), (_RANGE_LIST, False, False))
"""The kind of a section, and whether it then has a heap and a module."""
_LARGEST_PAGE = 64 << 10
# StubCodeBlockKind.
_LAST_STUB_KIND = 15
_STUB_KINDS = {
    1: "jump",
    2: PRECODE,
    3: "dynamic helper",
    4: PRECODE,
    5: PRECODE,
    6: "interface dispatch",
    7: INTERFACE_RESOLVE,
    8: INTERFACE_LOOKUP,
    9: "virtual call",
}
_BUCKET = Struct("<8Q")
_SLOTS_PER_BUCKET = 4
_VALUE_MASK = (1 << 63) - 1
_MAX_BUCKETS = 1 << 24
_MAX_PROBES = 4096


class ColdCodeError(TargetError):
    """The address is in a method's cold part, which is not read, though the image is sound."""


class Stub(NamedTuple):
    name: str
    collectible: bool


class Function(NamedTuple):
    """A method's main body, or one of its catch, finally and filter blocks."""

    start: int
    end: int
    unwind_info: int


class Body(NamedTuple):
    """One compilation of a method."""

    kind: str
    start: int
    function: Function
    """The part that holds the address which was asked for."""
    method_desc: int
    gc_info: Callable[[], int]
    debug_info: Callable[[], int | None]
    collectible: bool
    cold_code: range = range(0)
    """Where its image keeps the cold parts of all methods."""


class CodeMap:
    def __init__(self, memory: Memory, layout: Layout, machine: Machine) -> None:
        self._memory = memory
        self._offsets = layout.offsets
        self._root = layout.code_range_map
        self._machine = machine
        self._layout = layout
        # The parts of a code header that some method has proven.
        self._proven: set[str] = set()

    def find(self, address: int) -> Body | Stub | None:
        memory, offsets = self._memory, self._offsets
        section, collectible = self.section(address)
        if not section:
            return None
        flags = offsets.u32(section, "RangeSection", "Flags")
        heap, module = (
            memory.u64(section + offsets[f"RangeSection.{name}"]) for name in ("HeapList", "R2RModule")
        )
        kind = flags & ~COLLECTIBLE
        self._expect((kind, bool(heap), bool(module)) in _SECTION_SHAPES)
        if kind == _RANGE_LIST:
            return Stub(PRECODE, collectible)
        extent = range(*memory.words(section + offsets["RangeSection.RangeBegin"], 2))
        if kind == _CODE_HEAP:
            return self._in_heap(address, extent, heap, collectible)
        return self._in_image(address, extent, module, collectible)

    def section(self, address: int) -> tuple[int, bool]:
        """The RangeSection, or 0, and whether its code can be unloaded."""
        if address >> _ADDRESS_BITS:
            return 0, False
        u64, offsets = self._memory.u64, self._offsets
        link = self._root
        for shift in RANGE_MAP_SHIFTS:
            link = u64((link & ~COLLECTIBLE) + WORD * (address >> shift & 0xFF))
            if link <= COLLECTIBLE:
                return 0, False
        for _ in range(_MAX_FRAGMENTS):
            fragment = link & ~COLLECTIBLE
            if not fragment:
                return 0, False
            begin = offsets.field(fragment, "RangeSectionFragment", "RangeBegin")
            end = offsets.field(fragment, "RangeSectionFragment", "RangeEndOpen")
            self._expect(reaches_block(begin, end, address))
            if begin <= address < end:
                section = offsets.field(fragment, "RangeSectionFragment", "RangeSection")
                return section, bool(link & COLLECTIBLE)
            link = offsets.field(fragment, "RangeSectionFragment", "Next")
        raise TargetError("the runtime's map of code has a cycle")

    def _in_heap(self, address: int, extent: range, heap: int, collectible: bool) -> Body | Stub | None:
        memory, offsets, base = self._memory, self._offsets, extent.start
        first, last, map_base, nibbles = (
            memory.u64(heap + offsets[f"CodeHeapListNode.{field}"])
            for field in ("StartAddress", "EndAddress", "MapBase", "HeaderMap")
        )
        self._expect(base <= first < last <= extent.stop and 0 <= first - map_base < _LARGEST_PAGE)
        self._expect(nibbles not in extent and nibbles > _LARGEST_PAGE + len(extent))
        if not first <= address <= last:
            return None
        relative = nearest_start(memory.u32, nibbles, address - map_base)
        if relative is None:
            return None
        start = map_base + relative
        header = memory.u64(start - WORD)
        if header <= _LAST_STUB_KIND:
            return Stub(_STUB_KINDS.get(header, "runtime helper"), collectible)
        count = offsets.u32(header, "RealCodeHeader", "NumUnwindInfos")
        table = header + offsets["RealCodeHeader.UnwindInfos"]
        self._expect(0 < count <= MAX_FUNCLETS and base + memory.u32(table) == start)
        last_start, end, _ = self._machine.function(table + (count - 1) * self._machine.entry_size, base)
        self._expect(start <= last_start < end <= last)
        found = self._function_among(table, count, base, address)
        if found is None:
            return None
        method_desc = offsets.field(header, "RealCodeHeader", "MethodDesc")
        gc_info = partial(self._jit_gc_info, header, end - start)
        debug_info = partial(self._jit_debug_info, header, end - start)
        return Body(JIT, start, found[1], method_desc, gc_info, debug_info, collectible)

    def _jit_gc_info(self, header: int, code_size: int) -> int:
        """The address of a JIT-compiled method's GC info. Its own header repeats the size of the code."""
        from mixbt.formats.dotnet.gc_info import GcInfo

        position = self._offsets.field(header, "RealCodeHeader", "GCInfo")
        decode = partial(
            GcInfo, self._memory.read, position, self._layout.gc_info_version, self._machine.arch
        )
        self._prove_once("the GC references of JIT code", lambda: decode().code_size == code_size)
        return position

    def _jit_debug_info(self, header: int, code_size: int) -> int | None:
        """The address of a JIT-compiled method's debug info.

        Asked only of methods with metadata, which all have it. The first must decode, and fit the code.
        """
        read, offsets = self._memory.read, self._offsets
        position = offsets.field(header, "RealCodeHeader", "DebugInfo")
        skip = partial(
            skip_jit_prefix, read, position, offsets["PatchpointInfo.!"], offsets["PatchpointInfo.LocalCount"]
        )

        def fits() -> bool:
            info = DebugInfo(read, skip(), self._layout.major >= FIRST_PACKED_BOUNDS)
            starts = [native for native, _ in info.bounds()]
            ends = [home.end for home in info.homes()]
            return starts[:1] == [0] and max(starts + ends) <= code_size

        subject = "the lines and variables of JIT code"
        if position and self._memory.readable(position) and read(position, 1)[0] & HAS_PATCHPOINTS:
            subject += " with loops"
        self._prove_once(subject, fits)
        return skip() if position else None

    def _prove_once(self, subject: str, holds: Callable[[], bool]) -> None:
        if subject not in self._proven:
            self._offsets.require(subject, holds)
            self._proven.add(subject)

    def _expect(self, condition: bool) -> None:
        if not condition:
            raise self._offsets.mismatch("some .NET methods")

    def _in_image(self, address: int, extent: range, module: int, collectible: bool) -> Body | Stub | None:
        memory, offsets, machine, base = self._memory, self._offsets, self._machine, extent.start
        info = header = 0

        def has_header() -> bool:
            nonlocal info, header
            own = offsets.field(module, "Module", "ReadyToRunInfo")
            # The assemblies of a composite image share one table of code.
            info = offsets.field(own, "ReadyToRunInfo", "CompositeInfo")
            header = offsets.field(info, "ReadyToRunInfo", "ReadyToRunHeader")
            return header in extent

        offsets.require("precompiled .NET methods", has_header)
        image = ReadyToRunImage(memory.read, base, header)
        if address in image.section(ready_to_run.DELAY_LOAD_THUNKS):
            return Stub(IMPORT_THUNK, collectible)
        table = image.section(ready_to_run.RUNTIME_FUNCTIONS)
        count = len(table) // machine.entry_size
        found = self._function_among(table.start, count, base, address)
        if found is None:
            return None
        index, function = found
        cold_code = range(0)
        if cold_parts := image.section(ready_to_run.HOT_COLD_MAP):
            first_cold, last = (
                machine.function(table.start + number * machine.entry_size, base)
                for number in (memory.u32(cold_parts.start), count - 1)
            )
            cold_code = range(first_cold[0], last[1])
        if address in cold_code:
            raise ColdCodeError(
                "the cold part of a method is not unwound", "build without --hot-cold-splitting"
            )
        # Only a method's entry is in the map. Its funclets follow it.
        entries = info + offsets["ReadyToRunInfo.EntryPointToMethodDescMap"]
        for first in range(index, max(-1, index - MAX_FUNCLETS), -1):
            start, _, unwind_info = machine.function(table.start + first * machine.entry_size, base)
            if method_desc := self._hashed(entries, start):
                break
        else:
            raise TargetError(f"the runtime has no record of the precompiled method at {function.start:#x}")

        def gc_info() -> int:
            return unwind_info + machine.unwind_info_size(unwind_info)

        def debug_info() -> int | None:
            return image.debug_info(first)

        return Body(READY_TO_RUN, start, function, method_desc, gc_info, debug_info, collectible, cold_code)

    def _function_among(self, table: int, count: int, base: int, address: int) -> tuple[int, Function] | None:
        u32, size = self._memory.u32, self._machine.entry_size
        low = bisect_right(range(table, table + count * size, size), address - base, key=u32)
        if low == 0:
            return None
        function = Function(*self._machine.function(table + (low - 1) * size, base))
        return (low - 1, function) if address < function.end else None

    def _hashed(self, hash_map: int, key: int) -> int:
        """The value of a key in a PtrHashMap (vm/hash.cpp), whose first bucket holds only their number."""
        memory = self._memory
        buckets = self._offsets.field(hash_map, "HashMap", "Buckets")
        self._offsets.require("precompiled .NET methods", lambda: 2 <= memory.u64(buckets) <= _MAX_BUCKETS)
        count = memory.u32(buckets)
        seed, step = key >> 2 & 0xFFFFFFFF, 1 + ((key >> 5) + 1 & 0xFFFFFFFF) % (count - 1)
        for _ in range(min(count, _MAX_PROBES)):
            bucket = memory.unpack(_BUCKET, buckets + _BUCKET.size * (1 + seed % count))
            keys, values = bucket[:_SLOTS_PER_BUCKET], bucket[_SLOTS_PER_BUCKET:]
            if key in keys:
                return (values[keys.index(key)] & _VALUE_MASK) << 1
            if values[0] <= _VALUE_MASK:
                break
            seed = seed + step & 0xFFFFFFFF
        return 0
