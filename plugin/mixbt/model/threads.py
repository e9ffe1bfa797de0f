"""Threads, as the kernel and as a runtime know them."""

from __future__ import annotations

from typing import NamedTuple

from mixbt.model.frames import MachineFrame


class Thread(NamedTuple):
    """A thread as the kernel knows it, with its innermost frame."""

    tid: int
    top: MachineFrame
    name: str | None = None
    signal: int = 0
    """The signal that this very thread took, if a core records one."""
    thread_pointer: int | None = None
    """The base of its thread-local storage, where the front end has it."""
    vector_size: int = 0
    """The bytes in one of its SVE vectors, if a core records that."""
    signature_bits: int = 0
    """The bits of a code address that pointer authentication takes, if a core records them."""


class ManagedThread(NamedTuple):
    """A thread as one runtime knows it."""

    tid: int | None
    """The id under which the target lists the thread; else the one that the runtime recorded, if any."""
    name: str | None
    address: int
    """The runtime's own record of the thread."""
    is_virtual: bool = False
    """Whether it is a virtual thread that nothing is running, and so has no machine stack."""
