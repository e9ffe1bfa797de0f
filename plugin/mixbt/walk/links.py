"""The one question that GDB's unwinder, LLDB's provider and our own walker all ask of a machine frame:
what does it stand for, and which frame comes next?"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import NamedTuple

from mixbt.formats.dwarf.expression import VectorLengthError
from mixbt.lookup.evaluate import unwind
from mixbt.lookup.module_index import GO
from mixbt.model.arch import AARCH64, ARM
from mixbt.model.errors import TargetError
from mixbt.model.frames import MAX_FRAMES, STUB, MachineFrame, ManagedFrame, Site
from mixbt.model.gaps import Gap, GapKind, Note
from mixbt.model.log import dropped
from mixbt.model.rules import UnwindRule
from mixbt.model.runtime import NO_PC, Hosts, Replaces, Step, Stuck
from mixbt.walk import addresses
from mixbt.walk.addresses import FROM_CODE, is_code
from mixbt.walk.session import Session

_READ_BY_DEBUGGERS = (".eh_frame", ".debug_frame", ".ARM.exidx", "signal trampoline")
_NEARBY = 64 << 10
"""Frames that are closer than this are taken to be on one stack. Taking them for two only costs time."""
_NATIVE_SOURCES = (*_READ_BY_DEBUGGERS, ".sframe", FROM_CODE)


class Link(NamedTuple):
    """What one machine frame shows as, and the machine frame that comes next."""

    frames: Sequence[ManagedFrame]
    native: MachineFrame | None
    """The machine frame, if it is native code. It shows after `frames`."""
    caller: MachineFrame | None
    """None at the end of the stack, or if `deferred`."""
    rule: UnwindRule | None = None
    """What led to `caller`, unless the walk had to jump to an anchor."""
    gap: Gap | None = None
    """What is missing or uncertain after these frames."""
    deferred: bool = False
    """The debugger's own unwinder is to find the caller."""
    gap_before: Gap | None = None
    """What is missing before these frames."""


def _deferred(hosted: Sequence[ManagedFrame], frame: MachineFrame, note: Note | None) -> Link:
    return Link(hosted, frame, caller=None, gap=_noted(note), deferred=True)


def _noted(note: Note | None) -> Gap | None:
    return Gap(GapKind.NOTE, *note) if note else None


