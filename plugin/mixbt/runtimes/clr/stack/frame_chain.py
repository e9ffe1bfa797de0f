"""The explicit Frames that a thread links together wherever it leaves managed code (vm/frames.h)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mixbt.model.arch import AARCH64, WORD, Registers
from mixbt.model.errors import CutOffError, TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.log import dropped
from mixbt.process.memory import Memory
from mixbt.runtimes.clr.code.machine import Machine
from mixbt.runtimes.clr.layout.offsets import Offsets
from mixbt.runtimes.clr.layout.roots import FRAME_END
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.common.lists import follow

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

_DURING_EXCEPTION = "DebuggerEval.EvalDuringException"
_PUSHED_REGISTERS = ("r12", "r13", "r14", "r15", "rbx", "rbp")
# Of a CONTEXT's flags: those that name the processor and say that pc and sp are there; that of a fault.
_CONTEXT_KIND, _EXCEPTION_ACTIVE = 0x00FFFF01, 0x08000000
_CONTEXT_WORDS = 32
_MAX_FRAME_SIZE = 1 << 30
_MAX_HELPER_SIZE = 64 << 10
_MAX_HELPER_DEPTH = 8
_STACK_ALIGNMENT = 16
_REGISTER_ALIASES = {"x29": "Fp"}


class ExplicitFrame(NamedTuple):
    address: int
    kind: str
    managed: MachineFrame | None
    """The managed frame that was left here, with the registers that are recorded."""
    is_misfit: bool = False
    """It failed its check, or a truncated core does not allow one, so what it records is withheld."""


class MisfitError(TargetError):
    """What a Frame holds cannot be right for its kind."""


class FrameChain:
    def __init__(
        self,
        memory: Memory,
        offsets: Offsets,
        machine: Machine,
        is_managed: Callable[[int], bool],
        is_native: Callable[[int], bool],
    ) -> None:
        """The two functions tell which kind of code a return address leads into."""
        self._memory = memory
        self._offsets = offsets
        self._machine = machine
        self._arch = machine.arch
        self._is_managed = is_managed
        self._is_native = is_native
        self._handlers: dict[str, Callable[[int], MachineFrame | None]] = {
            "InlinedCallFrame": self._inlined_call,
            "SoftwareExceptionFrame": self._software_exception,
            FAULTING: self._faulting,
            "FuncEvalFrame": self._func_eval,
            "ResumableFrame": self._resumable,
            "RedirectedThreadFrame": self._resumable,
            "HijackFrame": self._hijack,
            "HelperMethodFrame": self._helper,
            **dict.fromkeys(TRANSITION_FRAMES, self._transition),
        }

    def addresses(self, thread: int) -> Iterator[int]:
        """The address of each of a thread's Frames, innermost first."""
        first = self._offsets.field(thread, "Thread", "Frame")
        return follow(
            first,
            lambda frame: self._offsets.field(frame, "Frame", "Next"),
            "the thread's chain of Frames",
            end=FRAME_END,
        )

    def of(self, thread: int, stack: range, kinds: Callable[[], dict[int, str]]) -> Iterator[ExplicitFrame]:
        """A thread's Frames, innermost first. `kinds` gives the kind of Frame for each first word."""
        for address in self.addresses(thread):
            kind = kinds().get(self._memory.u64(address), "unknown Frame")
            try:
                yield ExplicitFrame(address, kind, self._left_at(address, kind, stack))
            except CutOffError as error:
                dropped(error)
                yield ExplicitFrame(address, kind, None, is_misfit=True)
            except MisfitError:
                self._offsets.mismatch(f"the records in some {kind}s")
                yield ExplicitFrame(address, kind, None, is_misfit=True)

    @on_error(False)
    def leads_to_managed_code(self, address: int, kind: str, stack: range) -> bool:
        frame = self._left_at(address, kind, stack)
        return frame is not None and self._is_managed(frame.pc + frame.interrupted)

    def _left_at(self, address: int, kind: str, stack: range) -> MachineFrame | None:
        # The variants of HelperMethodFrame differ only in the objects that they protect.
        handler = self._handlers.get(kind.partition("_")[0])
        try:
            frame = handler(address) if handler else None
        except CutOffError:
            raise
        except TargetError as error:
            raise MisfitError(error.cause, error.remedy) from None
        if frame is None or frame.interrupted or kind == FAULTING:
            return frame
        _expect(self._is_code(frame.pc))
        # Native code may call back on a stack of its own, such as a fiber's.
        _expect(frame.sp in stack if address in stack else self._memory.readable(frame.sp))
        return frame

    def _inlined_call(self, frame: int) -> MachineFrame | None:
        """The caller of a P/Invoke.

        The Frame lies in the method's own, and stays linked between its calls, with no return address.
        """
        pc = self._offsets.field(frame, "InlinedCallFrame", "CallerReturnAddress")
        if not pc:
            return None
        sp, fp = (
            self._offsets.field(frame, "InlinedCallFrame", field) for field in ("CallSiteSP", "CalleeSavedFP")
        )
        _expect(sp <= frame and 0 <= fp - sp < _MAX_FRAME_SIZE)
        return self._caller(pc, sp, {self._arch.fp: fp})

    def _software_exception(self, frame: int) -> MachineFrame:
        context = self._machine.context(frame + self._offsets["SoftwareExceptionFrame.TargetContext"])
        registers = {number: context.registers[number] for number in self._arch.callee_saved}
        return self._caller(context.pc, context.sp, registers)

    def _faulting(self, frame: int) -> MachineFrame:
        """The frame that has faulted.

        After a fault in one of its helpers, the runtime has unwound the context to the caller.
        """
        address = frame + self._offsets["FaultingExceptionFrame.TargetContext"]
        context = self._context(address)
        context.interrupted = bool(self._machine.context_flags(address) & _EXCEPTION_ACTIVE)
        return context

    def _func_eval(self, frame: int) -> MachineFrame | None:
        """A debugger that evaluates during an exception may leave the context blank."""
        evaluation = self._offsets.field(frame, "FuncEvalFrame", "DebuggerEvalPtr")
        # Before .NET 10 this flag is not published. A context that is filled in is the thread's all the same.
        if _DURING_EXCEPTION in self._offsets and self._memory.u8(
            evaluation + self._offsets[_DURING_EXCEPTION]
        ):
            return None
        context = evaluation + self._offsets["DebuggerEval.TargetContext"]
        return self._context(context) if any(self._memory.words(context, _CONTEXT_WORDS)) else None

    def _resumable(self, frame: int) -> MachineFrame:
        return self._context(self._offsets.field(frame, "ResumableFrame", "TargetContextPtr"))

    def _context(self, address: int) -> MachineFrame:
        _expect(self._machine.context_flags(address) & _CONTEXT_KIND == self._machine.context_control)
        return self._machine.context(address)

    def _hijack(self, frame: int) -> MachineFrame:
        offsets = self._offsets
        arguments = self._offsets.field(frame, "HijackFrame", "HijackArgsPtr")
        pc, size = self._offsets.field(frame, "HijackFrame", "ReturnAddress"), offsets["HijackArgs.!"]
        if self._arch is not AARCH64:
            return self._pushed(pc, arguments + size, arguments + offsets["HijackArgs.CalleeSavedRegisters"])
        sp = arguments + size + size % _STACK_ALIGNMENT
        return self._caller(pc, sp, self._described_registers(arguments, "HijackArgs"))

    def _transition(self, frame: int) -> MachineFrame:
        block = self._offsets.field(frame, "FramedMethodFrame", "TransitionBlockPtr")
        saved = block + self._offsets["TransitionBlock.CalleeSavedRegisters"]
        pc, sp = (
            self._offsets.field(block, "TransitionBlock", "ReturnAddress"),
            block + self._offsets["TransitionBlock.!"],
        )
        if self._arch is not AARCH64:
            return self._pushed(pc, sp, saved)
        return self._caller(pc, sp, self._described_registers(saved, "CalleeSavedRegisters"))

    def _helper(self, frame: int) -> MachineFrame | None:
        """The managed caller of one of the runtime's helpers.

        .NET 8 and 9 record the registers of the helper itself, which keeps a frame pointer.
        """
        fp = self._offsets.field(frame, "HelperMethodFrame", "CapturedFP")
        _expect(0 < fp - frame < _MAX_HELPER_SIZE and self._is_code(self._memory.u64(fp + WORD)))
        for _ in range(_MAX_HELPER_DEPTH):
            if not self._memory.readable(fp, 2 * WORD):
                break
            caller_fp, pc = self._memory.words(fp, 2)
            if self._is_managed(pc):
                return self._caller(pc, fp + 2 * WORD, {self._arch.fp: caller_fp})
            fp = caller_fp
        return None

    def _pushed(self, pc: int, sp: int, saved: int) -> MachineFrame:
        """The caller of a stub.

        On x86-64, the runtime's stubs push the callee-saved registers right below the return address.
        """
        *values, return_address = self._memory.words(saved, len(_PUSHED_REGISTERS) + 1)
        _expect(return_address == pc and saved + WORD * (len(values) + 1) == sp)
        numbers = map(self._arch.register_names.index, _PUSHED_REGISTERS)
        return self._caller(pc, sp, dict(zip(numbers, values)))

    def _described_registers(self, address: int, holder: str) -> Registers:
        names = {number: self._arch.register_names[number] for number in self._arch.callee_saved}
        fields = {number: _REGISTER_ALIASES.get(name, name.title()) for number, name in names.items()}
        return {
            number: self._offsets.field(address, holder, field)
            for number, field in fields.items()
            if f"{holder}.{field}" in self._offsets
        }

    def _is_code(self, address: int) -> bool:
        return self._is_native(address) or self._is_managed(address)

    def _caller(self, pc: int, sp: int, registers: Registers) -> MachineFrame:
        return MachineFrame(pc & self._arch.code_address_mask, sp, {**registers, self._arch.sp: sp})


def _expect(condition: bool) -> None:
    if not condition:
        raise MisfitError("a Frame does not fit its kind")
