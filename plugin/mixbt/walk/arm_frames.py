"""Rules for frames of 32-bit ARM where the tables are not enough.

`.ARM.exidx` holds only at calls, and Clang's DWARF leaves out epilogues, so an interrupted frame's code is
followed to a return or a call. C code often has no table at all, and no fixed frame pointer.
"""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.arch.arm.modes import is_thumb, keeping_mode
from mixbt.arch.instructions import CALL, INDIRECT, RETURN
from mixbt.lookup.evaluate import unwind
from mixbt.lookup.prologues import layout_at
from mixbt.lookup.run_ahead import Known, Machine, Runner
from mixbt.model.arch import ARM
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.log import dropping
from mixbt.model.rules import CFA, Location, UnwindRule
from mixbt.walk.addresses import FROM_CODE, is_code
from mixbt.walk.session import Session

_THUMB_FP = 7


def interrupted_rule(session: Session, frame: MachineFrame, from_table: UnwindRule) -> UnwindRule:
    """The rule for a frame that was stopped at any instruction of a function that has a table."""
    return _first_proven(session, frame, _candidates(session, frame, from_table)) or from_table


def rule_without_table(session: Session, frame: MachineFrame) -> UnwindRule | None:
    return _first_proven(session, frame, _candidates(session, frame, None))


def _candidates(
    session: Session, frame: MachineFrame, from_table: UnwindRule | None
) -> Iterator[UnwindRule | None]:
    if frame.interrupted:
        yield from _rules_ahead(session, frame, past_calls=False)
    symbol, thumb = session.lookup.symbol(frame.lookup_pc), is_thumb(frame.registers)
    if symbol is not None and symbol.size and ".cold" not in symbol.name and thumb is not None:
        code = range(symbol.start, symbol.start + symbol.size)
        layout = layout_at(session.target, symbol.start, frame.lookup_pc, code, thumb=thumb)
        if layout is not None and layout.fits(frame, ARM):
            yield layout.rule(ARM, FROM_CODE)
    yield from_table
    # A path that runs past a call that never returns, into another function, has no return address.
    yield from _rules_ahead(session, frame, past_calls=True)


def _rules_ahead(session: Session, frame: MachineFrame, *, past_calls: bool) -> Iterator[UnwindRule | None]:
    """One for each path from the frame's pc to a return, or to a call if the paths end there."""
    module, thumb = session.target.module_at(frame.lookup_pc), is_thumb(frame.registers)
    if module is None or thumb is None:
        return
    runner = Runner(session.target, _THUMB_FP, thumb=thumb)
    for machine, pc, instruction, _ in runner.run(
        frame, range(module.start, module.end), past_calls=past_calls
    ):
        if instruction.flow == RETURN and instruction.target is not None:
            yield machine.rule(FROM_CODE, *map(machine.register, (instruction.target, ARM.sp, ARM.fp)))
        elif instruction.flow == INDIRECT and _has_popped(machine.register(ARM.return_column)):
            # A tail call through a pointer.
            yield machine.rule(FROM_CODE, *map(machine.register, (ARM.return_column, ARM.sp, ARM.fp)))
        elif instruction.flow == CALL and not past_calls:
            with dropping(TargetError):
                rule = session.lookup.unwind_rule(pc + instruction.size - 1)
                yield rule and _applied(machine, rule)


def _has_popped(value: Known | None) -> bool:
    return value is not None and value.origin is not None and value.origin.load


def _applied(machine: Machine, rule: UnwindRule) -> UnwindRule | None:
    """The rule for the stopped frame, from one that will hold when the machine's state is reached."""

    def value(place: Location) -> Known | None:
        base, offset = place.base, place.offset
        if base == CFA and not rule.cfa.load:
            base, offset = rule.cfa.base, rule.cfa.offset + offset
        if place.expression is not None:
            return None
        return machine.load(base, offset) if place.load else machine.register(base, offset)

    if rule.return_address is None or rule.cfa.expression is not None:
        return None
    caller = machine.fork()
    for number, place in rule.saved:
        caller.assign(number, value(place))
    return caller.rule(rule.source, value(rule.return_address), value(rule.cfa), caller.register(ARM.fp))


def _first_proven(
    session: Session, frame: MachineFrame, rules: Iterator[UnwindRule | None]
) -> UnwindRule | None:
    """The first that leads to just after a call, or to a signal trampoline."""
    target = session.target
    for rule in map(keeping_mode, filter(None, rules)):
        with dropping(TargetError):
            caller = unwind(rule, frame, target.memory, ARM)
            if caller is None or caller.sp < frame.sp or not is_code(target, caller.pc):
                continue
            runner = Runner(target, thumb=bool(is_thumb(caller.registers)))
            if runner.follows_call(caller.pc) or session.lookup.is_signal_frame(caller.lookup_pc):
                return rule
    return None
