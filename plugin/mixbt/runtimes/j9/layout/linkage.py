"""How compiled code uses the machine: what the DDR blob does not say, for each architecture."""

from collections.abc import Mapping
from typing import NamedTuple

from mixbt.model.arch import AARCH64, X86_64, Arch

# J9_STACK_FLAGS_JIT_*_RESOLVE in oti/stackwalk.h, shifted down
STATIC_RESOLVE, SPECIAL_RESOLVE, DATA_RESOLVE, LOOKUP_RESOLVE, VIRTUAL_RESOLVE, INTERFACE_RESOLVE = range(
    1, 7
)
STACK_OVERFLOW_RESOLVE = 0x7
RECOMPILATION_RESOLVE = 0x9
FAILED_METHOD_LOCK_RESOLVE = 0x10
EXCEPTION_CATCH_RESOLVE = 0x11


class Linkage(NamedTuple):
    java_sp: int
    registers: tuple[int, ...]
    """DWARF numbers, in the order of the JIT's register maps (J9JITGPRSpillArea)."""
    preserved: Mapping[int, str]
    """The registers that a callee keeps, by their places in the maps, with their fields in J9SFJ2IFrame."""
    resolve_pushes: Mapping[int, int]
    """The slots between each kind of resolve frame and its compiled frame (jitWalkResolveMethodFrame)."""
    data_resolve_registers: int
    """The slot among those at which a data resolve saves the registers."""


_DISPATCHES = (LOOKUP_RESOLVE, VIRTUAL_RESOLVE, INTERFACE_RESOLVE)
_X86_64_NAMES = ("rax", "rbx", "rcx", "rdx", "rdi", "rsi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16)))

LINKAGES: Mapping[Arch, Linkage] = {
    X86_64: Linkage(
        java_sp=X86_64.sp,
        registers=tuple(map(X86_64.register, _X86_64_NAMES)),
        preserved={index: f"jit_{_X86_64_NAMES[index]}" for index in (1, *range(9, 16))},
        resolve_pushes={
            DATA_RESOLVE: 35,
            STATIC_RESOLVE: 1,
            SPECIAL_RESOLVE: 1,
            RECOMPILATION_RESOLVE: 13,
            **dict.fromkeys(_DISPATCHES, 6),
        },
        data_resolve_registers=16,
    ),
    AARCH64: Linkage(
        java_sp=20,
        registers=tuple(range(32)),
        preserved={index: f"jit_r{index}" for index in range(21, 29)},
        resolve_pushes={DATA_RESOLVE: 29, RECOMPILATION_RESOLVE: 11, **dict.fromkeys(_DISPATCHES, 8)},
        data_resolve_registers=0,
    ),
}
