"""Finds the first fatal signal of a thread. If a handler took it, its signal frame is still on a stack."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from mixbt.formats import siginfo
from mixbt.model.arch import AARCH64, PAGE, X86_64
from mixbt.model.capabilities import OwnDumps, Signals
from mixbt.model.causes import Fault, SignalInfo
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.log import dropping
from mixbt.model.runtime import SIGBUS, SIGFPE, SIGILL, SIGSEGV
from mixbt.model.signals import SI_KERNEL
from mixbt.model.threads import Thread
from mixbt.process.source import SignalSource
from mixbt.process.target import Target
from mixbt.walk.links import Link
from mixbt.walk.session import Session
from mixbt.walk.walker import links

SIGTRAP, SIGABRT, SIGSYS = 5, 6, 31
FATAL = (SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGSYS)
"""SIGTRAP is not among them, since debuggers use it."""

_HANDLER_FRAMES = 256
"""The signal is sought among so many of the innermost machine frames."""
_SEARCHED_FRAMES, _SEARCHED_BYTES = 32, 64 << 10
_LARGEST_FRAME = 8 << 20
_LARGEST_PROBE = 64 << 10
"""How far below its sp a function is taken to touch its own stack."""
# From the siginfo of a signal frame to the saved sp, which the saved pc follows (asm/sigcontext.h).
_SAVED_SP = {X86_64.name: -144, AARCH64.name: 560}
# On x86-64 the siginfo follows the ucontext. Elsewhere it comes first.
_X86_SIGINFO, _X86_FLAGS = 304, 176
_INT3, _BRK, _BRK_MASK = 0xCC, 0xD4200000, 0xFFE0001F
_RESUME_FLAG = 1 << 16
_DIVISION, _BAD_OPCODE, _PROTECTION, _PAGE_FAULT = 0, 6, 13, 14
_WAS_PRESENT, _WAS_WRITE = 1, 2
_SEGV_MAPERR, _SEGV_ACCERR, _FPE_INTDIV, _ILL_ILLOPN = 1, 2, 1, 2

_Taken = tuple[SignalInfo, int]
"""A signal, and the index of the machine frame that took it."""


def fault_of(session: Session, thread: Thread, recorded: int | None) -> Fault | None:
    """The first fatal signal of a thread. `recorded` is the one that a core has for it."""
    source = session.target.source
    last = source.signal_info(thread.tid) if isinstance(source, SignalSource) else None
    # A runtime that has written the dump itself knows better than the core's notes.
    if recorded and (last is None or last.number != recorded or _is_own_dump(session, thread)):
        last = SignalInfo(recorded)
    if last is None or (
        source.live and (last.number not in FATAL or is_normal_work(session, last, thread.top))
    ):
        return None
    fault = _first_fault(session, thread, last)
    return fault if fault.signal.number in FATAL or _is_fatal_trap(session, fault) else None


def _is_own_dump(session: Session, thread: Thread) -> bool:
    with dropping(TargetError):
        return any(
            isinstance(each, OwnDumps) and each.true_signal(thread.tid) is not None
            for each in session.runtimes
        )
    return False


def _is_fatal_trap(session: Session, fault: Fault) -> bool:
    """Whether a core's SIGTRAP is from the program's own instruction. A debugger's leaves none behind."""
    target = session.target
    with dropping(TargetError):
        if fault.signal.number == SIGTRAP and not target.live:
            if target.arch is X86_64:
                return fault.signal.code == SI_KERNEL and target.memory.u8(fault.pc - 1) == _INT3
            return target.memory.u32(fault.pc) & _BRK_MASK == _BRK
    return False


def _first_fault(session: Session, thread: Thread, last: SignalInfo) -> Fault:
    """The fault that led to the signal `last`, or else that signal itself."""
    chain = list(islice(links(session, thread), _HANDLER_FRAMES))
    frames = [thread.top, *(link.caller for link in chain if link.caller)]
    handled = list(_in_signal_frames(session, chain))
    if not handled and last.number == SIGABRT and session.runtimes:
        handled = list(_on_other_stack(session.target, frames))
    fatal = [
        (info, index)
        for info, index in handled
        if info.number in FATAL and not is_normal_work(session, info, frames[index])
    ]
    info, index = max(fatal, key=lambda taken: taken[1], default=(last, 0))
    overflow = _is_overflow(session.target, info, frames[index : index + 2])
    pc, sp = frames[index].pc, frames[index].sp
    for link in chain[index : index + 1]:
        # A runtime may know better where its frame is.
        if link.frames and not link.native:
            pc, sp = link.frames[0].pc or pc, link.frames[0].sp or sp
    return Fault(info, pc, sp, overflow, last.number if fatal else None)


def is_normal_work(session: Session, info: SignalInfo, frame: MachineFrame) -> bool:
    """Whether a runtime raises such a signal on purpose, as for a null check."""
    with dropping(TargetError):
        return info.address is not None and any(
            isinstance(runtime, Signals) and runtime.expects_signal(info.number, frame, info.address)
            for runtime in session.runtimes
        )
    return False


