"""Fails if modules of mixbt, or folders that lie side by side, import each other in a circle.

Imports inside functions count, and so do those that only the type checker sees.
"""

import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

import grimp

# In each pair the first names its owner's type, and imports nothing of it at run time.
OWNERS = {
    ("mixbt.adapters.lldb.plugin", "mixbt.adapters.lldb.startup"),
    ("mixbt.adapters.lldb.watchers", "mixbt.adapters.lldb.startup"),
}
# The findings are written on the API, which offers them in turn.
FINDINGS = ("mixbt.api.processes", "mixbt.analysis.survey")


def imports(graph: grimp.ImportGraph) -> set[tuple[str, str]]:
    return {(one, other) for one in graph.modules for other in graph.find_modules_directly_imported_by(one)}


def folders(graph: grimp.ImportGraph, one: str, other: str) -> tuple[str, str] | None:
    """The two folders, side by side, in which these modules lie. None if there are no such two."""
    parts, other_parts = one.split("."), other.split(".")
    for depth in range(1, min(len(parts), len(other_parts)) + 1):
        pair = ".".join(parts[:depth]), ".".join(other_parts[:depth])
        if pair[0] != pair[1]:
            return pair if all(map(graph.find_children, pair)) else None
    return None


def check(edges: set[tuple[str, str]]) -> None:
    imported = defaultdict(set)
    for one, other in edges:
        imported[one].add(other)
    try:
        TopologicalSorter(imported).prepare()
    except CycleError as error:
        sys.exit(f"import cycle: {' -> '.join(reversed(error.args[1]))}")


def main() -> None:
    check(imports(grimp.build_graph("mixbt", exclude_type_checking_imports=True, cache_dir=None)))
    graph = grimp.build_graph("mixbt", cache_dir=None)
    edges = imports(graph) - OWNERS - {FINDINGS}
    check(edges)
    check({pair for one, other in edges if (pair := folders(graph, one, other))})


if __name__ == "__main__":
    main()
