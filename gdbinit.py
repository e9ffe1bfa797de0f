"""Loads mixbt from this checkout. In GDB: source gdbinit.py"""


def _load_mixbt(script: str) -> None:
    import os
    import sys

    checkout = os.path.dirname(os.path.realpath(script))
    if os.path.join(checkout, "plugin") not in sys.path:
        sys.path.insert(0, os.path.join(checkout, "plugin"))
    from mixbt.adapters.dependencies import find_dependencies

    if find_dependencies(checkout):
        from mixbt.adapters.gdb.startup import load

        load()


_load_mixbt(__file__)
del _load_mixbt
