"""The contents of `deque` and `OrderedDict`, which keep their order in linked lists.

Their structures are private to Modules/_collectionsmodule.c and Objects/odictobject.c, and are the same in
every release that is read.
"""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.model.arch import WORD
from mixbt.model.errors import UnavailableError
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.python.heap.dicts import Pairs, dict_pairs
from mixbt.runtimes.python.vm import Vm

_DEQUE_ENDS = 24
"""The first and the last block, and the indexes in them of the first and the last item."""
_BLOCK_LENGTH = 64
"""A block has so many items, between its links to the left and to the right."""
_FIRST_NODE, _NEXT_NODE = 48, 16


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
