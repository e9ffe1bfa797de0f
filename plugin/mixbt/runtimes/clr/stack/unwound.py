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
_ENCLOSING_CLAUSE = "ExceptionInfo.EnclosingClause"
_LAST_UNWOUND = "ExceptionInfo.LastUnwound"


class Unwound(NamedTuple):
    thrower: int
    """The sp of the frame that threw."""
    handler: int
    """The sp of the frame that unwinding has reached, whose catch or finally block may be running."""


class UnwoundFrames:
    def __init__(self, target: Target, layout: Layout, threads: Threads) -> None:
        self._memory = target.memory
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

    def note_call_to_runtime(self, tid: int, sp: int, may_throw: Callable[[], bool]) -> None:
        """Takes note of a frame that has called native code.

        The runtime forgets an exception when its catch block ends, a little before it drops the frames.
        Nothing then says how far they were unwound, so all of the thrower's callers are given up.
        """
        with dropping(TargetError):
            thread = self._threads.find(tid, sp)
            # It keeps the collector out for that time.
            if not (thread and self._offsets.u32(thread, "Thread", "PreemptiveGCDisabled")):
                return
            found = self.all()
            is_known = sp in self._tracked_throwers or any(
                each.thrower <= sp < each.handler for each in found
            )
            if not is_known and may_throw():
                found.append(Unwound(sp, self._offsets.field(thread, "Thread", "CachedStackBase")))

    def _of(self, thread: int) -> Iterator[Unwound]:
        """The stretches of a thread's stack that exceptions have unwound.

        Bounds that do not lie in the thread's stack are not believed, and all of it is given up.
        """
        tracker = self._threads.tracker(thread)
        if not tracker:
            return
        stack = self._threads.stack(thread)
        limit, base = stack.start, stack.stop
        with dropping(TargetError):
            for _ in range(_MAX_NESTING):
                thrower = self._offsets.field(tracker, "ExceptionInfo", "UnwoundFrom")
                self._tracked_throwers[thrower] = None
                handler = self._reached(tracker)
                if handler and not self._has_run_no_handler(tracker, limit, base):
                    if not limit <= thrower <= handler < base:
                        break
                    yield Unwound(thrower, handler)
                tracker = self._offsets.field(tracker, "ExceptionInfo", "PreviousNestedInfo")
                if not tracker:
                    return
        self._offsets.mismatch("the references in some frames that are handling an exception")
        yield Unwound(limit, base)

    def _has_run_no_handler(self, tracker: int, limit: int, base: int) -> bool:
        """Whether the exception has yet to run any handler.

        .NET 10 unwinds even for an unhandled exception, but skips no frame until a handler block runs. The
        exception's first explicit Frame, which lies in the stack, shows that the offsets are right.
        """
        if _ENCLOSING_CLAUSE not in self._offsets or self._memory.u64(
            tracker + self._offsets[_ENCLOSING_CLAUSE]
        ):
            return False
        return limit <= self._offsets.field(tracker, "ExceptionInfo", "InitialFrame") < base

    def _reached(self, tracker: int) -> int:
        """How far up the stack an exception has unwound; 0 while a handler is still being sought."""
        reached = self._offsets.field(tracker, "ExceptionInfo", "UnwoundTo")
        if not reached or _LAST_UNWOUND not in self._offsets:
            return reached
        # .NET 8 is done with a frame some time before it moves on to the next. It also goes over frames
        # again that an earlier exception has unwound, and its range of scanned frames then has those.
        scanned = self._offsets.field(tracker, "ExceptionInfo", "ScannedTo")
        if scanned > reached:
            return scanned + WORD
        return (
            reached + WORD if self._memory.u64(tracker + self._offsets[_LAST_UNWOUND]) == reached else reached
        )
