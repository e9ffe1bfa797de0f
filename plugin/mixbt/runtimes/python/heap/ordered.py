"""The contents of `deque`, `OrderedDict` and `SimpleQueue`.

Their structures are private to Modules/_collectionsmodule.c, Objects/odictobject.c and
Modules/_queuemodule.c.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from mixbt.model.arch import WORD
from mixbt.model.errors import UnavailableError
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.python.heap.dicts import MAX_ENTRIES, Pairs, dict_pairs
from mixbt.runtimes.python.layout.releases import OB_SIZE
from mixbt.runtimes.python.vm import Vm

_DEQUE_ENDS = 24
"""The first and the last block, and the indexes in them of the first and the last item."""
_BLOCK_LENGTH = 64
"""A block has so many items, between its links to the left and to the right."""
_FIRST_NODE, _NEXT_NODE = 48, 16
_QUEUE_STATE = 32
"""A queue's list and the index of its first item. From 3.13 on, that index, a ring, its size and a count."""


def queue_items(vm: Vm, address: int) -> tuple[int, Callable[[int], int]]:
    """The length of a `SimpleQueue`, and what gives the address of the item at an index."""
    memory = vm.memory
    if vm.minor < 13:
        items, first = memory.words(address + _QUEUE_STATE, 2)
        ring, size = vm.field(items, "list", "items"), memory.u64(items + OB_SIZE)
        count = size - first
    else:
        first, ring, size, count = memory.words(address + _QUEUE_STATE, 4)
    if not 0 <= count <= size <= MAX_ENTRIES:
        raise UnavailableError("being changed")
    return count, lambda index: memory.u64(ring + (first + index) % size * WORD)


def deque_items(vm: Vm, address: int) -> Iterator[int]:
    memory = vm.memory
    first, last, start, _ = memory.words(address + _DEQUE_ENDS, 4)
    last_index = memory.i64(address + _DEQUE_ENDS + 3 * WORD)
    for block in follow(first, lambda each: memory.u64(each + (_BLOCK_LENGTH + 1) * WORD), "a deque"):
        items = memory.words(block + WORD, _BLOCK_LENGTH)
        if block == last:
            yield from items[start : last_index + 1]
            return
        yield from items[start:]
        start = 0


def ordered_pairs(vm: Vm, address: int) -> Pairs:
    """Each node holds only a key. The dict is read as far as is needed to find its value."""
    memory, unread = vm.memory, dict_pairs(vm, address)
    values: dict[int, int] = {}
    first = memory.u64(address + _FIRST_NODE)
    for node in follow(first, lambda each: memory.u64(each + _NEXT_NODE), "an OrderedDict"):
        key = memory.u64(node)
        while key not in values:
            pair = next(unread, None)
            if pair is None:
                raise UnavailableError("being changed")
            values[pair[0]] = pair[1]
        yield key, values.pop(key)
