"""A process on this machine, read from /proc. Each read through LLDB is a round trip to its debug server."""

from __future__ import annotations

import os
from collections.abc import Sequence
from mmap import PAGESIZE
from struct import Struct

from mixbt.model.errors import UnreadableMemoryError
from mixbt.process.maps import find_mapping
from mixbt.process.source import Mapping
from mixbt.process.sources.live.source import ProcessSource

_READS_BEFORE_MAPPINGS = 20
"""At a stop with fewer, a look at the mappings costs more than it saves."""
# Linux's Documentation/admin-guide/mm/pagemap.rst
_ENTRY = Struct("=Q")
_OF_A_FILE, _PRESENT_OR_SWAPPED = 1 << 61, 3 << 62


class LocalProcess:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._source = ProcessSource(pid)
        self.roots = self._source.roots
        self._mappings: Sequence[Mapping] = ()
        self._reads = 0

    def resumed(self) -> None:
        self._mappings, self._reads = (), 0

    def mappings(self) -> Sequence[Mapping]:
        self._mappings = self._source.mappings()
        return self._mappings

    def read(self, address: int, size: int) -> bytes | None:
        """Memory, or None where LLDB has to read it. Only LLDB can leave out its breakpoints."""
        self._reads += 1
        if self._reads == _READS_BEFORE_MAPPINGS and not self._mappings:
            self.mappings()
        mapping = find_mapping(self._mappings, address)
        if mapping is None or address + size > mapping.end:
            return None
        try:
            is_data = mapping.permissions in ("r", "rw")
            if is_data or (mapping.permissions == "rx" and self._is_as_in_its_file(address, size)):
                return self._source.read(address, size)
        except (OSError, UnreadableMemoryError):
            return None
        return None

    def _is_as_in_its_file(self, address: int, size: int) -> bool:
        """Writing a breakpoint into read-only code gives the process a page of its own."""
        first, last = address // PAGESIZE, (address + size - 1) // PAGESIZE
        with open(f"/proc/{self.pid}/pagemap", "rb", buffering=0) as pagemap:
            entries = os.pread(pagemap.fileno(), (last + 1 - first) * _ENTRY.size, first * _ENTRY.size)
        flags = [each for (each,) in _ENTRY.iter_unpack(entries)]
        return bool(flags) and all(each & _OF_A_FILE or not each & _PRESENT_OR_SWAPPED for each in flags)
