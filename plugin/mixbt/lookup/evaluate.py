"""Applies unwind rules to frames. `unwind` runs for every frame of every walk, so it is written for speed."""

from __future__ import annotations

from mixbt.formats.dwarf.expression import evaluate_expression
from mixbt.lookup.plain_rules import plain_form
from mixbt.model.arch import WORD_MASK, Arch, Registers
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.log import dropped
from mixbt.model.rules import ABSOLUTE, CFA, UNDEFINED, Location, UnwindRule
from mixbt.process.memory import Memory


def locate(location: Location, registers: Registers, cfa: int | None, memory: Memory, pc: int) -> int:
    """The value that a location stands for. TargetError if it is lost or cannot be read."""
    base, offset, load, expression = location
    if base == CFA:
        if cfa is None:
            raise TargetError("the frame's address is not known")
        value = cfa
    elif base == ABSOLUTE:
        value = 0
    elif base == UNDEFINED:
        raise TargetError("the value was not saved")
    elif base in registers:
        value = registers[base]
    else:
        raise TargetError(f"the value of DWARF register {base} is not known in this frame")
    if expression is None:
        value = (value + offset) & WORD_MASK
    else:
        value = evaluate_expression(
            expression, [value] if base == CFA else [], registers, pc, memory.read, memory.pointer_size
        )
    return memory.pointer(value) if load else value


def frame_address(rule: UnwindRule, frame: MachineFrame, memory: Memory) -> int:
    """The canonical frame address (CFA)."""
    return locate(rule.cfa, frame.registers, None, memory, frame.pc)


def unwind(rule: UnwindRule, frame: MachineFrame, memory: Memory, arch: Arch) -> MachineFrame | None:
    """The caller, or None in the outermost frame. A saved register that cannot be had is left unknown."""
    plain = plain_form(rule, arch)
    registers = frame.registers
    if plain is None or plain.base not in registers:
        return _unwind_by_parts(rule, frame, memory, arch)
    base, cfa_offset, words_offset, layout, return_index, stored, unchanged = plain
    address = registers[base]
    try:
        words = memory.unpack(layout, address + words_offset)
    except TargetError:
        # Some of the words may still be readable.
        return _unwind_by_parts(rule, frame, memory, arch)
    sp = (address + cfa_offset) & WORD_MASK
    caller = {arch.sp: sp}
    for number in unchanged:
        if number in registers:
            caller[number] = registers[number]
    for number, index in stored:
        caller[number] = words[index]
    return MachineFrame(words[return_index] & arch.code_address_mask, sp, caller, rule.signal_frame)


def _unwind_by_parts(
    rule: UnwindRule, frame: MachineFrame, memory: Memory, arch: Arch
) -> MachineFrame | None:
    cfa_location, return_address, saved, _, signal_frame, _ = rule
    if return_address is None:
        return None
    registers = frame.registers
    base, offset, load, expression = cfa_location
    if base in registers and not load and expression is None:
        cfa = (registers[base] + offset) & WORD_MASK
    else:
        cfa = locate(cfa_location, registers, None, memory, frame.pc)

    base, offset, load, expression = return_address
    if base == CFA and load and expression is None:
        pc = memory.pointer(cfa + offset)
    else:
        pc = locate(return_address, registers, cfa, memory, frame.pc)

    sp = arch.sp
    caller = {sp: cfa}
    for number in arch.callee_saved:
        if number in registers:
            caller[number] = registers[number]
    for number, location in saved:
        base, offset, load, expression = location
        try:
            if base == CFA and load and expression is None:
                caller[number] = memory.pointer(cfa + offset)
            elif base == UNDEFINED and number != sp:
                caller.pop(number, None)
            else:
                caller[number] = locate(location, registers, cfa, memory, frame.pc)
        except TargetError as error:
            if number == sp:
                raise
            dropped(error)
            caller.pop(number, None)
    return MachineFrame(pc & arch.code_address_mask, caller[sp], caller, signal_frame)
