"""Tells the walk what each machine frame stands for."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from mixbt.model.arch import AARCH64_RET, WORD, X86_64, X86_64_RET
from mixbt.model.errors import TargetError
from mixbt.model.frames import STUB, MachineFrame, ManagedFrame, Site
from mixbt.model.gaps import Note
from mixbt.model.rules import known_caller, leaf_rule
from mixbt.model.runtime import NO_PC, Hosts, Replaces, Step, Stuck
from mixbt.runtimes.ark.code.compiled import is_code_file
from mixbt.runtimes.ark.code.scripts import RUNTIME
from mixbt.runtimes.ark.layout.frame_types import PREVIOUS, TYPE, Role
from mixbt.runtimes.ark.stack.chain import native_caller
from mixbt.runtimes.ark.stack.frames import ArkFrame
from mixbt.runtimes.ark.stack.hosts import Host, HostFinder
from mixbt.runtimes.ark.stack.naming import INLINED, Start, named_frames, stub_site, symbol_site
from mixbt.runtimes.ark.stack.side_stack import SideStack
from mixbt.runtimes.ark.stack.threads import Threads, is_generated, start_in
from mixbt.runtimes.ark.vm import Vm

_FRAMES_IN_A_STEP = 1000
"""A longer stretch takes several steps, so that the top of an overflowed stack is had at once."""

_ONE_BLOCK = Note(
    "these JS frames are shown as one block, since their places among the native frames are unknown",
    "supply libark_jsruntime.so with its symbols",
)


class ArkCursor:
    def __init__(self, vm: Vm, threads: Threads, hosts: HostFinder, tid: int) -> None:
        self._vm = vm
        self._threads = threads
        self._hosts = hosts
        self._tid = tid
        self._has_begun = False
        self._older: Start | None = None
        """Once a stretch has been reported: the next one."""
        self._paused: tuple[int, Iterator[ArkFrame]] | None = None
        self._has_loop = False
        self._has_looked_ahead = False

    def step(self, frame: MachineFrame) -> Step | None:
        vm = self._vm
        if self._paused is not None and self._paused[0] == frame.sp:
            return self._stretch(frame, self._paused[1], [])
        if frame.pc == NO_PC:
            return None if frame.interrupted else self._anchored(frame)
        module = vm.target.module_at(frame.lookup_pc)
        if module is None or is_code_file(module.path):
            return self._generated(frame)
        host = self._hosts.at(frame.lookup_pc, module)
        if host in (Host.LOOP, Host.NATIVE_CALL):
            return self._hosted(frame, host)
        if host is Host.UNNAMED and not self._has_loop and not self._has_looked_ahead:
            self._has_looked_ahead = True
            if self._side.next_with_bytecode() is not None and self._hosts.count_loops(frame) == 0:
                return self._one_block()
        # A program may have the stubs linked in, like any other code but for the lack of unwind tables.
        if module.file is None or vm.lookup.unwind_source(frame.lookup_pc) is not None:
            return None
        # A PLT may lack them too, but it has no symbol and makes no call.
        return self._generated(frame) if not frame.interrupted or vm.lookup.symbol(frame.pc) else None

    def next_anchor(self, sp: int) -> MachineFrame | None:
        arch = self._vm.target.arch
        start = self._next_stretch()
        if start is None:
            return MachineFrame(NO_PC, sp, {arch.sp: sp}) if self._has_side_frames() else None
        if start.machine is not None and start.machine.sp > sp and is_generated(self._vm, start.machine.pc):
            return start.machine
        sp = max(sp, start.fp + TYPE)
        return MachineFrame(NO_PC, sp, {arch.sp: sp})

    def _next_stretch(self) -> Start | None:
        return self._older if self._has_begun else self._threads.machine_stack(self._tid)

    @cached_property
    def _side(self) -> SideStack:
        return SideStack(self._vm, self._threads.side_stack(self._tid))

    def _has_side_frames(self) -> bool:
        """A side stack that cannot be read has no frame to stand at an anchor, so it gets a warning."""
        first = self._side.peek()
        if first is not None and first.note and not first.frames:
            self._vm.target.report(f"thread {self._tid}: {first.note}")
            return False
        return self._side.next_with_bytecode() is not None

    def _one_block(self) -> Step:
        frames, note = self._side.take()
        return Hosts(frames, note=note or _ONE_BLOCK)

    def _anchored(self, frame: MachineFrame) -> Step | None:
        start = self._next_stretch()
        if start is None:
            return None if self._side.next_with_bytecode() is None else self._one_block()
        if frame.sp < start.fp + TYPE:
            return None
        if frame.sp == start.fp + TYPE:
            return self._stretch(frame, named_frames(self._vm, start), [])
        # The walk has gone past these frames without meeting generated code.
        self._has_begun, self._older = True, None
        shown: list[ManagedFrame] = []
        try:
            shown.extend(found for found in named_frames(self._vm, start) if not found.site.internal)
        except TargetError as error:
            return Hosts(shown, note=Note.of(error))
        return Hosts(shown)

    def _generated(self, frame: MachineFrame) -> Step | None:
        vm = self._vm
        if not vm.generates_code:
            return None
        if frame.interrupted and (step := _outside_own_frame(vm, frame)):
            return step
        start = start_in(vm, frame) or self._recorded_start(frame)
        mapping = vm.target.mapping_at(frame.lookup_pc) if start is None else None
        if start is None and not (mapping and is_code_file(mapping.path)):
            return None
        code = vm.code.at(frame.pc, interrupted=frame.interrupted)
        shown = []
        if code and code.kind == STUB and code.symbol:
            shown.append(ManagedFrame(stub_site(code.symbol), frame.pc, frame.sp))
        if start is None:
            return Stuck(
                shown, Note("no Ark frame was found for this generated code, which may still be making one")
            )
        frames = named_frames(vm, start)
        return self._stretch(frame, frames, shown)

    def _recorded_start(self, frame: MachineFrame) -> Start | None:
        """A frame that nothing bears out is still Ark's if the JSThread or a newer frame links to it."""
        start = None if frame.interrupted else self._next_stretch()
        if start is None or start.fp != frame.registers.get(self._vm.target.arch.fp):
            return None
        return start._replace(machine=frame)

    def _stretch(self, frame: MachineFrame, frames: Iterator[ArkFrame], shown: list[ManagedFrame]) -> Step:
        """The step for the frames from generated code to the next entry frame, whose caller is native."""
        self._has_begun, self._older, self._paused = True, None, None
        try:
            for found in frames:
                activation = found.activation
                if activation.type.role is Role.ENTRY:
                    return self._leave(frame, found, shown)
                # A stub with a frame of its own has been named already, from the machine frame.
                if found.site.internal or (
                    len(shown) == 1
                    and (shown[0].site, shown[0].pc) == (found.site, found.pc)
                    and type(shown[0]) is ManagedFrame
                ):
                    continue
                shown.append(found)
                if len(shown) >= _FRAMES_IN_A_STEP and found.site.kind != INLINED:
                    self._paused = activation.fp, frames
                    return Replaces(
                        shown, known_caller(frame.pc or activation.fp, activation.fp, {}, RUNTIME)
                    )
        except TargetError as error:
            return Stuck(shown, Note.of(error))
        return Stuck(shown, Note("the Ark frames end with no entry frame"))

    def _leave(self, frame: MachineFrame, entry: ArkFrame, shown: list[ManagedFrame]) -> Step:
        activation = entry.activation
        previous = activation.word(PREVIOUS)
        if previous > activation.fp:
            self._older = Start(activation.numbering, previous)
        caller = native_caller(self._vm.target, activation.type, activation.fp)
        shown = shown or [ManagedFrame(Site(RUNTIME, STUB, "entry"), frame.pc or None, frame.sp)]
        return Replaces(shown, known_caller(caller.pc, caller.sp, caller.registers, RUNTIME))

    def _hosted(self, frame: MachineFrame, host: Host) -> Step | None:
        if host is Host.NATIVE_CALL:
            piece = self._side.peek()
            return None if piece is None or piece.has_bytecode else Hosts(self._side.take(1).frames)
        index = self._side.next_with_bytecode()
        if index is None:
            if self._has_loop or self._threads.js_thread(self._tid):
                return None
            self._has_loop = True
            return Hosts(
                (),
                note=Note("JS frames are missing here: no JSThread of a known layout belongs to this thread"),
            )
        if not self._has_loop:
            self._has_loop = True
            # A frame is pushed before its loop is called, and may be popped before its loop returns.
            loops, pieces = self._hosts.count_loops(frame), self._side.count_with_bytecode()
            if loops is not None and pieces is not None:
                if loops == pieces + 1:
                    return None
                if loops == pieces - 1:
                    index = self._side.next_with_bytecode(index + 1) or index
        frames, note = self._side.take(index + 1)
        return Hosts(frames, note=note)


def _outside_own_frame(vm: Vm, frame: MachineFrame) -> Step | None:
    """The step for an AOT function at its very start or end, where it has its caller's frame pointer."""
    code, arch = vm.code.at(frame.pc, interrupted=True), vm.target.arch
    if code is None or code.kind != "aot" or code.symbol is None:
        return None
    offset = frame.pc - code.function.start
    if arch is X86_64:
        # The prologue is `push rbp; mov rbp, rsp`.
        if offset > 1 and not (vm.memory.readable(frame.pc) and vm.memory.u8(frame.pc) == X86_64_RET):
            return None
        rule = leaf_rule(arch, RUNTIME, WORD if offset == 1 else 0)
    elif offset == 0 or (vm.memory.readable(frame.pc) and vm.memory.u32(frame.pc) == AARCH64_RET):
        rule = leaf_rule(arch, RUNTIME)
    else:
        return None
    site = symbol_site(code.symbol)._replace(uncertain="no line: the function is being entered or left")
    return Replaces([ManagedFrame(site, frame.pc, frame.sp)], rule)
