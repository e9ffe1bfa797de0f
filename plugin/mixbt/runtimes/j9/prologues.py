"""Compiled code that was stopped at any instruction: its frame may be built, not yet, or no longer."""

from collections.abc import Iterator

from mixbt.model.arch import AARCH64, WORD, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.runtimes.j9.jit import Body
from mixbt.runtimes.j9.services import Services
from mixbt.runtimes.j9.walk import Compiled
from mixbt.target.memory import Memory

# A call of a JNI function pushes a frame word by word (compiler/x/amd64/codegen/AMD64JNILinkage.cpp).
_X86_64_MAX_PUSHES = 7

# compiler/aarch64/codegen/ARM64PrivateLinkage.cpp
_A64_INSTRUCTION = 4
_A64_IMMEDIATE_MASK, _A64_REGISTER_MASK = 0xFF8003FF, 0xFFE003FF
_A64_LOWER_X20 = ((_A64_IMMEDIATE_MASK, 0xD1000294), (_A64_REGISTER_MASK, 0xCB000294))  # sub x20, x20, ...
_A64_RAISE_X20 = ((_A64_IMMEDIATE_MASK, 0x91000294), (_A64_REGISTER_MASK, 0x8B000294))  # add x20, x20, ...
_A64_RET = 0xD65F03C0
_A64_MAX_PROLOGUE = 320


def compiled_starts(services: Services, body: Body, frame: MachineFrame, java_sp: int) -> Iterator[Compiled]:
    """The readings of the frame to try, the likeliest first."""
    built = Compiled(frame.pc, java_sp, frame)
    memory = services.memory
    if not frame.interrupted:
        yield built
    elif services.vm.target.arch is X86_64:
        # Return addresses all lie alike within 16 bytes, so only one of the first two can lead to another.
        yield built
        yield Compiled(frame.pc, java_sp + WORD, frame, memory.u64(java_sp))
        yield from (built._replace(sp=java_sp + count * WORD) for count in range(1, _X86_64_MAX_PUSHES + 1))
    else:
        try:
            return_address = _aarch64_return_address(memory, body, frame, java_sp)
        except TargetError:
            return
        yield built._replace(return_address=return_address)


def _aarch64_return_address(memory: Memory, body: Body, frame: MachineFrame, java_sp: int) -> int | None:
    """None if the frame is built."""
    link = frame.registers.get(AARCH64.return_column, 0)
    if memory.u32(frame.pc) == _A64_RET:
        return link
    if _matches(memory.u32(frame.pc - _A64_INSTRUCTION), _A64_RAISE_X20):
        return memory.u64(java_sp - WORD)
    if not 0 <= frame.pc - body.start < _A64_MAX_PROLOGUE:
        return None
    done = (memory.u32(at) for at in range(body.start, frame.pc, _A64_INSTRUCTION))
    return None if any(_matches(instruction, _A64_LOWER_X20) for instruction in done) else link


def _matches(instruction: int, patterns: tuple[tuple[int, int], ...]) -> bool:
    return any(instruction & mask == value for mask, value in patterns)
