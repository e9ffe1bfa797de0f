"""The explicit Frames that a thread links together wherever it leaves managed code (vm/frames.h)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mixbt.model.arch import AARCH64, WORD, WORD_MASK, Registers
from mixbt.model.errors import TargetError
from mixbt.model.frames import MAX_FRAMES, MachineFrame
from mixbt.process.memory import Memory
from mixbt.runtimes.clr.code.machine import Machine

FAULTING = "FaultingExceptionFrame"
TRANSITION_FRAMES = (
    "FramedMethodFrame",
    "CLRToCOMMethodFrame",
    "PInvokeCalliFrame",
    "PrestubMethodFrame",
    "StubDispatchFrame",
    "CallCountingHelperFrame",
    "ExternalMethodFrame",
    "DynamicHelperFrame",
)

_END = WORD_MASK
_HELPER = "HelperMethodFrame"
_MAX_HELPER_DEPTH = 8
_STACK_ALIGNMENT = 16
_REGISTER_ALIASES = {"x29": "Fp"}


class ExplicitFrame(NamedTuple):
    address: int
    kind: str
    managed: MachineFrame | None
    """The managed frame that was left here, with the registers that are recorded."""


class FrameChain:
    def __init__(
        self,
        memory: Memory,
        offsets: dict[str, int],
        kinds: dict[int, str],
        machine: Machine,
        is_managed: Callable[[int], bool],
    ) -> None:
        self._memory = memory
        self._offsets = offsets
        self._kinds = kinds
        self._machine = machine
        self._arch = machine.arch
        self._is_managed = is_managed
        self._handlers: dict[str, Callable[[int], MachineFrame | None]] = {
            "InlinedCallFrame": self._inlined_call,
            "SoftwareExceptionFrame": self._software_exception,
            FAULTING: self._faulting,
            "FuncEvalFrame": self._func_eval,
            "ResumableFrame": self._resumable,
            "RedirectedThreadFrame": self._resumable,
            "HijackFrame": self._hijack,
            **dict.fromkeys(TRANSITION_FRAMES, self._transition),
            **{kind: self._helper for kind in kinds.values() if kind.startswith(_HELPER)},
        }

    def of(self, thread: int) -> Iterator[ExplicitFrame]:
        """Innermost first."""
        seen: set[int] = set()
        address = self._pointer(thread, "Thread.Frame")
        while address != _END:
            if address in seen or len(seen) > MAX_FRAMES:
                raise TargetError("the thread's chain of Frames has a cycle")
            seen.add(address)
            kind = self._kinds.get(self._memory.u64(address), "unknown Frame")
            handler = self._handlers.get(kind)
            yield ExplicitFrame(address, kind, handler(address) if handler else None)
            address = self._pointer(address, "Frame.Next")

    def _inlined_call(self, frame: int) -> MachineFrame | None:
        """It stays linked between a method's calls, with no return address."""
        pc = self._pointer(frame, "InlinedCallFrame.CallerReturnAddress")
        if not pc:
            return None
        registers = {self._arch.fp: self._pointer(frame, "InlinedCallFrame.CalleeSavedFP")}
        return self._caller(pc, self._pointer(frame, "InlinedCallFrame.CallSiteSP"), registers)

    def _software_exception(self, frame: int) -> MachineFrame:
        context = self._machine.context(frame + self._offsets["SoftwareExceptionFrame.TargetContext"])
        registers = {number: context.registers[number] for number in self._arch.callee_saved}
        return self._caller(context.pc, context.sp, registers)

    def _faulting(self, frame: int) -> MachineFrame:
        return self._machine.context(frame + self._offsets["FaultingExceptionFrame.TargetContext"])

    def _func_eval(self, frame: int) -> MachineFrame | None:
        evaluation = self._pointer(frame, "FuncEvalFrame.DebuggerEvalPtr")
        # Before .NET 10, the place of the flag that says whether the context is used is not published.
        flag = self._offsets.get("DebuggerEval.EvalDuringException")
        if flag is None or self._memory.u8(evaluation + flag):
            return None
        return self._machine.context(evaluation + self._offsets["DebuggerEval.TargetContext"])

    def _resumable(self, frame: int) -> MachineFrame:
        return self._machine.context(self._pointer(frame, "ResumableFrame.TargetContextPtr"))

    def _hijack(self, frame: int) -> MachineFrame:
        offsets = self._offsets
        arguments = self._pointer(frame, "HijackFrame.HijackArgsPtr")
        size = offsets["HijackArgs.!"]
        if self._arch is AARCH64:
            registers = self._saved_registers(arguments, "HijackArgs")
            size += size % _STACK_ALIGNMENT
        else:
            registers = self._saved_registers(arguments + offsets["HijackArgs.CalleeSavedRegisters"])
        return self._caller(self._pointer(frame, "HijackFrame.ReturnAddress"), arguments + size, registers)

    def _transition(self, frame: int) -> MachineFrame:
        block = self._pointer(frame, "FramedMethodFrame.TransitionBlockPtr")
        registers = self._saved_registers(block + self._offsets["TransitionBlock.CalleeSavedRegisters"])
        pc = self._pointer(block, "TransitionBlock.ReturnAddress")
        return self._caller(pc, block + self._offsets["TransitionBlock.!"], registers)

    def _helper(self, frame: int) -> MachineFrame | None:
        """.NET 8 and 9 record the registers of the helper itself, which keeps a frame pointer."""
        fp = self._pointer(frame, "HelperMethodFrame.CapturedFP")
        for _ in range(_MAX_HELPER_DEPTH):
            if not self._memory.readable(fp, 2 * WORD):
                break
            caller_fp, pc = self._memory.words(fp, 2)
            if self._is_managed(pc):
                return self._caller(pc, fp + 2 * WORD, {self._arch.fp: caller_fp})
            fp = caller_fp
        return None

    def _saved_registers(self, address: int, holder: str = "CalleeSavedRegisters") -> Registers:
        names = {number: self._arch.register_names[number] for number in self._arch.callee_saved}
        fields = {
            number: f"{holder}.{_REGISTER_ALIASES.get(name, name.title())}" for number, name in names.items()
        }
        return {
            number: self._pointer(address, field)
            for number, field in fields.items()
            if field in self._offsets
        }

    def _caller(self, pc: int, sp: int, registers: Registers) -> MachineFrame:
        return MachineFrame(pc & self._arch.code_address_mask, sp, {**registers, self._arch.sp: sp})

    def _pointer(self, address: int, field: str) -> int:
        return self._memory.u64(address + self._offsets[field])
