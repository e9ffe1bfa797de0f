"""Loads an installed mixbt into LLDB."""


def __lldb_init_module(debugger, names):  # type: (object, dict[str, object]) -> None
    import os
    import sys

    # Last on the path: the folder belongs to another Python, and holds more than mixbt.
    packages = os.path.normpath(os.path.join(os.path.realpath(__file__), "../../../.."))
    if packages not in sys.path:
        sys.path.append(packages)
    # LLDB turns off the cache of compiled modules, so every start would compile ours anew.
    lldbs_choice, sys.dont_write_bytecode = sys.dont_write_bytecode, bool(sys.flags.dont_write_bytecode)
    try:
        from mixbt.adapters.lldb.entry import enter

        enter(debugger, names, os.path.dirname(packages))
    finally:
        sys.dont_write_bytecode = lldbs_choice
