"""Puts mixed stacks into LLDB's own frame lists, where LLDB has frame providers.

LLDB calls a provider from any of its threads, with the frame list locked. A call from there that takes the
target's lock deadlocks with a command that holds it. Even asking a thread for its id is such a call. So
every answer is worked out beforehand, and frame lists are made only on threads that lock in the right order.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from itertools import count
from typing import ClassVar

import lldb

from mixbt.adapters.lldb.event_thread import unannounced
from mixbt.adapters.lldb.provided_frames import Frame, ProvidedFrames
from mixbt.adapters.lldb.stack import Stack
from mixbt.model.errors import TargetError

_ATTEMPTS = 5
_PER_CLASS = ("__dict__", "__weakref__")
_serials = count()


class Provider:
    """LLDB makes one for a thread whenever it has dropped that thread's frames.

    LLDB passes nothing of ours to `applies_to_thread`, so each registration has a class of its own.
    """

    registration: ClassVar[Registration]

    @staticmethod
    def get_description() -> str:
        return "mixbt: managed frames"

    @staticmethod
    def get_priority() -> int:
        """First, since it names LLDB's own frames by number."""
        return 0

    @classmethod
    def applies_to_thread(cls, thread: lldb.SBThread) -> bool:
        return cls.registration.offers(thread)

    def __init__(self, input_frames: lldb.SBFrameList, _arguments: lldb.SBStructuredData) -> None:
        self._frames = self.registration.take(input_frames.GetThread().GetThreadID())

    def get_frame_at_index(self, index: int) -> int | Frame | None:
        return self._frames[index] if index < len(self._frames) else None


class Registration:
    """The frame provider's registration with LLDB.

    It must end before the process runs on: LLDB would reuse provided frames, with stale numbers.
    """

    def __init__(
        self, process: lldb.SBProcess, frames: ProvidedFrames, stacks: Sequence[Stack], command_thread: int
    ) -> None:
        self._process = process
        self._target = process.GetTarget()
        self._frames = frames
        self._stacks = frames.of(stacks)
        self._taken: set[int] = set()
        self._trusted = {threading.get_ident()}
        self._stop = process.GetStopID()
        self._class = f"{Provider.__name__}{next(_serials)}"
        # LLDB does not look for methods in base classes.
        members = {name: value for name, value in vars(Provider).items() if name not in _PER_CLASS}
        globals()[self._class] = type(self._class, (), members | {"registration": self})
        error = lldb.SBError()
        with unannounced(self._target.GetDebugger()):
            name = f"{__name__}.{self._class}"
            self._id = self._target.RegisterScriptedFrameProvider(name, lldb.SBStructuredData(), error)
        if error.Fail():
            raise TargetError(f"LLDB does not accept the frame provider: {error.GetCString()}")
        self._hand_over()
        # For when an expression has made LLDB drop the frames. This thread locks the target first.
        self._trusted = {command_thread}

    def offers(self, thread: lldb.SBThread) -> bool:
        return (
            threading.get_ident() in self._trusted
            and self._process.GetStopID() == self._stop
            and thread.GetThreadID() in self._stacks
        )

    def take(self, tid: int) -> Sequence[int | Frame]:
        self._taken.add(tid)
        return self._stacks[tid]

    def lapse(self) -> None:
        """LLDB keeps the frames that it has, but once it drops them it gets its own."""
        self._trusted = set()

    def end(self) -> None:
        self.lapse()
        with unannounced(self._target.GetDebugger()):
            self._target.RemoveScriptedFrameProvider(self._id)
        del globals()[self._class]

    def _hand_over(self) -> None:
        """Makes every frame list here and now. One that another thread has made first is LLDB's own."""
        threads = [self._process.GetThreadByID(tid) for tid in self._stacks]
        for attempt in range(_ATTEMPTS):
            if attempt:
                self._taken.clear()
                self._frames.drop_lldbs_frames()
            for thread in threads:
                thread.GetFrameAtIndex(0)
            if self._taken == self._stacks.keys():
                break
        for thread in threads:
            # LLDB tells frames with equal pcs apart only if it fetches them in one go.
            thread.GetNumFrames()
