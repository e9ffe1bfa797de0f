"""The faults that HotSpot causes on purpose, as its own handler tells them (os_linux_x86.cpp)."""

from __future__ import annotations

from mixbt.model.arch import PAGE, X86_64
from mixbt.model.frames import MachineFrame
from mixbt.model.runtime import SIGFPE, SIGILL, SIGSEGV
from mixbt.runtimes.hotspot.code.code_cache import CompiledMethod
from mixbt.runtimes.hotspot.stack.server import Server
from mixbt.runtimes.hotspot.vm import Vm

# JDK 11 adds this to the address of the polling page.
_POLL_BIT = 8
_LARGEST_PAGE = 64 << 10
# More than any frame with the shadow zone under it, which is as far as a bang reaches.
_MAX_BANG = 4 << 20
# SafeFetch32 and SafeFetchN: a load and a return, then the continuation that returns the default.
_SAFE_FETCHES = tuple(
    bytes.fromhex(code)
    for code in (
        *("8b07c389f0c3", "488b07c34889f0c3"),
        *(
            "000040b9c0035fd6e003012ac0035fd6",
            "000040b9c0035fd6e00301aac0035fd6",
            "000040f9c0035fd6e00301aac0035fd6",
        ),
    )
)
# Up to JDK 17 it may be a generated stub, which loads over the default.
_GENERATED_SAFE_FETCHES = tuple(
    bytes.fromhex(code)
    for code in ("8b37488bc6c3", "488b37488bc6c3", "010040b9e00301aac0035fd6", "010040f9e00301aac0035fd6")
)
_X86_64_DEOPT_TRAP = bytes.fromhex("0fff")
_A64_TRAPS = (0xD4BBD5A1, 0xD4ADE001)  # not entrant, and deoptimised
_A64_POLL_MASK, _A64_POLL = 0xFFFFFC1F, 0xB940001F  # ldr wzr, [xN]
_NULL_CHECKING_STUBS = ("vtable chunks", "I2C/C2I adapters", "MethodHandles adapters")
_PROBING_STUBS = ("get_cpu_info_stub", "VM_Version stub", "jni_fast_Get")


def is_expected(vm: Vm, server: Server | None, number: int, frame: MachineFrame, fault: int | None) -> bool:
    pc = frame.pc
    if server is None or not vm.code_low <= pc < vm.code_high:
        return (
            number == SIGSEGV and vm.module.start <= pc < vm.module.end and _is_probe_in_vm(vm, frame, fault)
        )
    blob = vm.code.blob_at(pc)
    if blob is None:
        return False
    if blob.name.startswith(_PROBING_STUBS):
        return True
    is_java = isinstance(blob, CompiledMethod) or server.interpreter_at(pc) is not None
    if number == SIGFPE:
        return is_java
    if number == SIGILL:
        return (
            vm.memory.read(pc, 2) == _X86_64_DEOPT_TRAP
            if vm.arch is X86_64
            else vm.memory.u32(pc) in _A64_TRAPS
        )
    if number != SIGSEGV:
        return False
    if fault is None:
        return is_java
    if -PAGE < frame.sp - fault < _MAX_BANG or _starts_with(vm, pc, _GENERATED_SAFE_FETCHES):
        return True
    if _is_null(vm, fault):
        return (
            _checks_null(blob, pc)
            if isinstance(blob, CompiledMethod)
            else is_java or blob.name in _NULL_CHECKING_STUBS
        )
    return is_java and ((fault % PAGE <= _POLL_BIT and _is_poll(vm, pc)) or _is_serializing(vm, fault))


def _starts_with(vm: Vm, pc: int, codes: tuple[bytes, ...]) -> bool:
    return vm.memory.read(pc, max(map(len, codes))).startswith(codes)


def _is_probe_in_vm(vm: Vm, frame: MachineFrame, fault: int | None) -> bool:
    if _starts_with(vm, frame.pc, _SAFE_FETCHES) or (fault is not None and _is_serializing(vm, fault)):
        return True
    # Zero's is C++, and is known only by its symbol.
    symbol = vm.lookup.symbol(frame.pc)
    return symbol is not None and "SafeFetch" in symbol.name


def _is_null(vm: Vm, fault: int) -> bool:
    """A compressed null is widened to the heap's base, where a page is kept unmapped."""
    return fault < _LARGEST_PAGE or 0 <= fault - vm.heap.narrow_base < _LARGEST_PAGE


def _checks_null(code: CompiledMethod, pc: int) -> bool:
    """A null that Unsafe is given faults in compiled code too, but has no entry in the table."""
    return pc < code.verified_entry or (code.frame_size == 0 if code.is_wrapper else code.checks_null_at(pc))


def _is_poll(vm: Vm, pc: int) -> bool:
    if vm.arch is not X86_64:
        return vm.memory.u32(pc) & _A64_POLL_MASK == _A64_POLL
    opcode, modrm = vm.memory.read(pc, 3).removeprefix(b"\x41")[:2]
    return opcode == 0x85 and modrm & 0x38 == 0  # test eax, memory


def _is_serializing(vm: Vm, fault: int) -> bool:
    """JDK 8 orders memory by briefly protecting a page to which threads write nothing but ones."""
    page = fault - fault % PAGE
    return vm.release == 8 and vm.memory.readable(page) and set(vm.memory.read(page, PAGE)) <= {0, 1}
