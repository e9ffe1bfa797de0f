"""Finds the innermost Java frame of a thread.

The J9VMThread describes it only while the thread is at a point where the VM itself could walk its stack. The
interpreter and compiled code keep their state in registers, and leave a stale copy there. So each place in which
the state may be is tried in turn, and counts only if the frames that follow from it hold together.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from mixbt.lookup.evaluate import unwind
from mixbt.model.arch import WORD, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.runtimes.j9.entries import Entry
from mixbt.runtimes.j9.frames import PLAIN_FRAME, InterpretedFrame, JavaFrame, SpecialFrame
from mixbt.runtimes.j9.hosts import Place, place_of
from mixbt.runtimes.j9.prologues import compiled_starts
from mixbt.runtimes.j9.services import Services
from mixbt.runtimes.j9.walk import (
    JIT_JNI_TYPE,
    JIT_RESOLVE_TYPE,
    Compiled,
    Interpreted,
    Walk,
    i2j_state,
    saved_state,
    stack_bounds,
)

Start = Interpreted | Compiled
Candidates = Iterator[tuple[Start, str | None]]
"""Each with what is missing or uncertain if the walk starts there."""

_VM_ACCESS = 0x20  # J9_PUBLIC_FLAGS_VM_ACCESS
_FRAMES_CHECKED = 32
_MAX_NATIVE_FRAMES = 512
_INTERPRETER_SEARCH_WORDS = 256
_RECORD_SEARCH_WORDS = 512
_CALL_OF_LOOP_WITHIN = 64

_RETRY = "step one instruction or stop again"
_IN_TRANSIT = f"the innermost Java frames are missing: the thread is between two methods; {_RETRY}"
_NO_REGISTERS = (
    "the innermost Java frames are uncertain: the thread was running, and its registers were not saved"
)


class Top:
    def __init__(self, services: Services, thread: int, tid: int | None, entries: Sequence[Entry]) -> None:
        self._services = services
        self._vm = services.vm
        self._thread = thread
        self._tid = tid
        self._entries = entries
        self._saved = saved_state(services, thread)
        self._stack = stack_bounds(services, thread, "J9VMThread")

    def find(self) -> tuple[Start, str | None]:
        if not self._entries or self._entries[0].rule is None or not self._may_be_running():
            return self._saved, None
        for start, doubt in self._candidates():
            if self._first_frames(start):
                return start, doubt
        raise TargetError(f"the thread is between two methods, or its Java stack is damaged; {_RETRY}")

    def _may_be_running(self) -> bool:
        """A thread that waits, or is in a JNI function, has given up its claim on the heap."""
        vm = self._vm
        in_native = vm.optional(self._thread, "J9VMThread", "inNative")
        return bool(vm.field(self._thread, "J9VMThread", "publicFlags") & _VM_ACCESS) and not in_native

    def _candidates(self) -> Candidates:
        native = None if self._tid is None else self._vm.target.thread(self._tid)
        if native is None:
            yield from ((start, _NO_REGISTERS) for start in self._without_registers())
            return
        called, host, place = self._native_frames(native.top)
        if place is Place.OUTSIDE:
            yield self._saved, None
        elif self._hosts_interpreter(host):
            yield from self._in_interpreter(called, host)
        else:
            yield from ((start, None) for start in self._in_compiled_code(host))
            yield i2j_state(self._services, self._entries[0].i2j_state), _IN_TRANSIT

    def _native_frames(self, frame: MachineFrame) -> tuple[list[MachineFrame], MachineFrame | None, Place]:
        """Those that Java code has called, and the frame that hosts that code if it can be reached."""
        services, called = self._services, []
        for _ in range(_MAX_NATIVE_FRAMES):
            place = place_of(services, frame, self._entries[0], self._stack)
            if place is not Place.INSIDE:
                return called, frame, place
            called.append(frame)
            try:
                rule = services.lookup.unwind_rule(frame.lookup_pc)
                caller = rule and unwind(rule, frame, services.memory, self._vm.target.arch)
            except TargetError:
                break
            if caller is None:
                break
            frame = caller
        return called, called[-1] if called[-1].sp in self._stack else None, Place.INSIDE

    def _hosts_interpreter(self, host: MachineFrame | None) -> bool:
        if host is not None:
            pc = host.pc
        elif self._vm.target.arch is X86_64:
            pc = self._vm.memory.u64(self._entries[0].sp - WORD)
        else:
            return self._saved.pc not in (JIT_RESOLVE_TYPE, JIT_JNI_TYPE)
        return abs(pc - self._vm.own("cInterpreter")) < _CALL_OF_LOOP_WITHIN

    def _in_compiled_code(self, host: MachineFrame | None) -> Iterator[Start]:
        services, saved = self._services, self._saved
        java_sp = host.registers.get(services.linkage.java_sp) if host else None
        on_java_stack = java_sp is not None and java_sp in self._stack
        body = services.jit.body_at(host.lookup_pc) if host else None
        if host and java_sp and body and on_java_stack and (host.interrupted or host.sp == java_sp):
            yield from compiled_starts(services, body, host, java_sp)
        # A helper that may collect or throw pushes a frame. Popping that frame moves `sp` alone.
        if self._saved_frame_is_whole() and not (
            java_sp and on_java_stack and (saved.sp or 0) < java_sp and body
        ):
            yield saved
        sp = java_sp if java_sp and on_java_stack else saved.sp or 0
        if host and body:
            yield Compiled(host.pc, sp)
        elif host and host.interrupted and on_java_stack:
            # Glue code, which has just been called or is about to return.
            if self._vm.target.arch is X86_64:
                yield Compiled(services.memory.u64(sp), sp + WORD)
            else:
                yield Compiled(host.registers.get(self._vm.target.arch.return_column, 0), sp)
        else:
            yield Compiled(self._vm.field(self._thread, "J9VMThread", "jitReturnAddress"), sp)

    def _saved_frame_is_whole(self) -> bool:
        frames = self._first_frames(self._saved) if self._saved.pc in (JIT_RESOLVE_TYPE, JIT_JNI_TYPE) else ()
        return bool(frames) and (self._saved.pc == JIT_JNI_TYPE or frames[0].bp == self._saved.a0)

    def _in_interpreter(self, called: Sequence[MachineFrame], host: MachineFrame | None) -> Candidates:
        """`called` ends with the loop and `bytecodeLoop`, if the host was reached."""
        state = self._interpreter_object()
        if state is None or (host is not None and len(called) < 2):
            yield self._saved, None
            return
        a0, literals, sending = state
        loop = called[-2] if host is not None else called[0]
        in_loop = loop.interrupted and (host is not None or self._is_near_host(loop))
        written_back = any(getattr(frame, "a0", None) == a0 for frame in self._first_frames(self._saved)[:4])
        if written_back and not (in_loop and literals > self._stack.stop - self._stack.start):
            yield self._saved, None
        registers = loop.registers if host is not None or in_loop else {}
        for method in dict.fromkeys((literals, sending, *self._methods_recorded_for(a0))):
            start = self._running(a0, method, list(registers.values()))
            if start and self._was_called(start):
                yield start, None
        yield from ((start, _IN_TRANSIT) for start in self._callers_above(a0))

    def _is_near_host(self, frame: MachineFrame) -> bool:
        """Without unwind tables, a frame in the VM's library just under the host is taken to be the loop."""
        module_at = self._vm.target.module_at
        near = 0 < self._entries[0].sp - frame.sp < _INTERPRETER_SEARCH_WORDS * WORD
        return near and module_at(frame.pc) is module_at(self._vm.own("bytecodeLoop"))

    def _interpreter_object(self) -> tuple[int, int, int] | None:
        """Its `_arg0EA`, `_literals` and `_sendMethod`. It is a local of `bytecodeLoop` that no blob describes,
        and starts with the VM and the thread (vm/BytecodeInterpreter.hpp)."""
        size = _INTERPRETER_SEARCH_WORDS
        words = self._vm.memory.words(self._entries[0].sp - size * WORD, size)
        for index in reversed(range(size - 6)):
            vm, thread, a0, literals, _, sending = words[index : index + 6]
            if vm == self._vm.address and thread == self._thread and a0 in self._stack:
                return a0, literals, sending
        return None

    def _running(self, a0: int, address: int, registers: Sequence[int]) -> Interpreted | None:
        """Which register holds the pc is the C compiler's choice."""
        try:
            method = self._services.methods.at(address)
        except TargetError:
            return None
        pcs = {value for value in registers if method.holds(value)}
        if len(pcs) > 1:
            pcs.discard(method.code)
        one_line = len({method.site("interpreted", pc - method.code).line for pc in pcs}) == 1
        return None if method.is_native else Interpreted(None, a0, address, min(pcs) if one_line else None)

    def _was_called(self, start: Interpreted) -> bool:
        """Half-way through a call or a return, the frame's address and its method belong to different frames."""
        frames = self._first_frames(start)
        if len(frames) < 2 or frames[0].method is None:
            return False
        caller = frames[1]
        if not isinstance(caller, InterpretedFrame) or caller.bci is None:
            return not isinstance(caller, SpecialFrame) or caller.a0 - WORD * 4 - start.a0 < 256 * WORD
        try:
            return self._services.code_of(caller.method).may_call(caller.bci, frames[0].method)
        except TargetError:
            return False

    def _records(self, addresses: range) -> Iterator[tuple[int, Interpreted]]:
        """What could be the record of a frame, in which it keeps the registers of its caller."""
        read = self._vm.record(PLAIN_FRAME, savedCP="Q", savedPC="Q", savedA0="Q")
        for address in addresses:
            if address in self._stack and address + 2 * WORD in self._stack:
                literals, pc, a0 = read(address)
                if address < a0 < self._stack.stop:
                    yield address, Interpreted(None, a0 & -WORD, literals, pc)

    def _methods_recorded_for(self, a0: int) -> Iterator[int]:
        below = range(a0, a0 - _RECORD_SEARCH_WORDS * WORD, -WORD)
        return (state.literals for _, state in self._records(below) if state.a0 == a0)

    def _callers_above(self, a0: int) -> Iterator[Start]:
        """A slot that was never written may hold an old record, so the frame that one names is not trusted."""
        for _, state in self._records(range(a0, a0 + _RECORD_SEARCH_WORDS * WORD, WORD)):
            frames = self._first_frames(state)
            if len(frames) > 1 and isinstance(frames[1], InterpretedFrame) and self._was_called(state):
                yield Interpreted(frames[1].sp, frames[1].a0, frames[1].method.address, frames[1].pc)

    def _without_registers(self) -> Iterator[Start]:
        if self._saved_frame_is_whole():
            yield self._saved
        if not self._hosts_interpreter(None):
            yield i2j_state(self._services, self._entries[0].i2j_state)
        elif state := self._interpreter_object():
            if state[0] == self._saved.a0:
                yield self._saved
            start = self._running(state[0], state[1], ())
            if start and self._was_called(start):
                yield start
        yield self._saved

    def _first_frames(self, start: Start) -> Sequence[JavaFrame]:
        """None at all, unless they hold together."""
        try:
            return list(
                islice(Walk(self._services, self._thread, self._entries).frames(start), _FRAMES_CHECKED)
            )
        except TargetError:
            return ()
