"""Where the stack of a greenlet begins.

The greenlets of a thread take turns on its one stack. Each runs below the call that started it, and the
memory beyond that call holds whatever other greenlets have left there.
"""

from __future__ import annotations

from mixbt.lookup.index import Lookup
from mixbt.model.frames import MachineFrame
from mixbt.model.gaps import Note
from mixbt.model.runtime import Hosts
from mixbt.process.modules import Module
from mixbt.process.target import Target
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.common.native import native_frames

_LIBRARY = "_greenlet."
_STARTER = "g_initialstub"
_LEFT_OUT = Note("the frames beyond greenlet's call are left out: a greenlet's stack ends where it started")


class Greenlets:
    def __init__(self, target: Target, lookup: Lookup) -> None:
        self._target, self._lookup = target, lookup

    @per_stop
    def are_loaded(self) -> bool:
        return any(map(_is_library, self._target.modules))

    def base(self, frame: MachineFrame, *, has_called_python: bool) -> Hosts | None:
        """The step that ends a walk at a greenlet's first frame. No Python frame may be left to show."""
        if frame.interrupted or not self._is_in_library(frame):
            return None
        symbol = self._lookup.symbol(frame.lookup_pc)
        is_first = _STARTER in symbol.name if symbol else has_called_python
        rule = self._lookup.unwind_rule(frame.lookup_pc) if is_first else None
        return rule and Hosts((), rule._replace(return_address=None), _LEFT_OUT)

    @on_error(False)
    def has_in_frame(self, address: int) -> bool:
        """Whether an address on some thread's stack is in a frame of greenlet's own code."""
        target = self._target
        stack = target.mapping_at(address) if self.are_loaded() else None
        for tid in target.thread_ids() if stack else ():
            thread = target.thread(tid)
            if thread and stack and stack.start <= thread.top.sp <= address:
                holder = thread.top
                for frame in native_frames(target, self._lookup, thread.top):
                    if frame.sp > address:
                        return self._is_in_library(holder)
                    holder = frame
        return False

    def _is_in_library(self, frame: MachineFrame) -> bool:
        return self.are_loaded() and _is_library(self._target.module_at(frame.lookup_pc))


def _is_library(module: Module | None) -> bool:
    return module is not None and module.name.startswith(_LIBRARY)
