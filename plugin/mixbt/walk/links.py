"""The one question that GDB's unwinder, LLDB's provider and our own walker all ask of a machine frame:
what does it stand for, and which frame comes next?"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mixbt.lookup.evaluate import unwind
from mixbt.model.errors import TargetError
from mixbt.model.frames import MAX_FRAMES, STUB, MachineFrame, ManagedFrame, Site
from mixbt.model.rules import UnwindRule
from mixbt.model.runtime import NO_PC, Step
from mixbt.process.maps import VDSO
from mixbt.walk.no_tables import FROM_CODE, is_code, rule_from_code
from mixbt.walk.session import Session

_READ_BY_DEBUGGERS = (".eh_frame", ".debug_frame", "signal trampoline")
_NATIVE_SOURCES = (*_READ_BY_DEBUGGERS, ".sframe", FROM_CODE)


class Link(NamedTuple):
    frames: Sequence[ManagedFrame]
    native: MachineFrame | None
    """The machine frame, if it is native code. It shows after `frames`."""
    caller: MachineFrame | None
    """None at the end of the stack, or if `deferred`."""
    rule: UnwindRule | None = None
    """What led to `caller`, unless the walk had to jump to an anchor."""
    note: str | None = None
    """What is missing or uncertain after these frames."""
    deferred: bool = False
    """The debugger's own unwinder is to find the caller."""
    note_before: str | None = None
    """What is missing before these frames."""


def _deferred(hosted: Sequence[ManagedFrame], frame: MachineFrame, note: str | None) -> Link:
    return Link(hosted, frame, None, None, note, deferred=True)


