"""`mixbt.current()`: the API's way into the debugger that runs the script."""

import sys

from mixbt.api.processes import Process
from mixbt.commands.context import process_of
from mixbt.model.errors import TargetError


def current() -> Process:
    """The process or core that is selected in GDB or LLDB. It follows the selection, from stop to stop."""
    for debugger in ("gdb", "lldb"):
        startup = sys.modules.get(f"mixbt.adapters.{debugger}.startup")
        if startup is not None:
            return process_of(startup.loaded_plugin())
    raise TargetError(
        "mixbt.current() needs a debugger that has loaded mixbt; elsewhere, use open_core or attach"
    )
