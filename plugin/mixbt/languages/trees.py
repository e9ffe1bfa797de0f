"""Finds a key in a sorted tree without going through the whole of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from mixbt.languages.parts import Pair, Parts
from mixbt.languages.views import plain
from mixbt.model.values import NULL, String, Value

_MAX_HEIGHT = 64


def towards(
    root: Value, left: str, right: str, pair_of: Callable[[Parts], Pair], key: str | int
) -> Iterator[Pair]:
    """The entries on the way to a key, if the tree has numbers or strings in their plain order."""
    for _ in range(_MAX_HEIGHT):
        if root == NULL:
            return
        node = Parts(root)
        pair = pair_of(node)
        yield pair
        other = plain(pair[0])
        if isinstance(key, int) and isinstance(other, int):
            root = node[left if key < other else right]
        elif isinstance(key, str) and isinstance(other, String):
            root = node[left if key < other.prefix(min(other.length, 2 * len(key) + 1)) else right]
        else:
            return
