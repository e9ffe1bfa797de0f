"""Finds the runtime's globals in g_dacTable by their shapes, since servicing updates move its entries."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

from mixbt.model.arch import PAGE, WORD, WORD_MASK
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.process.memory import Memory
from mixbt.runtimes.clr.layout.offsets import Offsets, Proof

RANGE_MAP_SHIFTS = (49, 41, 33, 25, 17)
"""Each level of the map of code is indexed by one byte of an address."""
COLLECTIBLE = 1
"""A flag in the links of that map."""
THREADS = ".NET's threads and their Frames"
FRAME_END = WORD_MASK
UNSTARTED_OR_DEAD = 0x400 | 0x800
"""Of Thread::ThreadState."""

_MAX_DRIFT = 8
_LEVEL_SIZE = 256
_MAX_LEVELS_READ = 64
_SAMPLED_THREADS = 4
_SAMPLED_FRAMES = 64
_FULLY_INITIALIZED = 0x20000
_MAX_STACK = 1 << 47
_MAX_TID = 1 << 22
_DATA_GLOBALS = 100
# The flags and base size of System.String: it alone has components of two bytes and is no array.
_STRING_MASK, _STRING_HEAD = 0xFFFFFFFF_800CFFFF, 22 << 32 | 0x80000002


def nearest_global(memory: Memory, table: int, index: int, fits: Callable[[int], bool]) -> int | None:
    """The address of the global that fits, at this index of the table or as near to it as may be."""
    nearby = range(max(0, index - _MAX_DRIFT), index + _MAX_DRIFT + 1)
    for candidate in sorted(nearby, key=lambda other: abs(other - index)):
        with dropping(TargetError):
            if fits(address := memory.u64(table + WORD * candidate)):
                return address
    return None


def string_type(memory: Memory, table: int) -> int | None:
    """The MethodTable of System.String, once the runtime has loaded it."""
    for address in memory.words(table, _DATA_GLOBALS):
        with dropping(TargetError):
            if (found := memory.u64(address)) and memory.u64(found) & _STRING_MASK == _STRING_HEAD:
                return found
    return None


def is_range_map(memory: Memory, offsets: dict[str, int], root: int) -> bool:
    """Whether some fragment lies where its range belongs, and has the range of its section."""
    for block, fragment in _fragments(memory, root):
        with dropping(TargetError):
            begin, end, section = (
                memory.u64(fragment + offsets[f"RangeSectionFragment.{field}"])
                for field in ("RangeBegin", "RangeEndOpen", "RangeSection")
            )
            own_range = memory.words(section + offsets["RangeSection.RangeBegin"], 2)
            if reaches_block(begin, end, block) and own_range == (begin, end):
                return True
    return False


def reaches_block(begin: int, end: int, address: int) -> bool:
    """Whether a range belongs in the list of fragments in which the map looks up `address`."""
    shift = RANGE_MAP_SHIFTS[-1]
    return begin < end and begin >> shift <= address >> shift <= end >> shift


def _fragments(memory: Memory, root: int) -> Iterator[tuple[int, int]]:
    """Some addresses that the map holds, each with the head of its list. A small dump has only a few."""
    pending = [(0, 0, root)]
    levels_read = 0
    while pending and levels_read < _MAX_LEVELS_READ:
        depth, address, node = pending.pop()
        if depth == len(RANGE_MAP_SHIFTS):
            yield address, node
        elif memory.readable(node, WORD * _LEVEL_SIZE):
            levels_read += 1
            pending += [
                (depth + 1, address | index << RANGE_MAP_SHIFTS[depth], link & ~COLLECTIBLE)
                for index, link in enumerate(memory.words(node, _LEVEL_SIZE))
                if link > COLLECTIBLE
            ]


def listed_threads(memory: Memory, offsets: dict[str, int], store_pointer: int) -> Iterator[int]:
    """Every Thread of a ThreadStore. The list may be damaged, so the caller must bound it."""
    store = memory.u64(store_pointer)
    link = store and memory.u64(store + offsets["ThreadStore.FirstThreadLink"])
    while link:
        yield link - offsets["Thread.LinkNext"]
        link = memory.u64(link)


def stack_of(memory: Memory, offsets: dict[str, int], thread: int) -> range:
    """The bounds of a thread's stack. No descriptor has them, but the limit follows the base."""
    base, limit = memory.words(thread + offsets["Thread.CachedStackBase"], 2)
    return range(limit, base)


def is_thread_store(memory: Memory, offsets: dict[str, int], store_pointer: int) -> bool:
    """Whether its first threads have stacks, unless they are not running, and one has its Frames there."""
    holds_frames = False
    for thread in islice(listed_threads(memory, offsets, store_pointer), _SAMPLED_THREADS):
        stack = stack_of(memory, offsets, thread)
        frame = memory.u64(thread + offsets["Thread.Frame"])
        if stack.start or stack.stop:
            if not (0 < stack.start < stack.stop < stack.start + _MAX_STACK and stack.stop % PAGE == 0):
                return False
            holds_frames = holds_frames or frame in stack or frame == FRAME_END
    return holds_frames


def thread_proofs(memory: Memory, offsets: Offsets, store_pointer: int) -> Iterator[Proof]:
    def sample() -> list[int]:
        return list(islice(listed_threads(memory, offsets, store_pointer), _SAMPLED_THREADS))

    def read(thread: int, field: str) -> int:
        return memory.u64(thread + offsets[f"Thread.{field}"])

    def has_ids() -> bool:
        states = {thread: memory.u32(thread + offsets["Thread.State"]) for thread in sample()}
        running = [thread for thread, state in states.items() if not state & UNSTARTED_OR_DEAD]
        ids = [read(thread, "OSId") for thread in running if states[thread] & _FULLY_INITIALIZED]
        modes = {memory.u32(thread + offsets["Thread.PreemptiveGCDisabled"]) for thread in running}
        return modes <= {0, 1} and bool(ids) and len(set(ids)) == len(ids) and max(ids) <= _MAX_TID

    def ends(frame: int) -> bool:
        with dropping(TargetError):
            for _ in range(_SAMPLED_FRAMES):
                frame = memory.u64(frame + offsets["Frame.Next"])
                if frame == FRAME_END:
                    return True
        return False

    def has_links() -> bool:
        heads = (read(thread, "Frame") for thread in listed_threads(memory, offsets, store_pointer))
        return any(ends(head) for head in islice(heads, _SAMPLED_FRAMES) if head != FRAME_END)

    def has_handles() -> bool:
        """Whether the weak handle of a thread's object is followed by a strong one."""
        return any(
            all(map(memory.readable, memory.words(thread + offsets["Thread.GCHandle"], 2)))
            for thread in sample()
        )

    yield Proof(
        THREADS,
        ("ThreadStore.FirstThreadLink", "Thread.LinkNext", "Thread.CachedStackBase", "Thread.Frame"),
        lambda: is_thread_store(memory, offsets, store_pointer),
    )
    yield Proof(THREADS, ("Thread.State", "Thread.PreemptiveGCDisabled", "Thread.OSId"), has_ids)
    yield Proof(".NET's Frames", ("Frame.Next",), has_links)
    yield Proof("the names of .NET threads", ("Thread.GCHandle",), has_handles)
