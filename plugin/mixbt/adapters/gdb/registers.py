"""Between GDB's registers and our machine frames."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Union

import gdb

from mixbt.model.arch import AARCH64, ARM, ARM_CPSR, SUPPORTED, WORD_MASK, X86_64, Arch, Registers
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.threads import Thread

Frame = Union[gdb.Frame, gdb.PendingFrame]

_ARCHITECTURES = {
    "i386:x86-64": (X86_64, "rip", "fs_base"),
    "aarch64": (AARCH64, "pc", "tpidr"),
    "arm": (ARM, "pc", "tpidruro"),
}


class RegisterFile:
    """The registers of one GDB architecture, by DWARF number."""

    def __init__(self, architecture: gdb.Architecture) -> None:
        name = architecture.name().removesuffix(":intel")
        # GDB names 32-bit ARM after its version.
        name = "arm" if name.startswith(("armv", "arm_any")) else name
        if name not in _ARCHITECTURES:
            raise TargetError(f"{name} targets are not supported: {SUPPORTED}")
        self.arch: Arch
        self.arch, pc, thread_pointer = _ARCHITECTURES[name]
        # Descriptors, since GDB looks a name up anew at every use.
        # The group "all" leaves out fs_base.
        groups = (architecture.registers(group) for group in ("all", "system"))
        described = {register.name: register for group in groups for register in group}
        self.by_number = [described[name] for name in self.arch.register_names]
        self.pc = described[pc]
        self.sp = self.by_number[self.arch.sp]
        self.status = described["cpsr"] if self.arch is ARM else None
        """The register that tells Thumb code, which GDB wants of every frame."""
        self.mask = (1 << 8 * self.arch.pointer_size) - 1
        self._thread_pointer = described.get(thread_pointer)

    def read(self, frame: Frame, numbers: Iterable[int]) -> Registers:
        values = [(number, read_register(frame, self.by_number[number])) for number in numbers]
        if self.status is not None:
            values.append((ARM_CPSR, read_register(frame, self.status)))
        return {number: value & self.mask for number, value in values if value is not None}

    def thread(self, thread: gdb.InferiorThread, innermost: Frame, *, named: bool = True) -> Thread:
        """GDB reads a file of /proc for the name, which a single step should not wait for."""
        registers = self.read(innermost, range(len(self.by_number)))
        pc = read_register(innermost, self.pc)
        if pc is None or self.arch.sp not in registers:
            raise TargetError("the thread's registers cannot be read")
        top = MachineFrame(pc, registers[self.arch.sp], registers, True)
        pointer = read_register(innermost, self._thread_pointer) if self._thread_pointer else None
        return Thread(kernel_id(thread), top, _name(thread) if named else None, thread_pointer=pointer)


def _name(thread: gdb.InferiorThread) -> str | None:
    try:
        return thread.name
    except UnicodeDecodeError as error:
        # The kernel cuts a name at 15 bytes, even within a character.
        return error.object.decode(errors="replace")


class PendingMachineFrame(MachineFrame):
    """A frame that GDB has unwound. Most are native and of no interest, so registers are read on demand."""

    __slots__ = ("_file", "_pending")

    def __init__(self, pending: gdb.PendingFrame, file: RegisterFile, interrupted: bool) -> None:
        self.pc = int(pending.read_register(file.pc)) & file.arch.code_address_mask
        self.sp = int(pending.read_register(file.sp)) & file.mask
        self.interrupted = interrupted
        self._pending = pending
        self._file = file

    def __getattr__(self, name: str) -> Registers:
        if name != "registers":
            raise AttributeError(name)
        arch = self._file.arch
        numbers = range(len(arch.register_names)) if self.interrupted else (arch.sp, *arch.callee_saved)
        self.registers = self._file.read(self._pending, numbers)
        return self.registers


def read_register(frame: Frame, register: gdb.RegisterDescriptor) -> int | None:
    try:
        return int(frame.read_register(register)) & WORD_MASK
    except gdb.error:
        return None


def kernel_id(thread: gdb.InferiorThread) -> int:
    pid, lwp, remote_id = thread.ptid
    return lwp or remote_id or pid
