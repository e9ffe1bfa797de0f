"""Tells from a thread's registers whether it sleeps in Linux's futex call. It needs no symbols or files."""

from __future__ import annotations

from typing import NamedTuple

from mixbt.model.arch import AARCH64, AARCH64_INSTRUCTION_SIZE, WORD_MASK, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.log import dropping
from mixbt.process.target import Target

# include/uapi/linux/futex.h
WAIT, LOCK_PI, WAIT_BITSET, LOCK_PI2 = 0, 6, 9, 13
HAS_WAITERS = 0x80000000
_PRIVATE, _CLOCK_REALTIME = 128, 256
_ARGUMENTS = {
    X86_64.name: [X86_64.register(name) for name in ("rdi", "rsi", "rdx", "r10")],
    AARCH64.name: [0, 1, 2, 3],
}
_RAX, _RCX, _X8 = X86_64.register("rax"), X86_64.register("rcx"), 8
_X86_64_FUTEX, _X86_64_RESTART, _SYSCALL_SIZE = 202, 219, 2
_AARCH64_FUTEX, _AARCH64_RESTART, _SVC = 98, 128, 0xD4000001
# include/linux/errno.h. Only a stopped thread shows these results, and the kernel then repeats its call.
_RESTARTS = (-512 & WORD_MASK, -513 & WORD_MASK)
_RESTART_WITH_TIME_LEFT = -516 & WORD_MASK


class FutexCall(NamedTuple):
    address: int
    operation: int
    value: int
    """What the word at `address` holds. The thread sleeps for as long as that stays."""
    timed: bool
    is_proven: bool
    """False where only the registers' values speak for a system call, since the code is absent."""


def can_read_calls(target: Target) -> bool:
    return target.arch.name in _ARGUMENTS


def futex_call(target: Target, top: MachineFrame) -> FutexCall | None:
    """The call in which a thread with this innermost frame sleeps. None if it is about to wake."""
    call = _requested(target, top)
    if call is None or not target.memory.readable(call.address, 4):
        return None
    value = target.memory.u32(call.address)
    if call.operation in (WAIT, WAIT_BITSET) and value != call.value:
        return None
    return call._replace(value=value)


def lacks_futex(target: Target, top: MachineFrame) -> bool:
    """Whether the thread sleeps on a word that a dump has left out."""
    call = _requested(target, top)
    if call is None or not (call.is_proven and call.address):
        return False
    return not target.memory.readable(call.address, 4)


def _requested(target: Target, top: MachineFrame) -> FutexCall | None:
    """The call as the registers have it, with the value that the thread expects."""
    arguments = [top.registers.get(number) for number in _ARGUMENTS.get(target.arch.name, ())]
    if not arguments or None in arguments:
        return None
    address, flags, expected, timeout = (argument or 0 for argument in arguments)
    operation = flags & 0xFFFFFFFF & ~(_PRIVATE | _CLOCK_REALTIME)
    if operation not in (WAIT, WAIT_BITSET, LOCK_PI, LOCK_PI2) or address % 4:
        return None
    is_in_call = _x86_64_is_in_call if target.arch is X86_64 else _aarch64_is_in_call
    in_call = is_in_call(target, top, bool(timeout))
    if in_call is False:
        return None
    address &= target.memory.address_mask
    return FutexCall(address, operation, expected & 0xFFFFFFFF, bool(timeout), bool(in_call))


def _x86_64_is_in_call(_target: Target, top: MachineFrame, timed: bool) -> bool | None:
    """The `syscall` instruction leaves its return address in rcx."""
    result, after_call = top.registers.get(_RAX), top.registers.get(_RCX)
    if after_call == top.pc:
        return result in _RESTARTS or (timed and result == _RESTART_WITH_TIME_LEFT)
    is_repeating = result == _X86_64_FUTEX or (timed and result == _X86_64_RESTART)
    return is_repeating and after_call == top.pc + _SYSCALL_SIZE


def _aarch64_is_in_call(target: Target, top: MachineFrame, timed: bool) -> bool | None:
    """Linux moves a stopped thread back to its `svc`, and qemu leaves it just after. None with no code."""
    number = top.registers.get(_X8)
    if number != _AARCH64_FUTEX and not (timed and number == _AARCH64_RESTART):
        return False
    with dropping(TargetError):
        return _SVC in (target.memory.u32(top.pc), target.memory.u32(top.pc - AARCH64_INSTRUCTION_SIZE))
    return None
