"""Chooses the `Machine` of the target's processor."""

from mixbt.model.arch import X86_64, Arch
from mixbt.process.memory import Memory
from mixbt.runtimes.clr.code.machine import X64, Machine


def machine_for(arch: Arch, memory: Memory) -> Machine:
    if arch is X86_64:
        return X64(memory)
    from mixbt.runtimes.clr.code.machine_arm64 import Arm64

    return Arm64(memory)
