"""`mixbt init`: the line that loads this copy, for ~/.gdbinit or ~/.lldbinit."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from mixbt.commands.context import Context


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("debugger", choices=("gdb", "lldb"))


def run(_context: Context, options: Namespace) -> Iterable[str]:
    folder = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "adapters", "loaders")
    if options.debugger == "gdb":
        # GDB takes the rest of the line as the name: quotes would become part of it.
        return [f"source {os.path.join(folder, 'mixbt_gdb.py')}"]
    path = os.path.join(folder, "mixbt_lldb.py").replace("\\", "\\\\").replace('"', '\\"')
    return [f'command script import "{path}"']
