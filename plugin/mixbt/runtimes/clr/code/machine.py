"""All that depends on the processor."""

import re
from typing import Protocol

from mixbt.formats.dotnet import unwind_x64
from mixbt.model.arch import PAGE, WORD, X86_64, Arch
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.log import dropped
from mixbt.model.rules import UnwindRule, leaf_rule
from mixbt.process.memory import Memory


class Machine(Protocol):
    arch: Arch
    registers: tuple[int, ...]
    """DWARF numbers in the order of the runtime's tables."""
    entry_size: int
    """Of a RUNTIME_FUNCTION."""
    leaf_rule: UnwindRule
    context_control: int
    """The flags of a CONTEXT that has this processor's pc and sp."""

    def function(self, entry: int, base: int) -> tuple[int, int, int]:
        """Start, end and unwind info of a RUNTIME_FUNCTION."""

    def unwind_info_size(self, unwind_info: int) -> int: ...

    def rule(
        self, function: tuple[int, int, int], pc: int, interrupted: bool, cold_code: range
    ) -> tuple[UnwindRule, bool]:
        """The rule at `pc`, and whether the frame is whole: neither being built nor being taken down."""

    def stub_rule(self, pc: int) -> UnwindRule:
        return self.leaf_rule

    def is_hijack_stub(self, function: int) -> bool:
        """Whether this native function is OnHijackTripThread, whose unwind data is one word off."""
        return False

    def starts_hijack_stub(self, pc: int) -> bool:
        """Whether OnHijackTripThread begins here, on a processor where it seems to be its own caller."""
        return False

    def context_flags(self, address: int) -> int: ...

    def context(self, address: int) -> MachineFrame:
        """A CONTEXT (pal/inc/pal.h), which holds an interrupted frame."""


_CONTEXT_FLAGS, _CONTEXT_RAX = 0x30, 0x78

# The few stubs that push anything. Each group is a run of code with so many words on the stack.
_PUSHING_STUBS = (
    # ResolveStub, in vm/amd64/virtualcallstubcpu.hpp.
    (
        rb"(?s)\x52(\x49\xba.{48,80}?\x5a)\xff\xe0.{10,30}?\x52(\x49\xba.{8}\x50)(\x48\xb8.{8}\xff\xe0)",
        (1, 1, 2),
    ),
    # LookupStub, in the same file.
    (rb"(?s)\x90\x48\xb8.{8}\x50(\x48\xb8.{8}\xff\xe0)", (1,)),
    # A ReadyToRun delay-load thunk, from crossgen2's Target_X64/ImportThunk.cs.
    (rb"(?s)(?:\x33\xc0|\x49\x8b\xc3|\x4c\x89\xd8)?\x6a.(\xff\x35....)(\xff\x25....)", (1, 2)),
)
_LONGEST_STUB = 144
# Entered by a return, it pushes rax to make room for the true return address (vm/amd64/unixasmhelpers.S).
_HIJACK_PROLOGUE = bytes.fromhex("50 55 53 4157 4156 4155 4154")


class X64(Machine):
    arch = X86_64
    context_control = 0x100001
    registers = unwind_x64.REGISTERS
    entry_size = unwind_x64.RUNTIME_FUNCTION.size
    leaf_rule = leaf_rule(X86_64, unwind_x64.SOURCE)

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def function(self, entry: int, base: int) -> tuple[int, int, int]:
        start, end, unwind_info = self._memory.unpack(unwind_x64.RUNTIME_FUNCTION, entry)
        return base + start, base + end, base + unwind_info

    def unwind_info_size(self, unwind_info: int) -> int:
        return unwind_x64.info_size(self._memory.read, unwind_info)

    def rule(
        self, function: tuple[int, int, int], pc: int, interrupted: bool, cold_code: range
    ) -> tuple[UnwindRule, bool]:
        start, end, unwind_info = function
        past_prologue = pc - start >= self._memory.u8(unwind_info + 1)
        if interrupted and past_prologue:
            code = self._memory.read(pc, min(end - pc, unwind_x64.LONGEST_EPILOGUE))
            cold = range(cold_code.start - start, cold_code.stop - start)
            if rule := unwind_x64.epilogue_rule(code, pc - start, end - start, cold):
                return rule, False
        return unwind_x64.prologue_rule(self._memory.read, unwind_info, pc - start), past_prologue

    def stub_rule(self, pc: int) -> UnwindRule:
        return leaf_rule(X86_64, unwind_x64.SOURCE, WORD * self._words_pushed(pc))

    def is_hijack_stub(self, function: int) -> bool:
        return self._memory.read(function, len(_HIJACK_PROLOGUE)) == _HIJACK_PROLOGUE

    def context_flags(self, address: int) -> int:
        return self._memory.u32(address + _CONTEXT_FLAGS)

    def context(self, address: int) -> MachineFrame:
        *values, pc = self._memory.words(address + _CONTEXT_RAX, len(self.registers) + 1)
        registers = dict(zip(self.registers, values))
        return MachineFrame(pc, registers[X86_64.sp], registers, interrupted=True)

    def _words_pushed(self, pc: int) -> int:
        start, end = pc - _LONGEST_STUB, pc + _LONGEST_STUB
        page = pc - pc % PAGE
        try:
            code = self._memory.read(start, end - start)
        except TargetError as error:
            dropped(error)
            start, end = max(start, page), min(end, page + PAGE)
            code = self._memory.read(start, end - start)
        for pattern, depths in _PUSHING_STUBS:
            for stub in re.finditer(pattern, code):
                for group, depth in enumerate(depths, 1):
                    if stub.start(group) <= pc - start < stub.end(group):
                        return depth
        return 0
