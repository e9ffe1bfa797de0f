"""Follows what LLDB loads and unloads in one process."""

from __future__ import annotations

import lldb

from mixbt.adapters.lldb import host

_LOADED, _UNLOADED = lldb.SBTarget.eBroadcastBitModulesLoaded, lldb.SBTarget.eBroadcastBitModulesUnloaded


class Loads:
    """The number of modules does not tell all: in a second run, LLDB still lists those of the first."""

    def __init__(self, target: lldb.SBTarget) -> None:
        self._target = target
        self._program = target.GetExecutable().fullpath
        self._count = target.GetNumModules()
        self._has_change = self._has_other_program = False
        self._events = lldb.SBListener("mixbt")
        target.GetBroadcaster().AddListener(self._events, _LOADED | _UNLOADED)

    def have_changed(self) -> bool:
        """Since the last call."""
        self._take_events()
        count = self._target.GetNumModules()
        has_change = self._has_change or count != self._count
        self._has_change, self._count = False, count
        return has_change

    def has_run_exec(self) -> bool:
        """Whether the process has started another program, or the same one anew."""
        self._take_events()
        return self._has_other_program

    def _take_events(self) -> None:
        while self._events.GetNextEvent(event := lldb.SBEvent()):
            for index in range(lldb.SBTarget.GetNumModulesFromEvent(event)):
                file = lldb.SBTarget.GetModuleAtIndexFromEvent(index, event).GetFileSpec()
                self._has_change |= file.GetFilename() != host.OWN_MODULE
                self._has_other_program |= event.GetType() == _UNLOADED and file.fullpath == self._program
