"""Shows a runtime's own GDB commands the machine's frames alone.

Such a command looks for its interpreter's C function. It would find that twice, since the first managed frame
that the function runs has the same pc, which `finish` needs.
"""

from __future__ import annotations

from collections.abc import Sequence

from mixbt.adapters.gdb.hooks import Hooks
from mixbt.adapters.gdb.machine_view import MachineView
from mixbt.adapters.gdb.quiet_commands import ask
from mixbt.runtimes import RuntimeSigns


class OtherScripts:
    def __init__(self, view: MachineView, hooks: Hooks, runtimes: Sequence[RuntimeSigns]) -> None:
        self._view, self._hooks, self._runtimes = view, hooks, runtimes
        self._hooked: set[str] = set()

    def look_for_commands(self) -> None:
        """Hooks the commands that other scripts have added.

        Only a command that exists can be hooked. A script comes with its library, or by `source`.
        """
        prefixes = [signs.command_prefix for signs in self._runtimes if signs.command_prefix]
        if not prefixes:
            return
        found = {"source", *(name for prefix in prefixes for name in ask(f"complete {prefix}").split())}
        for name in found - self._hooked:
            if name == "source":
                self._hooks.after(name, self.look_for_commands)
            else:
                self._hooks.around(name, self._view.enter)
        if found - self._hooked:
            self._hooked |= found
            self._hooks.install()
