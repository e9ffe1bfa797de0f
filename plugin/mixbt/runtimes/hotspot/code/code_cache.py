"""The code cache: from an address to the blob of generated code that holds it, and the blob's records."""

from __future__ import annotations

from bisect import bisect_left
from functools import cached_property
from itertools import islice
from struct import unpack_from
from typing import NamedTuple

from mixbt.formats.hotspot.streams import Scope, scopes
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import Site
from mixbt.process.target import Target
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.hotspot.code.metadata import Metadata, Method
from mixbt.runtimes.hotspot.layout.structs import VmStructs

_FREE_SEGMENT = 0xFF
_MAX_HEAPS = 16
_MAX_HOPS = 1 << 16
_MAX_TABLE = 32 << 20
_PC_DESC_INTS = 4
_HANDLER_INTS = 3
_DEOPT_HANDLER = ("_deopt_handler_entry_offset", "_deopt_handler_offset", "_deoptimize_offset")
_JAVA_METHOD, _NATIVE_METHOD = "nmethod", "native nmethod"


class _Heap(NamedTuple):
    low: int
    high: int
    segment_map: int
    segment_shift: int


def code_bounds(structs: VmStructs) -> tuple[int, int]:
    """The range that is reserved for generated code; zeros until the VM has reserved it."""
    if structs.has("CodeCache", "_low_bound"):
        return structs.static("CodeCache", "_low_bound"), structs.static("CodeCache", "_high_bound")
    space = structs.static("CodeCache", "_heap") + structs.offset("CodeHeap", "_memory")
    low, high = (structs.read(space, "VirtualSpace", name) for name in ("_low_boundary", "_high_boundary"))
    return low, high


class CodeCache:
    """The VM's generated code, in pieces that it calls blobs.

    They are freed and their space is reused, so they are cached for one stop.
    """

    def __init__(self, target: Target, metadata: Metadata) -> None:
        self._memory, self._metadata, self._structs = target.memory, metadata, metadata.structs
        self._target = target
        self._heap_list: list[_Heap] = []
        fields = ("_pc_offset", "_scope_decode_offset", "_obj_decode_offset")
        self._structs.require(
            {"PcDesc": 4 * _PC_DESC_INTS}
            | {f"PcDesc::{name}": 4 * index for index, name in enumerate(fields)}
        )

    def blob_at(self, address: int) -> Blob | None:
        heap = self._heap_at(address)
        if heap is None:
            return None
        segment = (address - heap.low) >> heap.segment_shift
        for _ in range(_MAX_HOPS):
            hop = self._memory.u8(heap.segment_map + segment)
            if hop == _FREE_SEGMENT or hop > segment:
                return None
            if hop == 0:
                blob = self._blob(heap.low + (segment << heap.segment_shift))
                return blob if blob and blob.code_start <= address <= blob.code_end else None
            segment -= hop
        return None

    @per_stop
    def _blob(self, block: int) -> Blob | None:
        structs = self._structs
        if not structs.read(block, "HeapBlock::Header", "_used"):
            return None
        address = block + structs.size("HeapBlock")
        name = structs.text(structs.read(address, "CodeBlob", "_name"))
        kind = CompiledMethod if name in (_JAVA_METHOD, _NATIVE_METHOD) else Blob
        return kind(self._metadata, address, name)

    def _heap_at(self, address: int) -> _Heap | None:
        # Heaps only ever grow, so the list is read again only for an address that it lacks.
        for fresh in (False, True):
            if fresh:
                self._heap_list = [self._heap(heap) for heap in self._heap_addresses()]
            for heap in self._heap_list:
                if heap.low <= address < heap.high:
                    return heap
        return None

    def _heap_addresses(self) -> tuple[int, ...]:
        structs = self._structs
        if structs.has("CodeCache", "_heap"):
            return (structs.static("CodeCache", "_heap"),)
        array = structs.static("CodeCache", "_heaps")
        base = "GrowableArrayBase" if structs.has("GrowableArrayBase", "_len") else "GenericGrowableArray"
        count = min(structs.read(array, base, "_len"), _MAX_HEAPS)
        return self._memory.words(structs.read(array, "GrowableArray<int>", "_data"), count)

    def _heap(self, heap: int) -> _Heap:
        read = self._structs.read
        space, segments = (heap + self._structs.offset("CodeHeap", name) for name in ("_memory", "_segmap"))
        return _Heap(
            read(space, "VirtualSpace", "_low"),
            read(space, "VirtualSpace", "_high"),
            read(segments, "VirtualSpace", "_low"),
            read(heap, "CodeHeap", "_log2_segment_size") & 0x3F,
        )


