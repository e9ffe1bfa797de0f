"""Loads mixbt from this checkout. In GDB: source gdbinit.py"""


def _load_mixbt(script):  # type: (str) -> None
    import os
    import sys

    checkout = os.path.dirname(os.path.realpath(script))
    if os.path.join(checkout, "plugin") not in sys.path:
        sys.path.insert(0, os.path.join(checkout, "plugin"))
    from mixbt.adapters.gdb.entry import enter

    enter(checkout)


_load_mixbt(__file__)
del _load_mixbt
