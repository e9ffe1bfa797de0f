"""Where the walk may start in a thread that is in or under compiled code, at any instruction."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.model.arch import AARCH64, AARCH64_INSTRUCTION_SIZE, AARCH64_RET, WORD, X86_64, X86_64_RET
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.log import dropping
from mixbt.process.memory import Memory
from mixbt.runtimes.j9.code.jit import Body
from mixbt.runtimes.j9.stack.frames import RESOLVE_FRAME
from mixbt.runtimes.j9.stack.trial import Start, Trial
from mixbt.runtimes.j9.stack.walk import Compiled

# A call of a JNI function pushes a frame word by word (compiler/x/amd64/codegen/AMD64JNILinkage.cpp).
_X86_64_MAX_PUSHES = 7
_X86_64_LOWER_RSP = (bytes.fromhex("4883ec"), bytes.fromhex("4881ec"))

# compiler/aarch64/codegen/ARM64PrivateLinkage.cpp
_A64_IMMEDIATE_MASK, _A64_REGISTER_MASK = 0xFF8003FF, 0xFFE003FF
_A64_LOWER_X20 = ((_A64_IMMEDIATE_MASK, 0xD1000294), (_A64_REGISTER_MASK, 0xCB000294))  # sub x20, x20, ...
_A64_RAISE_X20 = ((_A64_IMMEDIATE_MASK, 0x91000294), (_A64_REGISTER_MASK, 0x8B000294))  # add x20, x20, ...

_MAX_PROLOGUE = 320
_MAX_RETURN_GLUE = 48
_MAX_ARGUMENTS_SIZE = 256 * WORD


def starts_in_compiled_code(trial: Trial, host: MachineFrame | None) -> Iterator[Start]:
    """The likeliest first. `host` is None if the C frames that compiled code has called cannot be unwound."""
    services, saved_sp = trial.services, trial.saved.sp or 0
    body = services.jit.body_at(host.lookup_pc) if host else None
    java_sp = host.registers.get(services.linkage.java_sp, 0) if host else 0
    # On AArch64 the register may be out of date in a frame that has called C.
    in_register = host is not None and java_sp in trial.stack and (host.interrupted or host.sp == java_sp)
    if host and body and in_register:
        yield from _in_body(trial, body, host, java_sp)
    if trial.helper_has_frame() and not (host and host.interrupted and in_register and saved_sp < java_sp):
        yield trial.saved
    if not in_register and (pushed := trial.half_pushed_frame()):
        yield pushed
    sp = java_sp if in_register else saved_sp
    if host and body:
        yield Compiled(host.pc, sp)
        return
    # The signal handler has sent a failed null check or division here (compiler/runtime/SignalHandler.c).
    yield Compiled(trial.field("jitException"), sp)
    if host and host.interrupted:
        # Glue code.
        returned = any(
            services.jit.returns_to_interpreter(host.pc - back) for back in range(_MAX_RETURN_GLUE)
        )
        if returned and 0 <= (trial.i2j.sp or 0) - sp <= _MAX_ARGUMENTS_SIZE:
            yield trial.i2j
        yield trial.caller_at(sp, host.registers.get(AARCH64.return_column, 0))
        if sp != saved_sp:
            return
        if trial.field("tempSlot") - host.pc in range(-_MAX_RETURN_GLUE, 1):
            # The interpreter is returning to compiled code (j2iReturn).
            yield Compiled(trial.field("floatTemp1"), sp)
    # A stub takes its return address off the Java stack.
    yield Compiled(trial.field("jitReturnAddress"), sp)
    if not in_register:
        # The C compiler may have the helper lower the saved `sp` before it fills in its record.
        yield Compiled(trial.field("jitReturnAddress"), sp + trial.vm.blob.size(RESOLVE_FRAME))


def _in_body(trial: Trial, body: Body, frame: MachineFrame, java_sp: int) -> Iterator[Compiled]:
    built = Compiled(frame.pc, java_sp, frame)
    memory = trial.vm.memory
    with dropping(TargetError):
        if not frame.interrupted:
            yield built
        elif trial.vm.target.arch is X86_64:
            # Return addresses all lie alike within 16 bytes, so only one of the first two leads to another.
            yield built
            return_address = memory.u64(java_sp)
            # A call of a JNI function pushes an address in its own method too.
            if not body.holds(return_address) or _x86_64_lacks_frame(memory, body, frame.pc):
                yield Compiled(frame.pc, java_sp + WORD, frame, return_address)
            yield from (
                built._replace(sp=java_sp + count * WORD) for count in range(1, _X86_64_MAX_PUSHES + 1)
            )
        else:
            yield built._replace(return_address=_aarch64_return_address(memory, body, frame, java_sp))


def _x86_64_lacks_frame(memory: Memory, body: Body, pc: int) -> bool:
    if memory.u8(pc) == X86_64_RET:
        return True
    done = memory.read(body.start, pc - body.start) if 0 <= pc - body.start < _MAX_PROLOGUE else None
    return done is not None and not any(lowering in done for lowering in _X86_64_LOWER_RSP)


def _aarch64_return_address(memory: Memory, body: Body, frame: MachineFrame, java_sp: int) -> int | None:
    """The return address of a method whose frame is not built; None if it is."""
    link = frame.registers.get(AARCH64.return_column, 0)
    if memory.u32(frame.pc) == AARCH64_RET:
        return link
    if _matches(memory.u32(frame.pc - AARCH64_INSTRUCTION_SIZE), _A64_RAISE_X20):
        return memory.u64(java_sp - WORD)
    if not 0 <= frame.pc - body.start < _MAX_PROLOGUE:
        return None
    done = (memory.u32(at) for at in range(body.start, frame.pc, AARCH64_INSTRUCTION_SIZE))
    return None if any(_matches(instruction, _A64_LOWER_X20) for instruction in done) else link


def _matches(instruction: int, patterns: tuple[tuple[int, int], ...]) -> bool:
    return any(instruction & mask == value for mask, value in patterns)