class Blob:
    def __init__(self, metadata: Metadata, address: int, name: str) -> None:
        self.metadata = metadata
        self.address = address
        self.name = name
        self.code_start = self._place("CodeBlob", "_code_begin", "_code_offset")
        self.code_end = address + self.field("CodeBlob", "_data_offset")
        self.frame_size = WORD * self.field("CodeBlob", "_frame_size")

    def field(self, type_name: str, *names: str) -> int:
        return self.metadata.structs.read(self.address, type_name, *names)

    def _place(self, type_name: str, pointer: str, *offsets: str) -> int:
        """The address of a part of the blob. Some releases keep a pointer to it, and some an offset."""
        if self.metadata.structs.has(type_name, pointer):
            return self.field(type_name, pointer)
        return self.address + self.field(type_name, *offsets)


class Safepoint(NamedTuple):
    """What a compiler recorded for one pc."""

    scopes: list[Scope]
    methods: list[Method]
    objects_offset: int

    def sites(self) -> list[Site]:
        kinds = ["inlined"] * (len(self.scopes) - 1) + ["jit"]
        return [
            method.site(kind, max(scope.bci, 0))
            for kind, method, scope in zip(kinds, self.methods, self.scopes)
        ]


class CompiledMethod(Blob):
    """An nmethod: the output of C1 or C2, or the wrapper of a native method."""

    def __init__(self, metadata: Metadata, address: int, name: str) -> None:
        super().__init__(metadata, address, name)
        self.is_wrapper = name == _NATIVE_METHOD
        self.method = metadata.method(self._own("_method"))
        # From JDK 23 on, the records lie outside the code cache.
        self._has_own_data = metadata.structs.has("nmethod", "_immutable_data")
        self._data = self._own("_immutable_data") if self._has_own_data else address

    @property
    def compile_id(self) -> int:
        return self._own("_compile_id")

    @property
    def tier(self) -> int:
        return self._own("_comp_level")

    @property
    def exception_handler(self) -> int | None:
        """The address of the method's exception handler.

        From JDK 26 on, C2's methods share one that is elsewhere.
        """
        offset = self._own("_exception_offset")
        return self.address + offset if offset > 0 else None

    @property
    def deopt_handler(self) -> int:
        """What a deoptimised frame is made to return to."""
        return self._place("nmethod", "_deopt_handler_begin", *_DEOPT_HANDLER)

    @property
    def handlers_start(self) -> int:
        """Where the method's own code and its calls' trampolines end."""
        return self.code_end if self.is_wrapper else self.exception_handler or self.deopt_handler

    @property
    def stubs_start(self) -> int:
        return self.address + self._own("_stub_offset")

    @property
    def verified_entry(self) -> int:
        if self.metadata.structs.has("nmethod", "_verified_entry_offset"):
            return self.code_start + self._own("_verified_entry_offset")
        return self._own("_verified_entry_point")

    def passage_at(self, pc: int) -> str | None:
        """The name of code that a call passes through on its way to what may be another method."""
        if pc < self.verified_entry:
            return "inline cache check"
        return "call trampoline" if self.stubs_start <= pc < self.handlers_start else None

    def original_pc_offset(self, pc: int) -> int | None:
        """How far above its sp the true pc is, if a frame that returns to `pc` has been deoptimised."""
        if self.is_wrapper or pc not in (self.deopt_handler, self._method_handle_deopt_handler()):
            return None
        return self._own("_orig_pc_offset")

    def has_record(self, pc: int) -> bool:
        return self._record(pc) is not None

    def safepoint(self, pc: int) -> Safepoint | None:
        record = self._record(pc)
        if record is None:
            return None
        found = scopes(self.metadata.stream(self.scope_data, record[1]))
        table = self._metadata_table()
        memory, method = self.metadata.memory, self.metadata.method
        methods = [method(memory.u64(table + WORD * (scope.method_index - 1))) for scope in found]
        fits = all(-1 <= scope.bci < max(each.code_size, 1) for scope, each in zip(found, methods))
        if not fits or methods[-1] is not self.method:
            raise TargetError(f"the JIT's record of {pc:#x} does not fit {self.method.name}")
        return Safepoint(found, methods, record[2])

    def constant_cell(self, index: int) -> int:
        """Where the object is that scopes refer to by an index, which starts at 1."""
        return self.address + self._own("_oops_offset", "_data_offset") + WORD * (index - 1)

    def checks_null_at(self, pc: int) -> bool:
        """Whether a fault at `pc` is a NullPointerException in the making (ImplicitExceptionTable)."""
        return pc - self.code_start in self._null_checks[::2]

    def exception_entries(self) -> set[int]:
        """Where the VM sends the thread after a null check has failed, or a call has thrown."""
        start = self._data + self._own("_handler_table_offset")
        end = self._data + self._own("_scopes_pcs_offset" if self._has_own_data else "_nul_chk_table_offset")
        table, offsets = self._integers(start, end), set(self._null_checks[1::2])
        # Each call has a row with its number of handlers, then a row for each (ExceptionHandlerTable).
        rows = zip(table[::_HANDLER_INTS], table[1::_HANDLER_INTS])
        for count, _ in rows:
            offsets.update(offset for _, offset in islice(rows, max(count, 0)))
        return {self.code_start + offset for offset in offsets}

    @cached_property
    def _null_checks(self) -> tuple[int, ...]:
        """The implicit null checks, as pairs of offsets: an instruction that may fault, and where the thread
        then goes.
        """
        start = self._data + self._own("_nul_chk_table_offset")
        end = self._data + self._own("_handler_table_offset" if self._has_own_data else "_nmethod_end_offset")
        table = self._integers(start, end)
        return table[1 : 1 + 2 * table[0]] if table else ()

    @cached_property
    def scope_data(self) -> bytes:
        if self._has_own_data:
            start, end = self._data + self._own("_scopes_data_offset"), self._own("_immutable_data_size")
        else:
            start = self._place("nmethod", "_scopes_data_begin", "_scopes_data_offset")
            end = self._own("_scopes_pcs_offset")
        return self._bytes(start, self._data + end)

    @cached_property
    def _pc_descs(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        if self.is_wrapper:
            return (), ()
        end = self._own("_scopes_data_offset" if self._has_own_data else "_dependencies_offset")
        table = self._integers(self._data + self._own("_scopes_pcs_offset"), self._data + end)
        table = table[: len(table) - len(table) % _PC_DESC_INTS]
        return table[::_PC_DESC_INTS], table

    def _record(self, pc: int) -> tuple[int, ...] | None:
        offsets, table = self._pc_descs
        start = _PC_DESC_INTS * bisect_left(offsets, pc - self.code_start)
        record = table[start : start + _PC_DESC_INTS]
        return record if record and record[0] == pc - self.code_start and record[1] else None

    def _method_handle_deopt_handler(self) -> int | None:
        names = ("_deopt_mh_handler_begin", "_deopt_mh_handler_offset", "_deoptimize_mh_offset")
        return self._place("nmethod", *names) if self.metadata.structs.has("nmethod", *names) else None

    def _metadata_table(self) -> int:
        if self.metadata.structs.has("CodeBlob", "_mutable_data"):
            return self._own("_mutable_data") + self._own("_relocation_size")
        return (self.code_end if self._has_own_data else self.address) + self._own("_metadata_offset")

    def _own(self, *names: str) -> int:
        return self.field("nmethod", *names)

    def _bytes(self, start: int, end: int) -> bytes:
        if not 0 <= end - start <= _MAX_TABLE:
            raise TargetError(f"the compiled method at {self.address:#x} is damaged")
        return self.metadata.memory.read(start, end - start) if end > start else b""

    def _integers(self, start: int, end: int) -> tuple[int, ...]:
        return unpack_from(f"<{(end - start) // 4}i", self._bytes(start, end)) if end > start else ()
