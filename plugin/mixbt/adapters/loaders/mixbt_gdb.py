"""Loads an installed mixbt into GDB."""


def _load_mixbt(script):  # type: (str) -> None
    import os
    import sys

    # Last on the path: the folder belongs to another Python, and holds more than mixbt.
    packages = os.path.normpath(os.path.join(os.path.realpath(script), "../../../.."))
    if packages not in sys.path:
        sys.path.append(packages)
    from mixbt.adapters.gdb.entry import enter

    enter(os.path.dirname(packages))


_load_mixbt(__file__)
del _load_mixbt
