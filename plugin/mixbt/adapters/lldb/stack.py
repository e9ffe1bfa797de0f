"""One thread's mixed stack. Our walk gives the order; LLDB's own frames stand in wherever they agree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import lldb

from mixbt.adapters.lldb.bridges import Bridges, Hop
from mixbt.model.frames import MachineFrame, ManagedFrame, Site
from mixbt.model.threads import Thread
from mixbt.process.modules import Module
from mixbt.walk.session import Session
from mixbt.walk.walker import links

_SPARE_FRAMES = 1000
"""How far LLDB's unwinder is followed beyond the number of frames that we have found."""


class Row(NamedTuple):
    site: Site | None
    """None for a native frame that LLDB has found, and describes."""
    pc: int | None
    hop: int
    """The position of its machine frame in the walk."""
    managed: ManagedFrame | None = None
    own: lldb.SBFrame | None = None
    """LLDB's frame for it."""
    own_index: int = 0
    """The number of `own` among LLDB's frames; without one, of the bridge or frame before it."""


class _Group(NamedTuple):
    """LLDB's frames for one machine frame: tail calls, inlined functions, then the function itself."""

    pc: int
    sp: int
    frames: list[tuple[int, lldb.SBFrame]]


class Stack:
    """Lasts one stop."""

    def __init__(self, session: Session, thread: Thread, depth: int) -> None:
        """Walks until it has `depth` frames."""
        self.tid = thread.tid
        self.hops: list[Hop] = []
        self.rows: list[Row] = []
        self.notes: dict[int, list[str]] = {}
        """By the number of the row that they come before."""
        self.mixed = False
        """Whether it has anything that LLDB alone would not show."""
        self._session = session
        self._right_files: dict[Module, bool] = {}
        self._depth = 0
        frame: MachineFrame | None = thread.top
        for link in links(session, thread):
            assert frame is not None
            self.hops.append(Hop(link.native or frame, link))
            if link.frames or (link.rule is not None and link.rule.source == ".sframe"):
                self.mixed = True
            self._depth += len(link.frames) + (link.native is not None)
            frame = link.caller
            if self._depth >= depth:
                break
        self._complete = frame is None

    def reaches(self, depth: int) -> bool:
        return self._complete or self._depth >= depth

    def merge(self, thread: lldb.SBThread, bridges: Bridges) -> None:
        """Once the bridges are loaded, and while LLDB's frames are its own."""
        groups = _Groups(thread, len(self.hops) + _SPARE_FRAMES)
        rows = self.rows
        last_own = 0
        for hop, (frame, link) in enumerate(self.hops):
            if link.gap_before:
                self._note(str(link.gap_before))
            group = groups.find(frame, hop) if link.native or bridges.starts_at(frame) else None
            bridge = None
            if group is not None and bridges.starts_at(frame):
                last_own, bridge = group.frames[-1]
            for managed in link.frames:
                own = bridge if bridges.named.get(frame.pc) is managed else None
                rows.append(Row(managed.site, managed.pc or frame.pc or None, hop, managed, own, last_own))
                if managed.site.uncertain:
                    self._note(managed.site.uncertain)
            note = str(link.gap) if link.gap else None
            if link.native and (
                group is None or bridge is not None or not self._has_right_file(group, frame)
            ):
                *inlined, site = self._session.lookup.native_sites(frame.lookup_pc)
                rows += [Row(each, frame.pc, hop, None, None, last_own) for each in inlined]
                rows.append(Row(site, frame.pc, hop, None, bridge, last_own))
            elif link.native and group is not None:
                found = [group]
                if note and link.rule is None and not self._session.lookup.unwind_source(frame.lookup_pc):
                    found += groups.up_to(group, link.caller)
                    # Where we could not go on at all, LLDB's backtrace is simply its own.
                    note = None if link.caller is None and len(found) > 1 else note
                rows += [Row(None, each.pc, hop, None, own, at) for each in found for at, own in each.frames]
                last_own = rows[-1].own_index
            if note:
                self._note(note)

    def _has_right_file(self, group: _Group, frame: MachineFrame) -> bool:
        """LLDB has none for a deleted library, and may take another build for the target's own."""
        module = self._session.target.module_at(frame.lookup_pc)
        if module is None or not module.build_id:
            return True
        if module not in self._right_files:
            loaded = group.frames[-1][1].GetModule().GetUUIDString() or ""
            self._right_files[module] = loaded.replace("-", "").lower() == module.build_id.hex()
        return self._right_files[module]

    def _note(self, note: str) -> None:
        self.notes.setdefault(len(self.rows), []).append(note)


class _Groups:
    """LLDB's frames, unwound no further than needed."""

    def __init__(self, thread: lldb.SBThread, limit: int) -> None:
        self._unread = _groups(thread, limit)
        self._read: list[_Group] = []
        self._positions: dict[tuple[int, int], int] = {}

    def find(self, frame: MachineFrame, hop: int) -> _Group | None:
        if hop == 0:
            return self._at(0)
        while (frame.pc, frame.sp) not in self._positions and self._at(len(self._read)):
            pass
        position = self._positions.get((frame.pc, frame.sp))
        return None if position is None else self._read[position]

    def up_to(self, last: _Group, anchor: MachineFrame | None) -> Sequence[_Group]:
        """What LLDB finds where we have no unwind data, as far as it stays in known functions."""
        position = self._positions[last.pc, last.sp] + 1
        found: list[_Group] = []
        while (group := self._at(position + len(found))) is not None:
            below_anchor = anchor is None or group.sp < anchor.sp
            if not (below_anchor and group.frames[-1][1].GetSymbol().IsValid()):
                break
            found.append(group)
        return found

    def _at(self, position: int) -> _Group | None:
        if position == len(self._read) and (group := next(self._unread, None)):
            self._positions.setdefault((group.pc, group.sp), position)
            self._read.append(group)
        return self._read[position] if position < len(self._read) else None


def _groups(thread: lldb.SBThread, limit: int) -> Iterator[_Group]:
    frames: list[tuple[int, lldb.SBFrame]] = []
    pc = None
    index = 0
    while limit and (frame := thread.GetFrameAtIndex(index)).IsValid():
        frames.append((index, frame))
        index += 1
        if frame.IsArtificial():
            continue
        # Only the innermost function has the true pc.
        pc = frame.GetPC() if pc is None else pc
        if not frame.IsInlined():
            yield _Group(pc, frame.GetSP(), frames)
            frames, pc, limit = [], None, limit - 1
