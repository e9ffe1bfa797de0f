"""Puts the Java frames of each entry from C before the machine frame that hosts them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mixbt.lookup.evaluate import unwind
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.runtime import NO_PC, Hosts, Replaces
from mixbt.runtimes.j9.services import Services
from mixbt.runtimes.j9.stack.hosts import Place, place_of, signal_switch_rule
from mixbt.runtimes.j9.stack.java_stack import JavaStack


class J9Cursor:
    def __init__(self, services: Services, find_stack: Callable[[], JavaStack | None]) -> None:
        self._services = services
        self._find_stack: Callable[[], JavaStack | None] | None = find_stack
        self._found: JavaStack | None = None
        self._next = 0

    def step(self, frame: MachineFrame) -> Replaces | Hosts | None:
        stack = self._stack()
        if stack is None or self._next == len(stack.entries):
            return None
        if frame.pc == NO_PC:
            ahead = range(self._next, len(stack.entries))
            index = next((index for index in ahead if stack.entries[index].sp == frame.sp), None)
            if index is None:
                return None
            self._next, place = index, Place.GENERATED
        else:
            place = place_of(self._services, frame, stack.entries[self._next], stack.bounds)
        entry = stack.entries[self._next]
        if place is Place.INSIDE:
            return None
        if place is Place.ASSEMBLY and (
            rule := signal_switch_rule(self._services, frame, entry, stack.bounds)
        ):
            return Hosts((), rule)
        frames: Sequence[ManagedFrame]
        frames, note = stack.group(self._next)
        self._next += 1
        if place is not Place.OUTSIDE and entry.rule is not None:
            if place is Place.ASSEMBLY:
                return Hosts(frames, entry.rule, note)
            return Replaces(frames, entry.rule, note)
        # This entry has no frame of its own yet, so the machine frame may host the next one too.
        outer = self.step(frame) or Hosts(())
        both: list[ManagedFrame] = [*frames, *outer.frames]
        if not (both or note or outer.rule):
            return None
        return outer._replace(frames=both, note=note or outer.note)

    def next_anchor(self, sp: int) -> MachineFrame | None:
        stack = self._stack()
        if stack is None:
            return None
        target = self._services.vm.target
        for index in range(self._next, len(stack.entries)):
            entry, (frames, note) = stack.entries[index], stack.group(index)
            anchor = MachineFrame(NO_PC, entry.sp, {target.arch.sp: entry.sp})
            if frames:
                return anchor
            if note and index == self._next and entry.rule is not None:
                # With no Java frame to stand for, the anchor is the C function that made the entry.
                return unwind(entry.rule, anchor, target.memory, target.arch)
            if note:
                target.report(str(note))
        return None

    def _stack(self) -> JavaStack | None:
        if self._find_stack is not None:
            find_stack, self._find_stack = self._find_stack, None
            self._found = find_stack()
        return self._found
