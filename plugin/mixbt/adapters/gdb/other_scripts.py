"""Shows a runtime's own GDB commands the machine's frames alone.

Such a command looks for its interpreter's C function. It would find that twice, since the first managed frame
that the function runs has the same pc, which `finish` needs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import gdb

from mixbt.adapters.gdb.frame_symbols import FrameSymbols
from mixbt.adapters.gdb.hooks import Cleanup, Hooks
from mixbt.adapters.gdb.inferiors import Inferiors
from mixbt.adapters.gdb.quiet_commands import ask, select_frame
from mixbt.runtimes import RuntimeSigns

_Identity = tuple[int, int, "str | None"]


class OtherScripts:
    def __init__(
        self, inferiors: Inferiors, symbols: FrameSymbols, hooks: Hooks, runtimes: Sequence[RuntimeSigns]
    ) -> None:
        self._inferiors, self._symbols, self._hooks, self._runtimes = inferiors, symbols, hooks, runtimes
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
                self._hooks.around(name, self._with_machine_frames)
        if found - self._hooked:
            self._hooked |= found
            self._hooks.install()

    def _with_machine_frames(self) -> Cleanup:
        self._symbols.withdraw()
        selected = gdb.selected_frame()
        level = selected.level()
        native = next((frame for frame in _outwards(selected) if not self._is_managed(frame)), selected)
        identity = _identity(native)
        self._switch(machine_only=True)
        next(
            (each for each in _outwards(gdb.newest_frame()) if _identity(each) == identity),
            gdb.newest_frame(),
        ).select()
        start = gdb.selected_frame().level()

        def restore(_succeeded: bool) -> None:
            try:
                left_at = gdb.selected_frame()
                moved_to = None if left_at.level() == start else _identity(left_at)
            finally:
                self._switch(machine_only=False)
            frames = _outwards(gdb.newest_frame()) if moved_to else ()
            same = (each for each in frames if _identity(each) == moved_to and not self._is_managed(each))
            select_frame(next((each.level() for each in same), level))
            self._symbols.provide()

        return restore

    def _switch(self, *, machine_only: bool) -> None:
        self._inferiors.machine_frames_only = machine_only
        self._inferiors.forget_frames()

    def _is_managed(self, frame: gdb.Frame) -> bool:
        claim = self._inferiors.claim_of(frame)
        return claim is not None and claim.managed is not None


def _outwards(frame: gdb.Frame | None) -> Iterator[gdb.Frame]:
    while frame is not None:
        yield frame
        frame = frame.older()


def _identity(frame: gdb.Frame) -> _Identity:
    return int(frame.read_register("sp")), frame.pc(), frame.name()
