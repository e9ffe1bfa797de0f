"""The frames that an exception has unwound (ExInfo::HasFrameBeenUnwoundByAnyActiveException).

They stay on the stack until its catch block ends, but the collector no longer updates their references.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mixbt.model.arch import WORD, WORD_MASK
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.process.target import Target
from mixbt.runtimes.clr.layout.discovery import Layout
from mixbt.runtimes.clr.layout.offsets import MismatchError
from mixbt.runtimes.clr.stack.threads import Threads
from mixbt.runtimes.common.caches import per_stop

_MAX_NESTING = 4096
# Each is a run of stack addresses in the runtime's record of an exception.
_SCANNED_RANGE = "ExceptionInfo.ScannedRange"
_ESTABLISHER_FRAMES = "ExceptionInfo.EstablisherFrames"
_HANDLER_FRAMES = "ExceptionInfo.HandlerFrames"
_LOW_HALF = 0xFFFFFFFF
_SUBJECT = "the references in some frames that are handling an exception"


class Unwound(NamedTuple):
    thrower: int
    """The sp of the frame that threw."""
    handler: int
    """The sp of the frame that unwinding has reached, whose catch or finally block may be running."""


class UnwoundFrames:
    def __init__(self, target: Target, layout: Layout, threads: Threads) -> None:
        self._offsets = layout.offsets
        self._threads = threads
        self._target = target
        self._tracked_throwers: dict[int, None] = target.stop_cache()

    @per_stop
    def all(self) -> list[Unwound]:
        """One stretch of stack for each exception, in any thread, that has begun to unwind."""
        found: list[Unwound] = []
        with dropping(TargetError):
            try:
                for thread, _ in self._threads.all():
                    found += self._of(thread)
            except MismatchError:
                # Any frame may have been unwound.
                found.append(Unwound(0, WORD_MASK))
        return found

    def note_call_to_runtime(self, tid: int, sp: int, may_throw: Callable[[], bool]) -> bool:
        """Takes note of a frame that has called native code. True if it may be about to be dropped.

        The runtime forgets an exception when its catch block ends, a little before it drops the frames.
        Nothing then says how far they were unwound, so all of the thrower's callers are given up.
        """
        with dropping(TargetError):
            thread = self._threads.find(tid, sp)
            # It keeps the collector out for that time.
            if not (thread and self._offsets.u32(thread, "Thread", "PreemptiveGCDisabled")):
                return False
            found = self.all()
            if any(each.thrower <= sp < each.handler for each in found):
                return True
            if sp not in self._tracked_throwers and may_throw():
                found.append(Unwound(sp, self._offsets.field(thread, "Thread", "CachedStackBase")))
                return True
        return False

    def _of(self, thread: int) -> Iterator[Unwound]:
        """The stretches of a thread's stack that exceptions have unwound.

        If a record fails its checks, all of the stack is given up.
        """
        tracker = self._threads.tracker(thread)
        if not tracker:
            return
        stack = self._threads.stack(thread)
        with dropping(TargetError):
            for _ in range(_MAX_NESTING):
                thrower, scanned = self._addresses(tracker, _SCANNED_RANGE, 2, stack)
                if not thrower:
                    break
                self._tracked_throwers[thrower] = None
                handler = self._reached(tracker, scanned, stack)
                if handler and thrower == WORD_MASK:
                    # .NET 8 forgets the bounds while it unwinds native frames.
                    yield Unwound(stack.start, stack.stop)
                    return
                if handler and not self._has_run_no_handler(tracker, stack):
                    if not thrower <= handler < stack.stop:
                        break
                    yield Unwound(thrower, handler)
                tracker = self._offsets.field(tracker, "ExceptionInfo", "PreviousNestedInfo")
                if not tracker:
                    return
        self._offsets.mismatch(_SUBJECT)
        yield Unwound(stack.start, stack.stop)

    def _addresses(self, tracker: int, entry: str, count: int, stack: range) -> list[int]:
        """A run of fields that hold stack addresses, or all zeros or ones while they have none.

        The offset is checked by where the run begins: the word before it holds no such address, and the
        first of the run is set if any is.
        """
        before, *run = self._target.memory.words(tracker + self._offsets[entry] - WORD, count + 1)
        # The word before may be a 32-bit zero, with the stale half of a pointer for padding.
        begins_earlier = before == WORD_MASK or (before in stack and before & _LOW_HALF)
        begins_later = not run[0] and any(run)
        if begins_earlier or begins_later or any(word not in stack for word in set(run) - {0, WORD_MASK}):
            raise self._offsets.mismatch(_SUBJECT)
        return run

    def _has_run_no_handler(self, tracker: int, stack: range) -> bool:
        """Whether the exception has yet to run any handler.

        .NET 10 unwinds even for an unhandled exception, but skips no frame until a handler block runs.
        """
        if _HANDLER_FRAMES not in self._offsets:
            return False
        first_explicit_frame, _, enclosing_clause = self._addresses(tracker, _HANDLER_FRAMES, 3, stack)
        if not first_explicit_frame:
            raise self._offsets.mismatch(_SUBJECT)
        return not enclosing_clause

    def _reached(self, tracker: int, scanned: int, stack: range) -> int:
        """How far up the stack an exception has unwound; 0 while a handler is still being sought."""
        if _ESTABLISHER_FRAMES not in self._offsets:
            return scanned
        # .NET 8 is done with a frame some time before it moves on to the next. It also goes over frames
        # again that an earlier exception has unwound, and its range of scanned frames then has those.
        reached, last_unwound = self._addresses(tracker, _ESTABLISHER_FRAMES, 2, stack)
        if not reached:
            return 0
        if scanned > reached:
            return scanned + WORD
        return reached + WORD if last_unwound == reached else reached
