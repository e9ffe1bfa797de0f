"""Whether the garbage collector is moving objects at this stop."""

from __future__ import annotations

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError, UnavailableError, UnreadableMemoryError
from mixbt.model.log import dropping
from mixbt.model.values import BEING_MOVED
from mixbt.process.target import Target
from mixbt.runtimes.clr.layout.discovery import Layout
from mixbt.runtimes.common.caches import per_stop

# In g_dacTable (inc/dacvars.h) the thread store is followed by the finalizer's thread, the thread that has
# suspended the others, the kind of heap, and the collector's own table.
_SUSPENDING_THREAD, _COLLECTOR_TABLE = 2, 4
_LEADING_ENTRIES = 32
# The words of GcDacVars (gc/gcinterface.dacvars.def), to which releases only append.
_GENERATION_COUNT, _INVALID_COUNT = 2, 24
_INTERFACE_VERSION, _GENERATIONS = 2, 5


class Collector:
    def __init__(self, target: Target, layout: Layout) -> None:
        self._target, self._memory = target, target.memory
        self._layout = layout

    def check_at_rest(self) -> None:
        """Raises UnavailableError while objects and the references to them may disagree."""
        if self.is_known_to_move():
            raise UnavailableError(BEING_MOVED.reason)

    @per_stop
    def is_known_to_move(self) -> bool:
        with dropping(UnreadableMemoryError):
            return self._is_moving()
        # Only a dump that lacks the collector's data, and so its heap, gets here.
        return False

    def _is_moving(self) -> bool:
        """The collector counts the threads that are planning, relocating or compacting."""
        memory = self._memory
        try:
            return memory.i32(memory.u64(self.table() + WORD * _INVALID_COUNT)) != 0
        except UnreadableMemoryError:
            # A small dump may tell only that the threads are suspended.
            return memory.u64(self._global(_SUSPENDING_THREAD)) != 0

    def table(self) -> int:
        """The address of GcDacVars."""
        memory = self._memory
        table = memory.u64(self._global(_COLLECTOR_TABLE))
        if (memory.u8(table), memory.u64(table + WORD * _GENERATION_COUNT)) != (
            _INTERFACE_VERSION,
            _GENERATIONS,
        ):
            raise UnavailableError("unknown collector")
        return table

    def _global(self, distance: int) -> int:
        """The address of the global that is so many entries after the thread store."""
        entries = self._memory.words(self._layout.dac_table, _LEADING_ENTRIES + _COLLECTOR_TABLE)
        if self._layout.thread_store not in entries[:_LEADING_ENTRIES]:
            raise TargetError("the runtime's table of globals lacks its list of threads")
        return entries[entries.index(self._layout.thread_store) + distance]
