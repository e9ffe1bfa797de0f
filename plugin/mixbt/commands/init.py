"""`mixbt init`: the line that loads this copy, for ~/.gdbinit or ~/.lldbinit."""

import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from importlib.util import find_spec

from mixbt.commands.context import Context
from mixbt.model.log import dropping

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_LIBRARIES = ("elftools", "construct")
_COMPILE = (
    "import compileall, os; "
    "_ = [compileall.compile_dir(each, quiet=2) for each in os.environ['MIXBT_FOLDERS'].splitlines()]"
)
_RUN_PYTHON = {
    "gdb": ["gdb", "-nx", "-batch", "-ex", f"python {_COMPILE}"],
    "lldb": ["lldb", "--no-lldbinit", "--batch", "-o", f"script {_COMPILE}"],
}
_COMPILE_SECONDS = 60


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("debugger", choices=tuple(_RUN_PYTHON))


def run(_context: Context, options: Namespace) -> Iterable[str]:
    _compile_for(options.debugger)
    folder = os.path.join(_PACKAGE, "adapters", "loaders")
    if options.debugger == "gdb":
        # GDB takes the rest of the line as the name: quotes would become part of it.
        return [f"source {os.path.join(folder, 'mixbt_gdb.py')}"]
    path = os.path.join(folder, "mixbt_lldb.py").replace("\\", "\\\\").replace('"', '\\"')
    return [f'command script import "{path}"']


def _compile_for(debugger: str) -> None:
    """Saves bytecode for this Python and for the debugger's, which may be another release.

    Later runs may be unable to save it, and would then compile the plugin at every start. Failing here
    costs only that time, so the debugger need not even be installed.
    """
    if not os.access(_PACKAGE, os.W_OK):
        return
    specs = filter(None, map(find_spec, _LIBRARIES))
    folders = [_PACKAGE, *(folder for spec in specs for folder in spec.submodule_search_locations or ())]
    for command in ([sys.executable, "-c", _COMPILE], _RUN_PYTHON[debugger]):
        with dropping(OSError, subprocess.TimeoutExpired):
            subprocess.run(
                command,
                env={**os.environ, "MIXBT_FOLDERS": "\n".join(folders)},
                # Python would import from the user's current folder.
                cwd=_PACKAGE,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_COMPILE_SECONDS,
                check=False,
            )