class Linker:
    """Links the frames of one walk up one thread. It must be given each of them, in order."""

    def __init__(self, session: Session, tid: int, *, stepping: bool = False) -> None:
        """`stepping` says that a debugger wants a frame or two at each instruction, so checks are few."""
        self._stepping = stepping
        self._session = session
        self._tid = tid
        self._code_mask = session.target.code_address_mask
        self._memory = session.target.memory
        self._arch = session.target.arch
        self._cursors = [(runtime.name, runtime.cursor(tid)) for runtime in session.runtimes]
        self._visited: set[tuple[int, int]] = set()
        self._depth = 0
        # Whether the native frames since the last managed one are on another stack than the next.
        self._on_other_stack: bool | None = None

    def link(self, frame: MachineFrame, *, defer: bool = False) -> Link:
        """The link of the next machine frame. With `defer`, plain native ones are left to the debugger."""
        self._visited.add((frame.pc, frame.sp))
        return self._link(frame, None, defer)

    def ordinary_frames(self, frame: MachineFrame) -> Generator[ManagedFrame | MachineFrame, None, Link]:
        """Yields what the frames from this one on show, as long as there is nothing to say of them, and
        returns the link of the first that is not so.

        It is a short cut for our own walker, which gives the same result as `link` on each frame. An ordinary
        frame is native code or a runtime's own, with a rule that simply leads up the stack.
        """
        if len(self._cursors) > 1 or frame.interrupted:
            return self.link(frame)
        name, cursor = self._cursors[0] if self._cursors else ("", None)
        memory, arch, visited, code_mask = self._memory, self._arch, self._visited, self._code_mask
        unwind_rule = self._session.lookup.unwind_rule
        visited.add((frame.pc, frame.sp))
        while True:
            try:
                step = None if cursor is None else cursor.step(frame)
            except TargetError as error:
                step = self._failed_step(name, frame, error)
            shown: Sequence[ManagedFrame | MachineFrame]
            if step is None:
                shown, rule, count = (frame,), None, 1
            elif step.note or frame.pc == NO_PC:
                break
            elif isinstance(step, Replaces) and step.frames:
                shown, rule, count = step.frames, step.rule, len(step.frames)
            elif isinstance(step, Hosts):
                shown, rule, count = (*step.frames, frame), step.rule, len(step.frames) or 1
            else:
                break
            try:
                rule = rule or unwind_rule(frame.pc - 1)
                if rule is None or rule.signal_frame or rule.signed_return_address or rule.source == GO:
                    break
                caller = unwind(rule, frame, memory, arch)
            except TargetError:
                break
            if caller is None or not 0 < caller.pc <= code_mask or caller.sp < frame.sp:
                break
            place, depth = (caller.pc, caller.sp), self._depth + count
            if place in visited or depth >= MAX_FRAMES:
                break
            visited.add(place)
            self._depth, frame = depth, caller
            yield from shown
        return self._link(frame, (step,), defer=False)

    def _link(self, frame: MachineFrame, answer: tuple[Step | None] | None, defer: bool) -> Link:
        """`answer` holds the step of the only cursor, if that has been shown this frame already."""
        hosted: Sequence[ManagedFrame] = ()
        note = None
        for name, cursor in self._cursors:
            try:
                step = answer[0] if answer else cursor.step(frame)
            except TargetError as error:
                step = self._failed_step(name, frame, error)
            if step is None:
                continue
            self._on_other_stack = None
            if not isinstance(step, Hosts):
                return self._link_generated(frame, name, step)
            if step.rule is not None:
                return self._follow([*hosted, *step.frames], frame, frame, step.rule, note or step.note)
            hosted = [*hosted, *step.frames]
            note = note or step.note
        if frame.pc == NO_PC and hosted:
            return self._jump(hosted, None, frame, note)
        link = self._link_native(frame, hosted, note, defer)
        if note and link.gap and str(note) not in str(link.gap):
            # The runtime's note still holds where the native frame cannot be unwound.
            return link._replace(gap=link.gap._replace(earlier=_noted(note)))
        return link

    def _failed_step(self, runtime: str, frame: MachineFrame, error: TargetError) -> Step:
        """Native code that a table covers still unwinds, whatever state the runtime is in."""
        problem = Note.of(error, runtime)
        return Hosts((), note=problem) if self._has_table(frame) else Stuck((), problem)

    def _link_generated(self, frame: MachineFrame, runtime: str, step: Replaces | Stuck) -> Link:
        frames = step.frames or [ManagedFrame(Site(runtime, STUB, "generated code"), frame.pc, frame.sp)]
        if isinstance(step, Stuck):
            return self._jump(frames, None, frame, step.note)
        return self._follow(frames, None, frame, step.rule, step.note)

    def _link_native(
        self, frame: MachineFrame, hosted: Sequence[ManagedFrame], note: Note | None, defer: bool
    ) -> Link:
        session = self._session
        source = None
        try:
            source = session.lookup.unwind_source(frame.lookup_pc) if defer else None
            if not hosted and source in _READ_BY_DEBUGGERS and self._debugger_goes_on(frame):
                return _deferred(hosted, frame, note)
            rule = session.lookup.unwind_rule(frame.lookup_pc)
        except TargetError as error:
            if defer and source != GO:
                return _deferred(hosted, frame, note)
            return self._jump(hosted, frame, frame, Note.of(error))
        if rule is not None:
            if frame.interrupted and self._arch is ARM and not rule.signal_frame:
                from mixbt.walk.arm_frames import interrupted_rule

                rule = interrupted_rule(session, frame, rule)
            return self._follow(hosted, frame, frame, rule, note)
        if defer and self._is_left_to_debugger(frame):
            return _deferred(hosted, frame, note)
        from mixbt.walk.no_tables import rule_from_code, rule_to_anchor

        rule = rule_from_code(session, frame)
        if rule is None and (anchor := self._anchor(frame.sp)):
            rule = rule_to_anchor(session, frame, anchor)
        if rule is not None:
            if frame.interrupted and addresses.is_data(session.target, frame.pc):
                note = note or addresses.not_code(session.target, frame)
            return self._follow(hosted, frame, frame, rule, note)
        if hosted or frame.interrupted or is_code(session.target, frame.lookup_pc):
            return self._jump(hosted, frame, frame, addresses.why_no_rule(session, frame))
        return self._skip_non_frame(frame)

    def _debugger_goes_on(self, frame: MachineFrame) -> bool:
        """Whether a debugger gets past a frame that has a table. It stops at the base of a fiber's stack, or
        at a switch to a lower one, and would lose the managed frames beyond."""
        lookup = self._session.lookup
        if self._arch is AARCH64 and lookup.may_need_new_features(frame.lookup_pc):
            return False
        if self._stepping or len(self._visited) == 1:
            return True
        if self._on_other_stack is None:
            anchor = self._anchor(frame.sp)
            self._on_other_stack = anchor is not None and not 0 <= anchor.sp - frame.sp < _NEARBY
        rule = lookup.unwind_rule(frame.lookup_pc) if self._on_other_stack else None
        if rule is None or rule.signal_frame:
            return True
        caller = unwind(rule, frame, self._memory, self._arch)
        return caller is not None and caller.pc != 0 and caller.sp >= frame.sp

    def _is_left_to_debugger(self, frame: MachineFrame) -> bool:
        """Whether the debugger is to unwind a frame that has no table.

        A stack that is all native stays as the debugger alone shows it. In any other, it would take every
        word of the stack for a frame, unless a JIT has told it of this code.
        """
        target = self._session.target
        if self._anchor(frame.sp) is not None:
            return False
        return not self._depth or (target.module_at(frame.lookup_pc) is None and is_code(target, frame.pc))

    def _follow(
        self,
        frames: Sequence[ManagedFrame],
        native: MachineFrame | None,
        frame: MachineFrame,
        rule: UnwindRule,
        note: Note | None,
    ) -> Link:
        """The link to the caller that the rule gives, if that passes the checks."""
        try:
            try:
                caller = unwind(rule, frame, self._memory, self._arch)
            except VectorLengthError:
                from mixbt.walk.vectors import caller_past_vectors

                caller = caller_past_vectors(self._session, self._tid, rule, frame)
            if rule.source == GO and caller is not None:
                from mixbt.lookup.go_frames import check_caller

                symbols = (self._session.lookup.symbol(each.lookup_pc) for each in (frame, caller))
                check_caller(*(symbol.name if symbol else "" for symbol in symbols))
        except TargetError as error:
            return self._jump(frames, native, frame, Note.of(error, "the caller cannot be found"))
        if caller is None or (caller.pc == 0 and not caller.interrupted):
            # Frames that a runtime still holds had no machine frame to stand before.
            anchor = self._anchor(frame.sp)
            if anchor is not None:
                note = note or Note("the place of the remaining frames among the native ones is unknown")
            return Link(frames, native, anchor, gap=_noted(note))
        if rule.signed_return_address:
            caller.pc = self._session.target.without_signature(caller.pc)
        caller.pc &= self._code_mask
        if caller.sp < frame.sp and not self._may_switch_stacks(rule, frame, caller):
            return self._jump(
                frames, native, frame, Note("the next frame would lie below this one on the stack")
            )
        if (caller.pc, caller.sp) in self._visited:
            return self._jump(frames, native, frame, Note("the next frame would repeat an earlier one"))
        self._depth += len(frames) or 1
        if self._depth >= MAX_FRAMES:
            limit = Gap(GapKind.NOTE, f"stopped at the limit of {MAX_FRAMES:,} frames")
            return Link(frames, native, None, gap=limit)
        # Nearly every link is made here, and `_make` takes half the time of a call of the class.
        return Link._make((frames, native, caller, rule, _noted(note) if note else None, False, None))

    def _may_switch_stacks(self, rule: UnwindRule, frame: MachineFrame, caller: MachineFrame) -> bool:
        """Whether the caller may lie lower, on a stack of a runtime, a signal handler or a fiber."""
        if rule.signal_frame or rule.source not in _NATIVE_SOURCES:
            return True
        target = self._session.target
        stack = target.mapping_at(caller.sp)
        return (
            stack is not None
            and stack != target.mapping_at(frame.sp)
            and is_code(target, caller.lookup_pc)
            and addresses.may_be_return_address(self._session, caller.pc)
        )

    def _jump(
        self,
        frames: Sequence[ManagedFrame],
        native: MachineFrame | None,
        frame: MachineFrame,
        why: Note | None,
    ) -> Link:
        """The link of a frame that cannot be unwound: to the next anchor, if there is one."""
        anchor = self._anchor(frame.sp)
        kind = GapKind.STOPPED if anchor is None else GapKind.SKIPPED
        return Link(frames, native, anchor, gap=None if why is None else Gap(kind, *why))

    def _skip_non_frame(self, frame: MachineFrame) -> Link:
        """The link of the next anchor, which takes the place of a return address that is not code."""
        jump = self._jump((), None, frame, addresses.not_code(self._session.target, frame))
        if jump.caller is None or frame.pc == NO_PC:
            return jump
        return self.link(jump.caller)._replace(gap_before=jump.gap)

    def _anchor(self, sp: int) -> MachineFrame | None:
        anchors = []
        for _, cursor in self._cursors:
            try:
                anchor = cursor.next_anchor(sp)
            except TargetError as error:
                dropped(error)
                continue
            if anchor is not None and (anchor.pc, anchor.sp) not in self._visited:
                anchors.append(anchor)
        return min(anchors, key=lambda anchor: anchor.sp, default=None)

    def _has_table(self, frame: MachineFrame) -> bool:
        try:
            return self._session.lookup.unwind_source(frame.lookup_pc) is not None
        except TargetError as error:
            dropped(error)
            return False
