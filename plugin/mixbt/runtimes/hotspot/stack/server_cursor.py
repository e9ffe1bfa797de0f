"""One walk up one thread of the server VM."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from mixbt.lookup.evaluate import unwind
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame, Site
from mixbt.model.gaps import Note
from mixbt.model.log import dropping
from mixbt.model.rules import UnwindRule
from mixbt.model.runtime import Replaces, Step, Stuck
from mixbt.model.threads import ManagedThread
from mixbt.runtimes.common.lists import cycle_guard
from mixbt.runtimes.common.native import UnwindError, native_frames
from mixbt.runtimes.hotspot.code.code_cache import Blob, CompiledMethod
from mixbt.runtimes.hotspot.layout.platforms import LINKAGE, NAME, sized_rule
from mixbt.runtimes.hotspot.layout.threads import ANCHOR
from mixbt.runtimes.hotspot.stack.compiled_frames import StubActivation
from mixbt.runtimes.hotspot.stack.interpreter import Codelet, Interpreter
from mixbt.runtimes.hotspot.stack.java_frames import InterpretedFrame
from mixbt.runtimes.hotspot.stack.server import CallSite, Server, stub_site

_CALL_STUB = stub_site("call_stub")
_ENTRY = Site(NAME, "entry", "entry", internal=True)
_UPCALL = "upcall_stub"
# These change their own return address, so only their recorded size says where their caller is.
_DEOPTIMISERS = ("DeoptimizationBlob", "UncommonTrapBlob")
_SIZED_ONLY = (*_DEOPTIMISERS, "SafepointBlob")
# Parts of the interpreter, by their descriptions.
_ENTERED_FROM_BYTECODES = ("safepoint entry points", "throw exception entrypoints")
_UNWINDER = "exception handling"
_THREAD_ANCHOR = -1
_BEING_REBUILT = Note("the VM is rebuilding this thread's frames", "stop it again a moment later")


class ServerCursor:
    def __init__(self, server: Server, tid: int | None, thread: int | None = None) -> None:
        self._server = server
        self._vm = vm = server.vm
        self._low, self._high = vm.code_low, vm.code_high
        self._tid, self._thread = tid, thread
        # Whether the last frame was a Java method's, which only ever calls from a recorded place.
        self._after_java = False
        self._stub: StubActivation | None = None
        # Where the last Java frame ended, and the same for the callee of the frame at hand.
        self._frame_end: int | None = None
        self._callee_end = 0
        self._top: ManagedFrame | None = None
        # The address of the JavaFrameAnchor of the next run of Java frames.
        self._anchor: int | None = _THREAD_ANCHOR

    def step(self, frame: MachineFrame) -> Step | None:
        if not self._low <= frame.pc < self._high:
            self._after_java, self._stub, self._frame_end = False, None, None
            return None
        self._callee_end, self._frame_end = self._frame_end or frame.sp, None
        after_java, stub = self._after_java and not frame.interrupted, self._stub
        self._after_java, self._stub = False, None
        site = None if frame.interrupted else self._server.call_sites.get(frame.pc)
        step = self._at_call_site(site, frame, stub) if site else self._generated(frame, stub, after_java)
        if self._top is None:
            self._top = step.frames[0]
        return step

    def _generated(self, frame: MachineFrame, stub: StubActivation | None, after_java: bool) -> Step:
        server, pc = self._server, frame.pc
        if interpreter := server.interpreter_at(pc):
            return (
                self._interpreted(interpreter, frame)
                if after_java
                else self._running_interpreter(interpreter, frame)
            )
        if server.is_entry(pc):
            self._anchor = self._wrapper_anchor(frame)
            return Replaces([ManagedFrame(_CALL_STUB, pc, frame.sp, self._fp(frame))], server.entry_rule)
        blob = self._vm.code.blob_at(pc)
        if blob is None:
            raise TargetError(f"{pc:#x} is in the code cache, but in no code that is in use")
        if isinstance(blob, CompiledMethod):
            return self._compiled(blob, frame, stub, after_java)
        if server.is_continuation_stubs(blob):
            return self._return_barrier(blob, frame, after_java or stub is not None)
        return self._in_stub(blob, frame)

    def next_anchor(self, sp: int) -> MachineFrame | None:
        vm, address = self._vm, self._anchor
        if address == _THREAD_ANCHOR:
            thread = self._find_thread(sp)
            address = thread and vm.threads.anchor_of(thread)
        if not address:
            return None
        last_sp, pc, fp = vm.memory.unpack(ANCHOR, address)
        # A signal handler may run on another stack, whose addresses say nothing about order.
        if not last_sp or (last_sp < sp and vm.threads.owning(sp) == vm.threads.owning(last_sp)):
            return None
        pc = (pc or vm.memory.u64(last_sp - WORD)) & vm.arch.code_address_mask
        if not self._low <= pc < self._high:
            return None
        return MachineFrame(pc, last_sp, {vm.arch.sp: last_sp, vm.arch.fp: fp})

    def own_frames(self, thread: ManagedThread) -> Iterator[ManagedFrame]:
        vm = self._vm
        frame = self.next_anchor(0)
        if frame is None and vm.threads.is_in_java(thread.address):
            native = None if thread.tid is None else vm.target.thread(thread.tid)
            if native is None:
                raise TargetError("the thread is running Java code, and the target has no registers for it")
            frame = self._first_generated(native.top)
        visit = cycle_guard("the chain of frames")
        has_entered = False
        while frame is not None:
            visit((frame.pc, frame.sp))
            step = self.step(frame)
            if step is None:
                # Only an entry frame says for sure whether more Java frames follow.
                frame = self.next_anchor(frame.sp) or (None if has_entered else self._first_generated(frame))
            else:
                has_entered = self._anchor not in (None, _THREAD_ANCHOR)
                for each in step.frames:
                    yield ManagedFrame(_ENTRY, each.pc, each.sp, each.fp) if each.site is _CALL_STUB else each
                if not isinstance(step, Replaces) or step.note:
                    raise TargetError(*step.note or Note("the caller of this code cannot be found"))
                frame = unwind(step.rule, frame, vm.memory, vm.arch)

    def _first_generated(self, top: MachineFrame) -> MachineFrame | None:
        """The innermost frame of generated code. A thread in a leaf routine or a handler has no anchor."""
        with dropping(UnwindError):
            frames = native_frames(self._vm.target, self._vm.lookup, top)
            return next((frame for frame in frames if self._low <= frame.pc < self._high), None)
        raise TargetError("the thread is in native code that has left no anchor, and that cannot be unwound")

    def _find_thread(self, sp: int) -> int | None:
        threads = self._vm.threads
        if self._thread is None:
            found = threads.owning(sp) or (None if self._tid is None else threads.with_id(self._tid))
            return found and found.address
        return self._thread

    def _fp(self, frame: MachineFrame) -> int:
        fp = self._vm.arch.fp
        if fp not in frame.registers:
            raise TargetError("the frame pointer is not known")
        return frame.registers[fp]

    def _java_step(self, frames: Sequence[ManagedFrame], rule: UnwindRule, return_slot: int) -> Step:
        self._anchor = None
        vm = self._vm
        if not self._low <= vm.memory.u64(return_slot) & vm.arch.code_address_mask < self._high:
            return Stuck(frames, Note(f"{return_slot:#x} holds no return address into Java code"))
        self._after_java, self._frame_end = True, return_slot + WORD
        return Replaces._make((frames, rule, None))

    def _at_call_site(self, site: CallSite, frame: MachineFrame, stub: StubActivation | None) -> Step:
        frames = site.place.frames(
            frame.sp, frame.registers.get(self._vm.arch.fp), stub, extended_sp=self._callee_end
        )
        return self._java_step(frames, site.rule, frame.sp + site.rule.cfa.offset - WORD)

    def _interpreted(
        self, interpreter: Interpreter, frame: MachineFrame, live: int | None = None, calls_java: bool = True
    ) -> Step:
        fp = self._fp(frame)
        if fp < frame.sp:
            raise TargetError(f"the interpreted frame at {fp:#x} would lie below its callee")
        found = interpreter.frame(frame.pc, frame.sp, fp, live)
        found.calls_java, found.extended_sp = calls_java, self._callee_end
        return self._java_step((found,), self._server.interpreted_rule, fp + WORD)

    def _running_interpreter(self, interpreter: Interpreter, frame: MachineFrame) -> Step:
        server = self._server
        codelet = interpreter.codelet_at(frame.pc)
        frames_open = server.mid_code.frames_open(interpreter, codelet, frame.pc)
        if frames_open == 1 and frame.sp <= self._fp(frame) - interpreter.fixed_size:
            return self._whole_interpreted(interpreter, codelet, frame)
        rules: Iterable[UnwindRule] = ()
        if frames_open == 1:
            rules = (server.interpreted_rule,)
        elif frames_open == 0:
            rules = server.mid_code.between_interpreted_frames(interpreter, codelet, frame)
        name = interpreter.description(codelet).partition(" (")[0]
        frames = [ManagedFrame(stub_site(f"interpreter {name}"), frame.pc, frame.sp)]
        return self._derived_step(frames, rules, frame, is_java=True)

    def _whole_interpreted(self, interpreter: Interpreter, codelet: Codelet, frame: MachineFrame) -> Step:
        """The step for a running method whose frame is complete.

        The running method has its bytecode pointer in a register, and saves it only for calls.
        """
        live = frame.registers.get(self._vm.platform.bytecode_pointer)
        description = interpreter.description(codelet)
        if interpreter.is_bytecode(codelet) or description.startswith(_ENTERED_FROM_BYTECODES):
            return self._interpreted(interpreter, frame, live, calls_java=False)
        step = self._interpreted(interpreter, frame, calls_java=False)
        if description.startswith(_UNWINDER) and frame.interrupted:
            # The register may be this frame's, which has thrown or has a handler, or its callee's.
            (saved,) = step.frames
            if interpreter.frame(frame.pc, frame.sp, self._fp(frame), live).site != saved.site:
                assert isinstance(saved, InterpretedFrame)
                saved.forget_place("an exception is changing the frame's place, so its line is left out")
        return step

    def _compiled(
        self, code: CompiledMethod, frame: MachineFrame, stub: StubActivation | None, after_java: bool
    ) -> Step:
        server = self._server
        if not frame.interrupted or code.original_pc_offset(frame.pc) is not None:
            if site := server.call_site(code, frame.pc, frame.sp, frame.registers.get(self._vm.arch.fp)):
                return self._at_call_site(site, frame, stub)
            if after_java and not code.is_wrapper:
                raise TargetError(f"no call in {code.method.name} returns to {frame.pc:#x}")
        rule = server.mid_code.in_method(code, frame)
        rules = [rule] if rule else []
        if name := code.passage_at(frame.pc):
            frames = [ManagedFrame(stub_site(name), frame.pc, frame.sp)]
            return self._derived_step(frames, rules, frame, is_java=True)
        place = server.place_between_safepoints(code, frame)
        return self._derived_step(place.frames(frame.sp, None), rules, frame, is_java=True)

    def _in_stub(self, blob: Blob, frame: MachineFrame) -> Step:
        server, vm = self._server, self._vm
        frames = [ManagedFrame(server.site_in_stub(blob, frame.lookup_pc), frame.pc, frame.sp)]
        if frame.interrupted:
            rules = () if blob.name in _DEOPTIMISERS else server.mid_code.in_stub(blob, frame)
            return self._derived_step(frames, rules, frame, is_java=False)
        if blob.name in _DEOPTIMISERS and server.interpreter_at(
            vm.memory.u64(frame.sp + blob.frame_size - WORD)
        ):
            return Stuck(frames, _BEING_REBUILT)
        step = self._derived_step(frames, self._calling_stub_rules(blob, frame), frame, is_java=False)
        self._stub = StubActivation(blob, frame.pc, frame.sp) if isinstance(step, Replaces) else None
        if blob.name == _UPCALL:
            described = vm.structs.has("UpcallStub", "_frame_data_offset")
            self._anchor = frame.sp + blob.field("UpcallStub", "_frame_data_offset") if described else None
        return step

    def _calling_stub_rules(self, blob: Blob, frame: MachineFrame) -> Iterator[UnwindRule]:
        if blob.name not in _SIZED_ONLY:
            yield from self._server.mid_code.in_stub(blob, frame)
        if blob.frame_size > 0:
            yield sized_rule(self._vm.arch, blob.frame_size)

    def _derived_step(
        self,
        frames: Sequence[ManagedFrame],
        rules: Iterable[UnwindRule],
        frame: MachineFrame,
        *,
        is_java: bool,
    ) -> Step:
        if is_java:
            self._anchor = None
        for rule in rules:
            if self._server.leads_to_caller(rule, frame, may_be_native=not is_java):
                self._after_java, self._frame_end = is_java, frame.sp if is_java else None
                return Replaces(frames, rule)
        why = Note(f"the frame of the code at {frame.pc:#x} is changing", "stop the thread again")
        return Stuck(frames, why)

    def _return_barrier(self, blob: Blob, frame: MachineFrame, is_return_address: bool) -> Step:
        """The step for the stub through which a virtual thread returns to frames that are in the heap.

        After a yield, a virtual thread's older frames stay in the heap until it returns to them.
        """
        from mixbt.runtimes.hotspot.stack import continuations

        vm = self._vm
        entry = (
            None if frame.interrupted else continuations.entry_above(self._server, frame, is_return_address)
        )
        if entry is None:
            stub = ManagedFrame(stub_site(blob.name), frame.pc, frame.sp)
            return Stuck([stub], continuations.IN_TRANSIT)
        in_transit = not is_return_address or continuations.may_be_freezing(vm, self._top, frame.sp)
        frames, problem = continuations.mounted_frames(self._server, entry, frame.pc, in_transit)
        top = entry + continuations.ENTRY_SIZE + LINKAGE
        step = self._java_step(frames, sized_rule(vm.arch, top - frame.sp), top - WORD)
        return step._replace(note=problem) if problem and not step.note else step

    def _wrapper_anchor(self, frame: MachineFrame) -> int:
        vm = self._vm
        wrapper = vm.memory.u64(self._fp(frame) + vm.platform.call_wrapper)
        return wrapper + vm.structs.offset("JavaCallWrapper", "_anchor")
