"""Loads mixbt from this checkout. In LLDB: command script import lldb_init.py"""


def __lldb_init_module(debugger, names):  # type: (object, dict[str, object]) -> None
    import os
    import sys

    checkout = os.path.dirname(os.path.realpath(__file__))
    if os.path.join(checkout, "plugin") not in sys.path:
        sys.path.insert(0, os.path.join(checkout, "plugin"))
    # LLDB turns off the cache of compiled modules, so every start would compile ours anew.
    lldbs_choice, sys.dont_write_bytecode = sys.dont_write_bytecode, bool(sys.flags.dont_write_bytecode)
    try:
        from mixbt.adapters.lldb.entry import enter

        enter(debugger, names, checkout)
    finally:
        sys.dont_write_bytecode = lldbs_choice
