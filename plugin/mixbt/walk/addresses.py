"""What an address that the walk has arrived at can be, and what to say where it leads nowhere."""

from __future__ import annotations

from mixbt.formats.elf.file import PF_X, Elf
from mixbt.model.arch import ARM
from mixbt.model.frames import MachineFrame
from mixbt.model.gaps import Note
from mixbt.process import packages
from mixbt.process.maps import DELETED, VDSO
from mixbt.process.target import Target
from mixbt.walk.session import Session

FROM_CODE = "prologue"
"""The source of a rule that no table gave."""
_SHF_ALLOC, _SHF_EXECINSTR, _SHF_TLS = 2, 4, 0x400
_SUPPLY_IT = "supply it under the sysroot"


def is_code(target: Target, address: int) -> bool:
    """Whether the address may be code. It is false only where that is certain."""
    module = target.module_at(address)
    file = module.file if module else None
    if module is not None and file is not None:
        linked = address - module.bias
        if any(load.flags & PF_X and 0 <= linked - load.address < load.memory_size for load in file.loads):
            return not _in_data_section(file, linked)
        # A program may have made its data executable.
        mapping = target.mapping_at(address)
        return mapping is not None and "x" in (mapping.permissions or "")
    mapping = target.mapping_at(address)
    if mapping is None:
        return module is not None or (not target.mappings and target.memory.readable(address))
    return mapping.may_be("x")


def is_data(target: Target, address: int) -> bool:
    """Whether something is mapped at the address that is not code."""
    return bool(target.module_at(address) or target.mapping_at(address)) and not is_code(target, address)


def may_be_return_address(session: Session, pc: int) -> bool:
    """Whether a call may return to `pc`. It is false only for readable code that none would return to."""
    target = session.target
    if not is_code(target, pc - 1) or not target.memory.readable(pc - 1):
        return True
    return (
        _follows_call(target, pc) or session.lookup.is_signal_frame(pc - 1) or _starts_function(session, pc)
    )


def is_stack_base(session: Session, frame: MachineFrame) -> bool:
    """Whether the return address was put there by hand, as `makecontext` does at the base of a new stack."""
    if frame.interrupted or not _starts_function(session, frame.pc):
        return False
    memory = session.target.memory
    return memory.readable(frame.lookup_pc) and not _follows_call(session.target, frame.pc)


def not_code(target: Target, frame: MachineFrame) -> Note:
    """The note for a frame whose pc is not code."""
    what = f"the {'program counter' if frame.interrupted else 'return address'} {frame.pc:#x}"
    module = target.module_at(frame.pc)
    return Note(f"{what} is in the data of {module.name}" if module else f"{what} is not in any code")


def why_no_rule(session: Session, frame: MachineFrame) -> Note:
    """The note for a frame that nothing unwinds."""
    target = session.target
    module = target.module_at(frame.lookup_pc)
    if not is_code(target, frame.lookup_pc):
        return not_code(target, frame)
    if module is None:
        mapping = target.mapping_at(frame.pc)
        if mapping is not None and mapping.path == VDSO:
            return Note(f"{frame.pc:#x} is in the vDSO, which the core leaves out", "debug the live process")
        if (
            mapping is not None
            and mapping.path.endswith(packages.ENDINGS)
            and not target.find_file(mapping.path)
        ):
            return Note(f"{frame.pc:#x} is in {mapping.path}, which is missing", _SUPPLY_IT)
        return Note(f"no known runtime or module owns the code at {frame.pc:#x}")
    if is_stack_base(session, frame):
        return Note(
            f"this stack begins here: the return address {frame.pc:#x} starts a function and follows no call"
        )
    if module.elf is None or module.file is None:
        if module.path.endswith(DELETED):
            path = module.path.removesuffix(DELETED)
            return Note(f"{path} was deleted or replaced after it was loaded", _SUPPLY_IT)
        return Note(f"{module.path} is missing or is another build", _SUPPLY_IT)
    return Note(
        f"{module.name} has no unwind data for {frame.pc:#x}, and the code there does not prove its caller"
    )


def _follows_call(target: Target, pc: int) -> bool:
    """Whether an address follows a call in any of the processor's instruction sets."""
    from mixbt.lookup.run_ahead import Runner

    return Runner(target).follows_call(pc) or (
        target.arch is ARM and Runner(target, thumb=True).follows_call(pc)
    )


def _starts_function(session: Session, pc: int) -> bool:
    bounds = session.lookup.function_bounds(pc)
    return bounds is not None and bounds.start == pc


def _in_data_section(file: Elf, address: int) -> bool:
    """Whether the address is that of a constant: some linkers put those in the code's segment."""
    flags = (each.flags for each in file.sections if 0 <= address - each.address < each.size)
    return any(each & (_SHF_ALLOC | _SHF_EXECINSTR | _SHF_TLS) == _SHF_ALLOC for each in flags)
