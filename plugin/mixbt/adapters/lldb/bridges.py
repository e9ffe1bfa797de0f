"""Carries LLDB's unwinder over code that it does not know, so that native frames beyond have their variables.

A bridge is call frame information for one instruction. It leads from the first frame of a stretch straight to
the next native frame, with the registers that our walk found there. It holds for one stop.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import lldb

from mixbt.adapters.lldb.breakpoints import could_bind
from mixbt.adapters.lldb.settings import Settings
from mixbt.adapters.lldb.symbols import Values, function_for, make_module
from mixbt.formats.writers.call_frames import KnownCallers, debug_frame
from mixbt.formats.writers.symbol_file import Function
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.runtime import NO_PC
from mixbt.render.frames import location, title
from mixbt.render.text import printable
from mixbt.walk.links import Link
from mixbt.walk.session import Session

_STRETCH = "<managed frames>"


class Hop(NamedTuple):
    """A machine frame, and what it stands for."""

    frame: MachineFrame
    link: Link


class Bridges:
    """The bridges of one stop. It is made while no other is loaded."""

    def __init__(self, target: lldb.SBTarget, session: Session) -> None:
        self.named: dict[int, ManagedFrame] = {}
        """The frame after which the symbol at an interrupted instruction is named."""
        self._target = target
        self._lookup = session.lookup
        self._arch = session.target.arch
        self._size = self._arch.instruction_alignment
        self._callers: dict[int, dict[int, MachineFrame]] = {}
        self._native_names: dict[int, str] = {}
        self._starts: set[MachineFrame] = set()
        self._in_module: dict[int, bool] = {}
        self._module: lldb.SBModule | None = None

    def in_module(self, pc: int) -> bool:
        """Such code cannot be bridged: a section inside another would hide the rest of it from LLDB."""
        known = self._in_module.get(pc)
        if known is None:
            known = self._in_module[pc] = self._target.ResolveLoadAddress(pc).GetSection().IsValid()
        return known

    def has_symbol(self, pc: int) -> bool:
        return pc in self._callers or self.in_module(pc)

    def starts_at(self, frame: MachineFrame) -> bool:
        return self.loaded and frame in self._starts

    def add(self, hops: Sequence[Hop]) -> None:
        start: MachineFrame | None = None
        for index, (frame, link) in enumerate(hops):
            if frame.pc == NO_PC:
                continue
            # `finish` from the innermost frame needs that frame's own caller.
            if start is not None and index > 1 and link.native is None:
                continue
            known = self.in_module(frame.lookup_pc)
            if start is not None:
                if index > 1 and not known:
                    continue
                self._callers[self._address(start)][start.sp] = frame
            start = None if known else frame
            if start is not None:
                self._starts.add(start)
                self._callers.setdefault(self._address(start), {})
                if link.native is not None:
                    name = self._lookup.native_sites(start.lookup_pc)[-1].function
                    self._native_names[self._address(start)] = printable(name or "??")
                elif start.interrupted and link.frames:
                    self.named.setdefault(start.pc, link.frames[0])

    def load(self, settings: Settings, values: Values | None) -> None:
        """LLDB drops the frames of every thread, and their selection."""
        if not self._callers:
            return
        # No breakpoint binds to a symbol for data, and a new one searches only the modules of the target.
        functions = [
            Function(self._native_names.get(address, _STRETCH), address, self._size, is_code=False)
            for address in self._callers
            if address not in self.named
        ]
        for address, frame in self.named.items():
            if could_bind(self._target, frame.site):
                name = title(frame.site) + location(frame.site)
                functions.append(Function(name, address, self._size, is_code=False))
            else:
                functions.append(function_for(frame, address, self._size, settings, values))
        ranges = (KnownCallers(address, self._size, callers) for address, callers in self._callers.items())
        self._module = make_module(self._arch, functions, debug_frame(self._arch, ranges))
        self._target.SetModuleLoadAddress(self._module, 0)

    @property
    def loaded(self) -> bool:
        return self._module is not None

    def unload(self) -> None:
        if self._module is not None:
            self._target.ClearModuleLoadAddress(self._module)
            self._module = None
            # Or LLDB's cache of modules would keep it for good.
            lldb.SBDebugger.MemoryPressureDetected()

    def _address(self, frame: MachineFrame) -> int:
        return frame.pc if frame.interrupted else frame.pc - self._size
