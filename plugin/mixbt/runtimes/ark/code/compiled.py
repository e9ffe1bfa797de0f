"""Finds the compiled function at an address: in an `.an` file, or in a JIT's MachineCode object."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from typing import NamedTuple

from mixbt.formats.ark.an import ENTRY, SUFFIX, AnFile, Function, saved_registers
from mixbt.formats.ark.bytecode import instructions
from mixbt.formats.ark.stack_maps import CallSite, CallSites
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.model.log import dropping
from mixbt.model.stack_maps import StackMap
from mixbt.process.files import sysroot_remedy
from mixbt.process.maps import DELETED
from mixbt.process.target import Target
from mixbt.runtimes.ark.code.scripts import JsMethod
from mixbt.runtimes.ark.heap.objects import Heap, is_pointer
from mixbt.runtimes.ark.layout.releases import (
    FUNCTION_METHOD,
    METHOD_3_2,
    METHOD_3_2_CODE_ENTRY,
    MachineCodeLayout,
)
from mixbt.runtimes.common.caches import per_object
from mixbt.runtimes.common.fallbacks import on_error

_HEADER_PAGE = 4096
_MAX_AN_SIZE = 2 << 30
_MAX_MAP_SIZE = 16 << 20
_COPY_STEP = 16 << 20
_TEXT_ALIGN = 16
_SAVED_REGISTERS_SIZE = 256


class Compiled(NamedTuple):
    """What is known of one address in compiled code."""

    kind: str
    """One of aot, jit and stub."""
    function: Function
    """With its run-time address."""
    symbol: str | None
    call_site: CallSite | None
    """Only at a return address."""


class _MachineCode(NamedTuple):
    address: int
    layout: MachineCodeLayout
    text: int
    table: bytes
    """The stack maps, or for baseline code the size of each instruction's machine code."""


def is_code_file(path: str) -> bool:
    return path.removesuffix(DELETED).endswith(SUFFIX)


