"""Recognises the native functions in which the C++ interpreter runs its frames."""

from __future__ import annotations

from enum import Enum

from mixbt.formats.elf.file import PF_W
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.log import dropping
from mixbt.process.modules import MappedModule, Module
from mixbt.runtimes.ark.vm import Vm
from mixbt.runtimes.common.caches import per_object
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.common.native import native_frames

_LIBRARY = "ark_jsruntime"
_MIN_LOOP_SIZE = 16 << 10
_MIN_HANDLERS = 128
_MAX_DATA_SIZE = 4 << 20


class Host(Enum):
    NONE = 0
    LOOP = 1
    """EcmaInterpreter::RunInternal"""
    NATIVE_CALL = 2
    """EcmaInterpreter::ExecuteNative"""
    UNNAMED = 3
    """Some function of a stripped VM."""


class HostFinder:
    def __init__(self, vm: Vm) -> None:
        self._vm = vm

    def at(self, pc: int, module: Module) -> Host:
        vm = self._vm
        if (
            _LIBRARY not in module.name
            and module is not vm.target.program
            and isinstance(module, MappedModule)
        ):
            return Host.NONE
        symbol = vm.lookup.symbol(pc)
        if symbol is None:
            return Host.LOOP if self._is_loop(pc, module) else Host.UNNAMED
        # Mangled or not. Lambdas and template instances that mention the function have longer names.
        for host, name in ((Host.LOOP, "RunInternal"), (Host.NATIVE_CALL, "ExecuteNative")):
            mangled = f"_ZN5panda10ecmascript15EcmaInterpreter{len(name)}{name}E"
            if symbol.name.startswith(mangled) or symbol.name.partition("(")[0].endswith(
                f"EcmaInterpreter::{name}"
            ):
                return host
        return Host.NONE

    @on_error(None)
    def count_loops(self, frame: MachineFrame) -> int | None:
        """How many of this frame and its callers are interpreter loops. None unless all can be unwound."""
        target = self._vm.target
        loops = 0
        for each in native_frames(target, self._vm.lookup, frame):
            module = target.module_at(each.lookup_pc)
            if module is None:
                return None
            loops += self.at(each.lookup_pc, module) is Host.LOOP
        return loops

    def _is_loop(self, pc: int, module: Module) -> bool:
        """Whether the address is in the interpreter loop of a stripped library.

        That is the one function into which a table in the data points, at every handler.
        """
        bounds = self._vm.lookup.function_bounds(pc)
        if bounds is None or len(bounds) < _MIN_LOOP_SIZE:
            return False
        return self._labels_in(module, bounds) >= _MIN_HANDLERS

    @per_object
    def _labels_in(self, module: Module, bounds: range) -> int:
        labels: set[int] = set()
        memory, size = self._vm.memory, self._vm.memory.pointer_size
        for segment in module.elf.loads if module.elf else ():
            if segment.flags & PF_W and segment.memory_size <= _MAX_DATA_SIZE:
                start = module.bias + segment.address
                with dropping(TargetError):
                    words = memory.pointers(start + -start % size, segment.memory_size // size - 1)
                    labels.update(word for word in words if bounds.start < word < bounds.stop)
        return len(labels)
