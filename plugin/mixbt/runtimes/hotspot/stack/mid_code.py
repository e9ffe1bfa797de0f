"""Unwind rules for generated code that is not at one of its recorded calls."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.arch.instructions import CALL, COPY, HALT, INDIRECT, JUMP, LOAD, RETURN, STORE, Instruction
from mixbt.lookup.run_ahead import Executed, Known, Machine, Runner
from mixbt.model.arch import WORD, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.rules import UnwindRule
from mixbt.runtimes.common.caches import per_object
from mixbt.runtimes.hotspot.code.code_cache import Blob, CompiledMethod
from mixbt.runtimes.hotspot.layout.platforms import LINKAGE, NAME, SENDER_SP, sized_rule
from mixbt.runtimes.hotspot.stack.interpreter import Codelet, Interpreter
from mixbt.runtimes.hotspot.vm import Vm

_METHOD_ENTRY = "method entry point"
_STUB_ROUTINES = "StubRoutines"
_MAX_EPILOGUE = 200
_ADAPTERS = "adapters"
_EXCEPTION_WORDS = ("exception", "throw")


class MidCode:
    def __init__(self, vm: Vm) -> None:
        self._vm, self._arch = vm, vm.arch
        self.runner = Runner(vm.target, vm.platform.thread)
        self._decode = self.runner.decode

    def in_method(self, code: CompiledMethod, frame: MachineFrame) -> UnwindRule | None:
        whole = sized_rule(self._arch, code.frame_size)
        if frame.pc >= code.handlers_start:
            # The handlers are entered with the frame whole. Only the one for deoptimisation then pushes.
            return whole if frame.pc == code.exception_handler or not frame.interrupted else None
        # An indirect jump in the body of a method is a switch.
        exits_from = code.code_start if code.is_wrapper or self._arch is not X86_64 else code.stubs_start
        moves_sp = False
        for executed in self._run(frame, code):
            machine, pc, instruction, leaves = executed
            moves_sp |= any(effect.register == self._arch.sp for effect in instruction.effects)
            if instruction.flow == CALL and self._vm.oop_maps.is_safepoint(code, pc + instruction.size):
                return self._whole_frame(machine, code.frame_size)
            if instruction.flow == RETURN:
                return self._exit(executed)
            if leaves or (instruction.flow == INDIRECT and pc >= exits_from):
                is_call = self._links_by_hand(machine)
                return self._whole_frame(machine, code.frame_size) if is_call else self._exit(executed)
        # An endless loop.
        return None if moves_sp else whole

    def restored_registers(self, pc: int) -> dict[int, int]:
        """The offset from fp of each callee-saved register that the code at `pc` loads, then returns."""
        arch = self._arch
        restored: dict[int, int] = {}
        for _ in range(_MAX_EPILOGUE):
            instruction = self._decode(pc)
            if instruction.flow == RETURN:
                return restored
            for action, register, base, offset in instruction.effects:
                if action == LOAD and base == arch.fp != register and register in arch.callee_saved:
                    restored[register] = offset
            pc += instruction.size
        raise TargetError("the end of the call stub cannot be found")

    def in_stub(self, blob: Blob, frame: MachineFrame) -> Iterator[UnwindRule]:
        """The rule of each way out."""
        name = blob.name
        for executed in self._run(frame, blob):
            machine, _, instruction, leaves = executed
            rule = None
            # C1's stubs also jump to each other with their frames in place.
            if instruction.flow == RETURN or (leaves and (blob.frame_size <= 0 or self._has_left(machine))):
                rule = self._exit(executed)
            elif instruction.flow == INDIRECT and not name.startswith(_STUB_ROUTINES):
                rule = self._passing_exception(machine) if _handles_exceptions(name) else self._exit(executed)
                if rule is not None and name.endswith(_ADAPTERS):
                    rule = self._past_adapter(executed, rule)
            elif instruction.flow == CALL and blob.frame_size > 0:
                rule = self._past_vector_saves(machine)
            if rule is not None:
                yield rule

    @per_object
    def frames_open(self, interpreter: Interpreter, codelet: Codelet, pc: int) -> int:
        """How many frames the interpreter has open for the current method.

        It is 1 if fp is that of the method's frame, and 0 before that is set up and after it is left.
        """
        # A method's entry has no frame until it has set fp and then saved its caller's sp.
        is_linked = _METHOD_ENTRY not in interpreter.description(codelet)
        count, at, opened = int(is_linked), codelet.start, False
        while at < pc:
            instruction = self._decode(at)
            if not is_linked:
                is_linked = opened and self._saves_sender_sp(instruction)
                count, opened = int(is_linked), opened or self._opens_frame(instruction)
            elif instruction.flow in (JUMP, INDIRECT, RETURN, HALT):
                count = 1
            else:
                count += self._opens_frame(instruction) - self._closes_frame(instruction)
            at += instruction.size
        if at != pc:
            raise TargetError(f"{pc:#x} is not the start of one of the interpreter's instructions")
        return count

    def between_interpreted_frames(
        self, interpreter: Interpreter, codelet: Codelet, frame: MachineFrame
    ) -> Iterator[UnwindRule]:
        fp = self._arch.fp
        description = interpreter.description(codelet)
        for executed in self.runner.run(frame, range(interpreter.low, interpreter.high)):
            machine, _, instruction, leaves = executed
            rule = None
            links = self._saves_sender_sp(instruction) and (
                machine.load(fp, SENDER_SP) == machine.register(self._vm.platform.sender_sp)
            )
            if links:
                rule = machine.rule(
                    NAME, machine.load(fp, WORD), machine.load(fp, SENDER_SP), machine.load(fp, 0)
                )
            elif instruction.flow == INDIRECT and _handles_exceptions(description):
                rule = self._passing_exception(machine)
            elif instruction.flow == INDIRECT and instruction.target is not None and self._arch is X86_64:
                rule = self._returning(machine, machine.register(instruction.target))
            elif instruction.flow in (RETURN, INDIRECT) or leaves:
                rule = self._exit(executed)
            if rule is not None:
                yield rule
            if links:
                return

    def _run(self, frame: MachineFrame, blob: Blob) -> Iterator[Executed]:
        return self.runner.run(frame, range(blob.code_start, blob.code_end))

    def _saves_sender_sp(self, instruction: Instruction) -> bool:
        saving = (STORE, self._vm.platform.sender_sp, self._arch.sp)
        return any(effect[:3] == saving for effect in instruction.effects)

    def _opens_frame(self, instruction: Instruction) -> bool:
        return any(effect[:3] == (COPY, self._arch.fp, self._arch.sp) for effect in instruction.effects)

    def _closes_frame(self, instruction: Instruction) -> bool:
        return any(effect[:2] == (LOAD, self._arch.fp) for effect in instruction.effects)

    def _links_by_hand(self, machine: Machine) -> bool:
        """Whether the code has set the link register itself, as C1 does on AArch64 to call some stubs."""
        if self._arch is X86_64:
            return False
        link = machine.register(self._arch.return_column)
        if link is None:
            return True
        pc = link.number & self._arch.code_address_mask
        return isinstance(self._vm.code.blob_at(pc), CompiledMethod) and not self.runner.follows_call(pc)

    def _has_left(self, machine: Machine) -> bool:
        fp = machine.register(self._arch.fp)
        return fp is not None and fp.origin is not None and fp.origin.load

    def _past_vector_saves(self, machine: Machine) -> UnwindRule | None:
        """The rule for a stub on AArch64 that saves every register, once it is ready to call the VM.

        It moves sp by a register's value, which is not followed, but only after it has set fp.
        """
        arch = self._arch
        sp = machine.register(arch.sp)
        if arch is X86_64 or sp is None or sp.origin is not None:
            return None
        return machine.rule(
            NAME, machine.load(arch.fp, WORD), machine.register(arch.fp, LINKAGE), machine.load(arch.fp, 0)
        )

    def _whole_frame(self, machine: Machine, size: int) -> UnwindRule | None:
        sp = self._arch.sp
        return machine.rule(
            NAME, machine.load(sp, size - WORD), machine.register(sp, size), machine.load(sp, size - LINKAGE)
        )

    def _exit(self, executed: Executed) -> UnwindRule | None:
        """The rule that follows from a return, or from a jump to code that will return to the same caller."""
        machine, _, instruction, _ = executed
        if instruction.flow == RETURN and instruction.target is not None:
            return self._returning(machine, machine.register(instruction.target))
        if self._arch is X86_64:
            return self._returning(machine, machine.load(self._arch.sp, 0), WORD)
        return self._returning(machine, machine.register(self._arch.return_column))

    def _passing_exception(self, machine: Machine) -> UnwindRule | None:
        return self._returning(machine, machine.register(self._vm.platform.exception_pc))

    def _past_adapter(self, executed: Executed, rule: UnwindRule) -> UnwindRule | None:
        """The rule for a frame that is passing from compiled code to the interpreter.

        On the way into the interpreter the stack has been extended, and a register has the old sp.
        """
        machine, vm = executed.machine, self._vm
        x86_64 = self._arch is X86_64
        pc = machine.load(self._arch.sp, 0) if x86_64 else machine.register(self._arch.return_column)
        if pc is None or not isinstance(vm.code.blob_at(pc.number), CompiledMethod):
            return rule
        return machine.rule(
            NAME, pc, machine.register(vm.platform.sender_sp), machine.register(self._arch.fp)
        )

    def _returning(self, machine: Machine, pc: Known | None, popped: int = 0) -> UnwindRule | None:
        return machine.rule(
            NAME, pc, machine.register(self._arch.sp, popped), machine.register(self._arch.fp)
        )


def _handles_exceptions(name: str) -> bool:
    return any(word in name.lower() for word in _EXCEPTION_WORDS)
