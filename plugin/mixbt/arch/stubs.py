"""Code that linkers and C libraries write by hand and that has no unwind table: PLTs and thread starts."""

from __future__ import annotations

from collections.abc import Callable

from mixbt.model.arch import AARCH64, ARM, WORD, X86_64, Arch
from mixbt.model.frames import MachineFrame

_PLT_ENTRY_SIZE, _A64_PLT_HEADER_SIZE = 16, 32
_PUSH_FROM_GOT, _PUSH, _PUSH_SIZE = b"\xff\x35", b"\x68", 5
_AFTER_PUSH = (9, 11)  # With and without endbr64 in place of the first jump.
_A64_PUSH_X16_LR = bytes.fromhex("f07bbfa9")
_ARM_PUSH_LR, _ARM_PLT_HEADER_SIZE = bytes.fromhex("04e02de5"), 16
_CLONE_CALLS = (bytes.fromhex("b8380000000f05"), bytes.fromhex("b8b30100000f05"))  # mov $NUMBER,%eax; syscall
_CLONE_TEST_SIZE = 7  # test %rax,%rax; jl; jz
# mov r7, #1; svc 0: in A32, and in Thumb's long and short forms.
_ARM_EXIT_CALLS = tuple(map(bytes.fromhex, ("0170a0e3000000ef", "4ff0010700df", "012700df")))


def pushed_in_plt(arch: Arch, code: bytes, offset: int) -> int | None:
    """The bytes on the stack since the call: only lazy binding pushes anything. None if unsure."""
    if arch is AARCH64:
        return 2 * WORD if offset < _A64_PLT_HEADER_SIZE and _A64_PUSH_X16_LR in code[:offset] else 0
    if arch is ARM:
        # The header goes on to use the link register.
        return None if 0 < offset < _ARM_PLT_HEADER_SIZE and code.startswith(_ARM_PUSH_LR) else 0
    if offset < _PLT_ENTRY_SIZE and code.startswith(_PUSH_FROM_GOT):
        return 2 * WORD if offset else WORD
    after_push = offset % _PLT_ENTRY_SIZE in _AFTER_PUSH and code[offset - _PUSH_SIZE :].startswith(_PUSH)
    return WORD if after_push else 0


def is_thread_start(arch: Arch, frame: MachineFrame, read: Callable[[int, int], bytes]) -> bool:
    """Whether the frame is that of `clone` in the thread that it made."""
    if arch is ARM:
        # When the thread's function returns, the thread exits.
        return not frame.interrupted and read(frame.pc, len(_ARM_EXIT_CALLS[0])).startswith(_ARM_EXIT_CALLS)
    if arch is not X86_64 or not frame.interrupted or frame.registers.get(X86_64.register("rax")) != 0:
        return False
    # glibc's tables leave out the code after `clone` and `clone3`, which both threads run.
    size = len(_CLONE_CALLS[0]) + _CLONE_TEST_SIZE - 1
    return any(call in read(frame.pc - size, size) for call in _CLONE_CALLS)
