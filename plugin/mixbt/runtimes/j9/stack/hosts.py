"""Where a machine frame stands towards one entry from C into Java."""

from __future__ import annotations

from enum import Enum, auto

from mixbt.model.arch import X86_64
from mixbt.model.frames import MachineFrame
from mixbt.model.rules import UnwindRule
from mixbt.runtimes.j9.services import Services
from mixbt.runtimes.j9.stack.entries import Entry, x86_64_assembly_rule

# A JNI method has at most 255 arguments, which compiled code pushes under the entry's own frame.
_MAX_PUSHED = 4096
_MAX_CALLER_SIZE = 64 << 10
_HALF_OF_HOST = 128
_JIT_LIBRARY = "libj9jit"
_VM_LIBRARY = "libj9vm"


class Place(Enum):
    INSIDE = auto()
    """C code that the entry's Java code has called."""
    GENERATED = auto()
    """The JIT's code."""
    ASSEMBLY = auto()
    """`c_cInterpreter`, or a stub that compiled code has called. They have no unwind tables."""
    OUTSIDE = auto()
    """C code that has called into Java, or is about to."""


def place_of(services: Services, frame: MachineFrame, entry: Entry, java_stack: range) -> Place:
    sp = frame.sp
    # On x86-64, compiled code runs on the Java stack, and so do some helpers and signal handlers.
    if not (java_stack.start <= sp < java_stack.stop or entry.sp - _MAX_PUSHED <= sp <= entry.sp):
        if not entry.sp < sp < entry.storage + _MAX_CALLER_SIZE:
            return Place.INSIDE
        leaving = entry.rule is not None and sp < entry.rule.cfa.offset
        return Place.ASSEMBLY if leaving and _is_assembly(services, frame, (_VM_LIBRARY,)) else Place.OUTSIDE
    if services.jit.in_code_cache(frame.lookup_pc):
        return Place.GENERATED
    if sp == entry.sp:
        return Place.ASSEMBLY if entry.rule else Place.OUTSIDE
    libraries = (_JIT_LIBRARY, _VM_LIBRARY) if sp in java_stack else (_JIT_LIBRARY,)
    return Place.ASSEMBLY if _is_assembly(services, frame, libraries) else Place.INSIDE


def is_interpreter_host(services: Services, pc: int) -> bool:
    """Whether the address is in `c_cInterpreter`, by a label in its middle that the VM keeps."""
    return abs(pc - services.vm.own("cInterpreter")) < _HALF_OF_HOST


def signal_switch_rule(
    services: Services, frame: MachineFrame, entry: Entry, java_stack: range
) -> UnwindRule | None:
    """A signal handler that starts on the Java stack moves to the entry's C stack pointer, through
    `swapStacksAndRunHandler`, whose own frame stays behind with r12 pointing at it."""
    if (
        frame.sp != entry.sp
        or services.vm.target.arch is not X86_64
        or is_interpreter_host(services, frame.pc)
    ):
        return None
    if not _is_assembly(services, frame, (_VM_LIBRARY,)):
        return None
    left_at = frame.registers.get(X86_64.register("r12"), 0)
    return (
        x86_64_assembly_rule(services.vm, left_at, left_at + _MAX_PUSHED) if left_at in java_stack else None
    )


def _is_assembly(services: Services, frame: MachineFrame, libraries: tuple[str, ...]) -> bool:
    module = services.vm.target.module_at(frame.lookup_pc)
    if module is None or not module.name.startswith(libraries) or module.elf is None:
        return False
    return services.lookup.unwind_source(frame.lookup_pc) is None
