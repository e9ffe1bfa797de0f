"""Tries out the states from which the walk of a running thread might start."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Optional, Union

from mixbt.model.arch import WORD, X86_64
from mixbt.model.gaps import Note
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.j9.layout.constants import INVISIBLE, JIT_JNI_TYPE, JIT_RESOLVE, JIT_RESOLVE_TYPE
from mixbt.runtimes.j9.services import Services
from mixbt.runtimes.j9.stack.entries import Entry
from mixbt.runtimes.j9.stack.frames import RESOLVE_FRAME, JavaFrame
from mixbt.runtimes.j9.stack.walk import (
    Compiled,
    Interpreted,
    Walk,
    i2j_state,
    saved_state,
    stack_bounds,
)

Start = Union[Interpreted, Compiled]
Candidates = Iterator[tuple[Start, Optional[Note]]]
"""Each with what is missing or uncertain if the walk starts there."""

RETRY = "step a few instructions or stop it again"
IN_TRANSIT = Note("the innermost Java frames are missing: the thread is between two methods", RETRY)

_FRAMES_CHECKED = 32


class Trial:
    """One thread at one stop."""

    def __init__(self, services: Services, thread: int, entries: Sequence[Entry]) -> None:
        self.services = services
        self.vm = services.vm
        self.thread = thread
        self.entries = entries
        self.saved = saved_state(services, thread)
        self.stack = stack_bounds(services, thread, "J9VMThread")

    @property
    def i2j(self) -> Interpreted:
        """The interpreter's state when it last called compiled code, which may have returned since."""
        return i2j_state(self.services, self.entries[0].i2j_state)

    def field(self, name: str) -> int:
        return self.vm.field(self.thread, "J9VMThread", name)

    @on_error(())
    def frames(self, start: Start) -> Sequence[JavaFrame]:
        """The first few; none at all, unless they hold together."""
        return list(islice(Walk(self.services, self.thread, self.entries).frames(start), _FRAMES_CHECKED))

    def helper_has_frame(self) -> bool:
        """Whether compiled code has called a JNI function, or a helper that may collect or throw.

        Popping such a frame changes only the saved `sp`, which then leads to no whole frame.
        """
        saved = self.saved
        frames = self.frames(saved) if saved.pc in (JIT_RESOLVE_TYPE, JIT_JNI_TYPE) else ()
        return bool(frames) and (saved.pc == JIT_JNI_TYPE or frames[0].bp == saved.a0)

    def half_pushed_frame(self) -> Optional[Interpreted]:
        """The state that a helper is storing, if it has pushed its record and lowered the saved `sp`."""
        sp, size = self.saved.sp or 0, self.vm.blob.size(RESOLVE_FRAME)
        if sp not in self.stack or sp + size not in self.stack:
            return None
        read = self.vm.record(
            RESOLVE_FRAME, specialFrameFlags="Q", returnAddress="Q", taggedRegularReturnSP="Q"
        )
        flags, pc, caller_sp = read(sp)
        if (
            flags & JIT_RESOLVE
            and pc == self.field("jitReturnAddress")
            and caller_sp == sp + size | INVISIBLE
        ):
            return Interpreted(sp, sp + size - WORD, 0, JIT_RESOLVE_TYPE)
        return None

    def caller_at(self, java_sp: int, link: int) -> Compiled:
        """The compiled code that has just made a call, given the link register where there is one."""
        if self.vm.target.arch is not X86_64:
            return Compiled(link, java_sp)
        return Compiled(self.vm.memory.u64(java_sp) if java_sp in self.stack else 0, java_sp + WORD)

    def spilled_link(self) -> int:
        """The link register that compiled code on AArch64 has stored to call the interpreter."""
        return self.vm.memory.u64(self.entries[0].jit_registers + self.vm.target.arch.return_column * WORD)
