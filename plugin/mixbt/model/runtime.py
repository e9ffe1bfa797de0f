"""The seam between the walk and a managed runtime."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from mixbt.model.frames import MachineFrame, ManagedFrame, Site
from mixbt.model.rules import UnwindRule
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Value

NO_PC = 0
"""The pc of an anchor that stands for managed frames alone, with no machine frame known to hold them."""
SIGILL, SIGBUS, SIGFPE, SIGSEGV = 4, 7, 8, 11
"""The target's numbers, from Linux's asm-generic/signal.h."""


class Step(NamedTuple):
    """What one machine frame stands for."""

    frames: Sequence[ManagedFrame]
    """Innermost first. May be empty."""
    rule: UnwindRule | None = None
    """With a rule, the machine frame is the runtime's generated code, and `frames` show in its place.
    Without, it is a C function such as an interpreter loop: it shows after `frames`, and unwinds natively."""
    note: str | None = None
    """One line on what is missing or uncertain after these frames, and the remedy."""
    stuck: bool = False
    """The code is the runtime's but its caller cannot be found; `note` says why."""
    native: bool = False
    """With a rule: the machine frame is assembly in a library, and still shows, after `frames`."""


class Cursor(Protocol):
    """Follows one walk up one thread. Making one must cost nothing: debuggers do so at every single step."""

    def step(self, frame: MachineFrame) -> Step | None:
        """Called for each machine frame in order, innermost first. None if it means nothing to this runtime.

        Not called for a frame that another runtime has claimed. TargetError counts as a stuck step.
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
    """One runtime in one process. Runtimes subclass this, to inherit the defaults."""

    name: str
    version: str | None

    def status(self) -> Iterable[str]:
        """Lines for `mixbt status`: the variant, and where the layouts came from."""

    def cursor(self, tid: int) -> Cursor: ...

    def threads(self) -> Iterable[ManagedThread]:
        """Includes threads for which the target has no registers."""

    def frames(self, thread: ManagedThread) -> Iterator[ManagedFrame]:
        """The runtime's own view, with its internal frames, needing no native unwinding and no binary.

        If the walk ends early, TargetError follows the frames that were found.
        """

    def code_at(self, address: int) -> Code | None:
        """None unless the address is the runtime's generated code or bytecode."""

    def current_exception(self, thread: ManagedThread) -> Value:
        """The exception that the thread is throwing or handling; None if there is none."""
        return None

    def expects_signal(self, number: int, frame: MachineFrame, fault_address: int | None) -> bool:
        """Whether a signal taken in `frame` is part of normal work, such as a null check or a safepoint."""
        return False

    def true_signal(self, tid: int) -> int | None:
        """The signal that the thread took, or 0, in a dump that records a false one. None in any other."""
        return None
