"""Reads a remote target's memory in few round trips, and not at all where a local file has the bytes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mixbt.formats.elf.file import PF_W
from mixbt.model.arch import PAGE
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.model.log import dropping
from mixbt.process.modules import Module
from mixbt.process.source import Source

_LONGEST_READ = 2 * PAGE
"""gdbserver sends up to 9,215 bytes in one packet."""


class SlowLink:
    def __init__(
        self,
        source: Source,
        stop_cache: Callable[[], dict[Any, Any]],
        module_at: Callable[[int], Module | None],
    ) -> None:
        """`stop_cache` makes an empty cache that lasts one stop."""
        self._source = source
        self._blocks: dict[int, bytes] = stop_cache()
        self._refused: dict[tuple[int, int], UnreadableMemoryError] = stop_cache()
        self._module_at = module_at

    def read(self, address: int, size: int) -> bytes:
        if constant := self._constant(address, size):
            return constant
        step = self._source.block_size
        if size != step or address % step:
            return self._ask(address, size)
        if address not in self._blocks:
            # Reading ahead may run into unmapped memory.
            with dropping(TargetError):
                start, end = self._worth_reading(address)
                data = self._ask(start, end - start)
                self._blocks.update((start + at, data[at : at + step]) for at in range(0, len(data), step))
        return self._blocks.get(address) or self._ask(address, size)

    def _ask(self, address: int, size: int) -> bytes:
        """Reads over the link, unless it has refused the same read: checks follow many null pointers."""
        if refusal := self._refused.get((address, size)):
            raise refusal.with_traceback(None)
        try:
            return self._source.read(address, size)
        except UnreadableMemoryError as error:
            self._refused[address, size] = error
            raise

    def _worth_reading(self, address: int) -> tuple[int, int]:
        """Stacks and tables are read upwards, so each read is twice as long as the run that leads to it."""
        step = self._source.block_size
        run = 0
        while run < _LONGEST_READ and address - run - step in self._blocks:
            run += step
        if run:
            return address, address + min(2 * run, _LONGEST_READ)
        # Records that belong together are allocated together: a page that is met again is read whole.
        page = range(address - address % PAGE, address - address % PAGE + PAGE, step)
        missing = [start for start in page if start not in self._blocks]
        return (missing[0], missing[-1] + step) if len(missing) < len(page) else (address, address + step)

    def _constant(self, address: int, size: int) -> bytes | None:
        module = self._module_at(address)
        if module is None or not module.build_id or module.file is None:
            return None
        for load in module.file.loads:
            inside = address - module.bias - load.address
            if not load.flags & PF_W and 0 <= inside <= load.file_size - size:
                return module.file.data[load.offset + inside : load.offset + inside + size]
        return None
