"""The cycles of random graphs, against their definition."""

import random

import pytest

from mixbt.analysis.cycles import cycles, stuck


def reached(edges, start):
    found, pending = set(), list(edges.get(start, ()))
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += edges.get(node, ())
    return found


@pytest.mark.parametrize("most_edges", [1, 3])
def test_each_set_of_nodes_that_lead_to_each_other_is_found_once(most_edges):
    generator = random.Random(most_edges)
    for _ in range(300):
        edges = {node: generator.sample(range(12), generator.randint(0, most_edges)) for node in range(10)}
        groups = {
            frozenset(other for other in reached(edges, node) if node in reached(edges, other))
            for node in edges
        }

        assert sorted(map(sorted, cycles(edges))) == sorted(map(sorted, filter(None, groups)))


def test_a_node_is_stuck_unless_all_or_one_of_its_targets_can_go_on():
    generator = random.Random(0)
    for _ in range(300):
        edges = {node: generator.sample(range(12), generator.randint(0, 3)) for node in range(10)}
        needs_one = {node for node in edges if edges[node] and generator.random() < 0.4}
        free = {10, 11}
        for _ in edges:
            for node, targets in edges.items():
                if (any if node in needs_one else all)(target in free for target in targets):
                    free.add(node)

        assert stuck(edges, needs_one) == edges.keys() - free


def test_a_long_ring_is_in_the_order_of_its_edges():
    count = 20_000

    assert cycles({node: [(node + 1) % count] for node in range(count)}) == [list(range(count))]
