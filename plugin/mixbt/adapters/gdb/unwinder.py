"""The unwinder that GDB asks about every frame, before its own."""

from __future__ import annotations

from functools import lru_cache

import gdb

from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.registers import RegisterFile
from mixbt.arch.arm.modes import THUMB_STATE, is_thumb
from mixbt.model.arch import WORD_MASK, Registers
from mixbt.model.errors import TargetError
from mixbt.model.log import dropped

_USER_MODE = 0x10
_value = lru_cache(maxsize=256)(gdb.Value)
"""A frame's id repeats its caller's sp, and pcs recur: most values have been made a moment ago."""


class _FrameId:
    __slots__ = ("pc", "sp", "special")

    def __init__(self, sp: int, pc: int, special: int) -> None:
        # GDB 13 takes nothing but values.
        self.sp = _value(sp)
        self.pc = _value(pc)
        self.special = _value(special)


class Unwinder:
    name = "mixbt"

    def __init__(self, inferiors: Inferiors) -> None:
        self.enabled = True
        self._inferiors = inferiors

    def __call__(self, pending_frame: gdb.PendingFrame) -> gdb.UnwindInfo | None:
        if not self._inferiors.active:
            return None
        try:
            debuggee = self._inferiors.selected()
            claim = debuggee.claim(
                pending_frame, self._inferiors.running, self._inferiors.machine_frames_only
            )
            frame_id, pc, registers = claim[:3]
        except KeyboardInterrupt:
            self._inferiors.interrupted()
            raise
        except TargetError as error:
            # A backtrace says why. Here GDB may be in the midst of starting the process.
            dropped(error)
            return None
        except Exception as error:
            self._inferiors.complain(error)
            return None
        if frame_id is None or registers is None:
            return None
        info = pending_frame.create_unwind_info(_FrameId(*frame_id))
        by_number = debuggee.registers.by_number
        if self._inferiors.has_called:
            # GDB then reads the frame pointer of every frame, in search of the one that it made.
            registers = {debuggee.registers.arch.fp: 0, **registers}
        if debuggee.registers.status is not None:
            _add_arm_registers(info, debuggee.registers, pc, registers)
            return info
        info.add_saved_register(debuggee.registers.pc, _value(pc))
        for number, value in registers.items():
            if number < len(by_number):
                info.add_saved_register(by_number[number], _value(value & WORD_MASK))
        return info


def _add_arm_registers(info: gdb.UnwindInfo, file: RegisterFile, pc: int, registers: Registers) -> None:
    """GDB takes only values of a register's own size."""
    assert file.status is not None
    status = _USER_MODE | (THUMB_STATE if is_thumb(registers) else 0)
    values = [
        (file.by_number[number], value) for number, value in registers.items() if number < len(file.by_number)
    ]
    unsigned = gdb.lookup_type("unsigned int")
    for register, value in ((file.pc, pc), (file.status, status), *values):
        info.add_saved_register(register, gdb.Value((value & file.mask).to_bytes(4, "little"), unsigned))
