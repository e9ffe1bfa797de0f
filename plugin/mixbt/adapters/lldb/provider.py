"""Puts mixed stacks into LLDB's own frame lists, where LLDB has frame providers.

LLDB calls a provider from any of its threads, with the frame list locked. A call from there that takes the
target's lock deadlocks with a command that holds it. So every answer is worked out beforehand.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import lldb

from mixbt.adapters.lldb.event_thread import unannounced
from mixbt.adapters.lldb.provided_frames import Frame
from mixbt.model.errors import TargetError


class _Offer(NamedTuple):
    stacks: dict[int, Sequence[int | Frame]]
    untaken: set[int]
    command_thread: int
    stop: int


_offers: dict[int, _Offer] = {}


class Provider:
    """LLDB makes one for a thread whenever it has dropped that thread's frames."""

    @staticmethod
    def get_description() -> str:
        return "mixbt: managed frames"

    @staticmethod
    def get_priority() -> int:
        """First, since it names LLDB's own frames by number."""
        return 0

    @staticmethod
    def applies_to_thread(thread: lldb.SBThread) -> bool:
        process, tid = thread.GetProcess(), thread.GetThreadID()
        offer = _offers.get(process.GetUniqueID())
        if offer is None or tid not in offer.stacks:
            return False
        if tid in offer.untaken:
            return True
        # The frames were dropped again: either an expression has run, or the process is being stepped.
        return threading.get_ident() == offer.command_thread and process.GetStopID() == offer.stop

    def __init__(self, input_frames: lldb.SBFrameList, _arguments: lldb.SBStructuredData) -> None:
        thread = input_frames.GetThread()
        offer = _offers[thread.GetProcess().GetUniqueID()]
        offer.untaken.discard(thread.GetThreadID())
        self._frames = offer.stacks[thread.GetThreadID()]

    def get_frame_at_index(self, index: int) -> int | Frame | None:
        return self._frames[index] if index < len(self._frames) else None


class Registration:
    """It must end before the process runs on: LLDB would reuse provided frames, with stale numbers."""

    def __init__(
        self, process: lldb.SBProcess, stacks: dict[int, Sequence[int | Frame]], command_thread: int
    ) -> None:
        self._target = process.GetTarget()
        self._key = process.GetUniqueID()
        _offers[self._key] = _Offer(stacks, set(stacks), command_thread, process.GetStopID())
        error = lldb.SBError()
        with unannounced(self._target.GetDebugger()):
            name = f"{__name__}.{Provider.__name__}"
            self._id = self._target.RegisterScriptedFrameProvider(name, lldb.SBStructuredData(), error)
        if error.Fail():
            raise TargetError(f"LLDB does not accept the frame provider: {error.GetCString()}")
        for tid in stacks:
            # LLDB tells frames with equal pcs apart only if it fetches them in one go.
            process.GetThreadByID(tid).GetNumFrames()

    def lapse(self) -> None:
        """LLDB keeps the frames that it has, but once it drops them it gets its own."""
        _offers[self._key].stacks.clear()

    def end(self) -> None:
        del _offers[self._key]
        with unannounced(self._target.GetDebugger()):
            self._target.RemoveScriptedFrameProvider(self._id)
