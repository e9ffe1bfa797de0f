"""Finds the cycles of a directed graph."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from typing import TypeVar

_Node = TypeVar("_Node", bound=Hashable)


def cycles(edges: Mapping[_Node, Sequence[_Node]]) -> list[list[_Node]]:
    """Each largest set of nodes that all lead to each other. A simple cycle is in the order of its edges."""
    reverse = reversed_edges(edges)
    seen: set[_Node] = set()
    finished = [node for start in edges for node in post_order(start, edges, seen)]
    seen = set()
    # Kosaraju's algorithm. In the reversed graph, post-order follows the original edges.
    groups = [list(post_order(start, reverse, seen)) for start in reversed(finished)]
    rank = {node: index for index, node in enumerate(edges)}
    found = []
    for group in groups:
        if len(group) > 1 or (group and group[0] in edges.get(group[0], ())):
            first = group.index(min(group, key=rank.__getitem__))
            found.append(group[first:] + group[:first])
    return sorted(found, key=lambda group: rank[group[0]])


def stuck(edges: Mapping[_Node, Sequence[_Node]], needs_one: Container[_Node]) -> set[_Node]:
    """The nodes that can never go on. Each needs all that it leads to, unless it is in `needs_one`."""
    reverse = reversed_edges(edges)
    missing = {node: 1 if node in needs_one else len(targets) for node, targets in edges.items() if targets}
    free = [node for node in reverse if node not in missing]
    while free:
        for waiter in reverse.get(free.pop(), ()):
            missing[waiter] -= 1
            if not missing[waiter]:
                free.append(waiter)
    return {node for node, count in missing.items() if count > 0}


def reversed_edges(edges: Mapping[_Node, Sequence[_Node]]) -> dict[_Node, list[_Node]]:
    reverse: dict[_Node, list[_Node]] = {}
    for node, targets in edges.items():
        for target in targets:
            reverse.setdefault(target, []).append(node)
    return reverse


def post_order(start: _Node, edges: Mapping[_Node, Sequence[_Node]], seen: set[_Node]) -> Iterator[_Node]:
    """The nodes that `start` leads to and that are not yet in `seen`, each after those that it leads to."""
    if start in seen:
        return
    seen.add(start)
    path = [(start, iter(edges.get(start, ())))]
    while path:
        for target in path[-1][1]:
            if target not in seen:
                seen.add(target)
                path.append((target, iter(edges.get(target, ()))))
                break
        else:
            yield path.pop()[0]
