"""Tells the kind of a Frame by its first word: a vtable up to .NET 9, and a small number from 10 on."""

from __future__ import annotations

from itertools import islice, takewhile

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.process.target import Target
from mixbt.runtimes.clr.layout.discovery import Layout
from mixbt.runtimes.clr.layout.roots import FRAME_END
from mixbt.runtimes.clr.stack.frame_chain import FrameChain
from mixbt.runtimes.clr.stack.threads import Threads

_ROOT_FRAME = "DebuggerU2MCatchHandlerFrame"
_FIRST_VTABLE, _MAX_VTABLES = 100, 100
"""Bounds on where the vtables lie in g_dacTable, which ends with them."""
_SAMPLED_THREADS, _SAMPLED_FRAMES = 16, 16


class FrameKinds:
    """Which kind of Frame each first word stands for.

    The order of the kinds is known, but not where they start. The threads' own Frames tell.
    """

    def __init__(self, target: Target, layout: Layout, threads: Threads, chain: FrameChain) -> None:
        self._memory = target.memory
        self._layout = layout
        self._threads = threads
        self._chain = chain
        self._proven = layout.frame_kinds
        self._for_this_stop: dict[None, dict[int, str]] = target.stop_cache()

    def by_first_word(self) -> dict[int, str]:
        """Raises TargetError if the Frames do not settle it."""
        if self._proven:
            return self._proven
        if not self._for_this_stop:
            self._for_this_stop[None] = {}
            self._for_this_stop[None] = self._choose()
        if not self._for_this_stop[None]:
            raise self._layout.offsets.mismatch(".NET's Frames")
        return self._for_this_stop[None]

    def _choose(self) -> dict[int, str]:
        names = self._layout.release.frame_kinds
        first_words, usual_start = self._first_words()
        witnesses = self._witnesses()
        candidates = [
            dict(zip(first_words[start:], names)) for start in range(len(first_words) - len(names) + 1)
        ]
        scores = [
            sum(self._fits(kinds[word], *witness) for word, witness in witnesses.items() if word in kinds)
            for kinds in candidates
        ]
        best = [start for start, score in enumerate(scores) if score == max(scores)]
        if len(best) == 1 and max(scores):
            self._proven = candidates[best[0]]
            return self._proven
        # Early in start-up there are too few Frames to single one out, but enough to rule some out.
        return candidates[usual_start] if usual_start in best else {}

    def _first_words(self) -> tuple[list[int], int]:
        """The words among which the kinds have their run, and where the run starts in the known builds."""
        layout = self._layout
        count = len(layout.release.frame_kinds)
        if layout.release.vtables_after_frames is None:
            return list(range(count + 2)), 1
        words = self._memory.words(layout.dac_table + WORD * _FIRST_VTABLE, _MAX_VTABLES)
        vtables = list(takewhile(layout.module.covers, words))
        return vtables, len(vtables) - layout.release.vtables_after_frames - count

    def _witnesses(self) -> dict[int, tuple[int, int]]:
        """A thread and its Frame for each first word that is in use."""
        witnesses: dict[int, tuple[int, int]] = {}
        for thread, _ in islice(self._threads.all(), _SAMPLED_THREADS):
            with dropping(TargetError):
                for address in islice(self._chain.addresses(thread), _SAMPLED_FRAMES):
                    witnesses.setdefault(self._memory.u64(address), (thread, address))
        return witnesses

    def _fits(self, kind: str, thread: int, address: int) -> bool:
        if kind == _ROOT_FRAME:
            return self._memory.u64(address + self._layout.offsets["Frame.Next"]) == FRAME_END
        return self._chain.leads_to_managed_code(address, kind, self._threads.stack(thread))
