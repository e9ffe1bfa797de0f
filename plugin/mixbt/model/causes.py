"""Why a thread ended: a signal, or an exception and what caused it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mixbt.model.frames import ManagedFrame
from mixbt.model.values import Value

CAUSE, SUPPRESSED = "cause", "suppressed"
CONTEXT = "context"
"""The relation of an exception that was being handled when the other was thrown."""

UNHANDLED, PENDING, FAIL_FAST = "Unhandled exception", "Pending exception", "FailFast"
OUT_OF_MEMORY, STACK_OVERFLOW, FATAL_ERROR = "Out of memory", "Stack overflow", "Fatal error"


class SignalInfo(NamedTuple):
    """One signal, as far as its `siginfo` is known."""

    number: int
    code: int | None = None
    address: int | None = None
    """That of a fault. The kernel gives none for an address that the processor cannot even form."""
    sender: int | None = None
    """The process that sent it, if one did."""


class Fault(NamedTuple):
    """The first fatal signal that a thread took."""

    signal: SignalInfo
    pc: int
    sp: int
    is_overflow: bool = False
    """Whether the thread has run off the end of its stack."""
    later_signal: int | None = None
    """The signal that ended the process, if a handler of this one raised it."""


class Cause(NamedTuple):
    """One exception of a chain."""

    type: str
    message: str | None
    frames: Sequence[ManagedFrame]
    """Where it was thrown, innermost first. They hold no variables."""
    relation: str | None = None
    """CAUSE, SUPPRESSED or CONTEXT. None for the outermost."""
    depth: int = 0
    """How many exceptions enclose it."""
    note: str | None = None
    """What is left out of it, and why."""


class Failure(NamedTuple):
    """What a runtime records of a thread that has failed."""

    kind: str
    """UNHANDLED, PENDING, FAIL_FAST, OUT_OF_MEMORY, STACK_OVERFLOW or FATAL_ERROR."""
    exception: Value = None
    message: str | None = None
    """The text that came with it, apart from any exception's."""