def _in_signal_frames(session: Session, chain: Sequence[Link]) -> Iterator[_Taken]:
    target = session.target
    for index, link in enumerate(chain):
        if link.native and link.caller and link.rule and link.rule.signal_frame:
            with dropping(TargetError):
                sp = link.native.sp
                if info := _x86_signal(target, sp) if target.arch is X86_64 else _info_at(target, sp):
                    yield info, index + 1


def _on_other_stack(target: Target, frames: Sequence[MachineFrame]) -> Iterator[_Taken]:
    """The signals whose handlers left the signal stack, as .NET's does, so that no walk meets their frames.

    The handler's frames still point to the siginfo. It counts only if it saved one of the walk's frames.
    """
    if target.arch.name not in _SAVED_SP:
        return
    memory, size = target.memory, target.arch.pointer_size
    # A pointer to the ucontext serves as well.
    after_context = _X86_SIGINFO if target.arch is X86_64 else -siginfo.SIZE
    pairs = list(zip(frames[:_SEARCHED_FRAMES], frames[1:]))
    pointers: set[int] = set()
    for frame, caller in pairs:
        with dropping(TargetError):
            if 0 < caller.sp - frame.sp <= _SEARCHED_BYTES:
                pointers.update(memory.words(frame.sp, (caller.sp - frame.sp) // size))
    for address in {pointer + offset for pointer in pointers for offset in (0, after_context)}:
        if address % size or not memory.readable(address, siginfo.SIZE):
            continue
        with dropping(TargetError):
            if info := _info_at(target, address):
                sp, pc = memory.words(address + _SAVED_SP[target.arch.name], 2)
                # After an overflow, the frame that took the signal has the sp of the handler's stack.
                for index, (frame, caller) in enumerate(pairs):
                    if pc in (frame.pc, frame.lookup_pc) and 0 <= caller.sp - sp <= _LARGEST_FRAME:
                        yield info, index
                        break


def _info_at(target: Target, address: int) -> SignalInfo | None:
    return siginfo.parse_siginfo(target.memory.read(address, siginfo.SIZE), target.arch.pointer_size)


def _x86_signal(target: Target, context: int) -> SignalInfo | None:
    """The kernel writes a siginfo only for a handler that asks for one, but always the processor's report.

    That report outlives its fault. Only the resume flag says that it is about this very instruction.
    """
    flags, _, error, trap, _, address = target.memory.words(context + _X86_FLAGS, 6)
    info = _info_at(target, context + _X86_SIGINFO)
    if not flags & _RESUME_FLAG or not (trap or _may_divide(target, context)):
        return info
    if info and info.sender is None and (trap != _PAGE_FAULT or info.address == address):
        return info
    if trap == _PAGE_FAULT:
        return _page_fault(target, address, error)
    pc = target.memory.u64(context + _X86_FLAGS - 8)
    return {
        _DIVISION: SignalInfo(SIGFPE, _FPE_INTDIV, pc),
        _BAD_OPCODE: SignalInfo(SIGILL, _ILL_ILLOPN, pc),
        _PROTECTION: SignalInfo(SIGSEGV, SI_KERNEL),
    }.get(trap, info)


def _may_divide(target: Target, context: int) -> bool:
    """Whether the interrupted instruction is `div` or `idiv`. Their trap, 0, is also that of no fault."""
    code = target.memory.read(target.memory.u64(context + _X86_FLAGS - 8), 4)
    code = code.lstrip(bytes([0x66, *range(0x40, 0x50)]))
    return len(code) > 1 and code[0] in (0xF6, 0xF7) and code[1] & 0x30 == 0x30


def _page_fault(target: Target, address: int, error: int) -> SignalInfo | None:
    """The signal for a page fault, if the mappings tell. A part of a file that is gone gives SIGBUS."""
    mapping = target.mapping_at(address)
    if mapping is None:
        return SignalInfo(SIGSEGV, _SEGV_MAPERR, address)
    if error & _WAS_PRESENT or not mapping.may_be("w" if error & _WAS_WRITE else "r"):
        return SignalInfo(SIGSEGV, _SEGV_ACCERR, address)
    return SignalInfo(SIGBUS, None, address) if mapping.path and mapping.permissions else None


def _is_overflow(target: Target, info: SignalInfo, frames: Sequence[MachineFrame]) -> bool:
    """Whether the fault is in the first frame's own part of the stack, or just below it."""
    frame, address = frames[0], info.address
    if info.number != SIGSEGV or address is None or address == frame.pc or frame.sp < _LARGEST_PROBE:
        return False
    top = max(frames[-1].sp, frame.sp + target.arch.pointer_size) if frames[1:] else frame.sp + PAGE
    return frame.sp - _LARGEST_PROBE <= address < top
