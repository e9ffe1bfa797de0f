"""Finds a thread's newest Ark frame with no native unwinding and no symbol."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from struct import pack
from typing import NamedTuple

from mixbt.model.arch import PAGE, WORD, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.log import dropping
from mixbt.model.threads import Thread
from mixbt.process.maps import is_file
from mixbt.runtimes.ark.code.compiled import is_code_file
from mixbt.runtimes.ark.heap.objects import is_pointer
from mixbt.runtimes.ark.layout.frame_types import NUMBERING_5, TYPE, Role
from mixbt.runtimes.ark.layout.releases import THREAD_LAYOUTS, THREAD_LAYOUTS_32, ThreadLayout
from mixbt.runtimes.ark.stack.chain import records
from mixbt.runtimes.ark.stack.naming import Start
from mixbt.runtimes.ark.vm import Vm
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.native import MAX_NATIVE_FRAMES

_STACK_SEARCHED = 256 << 10
_MAX_CANDIDATES = 4096
_THREAD_SIZE = 32 << 10
_GLUE_SIZE = 12 << 10
_VM_SIZE = 4096
_HIGHEST_COMMON_WORD = 2


class JsThread(NamedTuple):
    address: int
    layout: ThreadLayout


def is_generated(vm: Vm, pc: int) -> bool:
    """Whether the address may be in the VM's generated code."""
    module = vm.target.module_at(pc)
    return module is None or is_code_file(module.path)


def start_in(vm: Vm, frame: MachineFrame) -> Start | None:
    """The Ark frame that generated code is running in."""
    arch = vm.target.arch
    fp = frame.registers.get(arch.fp, 0)
    if fp < frame.sp:
        return None
    numbering = vm.surveyor.numbering_at(fp)
    if numbering and (
        not frame.interrupted or fp + next(records(vm.target, numbering, fp)).type.lowest >= frame.sp
    ):
        return Start(numbering, fp, frame)
    # In a prologue or an epilogue, the frame record is there without a type.
    with dropping(TargetError):
        caller = _caller_by_frame_record(vm, fp) if frame.interrupted else None
        if caller and is_generated(vm, caller.pc):
            return start_in(vm, caller)
    return None


def _caller_by_frame_record(vm: Vm, fp: int) -> MachineFrame | None:
    arch = vm.target.arch
    previous, pc = vm.memory.words(fp, 2)
    if previous <= fp:
        return None
    return MachineFrame(
        pc & vm.target.code_address_mask, fp + 2 * WORD, {arch.fp: previous, arch.sp: fp + 2 * WORD}
    )


