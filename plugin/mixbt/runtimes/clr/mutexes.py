"""The owner of a System.Threading.Mutex with no name (pal/src/synchmgr/synchmanager.hpp).

No release describes these records, and they differ between releases. So each is known by a pointer back to
the one that led to it.
"""

from __future__ import annotations

from typing import NamedTuple

from mixbt.model.arch import WORD
from mixbt.process.memory import Memory

_WORDS_TO_NODE, _NODE_WORDS, _STATE_WORDS = 10, 8, 11
_STATE_IN_OWNED_NODE = 2 * WORD


class HeldMutex(NamedTuple):
    state: int
    """The address of the runtime's record of it."""
    owner_id: int
    """The id that its owner knows itself by."""


def awaited_mutex(memory: Memory, futex: int) -> HeldMutex | None:
    """The mutex of a thread that waits for one handle and sleeps on `futex`. None for any other handle."""
    state = _awaited_state(memory, futex & -WORD)
    words = memory.words(state, _STATE_WORDS) if state else ()
    # The owner's id is followed by the owner's record, and then by a node of its list of what it owns.
    for owner_id, owner, node in zip(words, words[1:], words[2:]):
        back = node + _STATE_IN_OWNED_NODE
        if owner and memory.readable(back, WORD) and memory.u64(back) == state:
            return HeldMutex(state, owner_id & 0xFFFFFFFF)
    return None


def _awaited_state(memory: Memory, futex: int) -> int:
    """The record of the awaited handle, or 0.

    The thread's record of its wait follows the futex, and ends with its node in the handle's queue. That node
    ends with the handle's record and the record of the wait.
    """
    for index, node in enumerate(memory.words(futex, _WORDS_TO_NODE)):
        if node % WORD or not memory.readable(node, _NODE_WORDS * WORD):
            continue
        _, previous, *rest = memory.words(node, _NODE_WORDS)
        for state, wait in zip(rest, rest[1:]):
            # The first word of the handle's record, as that of a node, leads to the next in the queue.
            if futex < wait < futex + index * WORD and memory.readable(previous or state, WORD):
                return state if memory.u64(previous or state) == node else 0
    return 0
