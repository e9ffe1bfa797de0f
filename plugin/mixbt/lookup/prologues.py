"""Follows a function from its first instruction, to learn how its frame is laid out at a later one."""

from __future__ import annotations

from typing import NamedTuple

from mixbt.arch.instructions import BRANCH, CALL, FORGET, INDIRECT, JUMP, NEXT, Effect, Instruction
from mixbt.lookup.run_ahead import Known, Machine, Runner
from mixbt.model.arch import WORD, Arch
from mixbt.model.frames import MachineFrame
from mixbt.model.rules import CFA, UNDEFINED, Location, UnwindRule, stored_at
from mixbt.process.target import Target

_FICTITIOUS_CFA = 0xF0 << 48
"""No process has memory there."""
_PROBE_SIZE = 64


class FrameLayout(NamedTuple):
    """The frame just before one instruction runs. Offsets are from the canonical frame address."""

    sp: int | None
    """None once the function has moved it by an amount that is not constant, or to another stack."""
    fp: int | None
    """None unless it points at the caller's frame pointer."""
    return_address: Location
    saved: tuple[tuple[int, Location], ...]

    def rule(self, arch: Arch, source: str) -> UnwindRule | None:
        if self.fp is not None:
            cfa = Location(arch.fp, -self.fp)
        elif self.sp is not None:
            cfa = Location(arch.sp, -self.sp)
        else:
            return None
        return UnwindRule(cfa, self.return_address, self.saved, source, False, arch.marks_pointers)

    def fits(self, frame: MachineFrame, arch: Arch) -> bool:
        """Whether the frame's two pointers are as far apart as the code has put them."""
        if self.sp is None or self.fp is None:
            return True
        return frame.registers.get(arch.fp) == frame.sp + self.fp - self.sp


def layout_at(
    target: Target, start: int, address: int, code: range, *, thumb: bool = False
) -> FrameLayout | None:
    """At the instruction that holds `address`. None if no path from `start` through `code` leads there."""
    arch, runner = target.arch, Runner(target, thumb=thumb)
    sp = _FICTITIOUS_CFA if arch.has_link_register else _FICTITIOUS_CFA - WORD
    entry = MachineFrame(start, sp, {**dict.fromkeys(_preserved(arch), 0), arch.sp: sp})
    if address == start:
        return _layout(Machine(target, entry, ()), arch)
    depths: dict[int, Known | None] = {}
    for machine, pc, instruction, _ in runner.run(entry, code):
        depths[pc + instruction.size] = depth = machine.register(arch.sp)
        distance = instruction.target or 0
        if (
            instruction.flow == BRANCH
            and -_PROBE_SIZE < distance < 0
            and depths.get(pc + distance, depth) != depth
        ):
            # A loop probes a large frame page by page, and only one round of it has been followed.
            machine.execute(Instruction(0, (Effect(FORGET, arch.sp),)))
        if instruction.callee is not None and start < pc + instruction.callee <= address:
            # Another function starts on the way. The path could only fall into it after a call that never
            # returns.
            return None
        is_returned_to = instruction.flow == CALL and pc < address < pc + instruction.size
        if is_returned_to or address in _successors(pc, instruction):
            return _layout(machine, arch)
    return None


def layout_at_switch(target: Target, code: range) -> FrameLayout | None:
    """At a function's first jump through a table, which is how it stays in the cases that are jumped to."""
    for _, pc, instruction, _ in Runner(target).run(MachineFrame(code.start, 0, {}), code):
        if instruction.flow == INDIRECT:
            layout = layout_at(target, code.start, pc, code)
            if layout is not None and layout.fp is not None:
                return layout
    return None


def _preserved(arch: Arch) -> tuple[int, ...]:
    return (*arch.callee_saved, arch.return_column) if arch.has_link_register else arch.callee_saved


def _successors(pc: int, instruction: Instruction) -> list[int]:
    following = [pc + instruction.size] if instruction.flow in (NEXT, BRANCH, CALL) else []
    if instruction.flow in (BRANCH, JUMP):
        following.append(pc + (instruction.target or 0))
    return following


def _layout(machine: Machine, arch: Arch) -> FrameLayout:
    def from_cfa(value: Known | None) -> int | None:
        if value is None or value.origin is None or value.origin.base != arch.sp or value.origin.load:
            return None
        return value.number - _FICTITIOUS_CFA

    sp, fp = from_cfa(machine.register(arch.sp)), from_cfa(machine.register(arch.fp))
    places = {arch.return_column: stored_at(CFA, -WORD)}
    for number in _preserved(arch):
        slot = machine.slot_of(number)
        current = machine.register(number)
        is_in_register = current is not None and current.origin == Location(number)
        if slot is not None:
            offset = slot - _FICTITIOUS_CFA
            # A signal handler may overwrite what lies below the stack pointer.
            is_popped = sp is not None and offset < sp and is_in_register
            places[number] = Location(number) if is_popped else stored_at(CFA, offset)
        else:
            places[number] = Location(number if is_in_register else UNDEFINED)
    if fp is not None and places[arch.fp] != stored_at(CFA, fp):
        fp = None
    return_address = places.pop(arch.return_column)
    saved = tuple((number, place) for number, place in places.items() if place != Location(number))
    return FrameLayout(sp, fp, return_address, saved)