class CodeIndex:
    def __init__(self, target: Target, heap: Heap) -> None:
        self._target = target
        self._memory = target.memory
        self._heap = heap
        self._found: dict[int, Compiled | None] = target.stop_cache()
        # Only a function that uses it leads to JIT code, or to 3.2's copy of an .an file.
        self._seen_in_frames: dict[int, Compiled] = target.stop_cache()

    def at(self, pc: int, *, interrupted: bool = False) -> Compiled | None:
        if pc not in self._found:
            self._found[pc] = None
            mapping = self._target.mapping_at(pc)
            base = mapping.start - mapping.offset if mapping else 0
            if mapping and is_code_file(mapping.path) and (file := self._mapped_file(mapping.path, base)):
                self._found[pc] = self._in_file(file, base, pc, interrupted)
        return self._found[pc] or self._seen_in_frames.get(pc)

    def of_function(
        self, function: int, method: JsMethod | None, pc: int, *, interrupted: bool
    ) -> Compiled | None:
        found = self.at(pc, interrupted=interrupted)
        if found is None and pc:
            with dropping(TargetError):
                found = self._jit(function, pc)
                if found is None and method:
                    found = self._copied(function, method, pc, interrupted)
            if found:
                self._seen_in_frames[pc] = found
        return found

    def stack_map_at(self, address: int) -> StackMap | None:
        found = self.at(address)
        if found is None or found.call_site is None:
            return None
        return found.call_site.as_stack_map(address, f"Ark {found.kind} code", found.function.saved)

    def baseline_offset(self, function: int, method: JsMethod, pc: int) -> int | None:
        """The bytecode offset that an address in baseline code stands for.

        It follows RuntimeStubs::RuntimeGetBytecodePcOfstForBaseline.
        """
        with dropping(TargetError):
            for code in self._machine_code(function, WORD, pc):
                end = self._memory.u64(code.address + code.layout.entry_point)
                for (offset, _), size in zip(instructions(method.bytecode), code.table):
                    end += size
                    if end >= pc:
                        return offset
        return None

    def _in_file(self, file: AnFile, bias: int, pc: int, interrupted: bool) -> Compiled | None:
        try:
            function = file.function_at(pc - bias - (not interrupted))
            if function is None:
                return None
            kind = "stub" if file.holds_stubs else "aot"
            located = function._replace(start=function.start + bias)
            return Compiled(kind, located, file.symbol(function), file.call_site(pc - bias))
        except TargetError as error:
            self._target.report(f"{file.name} is damaged: {error}")
            return None

    @per_object
    def _mapped_file(self, mapped_path: str, base: int) -> AnFile | None:
        path = mapped_path.removesuffix(DELETED)
        try:
            return AnFile(self._image(mapped_path, base), path)
        except TargetError as error:
            state = "is missing" if isinstance(error, UnreadableMemoryError) else f"is unusable ({error})"
            self._target.report(
                f"{path} {state}, so its code lacks names and stack maps; {sysroot_remedy(path)}"
            )
            return None

    @per_object
    @on_error(None)
    def _unmapped_file(self, path: str) -> AnFile | None:
        data = self._target.map_file(path)
        if data is None:
            self._target.report(f"AOT frames lack lines; put the application's .an file at {path}")
        return AnFile(data, path) if data else None

    def _image(self, path: str, base: int) -> bytes | mmap.mmap:
        """The local file if its headers are those in memory; else what memory holds, less the code."""
        header = self._memory.read(base, _HEADER_PAGE)
        local = self._target.map_file(path)
        if local is not None and local[:_HEADER_PAGE] == header:
            return local
        parts = [
            part for part in self._target.mappings if part.path == path and part.start - part.offset == base
        ]
        if parts[-1].end - base > _MAX_AN_SIZE:
            raise TargetError("it is implausibly large")
        image = mmap.mmap(-1, parts[-1].end - base)
        for part in parts:
            if part.offset == 0 or part is parts[-1] or "x" not in (part.permissions or ""):
                for start in range(part.start, part.end, _COPY_STEP):
                    data = self._memory.read(start, min(_COPY_STEP, part.end - start))
                    image[start - base : start - base + len(data)] = data
        return image

    def _copied(self, function: int, method: JsMethod, pc: int, interrupted: bool) -> Compiled | None:
        """What is known of AOT code that Ark 3.2 has copied into memory.

        That release keeps no mapping of the file, so it is sought beside the .abc.
        """
        release = self._heap.release
        if release is None or release.method is not METHOD_3_2 or method.script.path is None:
            return None
        file = self._unmapped_file(method.script.path.rpartition(".")[0] + SUFFIX)
        entry = file.function_of(method.item.offset) if file else None
        if file is None or entry is None:
            return None
        start = self._memory.u64(self._memory.u64(function + FUNCTION_METHOD) + METHOD_3_2_CODE_ENTRY)
        return (
            self._in_file(file, start - entry.start, pc, interrupted)
            if 0 <= pc - start <= entry.size
            else None
        )

    def _jit(self, function: int, pc: int) -> Compiled | None:
        memory, arch = self._memory, self._target.arch
        for address, layout, text, table in self._machine_code(function, 0, pc):
            if self._heap.release is None:
                break
            if layout.entries_size is None:
                place = address + layout.fp_delta
                fp_delta, size, count = (
                    memory.i32(place),
                    memory.u32(place + WORD),
                    memory.u32(place + WORD + 4),
                )
                pairs = memory.read(place + 2 * WORD, _SAVED_REGISTERS_SIZE)
            else:
                _, _, _, fp_delta, size, count, pairs = ENTRY.unpack(
                    memory.read(_payload(address, layout), ENTRY.size)
                )
            # The maps start with their own size.
            if 0 < int.from_bytes(table[:4], "little") <= len(table):
                entry_point = memory.u64(address + layout.entry_point)
                entry = Function(entry_point, size, 0, fp_delta, saved_registers(pairs, count, arch))
                sites = CallSites(table, self._heap.release.stack_maps, arch)
                return Compiled("jit", entry, None, sites.at(pc - text))
        return None

    def _machine_code(self, function: int, field: int, pc: int) -> Iterator[_MachineCode]:
        """The readings of the function's JIT or baseline code by which it holds `pc`."""
        memory, release = self._memory, self._heap.release
        if release is None or release.jit_code is None:
            return
        address = memory.u64(function + release.jit_code + field)
        for layout in release.machine_code if is_pointer(address) else ():
            size, map_size = memory.u32(address + layout.code_size), memory.u32(address + layout.map_size)
            data = _payload(address, layout)
            if layout.entries_size is not None:
                data += memory.u32(address + layout.entries_size)
            # The code is in the object, before the table, unless the VM keeps all code in one "fort".
            for text, table in ((data, data + size), (memory.u64(address + layout.code), data)):
                entry_point = memory.u64(address + layout.entry_point)
                if text <= entry_point <= pc <= text + size and map_size <= _MAX_MAP_SIZE:
                    yield _MachineCode(address, layout, text, memory.read(table, map_size))


def _payload(address: int, layout: MachineCodeLayout) -> int:
    payload = address + layout.payload
    return payload if layout.entries_size is None else payload + -payload % _TEXT_ALIGN
