"""Loads an installed mixbt into LLDB."""


def __lldb_init_module(debugger: object, names: dict[str, object]) -> None:
    import os
    import sys

    # Last on the path: the folder belongs to another Python, and holds more than mixbt.
    packages = os.path.normpath(os.path.join(os.path.realpath(__file__), "../../../.."))
    if packages not in sys.path:
        sys.path.append(packages)
    # LLDB turns off the cache of compiled modules, so every start would compile ours anew.
    lldbs_choice, sys.dont_write_bytecode = sys.dont_write_bytecode, bool(sys.flags.dont_write_bytecode)
    try:
        from mixbt.adapters.dependencies import find_dependencies

        if find_dependencies(os.path.dirname(packages)):
            from mixbt.adapters.lldb.startup import load

            load(debugger, names)
    finally:
        sys.dont_write_bytecode = lldbs_choice
