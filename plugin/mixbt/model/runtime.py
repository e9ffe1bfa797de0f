"""The seam between the walk and a managed runtime."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, Union

from mixbt.model.frames import MachineFrame, ManagedFrame, Site
from mixbt.model.gaps import Note
from mixbt.model.rules import UnwindRule
from mixbt.model.threads import ManagedThread

NO_PC = 0
"""The pc of an anchor that stands for managed frames alone, with no machine frame known to hold them."""
SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV = 4, 6, 7, 8, 11
"""The target's numbers, from Linux's asm-generic/signal.h."""


class Replaces(NamedTuple):
    """The machine frame is the runtime's generated code, and `frames` show in its place."""

    frames: Sequence[ManagedFrame]
    """Innermost first. With none, it shows as a stub."""
    rule: UnwindRule
    note: Note | None = None
    """What is missing or uncertain after these frames."""


class Hosts(NamedTuple):
    """The machine frame is native code that runs `frames`, such as an interpreter. It shows after them."""

    frames: Sequence[ManagedFrame]
    rule: UnwindRule | None = None
    """Only for assembly that the native tables do not unwind."""
    note: Note | None = None


class Stuck(NamedTuple):
    """The machine frame is the runtime's generated code, but its caller cannot be found."""

    frames: Sequence[ManagedFrame]
    note: Note
    """Why not."""


Step = Union[Replaces, Hosts, Stuck]
"""What one machine frame stands for."""


class Cursor(Protocol):
    """Follows one walk up one thread. Making one must cost nothing: debuggers do so at every single step."""

    def step(self, frame: MachineFrame) -> Step | None:
        """What a machine frame stands for; None if it means nothing to this runtime.

        It is called for each in order, innermost first, except those that another runtime has claimed.
        TargetError counts as `Stuck`, or as a note where a native table covers the frame.
        """

    def next_anchor(self, sp: int) -> MachineFrame | None:
        """Where the walk can go on after code that cannot be unwound, from the runtime's own records.

        It is the nearest frame at or above `sp` that this cursor has not yet reported, and that `step`
        will answer. Asking changes nothing. Also asked when a walk has ended, so that no frame is lost.
        """


class Code(NamedTuple):
    """What a runtime knows of an address."""

    kind: str
    """In words: "JIT code", "interpreter", "stub"."""
    sites: Sequence[Site] = ()
    """The method and its inlinees, innermost first."""
    start: int | None = None
    rule: UnwindRule | None = None


class Runtime(Protocol):
    """One runtime in one process, as the walk needs it. All else is in `capabilities`."""

    name: str
    version: str | None

    def status(self) -> Iterable[str]:
        """Lines for `mixbt status`: the variant, and where the layouts came from."""

    def cursor(self, tid: int) -> Cursor:
        """A new cursor, for one walk up the thread with this kernel id."""

    def threads(self) -> Iterable[ManagedThread]:
        """The runtime's threads, with those for which the target has no registers."""

    def frames(self, thread: ManagedThread) -> Iterator[ManagedFrame]:
        """The runtime's own view, with its internal frames, needing no native unwinding and no binary.

        If the walk ends early, TargetError follows the frames that were found.
        """

    def code_at(self, address: int) -> Code | None:
        """What is at an address. None unless it is the runtime's generated code or bytecode."""
