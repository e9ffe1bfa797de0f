"""Turns one thread's links into GDB frames: a real, numbered one for each managed frame.

GDB asks about one frame at a time and wants its caller's registers. A machine frame that stands for several
managed ones is therefore claimed once for each, and only the last claim hands back the true caller.
This module does not import GDB.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mixbt.lookup.evaluate import frame_address
from mixbt.model.arch import Registers
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame, Site
from mixbt.model.gaps import Gap
from mixbt.model.log import dropping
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
    follows_host: bool = False
    """A managed frame that comes after the C function that runs it, and not before."""


class Claimer:
    """Makes the claims of one walk up one thread."""

    def __init__(
        self,
        session: Session,
        tid: int,
        gdb_can_unwind: Callable[[int], bool],
        gdb_has_debug_info: Callable[[int], bool],
        *,
        stepping: bool,
    ) -> None:
        """While `stepping`, GDB puts breakpoints at callers' pcs, so it is given machine frames only."""
        self.eventful = False
        """Whether there is anything to show so far that GDB alone would not."""
        self.left_to_gdb: MachineFrame | None = None
        """The frame that GDB was last told to unwind by itself."""
        self._session = session
        self._sp = session.target.arch.sp
        self._gdb_can_unwind = gdb_can_unwind
        self._gdb_has_debug_info = gdb_has_debug_info
        self._stepping = stepping
        self._linker = Linker(session, tid, stepping=stepping)
        # For the machine frame that is being claimed:
        self._floor = 0
        """The highest stack address so far. No frame's id may lie below it."""
        self._last_id: FrameId = (0, 0, 0)
        self._machine: MachineFrame | None = None
        """The frame, until its first claim is made, if the program will really return to it."""
        self._misread_pc: int | None = None
        self._inlined: Sequence[Site] = ()

    def claims_from(self, frame: MachineFrame) -> Iterator[Claim]:
        """The claims from a frame that GDB has found, up to the next one that GDB is to unwind."""
        self._floor, self._last_id = 0 if frame.interrupted else frame.sp, (0, 0, 0)
        self._machine, self._misread_pc, self._inlined = frame, None, ()
        link = self._link(frame)
        if link.frames:
            # They can only be read while GDB is asking about this very frame.
            _ = frame.registers
        while not link.deferred:
            caller = link.caller
            base = self._last_base(frame, link) if caller is None else caller.sp
            self._floor = max(self._floor, base)
            if caller is None:
                yield from self._claims_for(frame, link, base, NOWHERE, {self._sp: frame.sp})
                # GDB has no way to be told "outermost", but it drops a frame whose id it has just seen.
                # Left alone, it would then speak of a corrupt stack.
                self.eventful = True
                yield Claim(self._last_id, NOWHERE, {})
                return
            following = self._link(caller)
            hides_caller = following.native is not None and self._has_false_variables(following)
            # Only native code has a use for the other registers, and handing them over takes time.
            registers = caller.registers if following.native else {self._sp: caller.sp}
            yield from self._claims_for(frame, link, base, NOWHERE if hides_caller else caller.pc, registers)
            self._machine = caller if link.rule else None
            frame, link = caller, following
            if hides_caller or (link.native and self._is_misplaced(frame)):
                self._misread_pc, self.eventful = frame.pc, True
            if hides_caller:
                self._inlined = self._session.lookup.native_sites(frame.lookup_pc)[:-1]
        yield from self._leave_to_gdb(frame, link)

    def _last_base(self, frame: MachineFrame, link: Link) -> int:
        """The address in the id of a stack's last frame. GDB finds a C frame's variables from it."""
        with dropping(TargetError):
            if link.native and (rule := self._session.lookup.unwind_rule(frame.lookup_pc)):
                return max(frame.sp, frame_address(rule, frame, self._session.target.memory))
        return frame.sp

    def _leave_to_gdb(self, frame: MachineFrame, link: Link) -> Iterator[Claim]:
        """The claims for the managed frames that a C function runs, and then none for that function."""
        before = link.gap_before
        if link.frames and not self._stepping:
            self._floor = max(self._floor, frame.sp)
            hosted = link._replace(native=None, gap=None)
            yield from self._claims_for(frame, hosted, frame.sp, frame.pc, frame.registers, hosted=True)
            before = None
        self.left_to_gdb = link.native
        yield Claim(None, machine=self._machine, note=_text(link.gap), note_before=_text(before))

    def _claims_for(
        self,
        frame: MachineFrame,
        link: Link,
        base: int,
        caller_pc: int,
        registers: Registers,
        *,
        hosted: bool = False,
    ) -> Iterator[Claim]:
        """One claim for each GDB frame that a machine frame stands for. The last leads to the caller."""
        frames, native, inlined = link.frames, link.native, self._inlined
        count = (1 if self._stepping else len(frames) + (native is not None) or 1) + len(inlined)
        host_first = frame.interrupted and self._shows_host_first(link) and not hosted
        shown = (None, *frames) if host_first else frames
        # The first claim has the machine frame's identity, which holds while the frames in it change.
        first = self._last_id[2] + 1 if self._last_id[:2] == (self._floor, base) else 0
        for index in range(count):
            is_last = index + 1 == count
            if is_last:
                pc, handed_over = caller_pc, registers
            elif index < len(inlined):
                pc, handed_over = NOWHERE, {self._sp: frame.sp}
            else:
                next_index = index if host_first else index + 1
                pc, handed_over = self._inner_frame(frame, link, next_index, hosted or native is not None)
            self._last_id = self._floor, base, first + index
            managed = shown[index] if index < len(shown) else None
            machine, self._machine = self._machine, None
            yield Claim(
                self._last_id,
                pc or NOWHERE,
                handed_over,
                managed,
                machine,
                _text(link.gap) if is_last and link.gap else None,
                _text(link.gap_before) if link.gap_before and not index else None,
                native.lookup_pc if native and not managed else None,
                self._misread_pc,
                inlined[index] if index < len(inlined) else None,
                native is None and not frames,
                host_first and index > 0,
            )
        self._misread_pc, self._inlined = None, ()

    def _shows_host_first(self, link: Link) -> bool:
        """Whether an interrupted C function must come before the managed frames that it runs.

        GDB would take its pc for a return address after them, and look up its line, its inlined functions and
        its variables one instruction too early.
        """
        if self._stepping or not link.frames or link.native is None:
            return False
        return self._gdb_has_debug_info(link.native.pc)

    def _link(self, frame: MachineFrame) -> Link:
        is_known = self._gdb_can_unwind(frame.lookup_pc)
        # Below the floor a frame is on another stack. GDB would stop there, unless a signal led to it.
        is_reachable = frame.sp >= self._floor or self._session.lookup.is_signal_frame(frame.lookup_pc)
        link = self._linker.link(frame, defer=is_known and is_reachable)
        if link.frames or link.gap or link.gap_before or not is_known:
            self.eventful = True
        return link

    def _has_false_variables(self, link: Link) -> bool:
        """Whether a native frame is on a lower stack than its callees, and has debug information.

        GDB finds a frame's variables from its id, which cannot lie below the floor. So it is not told the pc.
        """
        if self._stepping or link.native is None or link.frames or link.caller is None:
            return False
        lookup = self._session.lookup
        return (
            link.caller.sp < self._floor and lookup.native_sites(link.native.lookup_pc)[-1].line is not None
        )

    def _is_misplaced(self, frame: MachineFrame) -> bool:
        """Whether GDB would misname an interrupted frame: it looks just before any pc that we hand it."""
        sites = self._session.lookup.native_sites
        return frame.interrupted and not self._stepping and sites(frame.pc) != sites(frame.pc - 1)

    def _inner_frame(self, frame: MachineFrame, link: Link, index: int, in_c: bool) -> tuple[int, Registers]:
        """The pc and registers of a GDB frame, past the first, that the machine frame stands for."""
        if link.native is not None and index == len(link.frames):
            return link.native.pc, link.native.registers
        managed = link.frames[index]
        pc = managed.pc or frame.pc
        # The pc of a C function would bring along the functions inlined there, again.
        if in_c and pc == frame.pc:
            pc = NOWHERE
        return pc, {self._sp: managed.sp or frame.sp}


def _text(gap: Gap | None) -> str | None:
    return None if gap is None else str(gap)
