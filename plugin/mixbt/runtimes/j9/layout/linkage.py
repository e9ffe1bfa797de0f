"""How compiled code uses the machine: what the DDR blob does not say, for each architecture."""

from collections.abc import Mapping
from typing import NamedTuple

from mixbt.model.arch import AARCH64, X86_64, Arch
from mixbt.runtimes.j9.layout.constants import (
    DATA_RESOLVE,
    INTERFACE_RESOLVE,
    LOOKUP_RESOLVE,
    RECOMPILATION_RESOLVE,
    SPECIAL_RESOLVE,
    STATIC_RESOLVE,
    VIRTUAL_RESOLVE,
    X86_64_REGISTERS,
)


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

LINKAGES: Mapping[Arch, Linkage] = {
    X86_64: Linkage(
        java_sp=X86_64.sp,
        registers=tuple(map(X86_64.register, X86_64_REGISTERS)),
        preserved={index: f"jit_{X86_64_REGISTERS[index]}" for index in (1, *range(9, 16))},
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
