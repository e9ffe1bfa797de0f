"""Turns one thread's links into GDB frames: a real, numbered one for each managed frame.

GDB asks about one frame at a time and wants its caller's registers. A machine frame that stands for several
managed ones is therefore claimed once for each, and only the last claim hands back the true caller.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import gdb

from mixbt.adapters.common.faults import explain
from mixbt.adapters.gdb.known_files import KnownFiles
from mixbt.adapters.gdb.registers import PendingMachineFrame, RegisterFile
from mixbt.model.arch import Registers
from mixbt.model.frames import MachineFrame, ManagedFrame, Site
from mixbt.model.threads import Thread
from mixbt.walk.links import Link, Linker
from mixbt.walk.session import Session

NOWHERE = 2
"""The pc of a frame that has none. It is in no symbol. GDB would end the stack at zero, and on ARM at 1."""

FrameId = tuple[int, int, int]
"""GDB's sp, pc and special. It ends the stack if sp falls, and finds a C frame's variables from it."""


class Claim(NamedTuple):
    """Our answer for one GDB frame."""

    frame_id: FrameId | None
    """None leaves the frame to GDB."""
    caller_pc: int = 0
    caller_registers: Registers | None = None
    managed: ManagedFrame | None = None
    machine: MachineFrame | None = None
    """Set if the program will really return to this GDB frame's pc."""
    note: str | None = None
    note_before: str | None = None
    native_pc: int | None = None
    """Where a native frame that we have unwound is looked up."""
    misread_pc: int | None = None
    """The true pc of a native frame that GDB would describe wrongly, though it has the file."""
    inlined: Site | None = None
    """A function that is inlined in such a frame."""
    is_only_a_note: bool = False
    """GDB has made a frame of a return address that is not in any code."""


