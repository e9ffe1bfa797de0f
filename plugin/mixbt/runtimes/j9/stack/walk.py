"""The Java stack walk, after vm/swalk.c and codert_vm/jswalk.c. Unlike the VM's, it checks every step."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import MAX_FRAMES, MachineFrame, Site
from mixbt.runtimes.j9.code.jit import Body
from mixbt.runtimes.j9.code.methods import RUNTIME
from mixbt.runtimes.j9.code.stack_check import returns_from_stack_check
from mixbt.runtimes.j9.layout import constants
from mixbt.runtimes.j9.layout.constants import (
    A0_TAGS,
    END_OF_STACK,
    INVISIBLE,
    JIT_CALL_IN,
    JIT_JNI_CALL_OUT,
    JIT_JNI_TYPE,
    JIT_RESOLVE,
    JIT_RESOLVE_TYPE,
    JIT_TRANSITIONS,
    MAX_FRAME_TYPE,
)
from mixbt.runtimes.j9.services import Services
from mixbt.runtimes.j9.stack.entries import Entry
from mixbt.runtimes.j9.stack.frames import (
    CALL_IN,
    J2I_FRAME,
    METHOD_FRAME,
    PLAIN_FRAME,
    RESOLVE_FRAME,
    CompiledFrame,
    InterpretedFrame,
    JavaFrame,
    SpecialFrame,
    resolve_type,
)

_SPECIAL_FRAMES = {
    constants.SPECIAL_TYPE: ("special", "J9SFSpecialFrame"),
    constants.METHOD_TYPE: ("method", METHOD_FRAME),
    constants.INTERNAL_NATIVE_TYPE: ("internal-native", METHOD_FRAME),
    JIT_RESOLVE_TYPE: ("resolve", RESOLVE_FRAME),
    JIT_JNI_TYPE: ("jit-jni", METHOD_FRAME),
    constants.JNI_TYPE: ("jni", METHOD_FRAME),
    constants.METHOD_HANDLE_TYPE: ("method-type", "J9SFMethodTypeFrame"),
}
_INVOKE_SIZE = 3

_NO_FRAME = "no line: the method is being entered or left"
_BETWEEN_PLACES = "the line or inlined methods may be left out: the JIT records only calls and checks"
_NO_POSITION = "no line: the interpreter's position in this method is not on record"

_Frames = Generator[JavaFrame, None, "Interpreted"]


class Interpreted(NamedTuple):
    """The interpreter's registers. In a running frame, `pc` and `sp` may be unknown."""

    sp: int | None
    a0: int
    literals: int
    pc: int | None
    entry: int = 0
    """For the start of a walk: how many of the innermost entries from C have no frame."""


class Compiled(NamedTuple):
    pc: int
    sp: int
    machine: MachineFrame | None = None
    """The frame's own registers, where they are known."""
    return_address: int | None = None
    """Given for a frame that is not built yet or any more, whose `sp` is then that of its caller."""


def stack_bounds(services: Services, owner: int, structure: str) -> range:
    stack = services.vm.field(owner, structure, "stackObject")
    return range(stack, services.vm.field(stack, "J9JavaStack", "end"))


def saved_state(services: Services, owner: int, structure: str = "J9VMThread") -> Interpreted:
    return Interpreted(*services.vm.record(structure, sp="Q", arg0EA="Q", literals="Q", pc="Q")(owner))


def i2j_state(services: Services, address: int) -> Interpreted:
    sp, a0, literals, pc = services.vm.record("J9I2JState", returnSP="Q", a0="Q", literals="Q", pc="Q")(
        address
    )
    return Interpreted(sp & ~A0_TAGS, a0, literals, pc)


def _between_places(site: Site, body: Body, *, built: bool) -> Site:
    """The innermost site at an instruction that has no map of its own, with what is left out."""
    if not built:
        return site._replace(uncertain=_NO_FRAME)
    if site.line is None or body.has_inlined_calls:
        return site._replace(uncertain=_BETWEEN_PLACES)
    return site


