"""A thread's managed frames with its explicit Frames among them, for `clr-frames`."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame, Site
from mixbt.model.log import dropping
from mixbt.model.runtime import Stuck
from mixbt.model.threads import ManagedThread
from mixbt.runtimes.clr.code.places import NAME
from mixbt.runtimes.clr.stack.cursor import ClrCursor
from mixbt.runtimes.clr.stack.frame_chain import ExplicitFrame
from mixbt.runtimes.clr.vm import Vm
from mixbt.runtimes.common.lists import cycle_guard
from mixbt.runtimes.common.native import caller_of


def own_view(runtime: Vm, thread: ManagedThread) -> Iterator[ManagedFrame]:
    chain = runtime.explicit_frames(thread.address)
    explicit = next(chain, None)
    for frame in _managed_frames(runtime, thread):
        while explicit and (explicit.managed.sp if explicit.managed else explicit.address) <= (frame.sp or 0):
            yield _listed(runtime, explicit)
            explicit = next(chain, None)
        yield frame
    if explicit:
        yield _listed(runtime, explicit)
    yield from (_listed(runtime, rest) for rest in chain)


def _listed(runtime: Vm, explicit: ExplicitFrame) -> ManagedFrame:
    """An explicit Frame as a frame to show.

    Its sp is its own address, and its pc is where managed code goes on.
    """
    site = Site(NAME, explicit.kind, explicit.kind, internal=True)
    managed = explicit.managed
    fp = managed.registers.get(runtime.frame_pointer) if managed else None
    return ManagedFrame(site, managed.pc if managed else None, explicit.address, fp)


def _managed_frames(runtime: Vm, thread: ManagedThread) -> Iterator[ManagedFrame]:
    """A thread's managed frames.

    Native unwind data is used where it is there, as only that recovers every callee-saved register.
    """
    cursor = ClrCursor(runtime, thread.tid or 0, thread.address)
    native = runtime.target.thread(thread.tid) if thread.tid else None
    frame = native.top if native else cursor.next_anchor(0)
    visit = cycle_guard("the chain of frames")
    problem = None
    while frame:
        visit((frame.pc, frame.sp))
        step = cursor.step(frame)
        caller = None
        if step is None:
            with dropping(TargetError):
                caller = caller_of(runtime.target, runtime.lookup.unwind_rule(frame.lookup_pc), frame)
        else:
            yield from step.frames
            if isinstance(step, Stuck):
                problem, caller = problem or step.note, None
            else:
                caller = caller_of(runtime.target, step.rule, frame)
        frame = caller or cursor.next_anchor(frame.sp)
    if problem:
        raise TargetError(*problem)
