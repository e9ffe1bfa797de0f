"""The frames that a virtual thread has left in the heap (runtime/stackChunkFrameStream.inline.hpp)."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.arch.instructions import LOAD
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import MAX_FRAMES, STUB, MachineFrame, ManagedFrame, Site
from mixbt.model.gaps import Note
from mixbt.runtimes.hotspot.code.code_cache import CompiledMethod
from mixbt.runtimes.hotspot.layout.platforms import LAST_SP, LINKAGE, NAME, SENDER_SP
from mixbt.runtimes.hotspot.stack.compiled_frames import StubActivation
from mixbt.runtimes.hotspot.stack.java_frames import InterpretedFrame
from mixbt.runtimes.hotspot.stack.server import Server, stub_site
from mixbt.runtimes.hotspot.vm import Vm

IN_TRANSIT = Note("the VM is moving a virtual thread's frames", "stop it again a moment later")

_DO_YIELD, _WAIT = "jdk.internal.vm.Continuation.doYield", "java.lang.Object.wait0"
_MONITORENTER = 194
# A VM that can unmount a thread at a monitor has this field in JavaThread.
_PREEMPTS = ("_monitor_owner_id", "_lock_id")
_CONTINUATION = "jdk/internal/vm/Continuation"
_ENTER_SPECIAL = Site(
    NAME,
    "native",
    "jdk.internal.vm.Continuation.enterSpecial",
    "Continuation.java",
    source_path=f"{_CONTINUATION}.java",
)
# runtime/continuationEntry.hpp: the entry fills enterSpecial's frame, and is not described in the tables.
ENTRY_SIZE, _ENTRY_PARENT, _ENTRY_CONTINUATION = 64, 8, 16
_BARRIER_HEAD = 16
# stackChunkOopDesc::FLAG_HAS_BITMAP
_HAS_BITMAP = 1 << 4
_INSTANCE_SIZE_MASK = ~(WORD - 1)
_MAX_CHUNKS = 100_000


def entry_above(server: Server, frame: MachineFrame, is_barrier: bool) -> int | None:
    """The ContinuationEntry of a frame in the continuation stubs.

    The tables do not say where a thread keeps its innermost one, but the barrier begins by loading it.
    """
    vm = server.vm
    if is_barrier and server.continuation_entry_offset is None:
        ahead = server.mid_code.runner.run(frame, range(frame.pc, frame.pc + _BARRIER_HEAD))
        loads = (
            effect for executed in ahead for effect in executed.instruction.effects if effect.action == LOAD
        )
        server.continuation_entry_offset = next(
            (each.offset for each in loads if each.base == vm.platform.thread), None
        )
    thread = vm.threads.owning(frame.sp)
    if thread is None or server.continuation_entry_offset is None:
        return None
    vm.structs.require({"ContinuationEntry::_parent": _ENTRY_PARENT})
    entry = vm.memory.u64(thread.address + server.continuation_entry_offset)
    while 0 < entry < frame.sp and (parent := vm.memory.u64(entry + _ENTRY_PARENT)) > entry:
        entry = parent
    return entry if frame.sp <= entry < thread.stack_high else None


def may_be_freezing(vm: Vm, top: ManagedFrame | None, sp: int) -> bool:
    """Whether the VM may be copying frames to the heap.

    They are then in both places, and the heap's copy is half written.
    """
    if top is None:
        return False
    name = top.site.function
    enters_monitor = isinstance(top, InterpretedFrame) and top.opcode == _MONITORENTER
    if enters_monitor or name == _WAIT or (top.site.kind == STUB and "monitor" in name):
        thread = vm.threads.owning(sp)
        return vm.structs.has("JavaThread", *_PREEMPTS) and not (
            thread and vm.threads.is_blocked(thread.address)
        )
    return name == _DO_YIELD


def mounted_frames(
    server: Server, entry: int, pc: int, in_transit: bool
) -> tuple[list[ManagedFrame], Note | None]:
    """The frames of the continuation that was entered by the frame that holds `entry`, then that frame; and
    any problem.
    """
    frames: list[ManagedFrame] = []
    why = IN_TRANSIT if in_transit else None
    try:
        frames.extend(() if in_transit else heap_frames(server, _entered_at(server.vm, entry)))
    except TargetError as error:
        why = Note.of(error)
    frames.append(ManagedFrame(_ENTER_SPECIAL, pc, entry, entry + ENTRY_SIZE))
    return frames, why and Note(f"frames are missing before enterSpecial: {why.cause}", why.remedy)


def _entered_at(vm: Vm, entry: int) -> int:
    return vm.heap.root(vm.memory.u64(entry + _ENTRY_CONTINUATION), entry)


def heap_frames(server: Server, continuation: int) -> Iterator[ManagedFrame]:
    heap = server.vm.heap
    if not heap.is_instance(continuation, _CONTINUATION):
        raise TargetError(f"{continuation:#x} is not a continuation")
    chunk = heap.child(continuation, "tail")
    visited: set[int] = set()
    while chunk:
        if chunk in visited or len(visited) > _MAX_CHUNKS:
            raise TargetError("its chunks form a cycle")
        visited.add(chunk)
        yield from _chunk_frames(server, chunk)
        chunk = heap.child(chunk, "parent")


def _chunk_frames(server: Server, chunk: int) -> Iterator[ManagedFrame]:
    vm = server.vm
    heap, memory = vm.heap, vm.memory
    start = chunk + (vm.structs.read(heap.klass(chunk), "Klass", "_layout_helper") & _INSTANCE_SIZE_MASK)

    def words(name: str) -> int:
        return WORD * memory.i32(heap.cell(chunk, name))

    # JDK 22 and the first updates of 21 record the size of the bottom frame's arguments instead.
    has_bottom = heap.has_field(chunk, "bottom")
    sp, end = (
        start + words("sp"),
        start + (words("bottom") if has_bottom else words("size") - words("argsize")),
    )
    is_narrow = heap.reference_size < WORD and bool(memory.u8(heap.cell(chunk, "flags")) & _HAS_BITMAP)
    # A frame's linkage lies under `sp`; an interpreted callee may have extended it beyond `unextended_sp`.
    unextended_sp, stub = sp, None
    for _ in range(MAX_FRAMES):
        if sp >= end - LINKAGE:
            return
        pc = memory.u64(sp - WORD) & vm.arch.code_address_mask
        if interpreter := server.interpreter_at(pc):
            fp = sp - LINKAGE + WORD * memory.i64(sp - LINKAGE)
            frame = interpreter.frame(pc, fp + WORD * memory.i64(fp + LAST_SP), fp)
            frame.is_narrow = is_narrow
            yield frame
            if frame.locals_base + WORD >= end:
                return
            caller_sp, unextended_sp, stub = fp + LINKAGE, fp + WORD * memory.i64(fp + SENDER_SP), None
        else:
            blob = vm.code.blob_at(pc) if vm.code_low <= pc < vm.code_high else None
            site = server.call_site(blob, pc, unextended_sp) if isinstance(blob, CompiledMethod) else None
            if blob is None or (site is None and isinstance(blob, CompiledMethod) and not blob.is_wrapper):
                raise TargetError(f"the chunk at {chunk:#x} holds {pc:#x}, to which no call returns")
            if site is not None:
                yield from site.place.frames(unextended_sp, memory.u64(sp - LINKAGE), stub, is_narrow)
            else:
                wrapped = blob.method.site("native", None) if isinstance(blob, CompiledMethod) else None
                yield ManagedFrame(wrapped or stub_site(blob.name), pc, unextended_sp)
            stub = None if site else StubActivation(blob, pc, unextended_sp)
            caller_sp = unextended_sp = unextended_sp + blob.frame_size
        if caller_sp <= sp:
            break
        sp = caller_sp
    raise TargetError(f"the frames in the chunk at {chunk:#x} do not lead to its end")