class Trail:
    """Lasts one stop, so that GDB can drop its frames and ask again at no cost."""

    def __init__(
        self, session: Session, registers: RegisterFile, files: KnownFiles, thread: Thread, *, stepping: bool
    ) -> None:
        """While `stepping`, GDB puts breakpoints at callers' pcs, so it is given machine frames only."""
        self.claims: dict[int, Claim] = {}
        """By GDB's frame level. Those of inlined C functions are absent."""
        self.top = thread.top
        self.eventful = False
        """Whether it has anything to show so far that GDB alone would not."""
        self._session = session
        self._registers = registers
        self._files = files
        files.look_again()
        self._stepping = stepping
        self._linker = Linker(session, thread.tid, stepping=stepping)
        self._before_relabelling: dict[int, Claim] = {}
        self._previous: MachineFrame | None = None
        self._coming: Iterator[Claim] = iter(())

    def claim(self, pending: gdb.PendingFrame, level: int) -> Claim:
        try:
            claim = next(self._coming, None)
            if claim is None:
                self._coming = self._claims_from(self._machine_frame(pending))
                claim = next(self._coming)
        except Exception as error:
            claim = Claim(None, note=explain(error).removeprefix("mixbt: "))
            self._coming = repeat(Claim(None))
            self.eventful = True
        self.claims[level] = claim
        return claim

    def own_site(self, claim: Claim) -> Site | None:
        """What a native frame is, if GDB cannot tell."""
        if claim.native_pc is None or (claim.misread_pc is None and self._files.cover(claim.native_pc)):
            return None
        return claim.inlined or self._session.lookup.native_sites(claim.native_pc)[-1]

    def has_lost_file(self, claim: Claim) -> bool:
        """Whether the file of a native frame was deleted or replaced after GDB had loaded it."""
        return claim.native_pc is not None and not self._files.can_unwind(claim.native_pc)

    def is_plain_native(self, claim: Claim) -> bool:
        """Whether GDB by itself says all that there is to say of a frame, but for a note after it."""
        if claim.frame_id is None:
            return not claim.note_before
        return not (
            claim.managed
            or claim.note_before
            or claim.is_only_a_note
            or self.own_site(claim)
            or self.has_lost_file(claim)
        )

    def end_at_top(self) -> None:
        """Gives the innermost frame, which must have been claimed, no caller. It keeps its identity."""
        self.claims[0] = self.claims[0]._replace(
            caller_pc=NOWHERE, caller_registers={self._registers.arch.sp: self.top.sp}
        )
        self._coming = repeat(Claim(self.claims[0].frame_id, NOWHERE, {}))

    def can_relabel(self, level: int) -> bool:
        """A frame's pc is its callee's answer, so not every frame can be given another."""
        callee, machine = self.claims.get(level - 1), self.claims[level].machine
        if callee is None or (machine is not None and machine.interrupted):
            return False
        return callee.frame_id is not None or machine is not None

    def relabel(self, level: int, pc: int) -> None:
        """Gives a managed frame another pc."""
        callee, machine = self.claims[level - 1], self.claims[level].machine
        if callee.frame_id is None and machine is not None:
            registers = {self._registers.arch.sp: machine.sp}
            callee = callee._replace(frame_id=(machine.sp, NOWHERE, 0), caller_registers=registers)
        self._before_relabelling.setdefault(level - 1, self.claims[level - 1])
        self.claims[level - 1] = callee._replace(caller_pc=pc)

    def restore_labels(self) -> None:
        self.claims.update(self._before_relabelling)
        self._before_relabelling.clear()

    def _machine_frame(self, pending: gdb.PendingFrame) -> MachineFrame:
        if self._previous is None:
            return self.top
        interrupted = self._session.lookup.is_signal_frame(self._previous.lookup_pc)
        frame = PendingMachineFrame(pending, self._registers, interrupted)
        frame.pc &= self._session.target.code_address_mask
        return frame

    def _link(self, frame: MachineFrame, floor: int) -> Link:
        is_known = self._files.can_unwind(frame.lookup_pc)
        self.eventful |= not is_known
        # Below the floor a frame is on another stack. GDB would stop there, unless a signal led to it.
        is_reachable = frame.sp >= floor or self._session.lookup.is_signal_frame(frame.lookup_pc)
        return self._linker.link(frame, defer=is_known and is_reachable)

    def _claims_from(self, frame: MachineFrame) -> Iterator[Claim]:
        """The claims from a frame that GDB has found, up to the next one that GDB is to unwind."""
        sp = self._registers.arch.sp
        floor = 0 if frame.interrupted else frame.sp
        last_id = (0, 0, 0)
        machine: MachineFrame | None = frame
        misread_pc = None
        inlined: Sequence[Site] = ()
        link = self._link(frame, floor)
        if link.frames:
            # They can only be read while GDB is asking about this very frame.
            _ = frame.registers
        while True:
            frames, native, caller, rule, gap, deferred, gap_before = link
            note = str(gap) if gap else None
            note_before = str(gap_before) if gap_before else None
            if frames or note or note_before:
                self.eventful = True
            if deferred and (self._stepping or not frames):
                break
            base = frame.sp if caller is None else caller.sp
            floor = max(floor, base)
            # The first claim has the machine frame's identity, which holds while the frames in it change.
            special = last_id[2] + 1 if last_id[:2] == (floor, base) else 0
            count = 1 if self._stepping else len(frames) + (native is not None and not deferred) or 1
            count += len(inlined)
            following = self._link(caller, floor) if caller else None
            hides_caller = False
            if following is not None and following.native is not None:
                hides_caller = self._has_false_variables(following, floor)
            for index in range(count):
                if index < len(inlined):
                    pc, registers = NOWHERE, {sp: frame.sp}
                elif index + 1 < count or deferred:
                    pc, registers = self._inner_frame(frame, link, index + 1)
                elif caller is None or following is None:
                    pc, registers = NOWHERE, {sp: frame.sp}
                else:
                    # Only native code has a use for the other registers, and handing them over takes time.
                    pc, registers = caller.pc, caller.registers if following.native else {sp: caller.sp}
                    if hides_caller:
                        pc = NOWHERE
                last_id = floor, base, special + index
                managed = frames[index] if index < len(frames) else None
                last_note = note if index + 1 == count and not deferred else None
                native_pc = native.lookup_pc if native and not managed else None
                yield Claim(
                    last_id,
                    pc or NOWHERE,
                    registers,
                    managed,
                    machine,
                    last_note,
                    note_before,
                    native_pc,
                    misread_pc,
                    inlined[index] if index < len(inlined) else None,
                    native is None and not frames,
                )
                machine = note_before = None
            if deferred:
                break
            if caller is None or following is None:
                # GDB has no way to be told "outermost", but it drops a frame whose id it has just seen.
                # Without our filter it would then speak of a corrupt stack.
                self.eventful = True
                yield Claim(last_id, NOWHERE, {})
                return
            frame, link, machine = caller, following, caller if rule else None
            misread_pc, inlined = None, ()
            if hides_caller or (link.native and self._is_misplaced(frame)):
                misread_pc, self.eventful = frame.pc, True
            if hides_caller:
                inlined = self._session.lookup.native_sites(frame.lookup_pc)[:-1]
        self._previous = native
        yield Claim(None, machine=machine, note=note, note_before=note_before)

    def _has_false_variables(self, link: Link, floor: int) -> bool:
        """GDB finds a native frame's variables from its id, which cannot lie below the floor. So it is not
        told where such a frame is, on a lower stack than its callees."""
        if self._stepping or link.native is None or link.frames or link.caller is None:
            return False
        lookup = self._session.lookup
        return link.caller.sp < floor and lookup.native_sites(link.native.lookup_pc)[-1].line is not None

    def _is_misplaced(self, frame: MachineFrame) -> bool:
        """GDB takes the pc of any frame that we hand it for a return address, and looks just before it."""
        sites = self._session.lookup.native_sites
        return frame.interrupted and not self._stepping and sites(frame.pc) != sites(frame.pc - 1)

    def _inner_frame(self, frame: MachineFrame, link: Link, index: int) -> tuple[int, Registers]:
        """The pc and registers of a GDB frame, past the first, that the machine frame stands for."""
        if link.native is not None and index == len(link.frames):
            return link.native.pc, link.native.registers
        managed = link.frames[index]
        pc = managed.pc or frame.pc
        # The pc of a C function would bring along the functions inlined there, again.
        if link.native and pc == frame.pc:
            pc = NOWHERE
        return pc, {self._registers.arch.sp: managed.sp or frame.sp}
