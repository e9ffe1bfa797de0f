"""Rules for native frames that no unwind table covers, where the code itself proves one."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.arch.arm.modes import keeping_mode
from mixbt.arch.stubs import is_thread_start, pushed_in_plt
from mixbt.lookup.evaluate import unwind
from mixbt.lookup.prologues import FrameLayout, layout_at, layout_at_switch
from mixbt.lookup.run_ahead import Runner
from mixbt.model.arch import ARM, Arch
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.log import dropping
from mixbt.model.rules import ABSOLUTE, Location, UnwindRule, leaf_rule
from mixbt.model.runtime import NO_PC
from mixbt.process.modules import Module
from mixbt.walk.addresses import FROM_CODE, is_code, may_be_return_address
from mixbt.walk.session import Session

_ENTRY_POINT_SIZE = 56
"""How far into a stripped `_start` its one call may lie."""
_MAX_FRAMES_TO_ANCHOR = 64
_PLT_SECTIONS = (".plt", ".plt.sec", ".plt.got", ".iplt")


def rule_from_code(session: Session, frame: MachineFrame) -> UnwindRule | None:
    target = session.target
    arch = target.arch
    if not is_code(target, frame.lookup_pc):
        # After a call through a bad pointer nothing has run. A bad jump or return leaves no such trace.
        leaf = _leaf_rule(arch)
        caller = _caller(session, leaf, frame) if frame.interrupted else None
        return leaf if caller and is_code(target, caller.lookup_pc) else None
    module = target.module_at(frame.lookup_pc)
    if module is None:
        return None
    if _is_entry_point(session, module, frame) or _is_new_thread(session, frame):
        return UnwindRule(Location(arch.sp), None, source=FROM_CODE)
    if frame.interrupted and (pushed := _pushed_in_plt(module, arch, frame.pc)) is not None:
        return _leaf_rule(arch, pushed)
    if arch is ARM:
        from mixbt.walk.arm_frames import rule_without_table

        return rule_without_table(session, frame)
    whole = range(module.start, module.end)
    if frame.interrupted and (rule := Runner(target).rule_from_return(frame, whole, FROM_CODE)):
        return rule
    key = (frame.lookup_pc, frame.registers.get(arch.fp, 0) - frame.sp)
    known = session.lookup.proven_rules.get(key)
    if known is not None:
        return known if _caller(session, known, frame) else None
    for rule in _candidates(session, module, frame):
        if _caller(session, rule, frame):
            places = (rule.cfa, rule.return_address, *dict(rule.saved).values())
            if not any(place and place.base == ABSOLUTE for place in places):
                session.lookup.proven_rules[key] = rule
            return rule
    return None


def rule_to_anchor(session: Session, frame: MachineFrame, anchor: MachineFrame) -> UnwindRule | None:
    """The rule from a function's prologue, if its callers lead exactly to a frame that a runtime recorded.

    That is the second witness which a function with no frame pointer otherwise lacks.
    """
    if session.target.arch is ARM or anchor.pc == NO_PC:
        return None
    rule = first = _prologue_rule(session, frame)
    with dropping(TargetError):
        for _ in range(_MAX_FRAMES_TO_ANCHOR):
            caller = _caller(session, rule, frame) if rule else None
            if caller is None or not frame.sp < caller.sp <= anchor.sp:
                break
            if caller.sp == anchor.sp:
                return first
            frame = caller
            rule = session.lookup.unwind_rule(frame.lookup_pc) or _prologue_rule(session, frame)
    return None


def _prologue_rule(session: Session, frame: MachineFrame) -> UnwindRule | None:
    target = session.target
    module = target.module_at(frame.lookup_pc)
    if module is None or not is_code(target, frame.lookup_pc):
        return None
    layout = next(_layouts(session, frame, range(module.start, module.end)), None)
    return layout.rule(target.arch, FROM_CODE) if layout and layout.fits(frame, target.arch) else None


def _leaf_rule(arch: Arch, pushed: int = 0) -> UnwindRule:
    rule = leaf_rule(arch, FROM_CODE, pushed)
    return keeping_mode(rule) if arch is ARM else rule


def _candidates(session: Session, module: Module, frame: MachineFrame) -> Iterator[UnwindRule]:
    """The rules that the code itself suggests for a frame, the surest first.

    A frame pointer counts only if this very function has set it. Else it would skip the caller.
    """
    target = session.target
    arch, whole = target.arch, range(module.start, module.end)
    for layout in _layouts(session, frame, whole):
        # A function that has made a call with no frame pointer has left no second witness of its size.
        is_enough = layout and (layout.fp is not None or frame.interrupted or arch.has_link_register)
        if layout and is_enough and layout.fits(frame, arch) and (rule := layout.rule(arch, FROM_CODE)):
            yield rule
    if record := _frame_record(session, frame):
        yield from Runner(target).rules_through(record, frame, whole, FROM_CODE)


def _layouts(session: Session, frame: MachineFrame, whole: range) -> Iterator[FrameLayout | None]:
    target, address = session.target, frame.lookup_pc
    symbol = session.lookup.symbol(address)
    # The cold part of a function has a symbol, but is entered with the frame already made.
    if symbol is not None and symbol.size and ".cold" not in symbol.name:
        code = range(symbol.start, symbol.start + symbol.size)
        layout = layout_at(target, symbol.start, address, code)
        yield layout if layout or frame.interrupted else layout_at_switch(target, code)
    elif symbol is not None and symbol.start == address and ".cold" not in symbol.name:
        yield layout_at(target, address, address, whole)
    elif record := _frame_record(session, frame):
        # The call that made the record tells where its function starts.
        return_address = record[1] & target.code_address_mask
        call = Runner(target).call_before(return_address)
        if call is not None and call.callee is not None:
            layout = layout_at(target, return_address - call.size + call.callee, address, whole)
            yield layout if layout and layout.fp is not None else None


def _frame_record(session: Session, frame: MachineFrame) -> tuple[int, ...] | None:
    """The caller's frame pointer and the return address, if the frame pointer is one."""
    with dropping(TargetError, KeyError):
        return session.target.memory.words(frame.registers[session.target.arch.fp], 2)
    return None


