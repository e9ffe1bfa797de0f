"""A call of `Py_FatalError`, and its message.

CPython prints the message and keeps no record of it. But most callers pass a constant, whose address is in
the instructions before the call.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from mixbt.lookup.index import Lookup
from mixbt.model.arch import WORD, X86_64
from mixbt.model.causes import FATAL_ERROR, Failure
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.python.vm import Vm

_RSI, _RDI = 6, 7
"""As instructions number them."""
_MESSAGE_REGISTERS = {"Py_FatalError": _RDI, "_Py_FatalErrorFunc": _RSI, "_Py_FatalErrorFormat": None}
"""By function: where it takes its message. A format is not the message."""
_LEA = re.compile(rb"(?s)\x48\x8d([\x05\x0d\x15\x35\x3d])(....)")
"""It loads a constant's address. The groups are the register, and the distance from the next instruction."""
_BYTES_BEFORE_RETURN = 32
_SAVED_WORDS = 32


def fatal_error(vm: Vm, lookup: Lookup, stack: Sequence[ManagedFrame | MachineFrame]) -> Failure | None:
    frames = [frame for frame in stack if isinstance(frame, MachineFrame)]
    module = vm.build.module
    for frame, caller in zip(frames, frames[1:]):
        symbol = lookup.symbol(frame.lookup_pc) if module.start <= frame.pc < module.end else None
        if symbol and symbol.name in _MESSAGE_REGISTERS:
            return Failure(FATAL_ERROR, message=_message(vm, _MESSAGE_REGISTERS[symbol.name], caller))
    return None


@on_error(None)
def _message(vm: Vm, register: int | None, caller: MachineFrame) -> str | None:
    """Several messages may share one call. So a constant counts only if the callee saved its address."""
    if register is None or vm.target.arch is not X86_64:
        return None
    memory, start = vm.memory, caller.pc - _BYTES_BEFORE_RETURN
    code = memory.read(start, _BYTES_BEFORE_RETURN)
    loads = [load for load in _LEA.finditer(code) if _reaches(load, register)]
    if not loads:
        return None
    address = start + loads[-1].end() + memory.i32(start + loads[-1].start(2))
    if address not in memory.words(caller.sp - _SAVED_WORDS * WORD, _SAVED_WORDS):
        return None
    return memory.terminated(address).decode(errors="replace")


def _reaches(load: re.Match[bytes], register: int) -> bool:
    """Whether a `lea` fills the register, itself or by the `mov` that follows it in unoptimised code."""
    loaded = load[1][0] >> 3
    move = bytes([0x48, 0x89, 0xC0 | loaded << 3 | register])
    return loaded == register or load.string.startswith(move, load.end())
