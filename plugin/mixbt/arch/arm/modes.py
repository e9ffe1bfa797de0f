"""Which instruction set a frame of 32-bit ARM runs.

A frame's pc is always even. Its registers tell the set: by the status register if the frame was interrupted,
and otherwise by bit 0 of the return address that led to it.
"""

from __future__ import annotations

from mixbt.model.arch import ARM_CPSR, ARM_PC, Registers
from mixbt.model.rules import UnwindRule

THUMB_STATE = 0x20
"""In the status register."""


def is_thumb(registers: Registers) -> bool | None:
    if ARM_CPSR in registers:
        return bool(registers[ARM_CPSR] & THUMB_STATE)
    return bool(registers[ARM_PC] & 1) if ARM_PC in registers else None


def keeping_mode(rule: UnwindRule) -> UnwindRule:
    """The rule, which now also gives the caller the return address as it was stored."""
    if rule.return_address is None or (ARM_PC, rule.return_address) in rule.saved:
        return rule
    return rule._replace(saved=(*rule.saved, (ARM_PC, rule.return_address)))