class Linker:
    """Links the frames of one walk up one thread. It must be given each of them, in order."""

    def __init__(self, session: Session, tid: int) -> None:
        self._session = session
        self._memory = session.target.memory
        self._arch = session.target.arch
        self._cursors = [(runtime.name, runtime.cursor(tid)) for runtime in session.runtimes]
        self._visited: set[tuple[int, int]] = set()
        self._depth = 0

    def link(self, frame: MachineFrame, *, defer: bool = False) -> Link:
        """With `defer`, plain native frames are left to a debugger wherever it can unwind them."""
        self._visited.add((frame.pc, frame.sp))
        hosted: Sequence[ManagedFrame] = ()
        note = None
        for name, cursor in self._cursors:
            try:
                step = cursor.step(frame)
            except TargetError as error:
                # Native code that a table covers still unwinds, whatever state the runtime is in.
                step = Step((), None, f"{name}: {error}", not self._has_table(frame))
            if step is None:
                continue
            if step.rule is not None and step.native:
                return self._follow([*hosted, *step.frames], frame, frame, step.rule, note or step.note)
            if step.rule is not None or step.stuck:
                return self._link_generated(frame, name, step)
            hosted = [*hosted, *step.frames]
            note = note or step.note
        if frame.pc == NO_PC and hosted:
            return self._jump(hosted, None, frame, note)
        link = self._link_native(frame, hosted, note, defer)
        if note and link.note and note not in link.note:
            # The runtime's note still holds where the native frame cannot be unwound.
            return link._replace(note=f"{note}; {link.note}")
        return link

    def _link_generated(self, frame: MachineFrame, runtime: str, step: Step) -> Link:
        frames = step.frames or [ManagedFrame(Site(runtime, STUB, "generated code"), frame.pc, frame.sp)]
        if step.rule is None:
            return self._jump(frames, None, frame, step.note or "the caller of this code cannot be found")
        return self._follow(frames, None, frame, step.rule, step.note)

    def _link_native(
        self, frame: MachineFrame, hosted: Sequence[ManagedFrame], note: str | None, defer: bool
    ) -> Link:
        session = self._session
        try:
            if defer and not hosted and session.lookup.unwind_source(frame.lookup_pc) in _READ_BY_DEBUGGERS:
                return _deferred(hosted, frame, note)
            rule = session.lookup.unwind_rule(frame.lookup_pc)
        except TargetError as error:
            return _deferred(hosted, frame, note) if defer else self._jump(hosted, frame, frame, str(error))
        if rule is not None:
            return self._follow(hosted, frame, frame, rule, note)
        # With no anchor to offer, we can do no better than the debugger's own prologue analysis.
        if defer and self._anchor(frame.sp) is None and not (self._depth and self._lacks_file(frame)):
            return _deferred(hosted, frame, note)
        rule = rule_from_code(session, frame)
        if rule is not None:
            return self._follow(hosted, frame, frame, rule, note)
        if hosted or is_code(session.target, frame.lookup_pc):
            return self._jump(hosted, frame, frame, self._why_no_rule(frame))
        return self._skip_non_frame(frame)

    def _follow(
        self,
        frames: Sequence[ManagedFrame],
        native: MachineFrame | None,
        frame: MachineFrame,
        rule: UnwindRule,
        note: str | None,
    ) -> Link:
        try:
            caller = unwind(rule, frame, self._memory, self._arch)
        except TargetError as error:
            return self._jump(frames, native, frame, f"the caller cannot be found: {error}")
        if caller is None or (caller.pc == 0 and not caller.interrupted):
            # Frames that a runtime still holds had no machine frame to stand before.
            anchor = self._anchor(frame.sp)
            if anchor is not None:
                note = note or "the place of the remaining frames among the native ones is unknown"
            return Link(frames, native, anchor, None, note)
        if rule.signed_return_address and (mappings := self._session.target.mappings):
            # A signature takes all bits above the address space, which on phones has only 39.
            caller.pc &= (1 << (mappings[-1].end - 1).bit_length()) - 1
        # Runtimes and signal handlers have stacks of their own; a plain call only ever goes one way.
        if caller.sp < frame.sp and not rule.signal_frame and rule.source in _NATIVE_SOURCES:
            return self._jump(frames, native, frame, "the stack is damaged: a caller lies below its callee")
        if (caller.pc, caller.sp) in self._visited:
            return self._jump(frames, native, frame, "the stack is damaged: its frames form a cycle")
        self._depth += len(frames) or 1
        if self._depth >= MAX_FRAMES:
            return Link(frames, native, None, None, f"stopped at the limit of {MAX_FRAMES:,} frames")
        # Every frame ends here, and the class's own constructor takes three times as long.
        return tuple.__new__(Link, (frames, native, caller, rule, note, False, None))

    def _jump(
        self,
        frames: Sequence[ManagedFrame],
        native: MachineFrame | None,
        frame: MachineFrame,
        why: str | None,
    ) -> Link:
        anchor = self._anchor(frame.sp)
        if why is not None:
            why = f"{'backtrace stopped' if anchor is None else 'frames skipped'}: {why}"
        return Link(frames, native, anchor, None, why)

    def _skip_non_frame(self, frame: MachineFrame) -> Link:
        """A return address that is not code is no frame: the next anchor takes its place."""
        why = f"the stack is damaged: the return address {frame.pc:#x} is not in any code"
        jump = self._jump((), None, frame, why)
        if jump.caller is None or frame.pc == NO_PC:
            return jump
        return self.link(jump.caller)._replace(note_before=jump.note)

    def _anchor(self, sp: int) -> MachineFrame | None:
        anchors = []
        for _, cursor in self._cursors:
            try:
                anchor = cursor.next_anchor(sp)
            except TargetError:
                continue
            if anchor is not None and (anchor.pc, anchor.sp) not in self._visited:
                anchors.append(anchor)
        return min(anchors, key=lambda anchor: anchor.sp, default=None)

    def _lacks_file(self, frame: MachineFrame) -> bool:
        """Then a debugger has no prologue to analyse, and takes every word of the stack for a frame."""
        module = self._session.target.module_at(frame.lookup_pc)
        return module is not None and module.file is None

    def _has_table(self, frame: MachineFrame) -> bool:
        try:
            return self._session.lookup.unwind_source(frame.lookup_pc) is not None
        except TargetError:
            return False

    def _why_no_rule(self, frame: MachineFrame) -> str:
        module = self._session.target.module_at(frame.lookup_pc)
        if module is None:
            mapping = self._session.target.mapping_at(frame.pc)
            if mapping is not None and mapping.path == VDSO:
                return f"{frame.pc:#x} is in the vDSO, which the core leaves out; debug the live process"
            return f"no known runtime or module owns the code at {frame.pc:#x}"
        if module.elf is None or module.file is None:
            return f"{module.path} is missing or is another build; supply it under the sysroot"
        return (
            f"{module.name} has no unwind data for {frame.pc:#x}; build it with -fasynchronous-unwind-tables"
        )
