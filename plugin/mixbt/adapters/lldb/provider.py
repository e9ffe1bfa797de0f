"""Puts mixed stacks into LLDB's own frame lists, where LLDB has frame providers.

LLDB calls a provider from any of its threads, with the frame list locked. A call from there that takes the
target's lock deadlocks with a command that holds it. So every answer is worked out beforehand.
"""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import lldb

from mixbt.adapters.lldb import host
from mixbt.adapters.lldb.provided_frames import Frame
from mixbt.model.errors import TargetError

_EVENT_WAIT_SECONDS = 2.0
_EVENT_POLL_SECONDS = 0.0005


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
        with _unannounced(self._target.GetDebugger()):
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
        with _unannounced(self._target.GetDebugger()):
            self._target.RemoveScriptedFrameProvider(self._id)


@contextmanager
def _unannounced(debugger: lldb.SBDebugger) -> Iterator[None]:
    """When providers change, the command line's event thread prints the status of every thread.

    Those events are taken from it, and what it prints of those that it got first is discarded.
    """
    if not host.IS_COMMAND_LINE:
        yield
        return
    listener, output = debugger.GetListener(), debugger.GetOutputFile()
    _await_event_thread(listener)
    output.Flush()
    descriptor = output.GetFile().fileno()
    saved, null = os.dup(descriptor), os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, descriptor)
    try:
        yield
        others = []
        while listener.GetNextEvent(event := lldb.SBEvent()):
            if not lldb.SBThread.EventIsThreadEvent(event):
                others.append(event)
        _await_event_thread(listener)
        output.Flush()
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)
        os.close(null)
    for event in others:
        listener.AddEvent(event)


def _await_event_thread(listener: lldb.SBListener) -> None:
    """It has finished with every earlier event by the time that it takes an empty one."""
    listener.AddEvent(lldb.SBEvent(0, "mixbt"))
    deadline = time.monotonic() + _EVENT_WAIT_SECONDS
    while listener.PeekAtNextEvent(lldb.SBEvent()) and time.monotonic() < deadline:
        time.sleep(_EVENT_POLL_SECONDS)
