"""Fails if modules of mixbt import each other in a circle, even from inside functions.

Imports that only the type checker sees do not count.
"""

import sys
from graphlib import CycleError, TopologicalSorter

import grimp


def main() -> None:
    graph = grimp.build_graph("mixbt", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        sys.exit(f"import cycle: {' -> '.join(reversed(error.args[1]))}")


if __name__ == "__main__":
    main()