def _caller(session: Session, rule: UnwindRule, frame: MachineFrame) -> MachineFrame | None:
    """The caller that a rule gives. None if it leads to code that has made no call."""
    target = session.target
    with dropping(TargetError):
        caller = unwind(rule, frame, target.memory, target.arch)
        if caller is not None:
            caller.pc = target.without_signature(caller.pc)
            return caller if may_be_return_address(session, caller.pc) else None
    return None


def _is_entry_point(session: Session, module: Module, frame: MachineFrame) -> bool:
    if module is not session.target.program or module.elf is None:
        return False
    entry, symbol = module.bias + module.elf.header.entry, session.lookup.symbol(frame.lookup_pc)
    entry &= session.target.arch.code_address_mask
    return symbol.start == entry if symbol else 0 <= frame.lookup_pc - entry < _ENTRY_POINT_SIZE


def _is_new_thread(session: Session, frame: MachineFrame) -> bool:
    with dropping(TargetError):
        return is_thread_start(session.target.arch, frame, session.target.memory.read)
    return False


def _pushed_in_plt(module: Module, arch: Arch, pc: int) -> int | None:
    """The bytes on the stack since the call, if this is a PLT: only lazy binding pushes anything."""
    elf, address = module.elf, pc - module.bias
    sections = (elf.section(name) for name in _PLT_SECTIONS) if elf else ()
    plt = next((each for each in sections if each and 0 <= address - each.address < each.size), None)
    if elf is None or plt is None:
        return None
    return pushed_in_plt(arch, elf.data[plt.offset : plt.offset + plt.size], address - plt.address)