class Threads:
    def __init__(self, vm: Vm) -> None:
        self.layout: ThreadLayout | None = None
        self.tables = THREAD_LAYOUTS if vm.memory.pointer_size == WORD else THREAD_LAYOUTS_32
        self._vm, self._target = vm, vm.target
        self._memory = vm.memory
        self._known: dict[int, JsThread] = {}

    @per_stop
    def js_thread(self, tid: int) -> JsThread | None:
        """The VM's record of a thread, if it has one."""
        found = self._known.get(tid)
        if found is None or not self._belongs(found.address, found.layout.thread_id, tid):
            thread = self._target.thread(tid)
            found = thread and self._search(thread)
        if found is not None:
            self._known[tid], self.layout = found, found.layout
        return found

    def side_stack(self, tid: int) -> Start | None:
        """The newest frame of the C++ interpreter."""
        js_thread = self.js_thread(tid)
        if js_thread is None:
            return None
        fp = self._memory.pointer(js_thread.address + js_thread.layout.current_frame)
        return self._start(fp) or self._damaged_start(fp)

    @per_stop
    def machine_stack(self, tid: int) -> Start | None:
        """The newest Ark frame on the machine stack."""
        thread = self._target.thread(tid)
        return thread and self._find_newest(thread)

    def _start(self, fp: int) -> Start | None:
        numbering = self._vm.surveyor.numbering_at(fp)
        return numbering and Start(numbering, fp)

    def _damaged_start(self, fp: int) -> Start | None:
        numbering = self._vm.surveyor.numbering_if_damaged(fp) if self._memory.readable(fp + TYPE) else None
        return numbering and Start(numbering, fp)

    def _find_newest(self, thread: Thread) -> Start | None:
        vm, top = self._vm, thread.top
        if not vm.generates_code:
            return None
        if is_generated(vm, top.pc) and (start := start_in(vm, top)):
            return start
        js_thread = self.js_thread(thread.tid)
        if js_thread is None:
            return self._follow_frame_pointers(top, None) or self._scan(top)
        leave = self._memory.pointer(js_thread.address + js_thread.layout.current_frame + WORD)
        by_frame_pointers = self._follow_frame_pointers(top, leave)
        if leave < top.sp:
            return by_frame_pointers
        # The leave frame stays set after its call returns, and C code need not keep frame pointers.
        recorded = self._start(leave)
        if by_frame_pointers is None:
            proven = vm.surveyor.proven
            return recorded or (Start(proven, leave) if proven else self._damaged_start(leave))
        return (
            recorded if recorded and self._ends_before(recorded, by_frame_pointers.fp) else by_frame_pointers
        )

    def _ends_before(self, start: Start, limit: int) -> bool:
        with dropping(TargetError):
            for record in records(self._vm.target, start.numbering, start.fp):
                if record.fp >= limit or record.type.role is Role.ENTRY:
                    return record.fp < limit
        return False

    def _follow_frame_pointers(self, top: MachineFrame, leave: int | None) -> Start | None:
        vm, arch = self._vm, self._target.arch
        fp = top.registers.get(arch.fp, 0)
        with dropping(TargetError):
            for _ in range(MAX_NATIVE_FRAMES if fp >= top.sp else 0):
                # C code that keeps no frame pointer leaves the Ark frame's in the register.
                if start := self._unvouched_start(fp):
                    return start
                caller = _caller_by_frame_record(vm, fp)
                if caller is None:
                    break
                if is_generated(vm, caller.pc) and (start := start_in(vm, caller)):
                    # An AArch64 frame record may be anywhere in its frame.
                    return start if arch is X86_64 else start._replace(machine=None)
                fp = caller.registers[arch.fp]
                if fp == leave and is_generated(vm, caller.pc):
                    # The thread and the call agree that this is a frame, so it is a damaged one.
                    return None
        return None

    def _unvouched_start(self, fp: int) -> Start | None:
        """The start of an intact chain at an address that nothing says is a frame.

        The lowest type numbers do not count, since they are in every C frame too.
        """
        if not _HIGHEST_COMMON_WORD < self._memory.pointer(fp + TYPE) < len(NUMBERING_5.types):
            return None
        start = self._start(fp)
        return start if start and self._vm.surveyor.is_intact(fp, start.numbering) else None

    def _scan(self, top: MachineFrame) -> Start | None:
        """The last resort. Dead frames look like live ones, so it says that it was used."""
        for address, word in self._words(top.sp, _STACK_SEARCHED):
            if word < len(NUMBERING_5.types) and (start := self._unvouched_start(address - TYPE)):
                self._target.report(
                    "no JSThread was found, so the newest Ark frame comes from a scan and may be stale"
                )
                return start
        return None

    def _words(self, start: int, size: int) -> Iterator[tuple[int, int]]:
        """The address and value of each pointer-sized word in a range, up to the end of its mapping."""
        step = self._memory.pointer_size
        start &= self._memory.address_mask & -step
        mapping = self._target.mapping_at(start)
        end = min(start + size, mapping.end) if mapping else start + size
        with dropping(TargetError):
            while start < end:
                stop = min(end, start - start % PAGE + PAGE)
                yield from zip(range(start, stop, step), self._memory.pointers(start, (stop - start) // step))
                start = stop

    def _candidates(self, thread: Thread) -> Iterator[int]:
        """The pointers that may be a thread's JSThread.

        From 5.0 the JSThread is in thread-local storage. Nearly every function is passed it.
        """
        sp, seen = thread.top.sp, set()
        tls = thread.thread_pointer or 0
        # Thread-local storage lies below the thread pointer on x86-64, and above it elsewhere.
        low = tls - PAGE // 8 if self._target.arch is X86_64 else tls
        nearby = self._words(low, PAGE // 8) if tls else ()
        stored = (word for _, word in chain(nearby, self._words(sp, _STACK_SEARCHED)))
        for tagged in chain(thread.top.registers.values(), stored):
            word = tagged & self._memory.address_mask
            if word not in seen and is_pointer(word) and not 0 <= word - sp < PAGE:
                seen.add(word)
                yield word

    def _search(self, thread: Thread) -> JsThread | None:
        candidates = []
        for address in islice(self._candidates(thread), _MAX_CANDIDATES):
            if not self._memory.readable(address):
                continue
            for layout in (self.layout,) if self.layout else self.tables:
                if self._belongs(address, layout.thread_id, thread.tid):
                    return JsThread(address, self._proven(layout, address, thread.tid))
            candidates.append(address)
        if in_task := self._in_task(candidates):
            return in_task
        if self.layout is None:
            # Lower addresses pass the same test, with larger offsets.
            for address in sorted(candidates, reverse=True):
                if measured := self._measure(address, thread.tid):
                    return JsThread(address, measured)
        return None

    def _proven(self, layout: ThreadLayout, address: int, tid: int) -> ThreadLayout:
        """The id proves only its own offset. If the table leads to no frames, they may lie elsewhere."""
        if self.layout is not None or self._start(self._memory.pointer(address + layout.current_frame)):
            return layout
        measured = self._measure(address, tid)
        if measured and self._start(self._memory.pointer(address + measured.current_frame)):
            return measured
        return layout

    def _in_task(self, candidates: list[int]) -> JsThread | None:
        """The JSThread among the candidates that belongs to a task of OpenHarmony's scheduler, ffrt.

        In an ffrt task, a JSThread holds the task's id. The thread that runs it points at its frames.
        """
        known = set(candidates)
        found = [
            JsThread(address, layout)
            for address in candidates
            for layout in ((self.layout,) if self.layout else self.tables)
            if self._is_task(address, layout, known)
        ]
        return found[0] if len(found) == 1 else None

    def _is_task(self, address: int, layout: ThreadLayout, known: set[int]) -> bool:
        memory, target = self._memory, self._vm.target
        try:
            fp = memory.pointer(address + layout.current_frame)
            if not is_pointer(fp) or memory.pointer(fp - memory.pointer_size) >= len(NUMBERING_5.types):
                return False
            start = self._start(fp) if self._has_vm(address, layout.thread_id) else None
            if start is None or memory.u32(address + layout.thread_id) in map(
                target.own_id, target.thread_ids()
            ):
                return False
            frames = islice(records(target, start.numbering, fp), MAX_NATIVE_FRAMES)
            return any(record.fp in known for record in frames)
        except TargetError:
            return False

    def _has_vm(self, address: int, id_offset: int) -> bool:
        words = self._words(self._memory.pointer(address + id_offset + self._memory.pointer_size), _VM_SIZE)
        return any(word & self._memory.address_mask == address for _, word in words)

    def _belongs(self, address: int, id_offset: int, tid: int) -> bool:
        """Whether this is the thread's JSThread, which holds its id and then an EcmaVM that points back."""
        try:
            has_id = self._memory.u32(address + id_offset) == self._target.own_id(tid)
            return has_id and self._has_vm(address, id_offset)
        except TargetError:
            return False

    def _measure(self, address: int, tid: int) -> ThreadLayout | None:
        """The layout of a build that fits no table."""
        mapping = self._target.mapping_at(address)
        if mapping is None or not mapping.may_be("w"):
            return None
        try:
            data = self._memory.read(address, min(_THREAD_SIZE, mapping.end - address))
        except TargetError:
            return None
        id_offset = -1
        while (id_offset := data.find(pack("<I", self._target.own_id(tid)), id_offset + 1)) >= 0:
            if id_offset % self._memory.pointer_size == 0 and self._belongs(address, id_offset, tid):
                for place, word in self._words(address, min(_GLUE_SIZE, id_offset)):
                    if is_pointer(word) and self._is_side_stack(word):
                        return ThreadLayout(place - address, id_offset)
        return None

    def _is_side_stack(self, fp: int) -> bool:
        """Whether the address is a frame on the C++ interpreter's stack.

        Even an idle thread has one frame there, which nothing but its type and its null link bears out.
        """
        vm = self._vm
        # Most pointers in a JSThread lead to the VM's code, which a core may well lack. That stack is
        # anonymous memory.
        mapping = self._target.mapping_at(fp + TYPE)
        if mapping is not None and (is_file(mapping) or not mapping.may_be("w")):
            return False
        start = self._start(fp)
        for numbering in (start.numbering,) if start else (vm.surveyor.proven,):
            with dropping(TargetError):
                if numbering and all(
                    record.type.on_side_stack for record in records(vm.target, numbering, fp)
                ):
                    return True
        return False
