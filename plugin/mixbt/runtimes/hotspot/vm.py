"""The parts of one VM that all kinds of frame draw on."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from mixbt.lookup.index import Lookup
from mixbt.process.modules import Module
from mixbt.process.target import Target
from mixbt.runtimes.hotspot.code.code_cache import CodeCache, code_bounds
from mixbt.runtimes.hotspot.code.metadata import Metadata
from mixbt.runtimes.hotspot.heap.objects import Heap
from mixbt.runtimes.hotspot.layout.platforms import platform_of
from mixbt.runtimes.hotspot.layout.structs import VmStructs
from mixbt.runtimes.hotspot.layout.threads import Threads

if TYPE_CHECKING:
    from mixbt.languages.java.source_maps import SourceMap
    from mixbt.runtimes.hotspot.code.bytecodes import SlotTypes
    from mixbt.runtimes.hotspot.code.oop_maps import OopMaps


class Vm:
    """The readers of one VM. It lives as long as the process."""

    def __init__(self, target: Target, lookup: Lookup, module: Module, structs: VmStructs) -> None:
        self.target = target
        self.lookup = lookup
        self.module = module
        self.structs = structs
        self.memory = target.memory
        self.arch = target.arch
        # JDK 8 has one code heap, and numbers itself as HotSpot 25.
        is_jdk8 = structs.has("CodeCache", "_heap")
        self.release = 8 if is_jdk8 else structs.static("Abstract_VM_Version", "_vm_major_version")
        self.code_low, self.code_high = code_bounds(structs)
        self.platform = platform_of(self.arch, self.release)
        self.metadata = Metadata(target, structs, self.release, self._source_map_of)
        self.code = CodeCache(target, self.metadata)
        self.threads = Threads(target, structs)
        self.heap = Heap(target, self.metadata, self.threads)
        self.opcode_names: Callable[[], dict[int, str]] = dict
        """Gives the interpreter's own names for its opcodes. Zero has none."""

    @cached_property
    def slot_types(self) -> "SlotTypes":
        from mixbt.runtimes.hotspot.code.bytecodes import SlotTypes

        return SlotTypes(self.target, self.metadata, self.opcode_names())

    @cached_property
    def oop_maps(self) -> "OopMaps":
        from mixbt.runtimes.hotspot.code.oop_maps import OopMaps

        return OopMaps(self.target, self.structs, self.metadata)

    def thread_object(self, thread: int, field: str = "_threadObj") -> int:
        """The java.lang.Thread in a field of a JavaThread, or 0 before it has one."""
        cell = thread + self.structs.offset("JavaThread", field)
        if self._threads_have_handles:
            cell = self.memory.u64(cell)
        return cell and self.heap.handle(cell)

    @cached_property
    def _threads_have_handles(self) -> bool:
        return self.structs.type_of("JavaThread", "_threadObj") == "OopHandle"

    def _source_map_of(self, klass: int) -> "SourceMap | None":
        from mixbt.runtimes.hotspot.heap.source_maps import source_map_of

        return source_map_of(self.target, self.metadata, self.heap, klass)