class Walk:
    """One walk of one thread or continuation. Each frame's `entry` is its index in `entries`."""

    def __init__(
        self, services: Services, owner: int, entries: Sequence[Entry], structure: str = "J9VMThread"
    ) -> None:
        self._services = services
        self._vm = vm = services.vm
        self._entries = entries
        self._go_to_entry(0)
        self._carrier = 0
        self._on_carrier = False
        self._call_in_pc = vm.own("callInReturnPC")
        self._last: JavaFrame | None = None
        self._enter(owner, structure)

    def frames(self, start: Interpreted | Compiled) -> Iterator[JavaFrame]:
        for count, frame in enumerate(self._frames(start)):
            if count == MAX_FRAMES:
                raise TargetError(f"stopped at the limit of {MAX_FRAMES:,} frames")
            frame.entry, frame.callee, self._last = self._entry, self._last, frame
            yield frame

    def _enter(self, owner: int, structure: str) -> None:
        self._stack = stack_bounds(self._services, owner, structure)
        self._floor = self._stack.start
        self._j2i = self._vm.field(owner, structure, "j2iFrame")
        self._decompilation = self._vm.optional(owner, structure, "decompilationStack")

    def _frames(self, start: Interpreted | Compiled) -> Iterator[JavaFrame]:
        state = (yield from self._compiled(start, guessed=True)) if isinstance(start, Compiled) else start
        if state.entry:
            self._go_to_entry(state.entry)
        read_caller = self._vm.record(PLAIN_FRAME, savedCP="Q", savedPC="Q", savedA0="Q")
        record = self._vm.blob.size(PLAIN_FRAME) - WORD
        while True:
            pc = state.pc
            frame: InterpretedFrame | SpecialFrame
            if pc == END_OF_STACK:
                if self._carrier:
                    state = self._go_to_carrier()
                    continue
                if 0 < self._entry < len(self._entries):
                    raise TargetError("the Java stack ends before its outermost call from C")
                return
            if pc is not None and pc <= MAX_FRAME_TYPE:
                frame = self._special(state, pc)
            elif pc is not None and pc - self._call_in_pc in (0, _INVOKE_SIZE):
                frame = self._record_at_a0(state, CALL_IN, "J9SFJNICallInFrame")
            elif not state.literals and state.a0 == self._j2i:
                frame = self._record_at_a0(state, "j2i", J2I_FRAME)
            else:
                frame = self._interpreted(state)
            yield frame
            if frame.site.kind == CALL_IN:
                self._leave_entry()
            if frame.flags & JIT_TRANSITIONS:
                state = yield from self._from_transition(frame)
            else:
                literals, pc, a0 = read_caller(frame.bp - record)
                state = Interpreted(state.a0 + WORD, a0 & ~A0_TAGS, literals, pc)
                if pc == END_OF_STACK and frame.method is not None:
                    raise TargetError(f"the Java stack ends in {frame.site.function}")

    def _advance_to(self, bp: int) -> None:
        if not self._floor <= bp < self._stack.stop or bp % WORD:
            raise TargetError(f"the next Java frame would be at {bp:#x}, where none can be")
        self._floor = bp + WORD

    def _interpreted(self, state: Interpreted) -> InterpretedFrame:
        sp, a0, literals, pc, _ = state
        method = self._services.methods.at(literals)
        bp = a0 - method.frame_slots * WORD
        self._advance_to(bp)
        if pc is None or method.holds(pc):
            bci = None if pc is None else pc - method.code
        elif pc - self._vm.optional(self._vm.address, "J9JavaVM", "impdep1PC") in (0, _INVOKE_SIZE):
            # The old method handles put a frame there for a method that never runs.
            bci = None
        else:
            raise TargetError(f"a frame of {method.function} is at {pc:#x}, which is not in its bytecode")
        site = method.site("interpreted", bci)
        if bci is None:
            site = site._replace(uncertain=_NO_POSITION)
        frame = InterpretedFrame(self._services, site, pc, sp, bp, method)
        frame.a0, frame.bci = a0, bci
        frame.flags = self._flags(bp, J2I_FRAME) if bp == self._j2i else 0
        return frame

    def _special(self, state: Interpreted, frame_type: int) -> SpecialFrame:
        if frame_type not in _SPECIAL_FRAMES or state.sp is None:
            raise TargetError(f"the Java stack holds a frame of the unknown type {frame_type}")
        kind, structure = _SPECIAL_FRAMES[frame_type]
        # `literals` counts the bytes of references that were pushed on top of the record.
        record = state.sp + state.literals
        bp = record + self._vm.blob.size(structure) - WORD
        self._advance_to(bp)
        address = self._vm.field(record, structure, "method") if structure == METHOD_FRAME else 0
        method = self._services.methods.at(address) if address else None
        site = method.site(kind, None) if method else Site(RUNTIME, kind, kind, internal=True)
        if self._vm.memory.u64(bp) & INVISIBLE:
            site = site._replace(internal=True)
        frame = SpecialFrame(self._services, site, None, state.sp, bp, method)
        frame.describe(structure, state.a0, state.literals, self._flags(bp, structure), self._registers())
        if bool(frame.flags & JIT_RESOLVE) != (frame_type == JIT_RESOLVE_TYPE):
            raise TargetError(f"the flags of the Java frame at {bp:#x} do not fit its type")
        return frame

    def _record_at_a0(self, state: Interpreted, kind: str, structure: str) -> SpecialFrame:
        self._advance_to(state.a0)
        site = Site(RUNTIME, kind, kind, internal=True)
        frame = SpecialFrame(self._services, site, None, state.sp, state.a0, None)
        frame.describe(structure, state.a0, state.literals, self._flags(state.a0, structure), 0)
        return frame

    def _flags(self, bp: int, structure: str) -> int:
        return self._vm.field(bp + WORD - self._vm.blob.size(structure), structure, "specialFrameFlags")

    def _registers(self) -> int:
        return self._entries[self._entry].jit_registers if self._entry < len(self._entries) else 0

    def _leave_entry(self) -> None:
        if self._entry >= len(self._entries):
            raise TargetError("the Java stack has more calls from C than the thread has recorded")
        carrier = self._entries[self._entry].carrier
        if carrier and not self._on_carrier:
            # A virtual thread starts with a call-in frame, but no C code lies between it and its carrier.
            self._carrier = carrier
            return
        self._go_to_entry(self._entry + 1)

    def _go_to_entry(self, index: int) -> None:
        self._entry = index
        self._i2j = self._entries[index].i2j_state if index < len(self._entries) else 0

    def _go_to_carrier(self) -> Interpreted:
        carrier, self._carrier, self._on_carrier = self._carrier, 0, True
        self._enter(carrier, "J9VMContinuation")
        self._i2j = carrier + self._vm.blob.offset("J9VMContinuation", "i2jState")
        return saved_state(self._services, carrier, "J9VMContinuation")

    def _from_transition(self, frame: InterpretedFrame | SpecialFrame) -> _Frames:
        """The frames from one that compiled code has called to that code's own (walkTransitionFrame)."""
        vm, bp = self._vm, frame.bp
        sp = vm.memory.u64(bp) & ~A0_TAGS
        subtype = resolve_type(frame.flags)
        if subtype is not None:
            structure, field = RESOLVE_FRAME, "returnAddress"
            sp += self._services.linkage.resolve_pushes.get(subtype, 0) * WORD
        elif frame.flags & JIT_CALL_IN and not frame.flags & JIT_JNI_CALL_OUT:
            structure, field = J2I_FRAME, "returnAddress"
            record = bp + WORD - vm.blob.size(structure)
            self._i2j = record + vm.blob.offset(structure, "i2jState")
            self._j2i = vm.field(record, structure, "previousJ2iFrame")
        else:
            structure, field = PLAIN_FRAME, "savedCP"
            sp = bp + WORD if frame.flags & JIT_JNI_CALL_OUT else sp
        pc_address = bp + WORD - vm.blob.size(structure) + vm.blob.offset(structure, field)
        pc = self._return_address(pc_address)
        if subtype == constants.EXCEPTION_CATCH_RESOLVE:
            # The address is that of a handler, not one after a call.
            pc += 1
        elif subtype in (constants.STACK_OVERFLOW_RESOLVE, constants.FAILED_METHOD_LOCK_RESOLVE):
            # A method that is still being entered. The VM's own traces leave it out.
            body = self._body(pc - 1)
            pc_address = sp + (body.frame_size if subtype == constants.FAILED_METHOD_LOCK_RESOLVE else 0)
            self._advance_to(pc_address)
            site = body.method.site("jit", None)._replace(uncertain=_NO_FRAME)
            entering = CompiledFrame(self._services, site, pc, sp, pc_address, body.method)
            entering.describe(body, None, built=pc_address != sp, mapped=False)
            yield entering
            pc, sp = self._return_address(pc_address), pc_address + WORD
        elif subtype in self._services.linkage.resolve_pushes:
            self._check_frame_end(sp + self._body(pc - 1).frame_size)
        return (yield from self._compiled(Compiled(pc, sp), guessed=False))

    def _check_frame_end(self, bp: int) -> None:
        """Checks where a stub's frame ends.

        The blob does not say how much a stub pushes, so the frame beneath must prove the count.
        """
        jit, pc = self._services.jit, self._vm.memory.u64(bp)
        if not (self._decompilation or jit.returns_to_interpreter(pc) or jit.body_at(pc - 1)):
            raise TargetError("the compiled frame under a stub of the JIT is not where it is expected")

    def _compiled(self, start: Compiled, *, guessed: bool) -> _Frames:
        services = self._services
        pc, sp, machine, return_address = start
        body = None
        is_call = guessed and return_address is None and not (machine and machine.interrupted)
        if is_call and returns_from_stack_check(services.memory, self._vm.target.arch, pc):
            return_address, sp = self._return_address(sp), sp + WORD
        while not (machine is None and services.jit.returns_to_interpreter(pc)):
            interrupted = machine is not None and machine.interrupted
            inside = pc if interrupted else pc - 1
            innermost, body = body is None, self._body(inside)
            built = return_address is None
            bp = sp + body.frame_size if built else sp - WORD
            self._advance_to(bp)
            # A walk by the VM starts only at calls that have maps. Ours may start anywhere.
            mapped = built and (
                not (guessed and innermost) or body.has_own_entry(pc, interrupted=interrupted)
            )
            if mapped:
                places = body.places(inside)
            else:
                places = body.places_between_entries(inside) if built else [(body.method, None)]
            for depth, (method, bci) in enumerate(places, 1 - len(places)):
                site = method.site("inlined" if depth else "jit", None if method.is_native else bci)
                if not mapped and depth == 1 - len(places):
                    site = _between_places(site, body, built=built)
                frame = CompiledFrame(services, site, pc, sp, bp, method)
                frame.bci, frame.place_index = bci, depth - 1
                frame.describe(None if depth else body, machine, built=built, mapped=mapped)
                yield frame
            pc = self._return_address(bp) if return_address is None else return_address
            sp, machine, return_address = bp + WORD, None, None
        if not self._i2j:
            raise TargetError("the Java stack has compiled frames outside any call from C")
        state = i2j_state(services, self._i2j)
        # The interpreter pushed the arguments, and perhaps a slot for alignment.
        if guessed and not 0 <= (state.sp or 0) - sp <= ((body.argument_slots if body else 255) + 1) * WORD:
            raise TargetError("the compiled frames do not end where the interpreter called them")
        return state

    def _body(self, pc: int) -> Body:
        body = self._services.jit.body_at(pc)
        if body is None:
            raise TargetError(f"a Java frame is at {pc:#x}, which no compiled method holds")
        return body

    def _return_address(self, address: int) -> int:
        """The return address in a slot. That of a frame that is to be decompiled is kept by the VM."""
        if self._decompilation:
            place, pc, following = self._vm.record("J9JITDecompilationInfo", pcAddress="Q", pc="Q", next="Q")(
                self._decompilation
            )
            if place == address:
                self._decompilation = following
                return pc
        return self._vm.memory.u64(address)
