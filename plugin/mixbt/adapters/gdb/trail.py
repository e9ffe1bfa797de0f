"""The claims that have been made for one thread's GDB frames, at one stop."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import repeat

import gdb

from mixbt.adapters.common.faults import explain
from mixbt.adapters.gdb.claims import NOWHERE, Claim, Claimer
from mixbt.adapters.gdb.known_files import KnownFiles
from mixbt.adapters.gdb.registers import PendingMachineFrame, RegisterFile
from mixbt.model.frames import MachineFrame, Site
from mixbt.model.threads import Thread
from mixbt.walk.session import Session


class Trail:
    """Lasts one stop, so that GDB can drop its frames and ask again at no cost."""

    def __init__(
        self, session: Session, registers: RegisterFile, files: KnownFiles, thread: Thread, *, stepping: bool
    ) -> None:
        self.claims: dict[int, Claim] = {}
        """By GDB's frame level. Those of inlined C functions are absent."""
        self.top = thread.top
        self._session = session
        self._registers = registers
        self._files = files
        files.look_again()
        self._claimer = Claimer(session, thread.tid, files.can_unwind, stepping=stepping)
        self._before_relabelling: dict[int, Claim] = {}
        self._coming: Iterator[Claim] = iter(())

    @property
    def eventful(self) -> bool:
        """Whether it has anything to show so far that GDB alone would not."""
        return self._claimer.eventful

    def claim(self, pending: gdb.PendingFrame, level: int) -> Claim:
        try:
            claim = next(self._coming, None)
            if claim is None:
                self._coming = self._claimer.claims_from(self._machine_frame(pending))
                claim = next(self._coming)
        except Exception as error:
            claim = Claim(None, note=explain(error).removeprefix("mixbt: "))
            self._coming = repeat(Claim(None))
            self._claimer.eventful = True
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
        if self._claimer.left_to_gdb is None:
            return self.top
        interrupted = self._session.lookup.is_signal_frame(self._claimer.left_to_gdb.lookup_pc)
        frame = PendingMachineFrame(pending, self._registers, interrupted)
        frame.pc &= self._session.target.code_address_mask
        return frame
