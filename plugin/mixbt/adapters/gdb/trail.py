"""The claims that have been made for one thread's GDB frames, at one stop."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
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
        self._claimer = Claimer(
            session, thread.tid, files.can_unwind, files.has_debug_info, stepping=stepping
        )
        self._before_relabelling: dict[int, Claim] = {}
        self._coming: Iterator[Claim] = iter(())
        self._before_lending: dict[int, Claim] | None = None
        self._peeked: Claim | None = None
        self._folds: dict[int, list[Claim]] | None = None
        """While folding: the claims that each folded GDB frame stands for, by its level."""
        self._room_to_fold = 0

    @property
    def eventful(self) -> bool:
        """Whether it has anything to show so far that GDB alone would not."""
        return self._claimer.eventful

    @property
    def has_labels(self) -> bool:
        return bool(self._before_relabelling)

    def claim(self, pending: gdb.PendingFrame, level: int) -> Claim:
        claim = self._next(pending)
        if self._folds is not None and claim.managed is not None:
            claim = self._fold(pending, self._folds.setdefault(level, [claim]))
        self.claims[level] = claim
        return claim

    @contextmanager
    def folding(self, limit: int) -> Iterator[dict[int, list[Claim]]]:
        """For the time, managed frames in a row that GDB has yet to ask about become one GDB frame.

        Yields the claims of each such frame, by its level. At most `limit` frames are saved in this way.
        Afterwards GDB must forget its frames.
        """
        self._room_to_fold = limit
        folds = self._folds = {}
        try:
            yield folds
        finally:
            self._folds = None
            folded, self.claims, shift = self.claims, {}, 0
            for level, claim in sorted(folded.items()):
                run = folds.get(level, (claim,))
                self.claims.update(enumerate(run, level + shift))
                shift += len(run) - 1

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

    def lend_caller(self, level: int, pc: int) -> None:
        """Ends the stack with a copy of a managed frame at another pc, in the place of its caller."""
        claim = self.claims[level]
        assert claim.frame_id is not None
        self._before_lending = dict(self.claims)
        sp, function, special = claim.frame_id
        copy = Claim((sp, function, special + 1), NOWHERE, claim.caller_registers, claim.managed)
        self.claims[level] = claim._replace(caller_pc=pc)
        self.claims[level + 1] = self.claims[level + 2] = copy

    def take_back_caller(self) -> bool:
        """Undoes `lend_caller`, and tells whether there was anything to undo."""
        if self._before_lending is None:
            return False
        self.claims, self._before_lending = self._before_lending, None
        return True

    def _next(self, pending: gdb.PendingFrame) -> Claim:
        claim, self._peeked = self._peeked, None
        try:
            claim = claim or next(self._coming, None)
            if claim is None:
                self._coming = self._claimer.claims_from(self._machine_frame(pending))
                claim = next(self._coming)
        except Exception as error:
            claim = Claim(None, note=explain(error).removeprefix("mixbt: "))
            self._coming = repeat(Claim(None))
            self._claimer.eventful = True
        return claim

    def _fold(self, pending: gdb.PendingFrame, run: list[Claim]) -> Claim:
        """Adds the next managed frames to `run`, up to one before which GDB may put inlined C frames."""
        while self._room_to_fold and not self._files.has_debug_info(run[-1].caller_pc - 1):
            following = self._next(pending)
            if following.managed is None:
                self._peeked = following
                break
            run.append(following)
            self._room_to_fold -= 1
        return run[-1]

    def _machine_frame(self, pending: gdb.PendingFrame) -> MachineFrame:
        if self._claimer.left_to_gdb is None:
            return self.top
        interrupted = self._session.lookup.is_signal_frame(self._claimer.left_to_gdb.lookup_pc)
        frame = PendingMachineFrame(pending, self._registers, interrupted)
        frame.pc &= self._session.target.code_address_mask
        return frame
