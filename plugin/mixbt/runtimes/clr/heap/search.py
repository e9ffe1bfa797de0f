"""Searches the collector's regions for the objects of a few types, without walking the others."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.tasks import SearchProgress
from mixbt.process.memory import Memory
from mixbt.runtimes.clr.heap.collector import Collector
from mixbt.runtimes.clr.heap.word_finder import WordFinder
from mixbt.runtimes.common.lists import follow

# Words of GcDacVars, and indexes in its tables of offsets (gc/gcinterface.dacvars.def, gc/dac_*_fields.h).
_GENERATION_SIZE, _GENERATIONS, _EPHEMERAL, _ALLOCATED = 1, 6, 10, 15
_HEAP_COUNT, _HEAPS, _HEAP_OFFSETS, _GENERATION_OFFSETS = 22, 23, 30, 31
_ALLOCATED_IN_HEAP, _EPHEMERAL_IN_HEAP, _GENERATIONS_IN_HEAP, _FIRST_REGION = 0, 1, 18, 1
_OLDEST = 2
"""The generations after these hold only large objects and pinned arrays, and are not searched."""
# Words of a region's record (gc/gcinterface.dac.h), which the collector does not describe.
_END, _COMMITTED, _RESERVED, _START, _NEXT = 0, 1, 2, 4, 6
_MISFIT = "the collector's regions do not fit their known layout"
_MARKED = 1
"""A collection sets this bit in the first word of each object that it has found alive (gc/gc.cpp)."""
_MAX_HEAPS = 1024
_CHUNK = 256 << 10


class Region(NamedTuple):
    generation: int
    start: int
    end: int


class HeapSearch:
    def __init__(self, memory: Memory, collector: Collector) -> None:
        self._memory, self._collector = memory, collector
        self._found_earlier: dict[Region, list[int]] = {}
        self._accounts_earlier: list[bytes] = []

    def prepare(self, types: Collection[int], progress: SearchProgress | None) -> None:
        """Searches the oldest generation of a process that is running, so that `find` need not."""
        self._collector.check_at_rest()
        self._accounts_earlier = self._accounts()
        oldest = [each for each in self._regions() if each.generation == _OLDEST]
        self._found_earlier = self._search(oldest, types, progress)

    def find(
        self, types: Collection[int], witnesses: Iterable[int], progress: SearchProgress | None
    ) -> list[int]:
        """The addresses that hold one of these MethodTables. Each must still be shown to be an object.

        `witnesses` are small objects that were reached in another way. They prove the list of regions.
        """
        earlier, self._found_earlier = self._found_earlier, {}
        self._collector.check_at_rest()
        regions = list(self._regions())
        _check(regions, witnesses)
        if earlier and self._has_changed((at for each in regions for at in earlier.get(each, ())), types):
            earlier = {}
        found = earlier | self._search([each for each in regions if each not in earlier], types, progress)
        return [at for region in regions for at in found[region]]

    def _search(
        self, regions: list[Region], types: Collection[int], progress: SearchProgress | None
    ) -> dict[Region, list[int]]:
        finder = WordFinder([*types, *(each | _MARKED for each in types)])
        found: dict[Region, list[int]] = {region: [] for region in regions}
        total = sum(region.end - region.start for region in regions)
        with progress(total) if progress else nullcontext(lambda _: None) as advance:
            for region in regions:
                for start in range(region.start, region.end, _CHUNK):
                    data = self._memory.read(start, min(_CHUNK, region.end - start))
                    found[region] += [start + offset for offset in finder.offsets(data)]
                    advance(len(data))
        return found

    def _has_changed(self, hits: Iterable[int], types: Collection[int]) -> bool:
        """Whether a collection has added to the oldest generation since `prepare`, or has moved a hit."""
        if self._accounts() != self._accounts_earlier:
            return True
        return any(self._memory.u64(at) & -WORD not in types for at in hits)

    def _accounts(self) -> list[bytes]:
        """Each heap's record of its oldest generation.

        It counts the free space, so it changes when a collection fills a gap there with a younger object.
        """
        size = self._table()[_GENERATION_SIZE]
        return [self._memory.read(generations + _OLDEST * size, size) for generations, _, _ in self._heaps()]

    def _table(self) -> Sequence[int]:
        return self._memory.words(self._collector.table(), _GENERATION_OFFSETS + 1)

    def _heaps(self) -> list[tuple[int, int, int]]:
        """Where each heap keeps its generations, its newest region, and the end of what that holds."""
        memory, table = self._memory, self._table()
        if table[_GENERATIONS]:
            return [(table[_GENERATIONS], table[_EPHEMERAL], table[_ALLOCATED])]
        fields = (_GENERATIONS_IN_HEAP, _EPHEMERAL_IN_HEAP, _ALLOCATED_IN_HEAP)
        first, second, third = (memory.i32(table[_HEAP_OFFSETS] + 4 * field) for field in fields)
        count = min(memory.u32(table[_HEAP_COUNT]), _MAX_HEAPS)
        return [
            (at + first, at + second, at + third) for at in memory.words(memory.u64(table[_HEAPS]), count)
        ]

    def _regions(self) -> Iterator[Region]:
        memory, table = self._memory, self._table()
        to_first_region = memory.i32(table[_GENERATION_OFFSETS] + 4 * _FIRST_REGION)
        seen: set[int] = set()
        for generations, ephemeral, allocated in self._heaps():
            for generation in range(_OLDEST + 1):
                head = memory.u64(generations + generation * table[_GENERATION_SIZE] + to_first_region)
                for region in follow(
                    head, lambda at: memory.u64(at + _NEXT * WORD), "the collector's regions"
                ):
                    parts = (_START, _END, _COMMITTED, _RESERVED)
                    start, end, committed, reserved = (memory.u64(region + WORD * each) for each in parts)
                    end = memory.u64(allocated) if region == memory.u64(ephemeral) else end
                    if not 0 < start <= end <= committed <= reserved or (start | end) % WORD:
                        raise TargetError(_MISFIT)
                    if region not in seen:
                        seen.add(region)
                        yield Region(generation, start, end)


def _check(regions: list[Region], witnesses: Iterable[int]) -> None:
    """Raises TargetError unless the regions lie apart from each other, and hold every witness."""
    spans = sorted((each.start, each.end) for each in regions)
    if any(end > start for (_, end), (start, _) in zip(spans, spans[1:])):
        raise TargetError(f"{_MISFIT}: two of them overlap")
    starts = [start for start, _ in spans]
    for address in witnesses:
        index = bisect_right(starts, address) - 1
        if index < 0 or address >= spans[index][1]:
            raise TargetError(f"{_MISFIT}: the object at {address:#x} is in none of them")
