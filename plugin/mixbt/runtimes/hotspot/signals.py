"""The faults that HotSpot causes on purpose, as its own handler tells them (os_linux_x86.cpp)."""

from __future__ import annotations

from mixbt.model.arch import PAGE, WORD, X86_64
from mixbt.model.frames import MachineFrame
from mixbt.model.runtime import SIGBUS, SIGFPE, SIGILL, SIGSEGV
from mixbt.runtimes.hotspot.code.code_cache import Blob, CompiledMethod
from mixbt.runtimes.hotspot.stack.server import Server
from mixbt.runtimes.hotspot.vm import Vm

# JDK 11 adds this to the address of the polling page.
_POLL_BIT = 8
_LARGEST_PAGE = 64 << 10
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
_PROBING_STUBS = ("get_cpu_info_stub", "VM_Version stub")
_FAST_FIELD_GETTERS = "jni_fast_Get"
# JavaThread::TerminatedTypes
_EXIT_STATES = range(0xDEAD - 3, 0xDEAD + 3)
_UNSAFE_FLAG, _OLD_UNSAFE_FLAG = 8, 12


def is_expected(vm: Vm, server: Server | None, number: int, frame: MachineFrame, fault: int | None) -> bool:
    """A signal with no fault address was sent by a process, and the VM takes that for a crash."""
    if fault is None:
        return False
    pc = frame.pc
    if number == SIGBUS and server is not None and _is_in_unsafe_method(vm, frame):
        return True
    if server is None or not vm.code_low <= pc < vm.code_high:
        is_in_vm = vm.module.start <= pc < vm.module.end
        return number in (SIGSEGV, SIGBUS) and is_in_vm and _is_probe_in_vm(vm, frame, fault)
    blob = vm.code.blob_at(pc)
    if blob is None:
        return False
    if blob.name.startswith(_PROBING_STUBS):
        return number == SIGSEGV
    is_java = isinstance(blob, CompiledMethod) or server.interpreter_at(pc) is not None
    if number == SIGFPE:
        return is_java
    if number == SIGILL:
        return _is_deoptimisation_trap(vm, pc)
    if _starts_with(vm, pc, _GENERATED_SAFE_FETCHES):
        return number in (SIGSEGV, SIGBUS)
    if blob.name.startswith(_FAST_FIELD_GETTERS):
        return number in (SIGSEGV, SIGBUS) and vm.heap.holds(fault)
    if number == SIGBUS:
        # Only Unsafe takes compiled code outside the heap, and the VM turns its fault into an InternalError.
        return isinstance(blob, CompiledMethod) and not blob.is_wrapper and not vm.heap.holds(fault)
    return number == SIGSEGV and _is_routine_segfault(vm, blob, is_java, frame, fault)


def _is_routine_segfault(vm: Vm, blob: Blob, is_java: bool, frame: MachineFrame, fault: int) -> bool:
    thread = vm.threads.owning(frame.sp)
    if thread and thread.stack_low <= fault < thread.stack_high:
        # Of the guard pages at the end of a stack, only the last ones are fatal.
        return fault >= thread.stack_low + PAGE * (vm.structs.option("StackRedPages") or 0)
    if not _is_null(vm, fault):
        is_poll = fault % PAGE <= _POLL_BIT and _is_poll(vm, frame.pc)
        return is_java and (is_poll or _is_serializing(vm, fault))
    if isinstance(blob, CompiledMethod):
        return _checks_null(blob, frame.pc)
    return is_java or blob.name in _NULL_CHECKING_STUBS


def _is_deoptimisation_trap(vm: Vm, pc: int) -> bool:
    if vm.arch is X86_64:
        return vm.memory.read(pc, 2) == _X86_64_DEOPT_TRAP
    return vm.memory.u32(pc) in _A64_TRAPS


def _is_in_unsafe_method(vm: Vm, frame: MachineFrame) -> bool:
    """Whether the thread has set JavaThread::_doing_unsafe_access.

    The tables leave it out. It is the boolean after the int that follows the thread's exit state, or before
    JDK 17 after two such words.
    """
    thread = vm.threads.owning(frame.sp)
    if thread is None:
        return False
    exit_state = thread.address + vm.structs.offset("JavaThread", "_saved_exception_pc") + WORD
    if vm.memory.u32(exit_state) not in _EXIT_STATES:
        return False
    is_old = vm.structs.has("JavaThread", "_special_runtime_exit_condition")
    return vm.memory.u8(exit_state + (_OLD_UNSAFE_FLAG if is_old else _UNSAFE_FLAG)) == 1


def _starts_with(vm: Vm, pc: int, codes: tuple[bytes, ...]) -> bool:
    return vm.memory.read(pc, max(map(len, codes))).startswith(codes)


def _is_probe_in_vm(vm: Vm, frame: MachineFrame, fault: int) -> bool:
    if _starts_with(vm, frame.pc, _SAFE_FETCHES) or _is_serializing(vm, fault):
        return True
    # Zero's is C++, and is known only by its symbol.
    symbol = vm.lookup.symbol(frame.pc)
    return symbol is not None and "SafeFetch" in symbol.name


def _is_null(vm: Vm, fault: int) -> bool:
    """Whether the fault came from a null reference.

    A compressed null is widened to the heap's base, where a page is kept unmapped.
    """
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
    """Whether the fault is on the page with which the VM orders memory.

    JDK 8 orders memory by briefly protecting a page to which threads write nothing but ones.
    """
    page = fault - fault % PAGE
    return vm.release == 8 and vm.memory.readable(page) and set(vm.memory.read(page, PAGE)) <= {0, 1}
