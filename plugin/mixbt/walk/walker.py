"""Our own walker: whole mixed stacks, with no debugger's frame machinery."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.model.gaps import Gap, GapKind
from mixbt.model.log import dropping
from mixbt.model.runtime import Runtime
from mixbt.model.threads import ManagedThread, Thread
from mixbt.walk.addresses import is_data
from mixbt.walk.known_thread import KnownThread
from mixbt.walk.links import Link, Linker
from mixbt.walk.session import Session


def known_threads(session: Session, only: int | None = None) -> list[KnownThread]:
    """Every thread, or the one with the id `only`. The crashed one is first; any with no registers, last."""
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


def managed_names(session: Session) -> dict[int, str]:
    """The runtimes' names for threads, by the ids under which the target lists them."""
    names: dict[int, str] = {}
    for runtime in session.runtimes:
        with dropping(TargetError):
            for thread in runtime.threads():
                if thread.tid is not None and thread.name:
                    names.setdefault(thread.tid, thread.name)
    return names


def links(session: Session, thread: Thread) -> Iterator[Link]:
    """The link of each of a thread's machine frames, innermost first."""
    linker = Linker(session, thread.tid)
    frame: MachineFrame | None = thread.top
    while frame is not None:
        link = linker.link(frame)
        yield link
        frame = link.caller


def walk(session: Session, thread: KnownThread) -> Iterator[ManagedFrame | MachineFrame | Gap]:
    """A thread's mixed stack, innermost first. The API makes a Frame of each, and names the native ones."""
    if thread.native is None:
        return _managed_only(*thread.managed[0])
    return _mixed(session, thread.native)


def _mixed(session: Session, thread: Thread) -> Iterator[ManagedFrame | MachineFrame | Gap]:
    linker = Linker(session, thread.tid)
    frame: MachineFrame | None = thread.top
    while frame is not None:
        link = yield from linker.ordinary_frames(frame)
        yield from entries((_without_data(session, link) if link.gap else link,))
        frame = link.caller


def _without_data(session: Session, link: Link) -> Link:
    """The link, less its frame if the thread has jumped into data. Only a debugger needs a frame there."""
    if link.native and link.native.interrupted and is_data(session.target, link.native.pc):
        return link._replace(native=None)
    return link


def entries(chain: Iterable[Link]) -> Iterator[ManagedFrame | MachineFrame | Gap]:
    """What the links show, in order."""
    for link in chain:
        if link.gap_before:
            yield link.gap_before
        if link.frames:
            yield from link.frames
        if link.native:
            yield link.native
        if link.gap:
            yield link.gap


def own_view(runtime: Runtime, thread: ManagedThread) -> Iterator[ManagedFrame | Gap]:
    """One runtime's frames, its internal ones too, and the reason if they end early."""
    try:
        yield from runtime.frames(thread)
    except TargetError as error:
        yield Gap(GapKind.STOPPED, error.cause, error.remedy)


def _managed_only(runtime: Runtime, thread: ManagedThread) -> Iterator[ManagedFrame | Gap]:
    for entry in own_view(runtime, thread):
        if isinstance(entry, Gap) or not entry.site.internal:
            yield entry
    if not thread.is_virtual:
        yield Gap(GapKind.NOTE, "native frames are missing: the target has no registers for this thread")
