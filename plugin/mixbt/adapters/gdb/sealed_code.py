"""Lets `finish` return into generated code that is mapped shared and read-only.

GDB uses a hardware breakpoint in memory that it knows to be read-only.
"""

import gdb

from mixbt.adapters.common.breakpoints import needs_hardware
from mixbt.adapters.gdb.output import capture
from mixbt.process.target import Target

_ONLY_LISTED = "mem inaccessible-by-default"


class SealedCode:
    def __init__(self) -> None:
        self._only_listed: bool | None = None
        """The user's setting, while a memory region of ours is defined."""
        gdb.events.stop.connect(lambda _: self._withdraw())
        gdb.events.exited.connect(lambda _: self._withdraw())

    def allow_breakpoint(self, target: Target, address: int) -> None:
        """Until the next stop. Memory regions that the user or the target has defined are left alone."""
        self._withdraw()
        if not needs_hardware(target, address) or "Low Addr" in capture("info mem"):
            return
        self._only_listed = bool(gdb.parameter(_ONLY_LISTED))
        gdb.set_parameter(_ONLY_LISTED, False)
        capture(f"mem {address:#x} {address + 1:#x} ro")

    def _withdraw(self) -> None:
        if self._only_listed is not None:
            capture("mem auto")
            gdb.set_parameter(_ONLY_LISTED, self._only_listed)
            self._only_listed = None
