"""Pages of a live process that were all copied during one stop, to be read after it has run on."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Optional

from mixbt.model.arch import PAGE
from mixbt.model.errors import UnreadableMemoryError

Page = Optional[bytes]
"""None for a page that cannot be read."""

_RSEQ_SIZE = 32
"""Of `struct rseq` in Linux's include/uapi/linux/rseq.h."""


class MemoryCopy:
    """A page that was not copied is read from the process. Once that runs again, such a read is late."""

    def __init__(self, memory_file: int, pages: Iterable[int], is_mapped: Callable[[int], bool]) -> None:
        """Makes room for the pages at these addresses, so that the stop need only fill it."""
        self.maps = b""
        """The text of /proc/PID/maps during the stop."""
        self.used: dict[int, Page] = {}
        """The pages that have been read, by address."""
        self.reads: list[int] = []
        """The address and the size of each read, in turn. A `Memory` adds those that its cache answers."""
        self.process_has_run = False
        self.late_reads = 0
        self._file = memory_file
        self._is_mapped = is_mapped
        self._offsets = {address: index * PAGE for index, address in enumerate(sorted(pages))}
        # Fresh memory is slow to write at first, so it is written once before the stop.
        self._buffer = bytearray(b"\xff") * (len(self._offsets) * PAGE)
        self._runs = _runs_of(self._offsets)
        self._others: dict[int, Page] = {}

    def take(self, maps: bytes, more: Iterable[range]) -> None:
        """Copies the pages, and `more` ranges of them. The process must be stopped."""
        self.maps = maps
        room = memoryview(self._buffer)
        for run in self._runs:
            offset = self._offsets[run.start]
            try:
                size = os.preadv(self._file, [room[offset : offset + len(run)]], run.start)
            except (OSError, OverflowError):
                size = 0
            for address in range(run.start + size, run.stop, PAGE):
                del self._offsets[address]
                self._others[address] = self._from_process(address)
        for run in more:
            for address in range(run.start, run.stop, PAGE):
                if address not in self._offsets:
                    self._others[address] = self._from_process(address)

    def read(self, address: int, size: int) -> bytes:
        self.reads += address, size
        first = address - address % PAGE
        pages = []
        for start in range(first, address + size, PAGE):
            if start not in self.used:
                self.used[start] = self._page(start)
            page = self.used[start]
            if page is None:
                raise UnreadableMemoryError(max(start, address))
            pages.append(page)
        return b"".join(pages)[address - first : address - first + size]

    def unchanged_reads(self, earlier: MemoryCopy, rseq_areas: Iterable[int]) -> int:
        """How much of an earlier copy's `reads`, from the first on, would give the same in this one.

        This copy must have been made for those pages. Only the bytes that were read count: an idle thread's
        record may share its page with a counter that never rests.
        """
        changed = self._changed_pages(earlier, rseq_areas)
        logged = iter(earlier.reads if changed else ())
        for count, (address, size) in enumerate(zip(logged, logged)):
            page = address & -PAGE
            while page < address + size:
                if page in changed:
                    now, before = changed[page], earlier.used[page]
                    part = slice(max(0, address - page), address + size - page)
                    if now is None or before is None or now[part] != before[part]:
                        return 2 * count
                page += PAGE
        return len(earlier.reads)

    def _changed_pages(self, earlier: MemoryCopy, rseq_areas: Iterable[int]) -> dict[int, Page]:
        """This copy's version of each page that an earlier one used, and that is no longer the same.

        The kernel writes the number of a thread's CPU to its rseq area. Our own stops change that, and
        nothing here reads it, so it does not count.
        """
        area_in = {area - area % PAGE: area % PAGE for area in rseq_areas}
        changed = {}
        for address, before in earlier.used.items():
            if (
                before
                and address in self._offsets
                and self._buffer.startswith(before, self._offsets[address])
            ):
                continue
            now = self._page(address)
            if now and before and (at := area_in.get(address)) is not None:
                now = now[:at] + before[at : at + _RSEQ_SIZE] + now[at + _RSEQ_SIZE :]
            if now != before:
                changed[address] = now
        return changed

    def _page(self, address: int) -> Page:
        if (offset := self._offsets.get(address)) is not None:
            return bytes(memoryview(self._buffer)[offset : offset + PAGE])
        if address in self._others or not self._is_mapped(address):
            return self._others.get(address)
        self.late_reads += self.process_has_run
        return self._from_process(address)

    def _from_process(self, address: int) -> Page:
        try:
            return os.pread(self._file, PAGE, address) or None
        except (OSError, OverflowError):
            return None


def _runs_of(pages: Iterable[int]) -> list[range]:
    """The unbroken ranges that these sorted pages make."""
    runs: list[range] = []
    for address in pages:
        start = runs.pop().start if runs and runs[-1].stop == address else address
        runs.append(range(start, address + PAGE))
    return runs
