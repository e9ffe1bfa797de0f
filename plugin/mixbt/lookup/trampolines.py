"""Linux's signal trampolines, known by their code: on AArch64, and in musl, they have no usable CFI."""

from __future__ import annotations

from typing import NamedTuple

from mixbt.model.arch import AARCH64, WORD, X86_64, Arch
from mixbt.model.errors import UnreadableMemoryError
from mixbt.model.rules import UnwindRule, stored_at
from mixbt.process.memory import Memory

_SOURCE = "signal trampoline"


class _Trampoline(NamedTuple):
    code: bytes
    """Loads the number of rt_sigreturn, and makes the system call."""
    second_instruction: int
    context: int
    """From the stack pointer to the first register of `struct sigcontext` (asm/sigcontext.h)."""
    order: str


_TRAMPOLINES = {
    X86_64.name: _Trampoline(
        bytes.fromhex("48c7c00f0000000f05"),
        7,
        40,
        "r8 r9 r10 r11 r12 r13 r14 r15 rdi rsi rbp rbx rdx rax rcx rsp pc",
    ),
    AARCH64.name: _Trampoline(
        bytes.fromhex("681180d2010000d4"), 4, 312, " ".join((*AARCH64.register_names, "pc"))
    ),
}


def trampoline_rule(memory: Memory, arch: Arch, lookup_pc: int) -> UnwindRule | None:
    trampoline = _TRAMPOLINES[arch.name]
    # A handler returns to the first instruction, so its caller is looked up one byte before it.
    starts = (lookup_pc + 1, lookup_pc, lookup_pc - trampoline.second_instruction)
    if not any(_holds(memory, start, trampoline.code) for start in starts):
        return None
    places = {
        name: stored_at(arch.sp, trampoline.context + index * WORD)
        for index, name in enumerate(trampoline.order.split())
    }
    saved = tuple(
        (number, places[name]) for number, name in enumerate(arch.register_names) if number != arch.sp
    )
    return UnwindRule(places[arch.register_names[arch.sp]], places["pc"], saved, _SOURCE, signal_frame=True)


def _holds(memory: Memory, address: int, code: bytes) -> bool:
    try:
        return memory.read(address, len(code)) == code
    except UnreadableMemoryError:
        return False
