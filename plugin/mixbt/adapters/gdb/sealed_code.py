"""Lets `finish` return into generated code that is mapped shared and read-only.

GDB uses a hardware breakpoint in memory that it knows to be read-only.
"""

from __future__ import annotations

import gdb

from mixbt.adapters.common.breakpoints import needs_hardware
from mixbt.adapters.gdb.quiet_commands import ask
from mixbt.process.target import Target

_ONLY_LISTED = "mem inaccessible-by-default"


class SealedCode:
    def __init__(self) -> None:
        self._only_listed: str | None = None
        """The user's setting, while a memory region of ours is defined."""
        gdb.events.stop.connect(lambda _: self.withdraw())
        gdb.events.exited.connect(lambda _: self.withdraw())

    def allow_breakpoint(self, target: Target, address: int) -> None:
        """Holds until the next stop. Memory regions of the user or the target are left alone."""
        self.withdraw()
        if not needs_hardware(target, address) or "Low Addr" in ask("info mem"):
            return
        self._only_listed = "on" if gdb.parameter(_ONLY_LISTED) else "off"
        ask(f"set {_ONLY_LISTED} off\nmem {address:#x} {address + 1:#x} ro")

    def withdraw(self) -> None:
        if self._only_listed is not None:
            setting, self._only_listed = self._only_listed, None
            ask(f"mem auto\nset {_ONLY_LISTED} {setting}")
