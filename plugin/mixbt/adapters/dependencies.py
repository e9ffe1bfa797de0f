"""Makes the dependencies importable inside a debugger, whose Python is not the user's."""

import os
import sys
from importlib.machinery import PathFinder

_PACKAGES = {"elftools": "'pyelftools<0.33'", "construct": "construct"}


def find_dependencies(checkout: str) -> bool:
    """Looks in the checkout's `.deps` too. Imports nothing; if any is missing, prints the remedy."""
    folder = os.path.join(checkout, ".deps")
    if os.path.isdir(folder) and folder not in sys.path:
        sys.path.insert(0, folder)
    if all(module in sys.modules or PathFinder.find_spec(module) for module in _PACKAGES):
        return True
    import shlex

    command = f"python3 -m pip install --target {shlex.quote(folder)} {' '.join(_PACKAGES.values())}"
    print(
        f"mixbt: not loaded, as its dependencies are missing. Install them with: {command}", file=sys.stderr
    )
    return False
