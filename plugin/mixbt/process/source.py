"""What a front end supplies: a debugger, a core file or a live process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from mixbt.model.arch import Arch
from mixbt.model.causes import SignalInfo
from mixbt.model.errors import UnreadableMemoryError
from mixbt.model.threads import Thread

REMOTE_BLOCK = 512
"""About what one round trip to a debug server carries at no extra cost."""


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str | None
    """Letters out of "rwx"; None where they were not recorded."""
    path: str = ""
    """As the target spelled it: a file, a name such as `[stack]`, or empty."""
    offset: int = 0
    build_id: bytes | None = None
    """Of the module that starts here, where a dump lists it."""
    is_outline: bool = False
    """It stands for a whole module, whose segments were not recorded. So the offset says nothing."""

    def may_be(self, permission: str) -> bool:
        """Whether the mapping has a permission. It is also true where the permissions were not recorded."""
        return self.permissions is None or permission in self.permissions


class ObjectFile(NamedTuple):
    """A file that the user or the debugger has loaded, whether or not the target maps it."""

    path: str
    """On this machine."""
    bias: int | None = None
    """Load address minus link address; None to work it out from the target."""


class Source(Protocol):
    arch: Arch
    block_size: int
    """The best size for one read: a page locally, less over a slow link. A power of two, at most 4096."""
    roots: Sequence[str]
    """The directories under which the target's paths are tried, in order. "" is this machine's root."""
    live: bool
    """Whether the target can run on and change."""

    def read(self, address: int, size: int) -> bytes:
        """Exactly `size` bytes of what the source itself holds, or UnreadableMemoryError."""

    def mappings(self) -> Sequence[Mapping]:
        """Sorted, without overlaps."""

    def object_files(self) -> Sequence[ObjectFile]:
        """The program first, if it is known."""

    def thread_ids(self) -> Sequence[int]:
        """The crashed or stopped thread first."""

    def thread(self, tid: int) -> Thread | None:
        """A thread with its innermost registers.

        Inside a debugger's unwinder, only the thread being unwound.
        """

    def problems(self) -> Sequence[str]:
        """What is wrong with the source as a whole, such as a truncated core: one line each."""


@runtime_checkable
class SignalSource(Protocol):
    """A source that knows more of a signal than its number."""

    def signal_info(self, tid: int) -> SignalInfo | None:
        """The signal that a core records for the thread, or with which a debugger has stopped it."""


class AbsentMemoryError(UnreadableMemoryError):
    """A source may raise this to say exactly what it lacks, so that a mapped file can fill just that gap."""

    def __init__(
        self,
        address: int,
        end: int,
        cut_off: bool = False,
        *,
        blank: bool = False,
        left_out: bool = False,
        in_minidump: bool = False,
    ) -> None:
        super().__init__(address)
        self.end = end
        self.cut_off = cut_off
        """The bytes were dumped and then lost, so they may well differ from the file's."""
        self.left_out = left_out
        """The dumper took only some memory, so these bytes may have been written too."""
        self.in_minidump = in_minidump
        self.blank = blank
        """Private memory that was listed but not dumped: never written, or marked MADV_DONTDUMP."""
