"""Our own walker: whole mixed stacks, with no debugger's frame machinery."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Union

from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.runtime import Runtime
from mixbt.model.threads import ManagedThread, Thread
from mixbt.walk.addresses import is_data
from mixbt.walk.links import Link, Linker
from mixbt.walk.session import Session

Entry = Union[ManagedFrame, MachineFrame, str]
"""A managed frame, a native one, or a note on what is missing at this point."""


class KnownThread(NamedTuple):
    """A thread that the kernel knows, or some runtimes, or both."""

    native: Thread | None
    managed: list[tuple[Runtime, ManagedThread]]

    @property
    def tid(self) -> int | None:
        return self.native.tid if self.native else self.managed[0][1].tid

    @property
    def name(self) -> str | None:
        names = [thread.name for _, thread in self.managed]
        return next(filter(None, names), self.native.name if self.native else None)


def known_threads(session: Session, only: int | None = None) -> list[KnownThread]:
    """The crashed thread first; last, those for which the target has no registers."""
    target = session.target
    natives = (target.thread(tid) for tid in target.thread_ids() if only in (None, tid))
    by_tid = {thread.tid: KnownThread(thread, []) for thread in natives if thread is not None}
    without_registers = []
    for runtime in session.runtimes:
        try:
            for thread in runtime.threads():
                if thread.tid in by_tid:
                    by_tid[thread.tid].managed.append((runtime, thread))
                elif only in (None, thread.tid):
                    without_registers.append(KnownThread(None, [(runtime, thread)]))
        except TargetError as error:
            target.report(f"the {runtime.name} thread list ends early: {error}")
    return [*by_tid.values(), *without_registers]


def links(session: Session, thread: Thread) -> Iterator[Link]:
    linker = Linker(session, thread.tid)
    frame: MachineFrame | None = thread.top
    while frame is not None:
        link = linker.link(frame)
        yield link
        frame = link.caller


def walk(session: Session, thread: KnownThread) -> Iterator[Entry]:
    if thread.native is None:
        return _managed_only(*thread.managed[0])
    return entries(_without_data(session, link) for link in links(session, thread.native))


def _without_data(session: Session, link: Link) -> Link:
    """A thread that has jumped into data has a note for it. Only a debugger needs a frame there as well."""
    if link.note and link.native and link.native.interrupted and is_data(session.target, link.native.pc):
        return link._replace(native=None)
    return link


def entries(chain: Iterable[Link]) -> Iterator[Entry]:
    for link in chain:
        if link.note_before:
            yield link.note_before
        if link.frames:
            yield from link.frames
        if link.native:
            yield link.native
        if link.note:
            yield link.note


def own_view(runtime: Runtime, thread: ManagedThread) -> Iterator[ManagedFrame | str]:
    """One runtime's frames, its internal ones too, and the reason if they end early."""
    try:
        yield from runtime.frames(thread)
    except TargetError as error:
        yield f"backtrace stopped: {error}"


def _managed_only(runtime: Runtime, thread: ManagedThread) -> Iterator[Entry]:
    for entry in own_view(runtime, thread):
        if isinstance(entry, str) or not entry.site.internal:
            yield entry
    yield "native frames are missing: the target has no registers for this thread"
