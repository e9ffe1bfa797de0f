"""Unwinds AArch64 frames that hold SVE vectors, whose size depends on the thread's vector length."""

from __future__ import annotations

from mixbt.formats.dwarf.expression import VG, VectorLengthError
from mixbt.lookup.evaluate import frame_address, locate, unwind
from mixbt.model.arch import AARCH64, WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.log import dropping
from mixbt.model.rules import UnwindRule
from mixbt.walk.addresses import may_be_return_address
from mixbt.walk.session import Session

_LENGTHS = range(2, 33, 2)  # From 128 to 2,048 bits.


def caller_past_vectors(session: Session, tid: int, rule: UnwindRule, frame: MachineFrame) -> MachineFrame:
    """The caller of a frame that holds SVE vectors.

    Unless the target records their length, it is the only one that puts the caller's frame record where
    the caller's frame pointer says it is.
    """
    thread = session.target.thread(tid)
    if thread is not None and thread.vector_size:
        caller = _caller(session, rule, frame, thread.vector_size // WORD)
        if caller is not None and may_be_return_address(session, caller.pc):
            return caller
    callers = ((length, _caller(session, rule, frame, length)) for length in _LENGTHS)
    proven = [caller for length, caller in callers if caller and _has_its_record(session, caller, length)]
    if len(proven) != 1:
        raise VectorLengthError
    return proven[0]


def _with_length(frame: MachineFrame, length: int) -> MachineFrame:
    return MachineFrame(frame.pc, frame.sp, {**frame.registers, VG: length}, frame.interrupted)


def _caller(session: Session, rule: UnwindRule, frame: MachineFrame, length: int) -> MachineFrame | None:
    with dropping(TargetError):
        if caller := unwind(rule, _with_length(frame, length), session.target.memory, AARCH64):
            caller.pc = session.target.without_signature(caller.pc)
            return caller
    return None


def _has_its_record(session: Session, frame: MachineFrame, length: int) -> bool:
    memory, frame = session.target.memory, _with_length(frame, length)
    with dropping(TargetError):
        rule = session.lookup.unwind_rule(frame.lookup_pc)
        place = rule and dict(rule.saved).get(AARCH64.fp)
        if rule and place and place.load:
            cfa = frame_address(rule, frame, memory)
            record = locate(place._replace(load=False), frame.registers, cfa, memory, frame.pc)
            return record == frame.registers.get(AARCH64.fp)
    return False
