"""The trampolines of `python -X perf`.

Each function is then called through its own copy of a few instructions, which have no unwind table.
"""

from __future__ import annotations

from mixbt.lookup.prologues import layout_at
from mixbt.model.frames import STUB, MachineFrame, ManagedFrame, Site
from mixbt.model.runtime import Replaces
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.python.code.code_objects import NAME
from mixbt.runtimes.python.vm import Vm

_SITE = Site(NAME, STUB, "perf trampoline")
_MAX_SIZE = 64


@on_error(None)
def trampoline_step(vm: Vm, frame: MachineFrame) -> Replaces | None:
    """The step for a frame in no module, if its code is a copy of the interpreter's trampoline."""
    target, address = vm.target, frame.lookup_pc
    first, end = (vm.build.module.exported(f"_Py_trampoline_func_{name}") for name in ("start", "end"))
    if not (first and end and 0 < end - first <= _MAX_SIZE):
        return None
    code = vm.memory.read(first, end - first)
    for start in range(address, address - len(code), -1):
        if vm.memory.readable(start, len(code)) and vm.memory.read(start, len(code)) == code:
            layout = layout_at(target, start, address, range(start, start + len(code)))
            rule = layout and layout.rule(target.arch, NAME)
            return Replaces([ManagedFrame(_SITE, frame.pc, frame.sp)], rule) if rule else None
    return None
