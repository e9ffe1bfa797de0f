"""The kernel's general register set, as cores and ptrace both give it."""

from __future__ import annotations

from struct import Struct
from typing import NamedTuple

from mixbt.formats.elf.file import Header
from mixbt.model.arch import AARCH64, ARM, ARM_CPSR, SUPPORTED, X86_64, Arch
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame

# Linux's include/uapi/linux/elf.h
NT_PRSTATUS = 1
NT_ARM_TLS = 0x401


class RegisterSet(NamedTuple):
    arch: Arch
    layout: Struct
    positions: dict[int, int]
    """By DWARF number."""
    pc: int
    thread_pointer: int | None
    """None where it is in a set of its own."""

    def decode(self, data: bytes, offset: int = 0) -> tuple[MachineFrame, int | None]:
        """The innermost frame and the thread pointer."""
        values = self.layout.unpack_from(data, offset)
        registers = {number: values[position] for number, position in self.positions.items()}
        top = MachineFrame(values[self.pc], registers[self.arch.sp], registers, interrupted=True)
        return top, None if self.thread_pointer is None else values[self.thread_pointer] or None


def pointers(arch: Arch, count: int) -> Struct:
    return Struct(f"<{count}{'Q' if arch.pointer_size == 8 else 'I'}")


def _register_set(arch: Arch, fields: str) -> RegisterSet:
    names = fields.split()
    positions = dict(enumerate(map(names.index, arch.register_names)))
    if "cpsr" in names:
        positions[ARM_CPSR] = names.index("cpsr")
    thread_pointer = names.index("fs_base") if "fs_base" in names else None
    return RegisterSet(arch, pointers(arch, len(names)), positions, names.index("pc"), thread_pointer)


# user_regs_struct in Linux's arch/x86/include/asm/user_64.h, and the structures in
# include/uapi/asm/ptrace.h of arch/arm64 and arch/arm
REGISTER_SETS = {
    "EM_X86_64": _register_set(
        X86_64,
        "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax pc cs eflags rsp ss "
        "fs_base gs_base ds es fs gs",
    ),
    "EM_AARCH64": _register_set(AARCH64, " ".join((*AARCH64.register_names, "pc", "pstate"))),
    "EM_ARM": _register_set(ARM, " ".join((*ARM.register_names, "pc", "cpsr", "orig_r0"))),
}


def register_set(header: Header, subject: str) -> RegisterSet:
    """Raises the one line that a target of any other architecture gets."""
    found = REGISTER_SETS.get(header.machine)
    if found and header.bits == 8 * found.arch.pointer_size and header.byte_order == "<":
        return found
    order = "big-endian " if header.byte_order == ">" else ""
    kind = f"{header.bits}-bit {order}{header.machine.removeprefix('EM_')}"
    raise TargetError(f"{subject} is a {kind} process; {SUPPORTED} supported")
