"""Linux's signal trampolines, known by their code: on ARM, and in musl, they have no usable CFI."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from mixbt.model.arch import AARCH64, ARM, ARM_CPSR, X86_64, Arch
from mixbt.model.errors import UnreadableMemoryError
from mixbt.model.rules import UnwindRule, stored_at

_SOURCE = "signal trampoline"


class _Trampoline(NamedTuple):
    code: str
    """In hexadecimal. It loads the number of sigreturn or rt_sigreturn, and makes the system call."""
    second_instruction: int
    context: int
    """From the stack pointer to the first register of `struct sigcontext` (asm/sigcontext.h)."""


_ARM_CONTEXT, _ARM_CONTEXT_AFTER_SIGINFO = 32, 160
_TRAMPOLINES = {
    X86_64.name: [_Trampoline("48c7c00f0000000f05", 7, 40)],
    AARCH64.name: [_Trampoline("681180d2010000d4", 4, 312)],
    # In A32, in the kernel's own A32, and in Thumb's long and short forms.
    ARM.name: [
        _Trampoline(code.format(number), second_instruction, context)
        for number, context in (("77", _ARM_CONTEXT), ("ad", _ARM_CONTEXT_AFTER_SIGINFO))
        for code, second_instruction in (
            ("{0}70a0e3000000ef", 4),
            ("{0}70a0e3{0}0090ef", 4),
            ("4ff0{0}0700df", 4),
            ("{0}2700df", 2),
        )
    ],
}
_CONTEXTS = {
    X86_64.name: (
        *(f"r{n}" for n in range(8, 16)),
        "rdi",
        "rsi",
        "rbp",
        "rbx",
        "rdx",
        "rax",
        "rcx",
        "rsp",
        "pc",
    ),
    AARCH64.name: (*AARCH64.register_names, "pc"),
    ARM.name: (*ARM.register_names, "pc", "cpsr"),
}

Read = Callable[[int, int], bytes]


def trampoline_rule(read: Read, arch: Arch, lookup_pc: int) -> UnwindRule | None:
    for trampoline in _TRAMPOLINES[arch.name]:
        # A handler returns to the first instruction, so its caller is looked up one byte before it.
        starts = (lookup_pc + 1, lookup_pc, lookup_pc - trampoline.second_instruction)
        if any(_holds(read, start, bytes.fromhex(trampoline.code)) for start in starts):
            return _rule(arch, trampoline.context)
    return None


def _rule(arch: Arch, context: int) -> UnwindRule:
    places = {
        name: stored_at(arch.sp, context + index * arch.pointer_size)
        for index, name in enumerate(_CONTEXTS[arch.name])
    }
    saved = [(number, places[name]) for number, name in enumerate(arch.register_names) if number != arch.sp]
    if "cpsr" in places:
        saved.append((ARM_CPSR, places["cpsr"]))
    return UnwindRule(places[arch.register_names[arch.sp]], places["pc"], tuple(saved), _SOURCE, True)


def _holds(read: Read, address: int, code: bytes) -> bool:
    try:
        return read(address, len(code)) == code
    except UnreadableMemoryError:
        return False
