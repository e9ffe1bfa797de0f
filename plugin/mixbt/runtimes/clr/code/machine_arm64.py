"""The ARM64 side of `machine`."""

from mixbt.formats.dotnet import unwind_arm64
from mixbt.formats.dotnet.unwind_arm64 import UnwindInfo
from mixbt.model.arch import AARCH64
from mixbt.model.frames import MachineFrame
from mixbt.model.rules import UnwindRule, leaf_rule
from mixbt.process.memory import Memory
from mixbt.runtimes.clr.code.machine import Machine

_CONTEXT_X0 = 8
# It saves the callee-saved registers, and then those of a return value (vm/arm64/asmhelpers.S).
_HIJACK_PROLOGUE = bytes.fromhex("fd7bb4a9 fd030091 f35301a9 f55b02a9 f76303a9 f96b04a9 fb7305a9 e00706a9")


class Arm64(Machine):
    arch = AARCH64
    context_control = 0x400001
    registers = tuple(range(len(AARCH64.register_names)))
    entry_size = unwind_arm64.RUNTIME_FUNCTION.size
    leaf_rule = leaf_rule(AARCH64, unwind_arm64.SOURCE)

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def function(self, entry: int, base: int) -> tuple[int, int, int]:
        start, unwind_info = self._memory.unpack(unwind_arm64.RUNTIME_FUNCTION, entry)
        size = UnwindInfo(self._memory.read, base + unwind_info).function_size
        return base + start, base + start + size, base + unwind_info

    def unwind_info_size(self, unwind_info: int) -> int:
        return UnwindInfo(self._memory.read, unwind_info).size

    def rule(
        self, function: tuple[int, int, int], pc: int, interrupted: bool, cold_code: range
    ) -> tuple[UnwindRule, bool]:
        start, _, unwind_info = function
        info = UnwindInfo(self._memory.read, unwind_info, self._memory.u32(start) if interrupted else None)
        return info.rule(pc - start), info.in_body(pc - start)

    def starts_hijack_stub(self, pc: int) -> bool:
        size = len(_HIJACK_PROLOGUE)
        return self._memory.readable(pc, size) and self._memory.read(pc, size) == _HIJACK_PROLOGUE

    def context_flags(self, address: int) -> int:
        return self._memory.u32(address)

    def context(self, address: int) -> MachineFrame:
        *values, pc = self._memory.words(address + _CONTEXT_X0, len(self.registers) + 1)
        return MachineFrame(
            pc & AARCH64.code_address_mask, values[AARCH64.sp], dict(enumerate(values)), interrupted=True
        )
