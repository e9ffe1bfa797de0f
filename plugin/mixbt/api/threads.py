"""Threads and their stacks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

from mixbt.api.frames import Frame, managed_records
from mixbt.api.stops import ReadsTarget, StaleError, Stop
from mixbt.api.values import wrap
from mixbt.model.capabilities import Exceptions, Failures, JniHandles, Monitors, OwnDumps
from mixbt.model.causes import Cause, Failure, Fault
from mixbt.model.errors import TargetError
from mixbt.model.frames import NATIVE, MachineFrame, ManagedFrame, Site
from mixbt.model.gaps import Gap
from mixbt.model.locks import Activity, Owner, Wait
from mixbt.model.log import dropping
from mixbt.model.values import Object, Slot, Value
from mixbt.process.modules import Module
from mixbt.walk.known_thread import KnownThread
from mixbt.walk.walker import own_view, walk

_FAILURE_FRAMES = 256


class Thread(ReadsTarget):
    """A thread that the kernel knows, or a runtime, or both."""

    def __init__(self, known: KnownThread, stop: Stop) -> None:
        self.tid = known.tid
        """The kernel's id. None for a thread that has none, such as an unmounted virtual thread."""
        self.name = known.name
        self._known = known
        self._stop = stop

    @property
    def is_virtual(self) -> bool:
        """Whether it is a virtual thread that no carrier is running."""
        return any(thread.is_virtual for _, thread in self._known.managed)

    @property
    def signal(self) -> int | None:
        """The signal that this very thread took, if a core records one."""
        self._stop.check("thread")
        if self.tid is None:
            return None
        for runtime in self._stop.session.runtimes:
            with dropping(TargetError):
                if isinstance(runtime, OwnDumps) and (signal := runtime.true_signal(self.tid)) is not None:
                    return signal or None
        native = self._known.native
        return (native.signal or None) if native else None

    @property
    def exception(self) -> Any:
        """The exception that the thread is throwing or handling, or None."""
        exception = self.raw_exception
        return None if exception is None else wrap(exception, self._stop)

    @property
    def raw_exception(self) -> Value:
        """The same, in the model's terms."""
        self._stop.check("thread")
        for runtime, thread in self._known.managed:
            if not isinstance(runtime, Exceptions):
                continue
            with dropping(TargetError):
                if (exception := runtime.current_exception(thread)) is not None:
                    return exception
        return None

    def causes(self) -> list[Cause]:
        """The thread's `exception` and all that it wraps, outermost first, each with the frames in which it
        was thrown.
        """
        exception = self.raw_exception
        if isinstance(exception, Object):
            for runtime, thread in self._known.managed:
                with dropping(TargetError):
                    if (
                        isinstance(runtime, Failures)
                        and isinstance(runtime, Exceptions)
                        and runtime.current_exception(thread)
                    ):
                        return runtime.causes(exception)
        return []

    def fault(self, *, ask_debugger: bool = False) -> Fault | None:
        """The first fatal signal that it took. With `ask_debugger`, also in a live process."""
        session, native, recorded = self._stop.session, self._known.native, self.signal
        if native and (recorded or (ask_debugger and session.target.live)):
            from mixbt.walk.faults import fault_of

            with dropping(TargetError):
                return fault_of(session, native, recorded)
        return None

    def failure(self, fault: Fault | None) -> tuple[Failure | None, list[Cause]]:
        """Why a runtime says that the thread has failed, and the causes. `fault` is the thread's own."""
        self._stop.check("thread")
        entries = islice(walk(self._stop.session, self._known), _FAILURE_FRAMES) if fault else ()
        stack = [entry for entry in entries if not isinstance(entry, Gap)]
        for runtime, thread in self._known.managed:
            with dropping(TargetError):
                if isinstance(runtime, Failures) and (failure := runtime.failure(thread, stack)):
                    exception = failure.exception
                    return failure, runtime.causes(exception) if isinstance(exception, Object) else []
        return None, []

    @property
    def state(self) -> str | None:
        """One of "running", "blocked", "waiting" and "timed-waiting". None if nothing records it."""
        return self.activity.state

    @property
    def waits_for(self) -> Wait | None:
        """The lock, event or thread that it waits for."""
        return self.activity.wait

    @property
    def managed_id(self) -> int | None:
        """The id that its runtime shows to the program."""
        return self.activity.managed_id

    @cached_property
    def activity(self) -> Activity:
        """The three above, and any problem in reading them."""
        self._stop.check("thread")
        return self._stop.session.activities.of(self._known)

    @property
    def identities(self) -> list[Owner]:
        """Each of the ways in which a Wait may name this thread."""
        managed: list[Owner] = [thread for _, thread in self._known.managed]
        return [self._known.native.tid, *managed] if self._known.native else managed

    def monitors(self, snapshot: Snapshot) -> dict[Frame, list[str]]:
        """The objects whose monitors the frames of this thread's snapshot hold, newest first."""
        self._stop.check("thread")
        snapshot._stop.check("snapshot")
        held: dict[Frame, list[str]] = {}
        for runtime, thread in self._known.managed:
            if not isinstance(runtime, Monitors):
                continue
            frames = [frame for frame in snapshot.managed_frames() if frame.site.runtime == runtime.name]
            with dropping(TargetError):
                found = runtime.monitors(thread, managed_records(frames))
                held.update({frames[index]: objects for index, objects in found.items()})
        return held

    def frames(self) -> Iterator[Frame]:
        """The frames, innermost first. The stack is walked only as far as they are taken."""
        return (entry for entry in self.stack() if isinstance(entry, Frame))

    def stack(self) -> Iterator[Frame | Gap]:
        """The frames, with a Gap at each place where something is missing."""
        self._stop.check("thread")
        return self._lazily(walk(self._stop.session, self._known))

    def jni_locals(self, frames: Sequence[ManagedFrame]) -> list[Slot]:
        """The local handles of a native call that are not among the roots of its frame.

        `frames` are those of `runtime_stack`, from the innermost up to that of the call.
        """
        self._stop.check("thread")
        return [
            slot
            for runtime, thread in self._known.managed
            if isinstance(runtime, JniHandles)
            for slot in runtime.jni_locals(thread, frames)
        ]

    def runtime_stack(self) -> Iterator[Frame | Gap]:
        """The stack as the thread's runtime sees it: with its internal frames, and with no native ones."""
        self._stop.check("thread")
        return self._lazily(own_view(*self._known.managed[0]) if self._known.managed else ())

    def snapshot(self) -> Snapshot:
        """The whole stack, walked now. This keeps a live process stopped for the shortest time."""
        stop = self._stop
        stop.check("thread")
        return Snapshot(walk(stop.session, self._known), stop)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Thread) or not self._stop.is_same(other._stop):
            return False
        return self.tid == other.tid and (self.tid is not None or self.identities == other.identities)

    def __hash__(self) -> int:
        return hash(self.identities[0] if self.tid is None else self.tid)

    def __repr__(self) -> str:
        return f"<Thread {self.tid} {self.name!r}>"

    def _lazily(self, entries: Iterable[ManagedFrame | MachineFrame | Gap]) -> Iterator[Frame | Gap]:
        stop = self._stop
        stop.check("thread")
        for entry in entries:
            yield from Snapshot([entry], stop).stack()
            stop.check("thread")


class _Unnamed(NamedTuple):
    """A native frame less its registers, which would take most of a snapshot's memory."""

    lookup_pc: int
    pc: int
    sp: int


class Snapshot(ReadsTarget):
    """A stack that has been walked. Native frames get their names from files, so that can wait until a
    live process is running again."""

    def __init__(self, walked: Iterable[ManagedFrame | MachineFrame | Gap], stop: Stop) -> None:
        self._stop = stop
        self._entries: list[Frame | Gap | _Unnamed] = []
        self._managed: list[Frame] = []
        self._modules = stop.session.target.modules
        for entry in walked:
            if isinstance(entry, MachineFrame):
                self._entries.append(_Unnamed._make((entry.lookup_pc, entry.pc, entry.sp)))
            elif isinstance(entry, ManagedFrame):
                frame = Frame(entry.site, entry.pc, entry.sp, stop, entry)
                self._entries.append(frame)
                self._managed.append(frame)
            else:
                self._entries.append(entry)

    def managed_frames(self) -> list[Frame]:
        """The managed frames alone, which takes no look at any file."""
        return list(self._managed)

    def stack(self) -> list[Frame | Gap]:
        """The frames and gaps, innermost first."""
        stop, session = self._stop, self._stop.session
        if session.is_closed:
            raise StaleError("this snapshot's core has been closed; list its frames inside the `with` block")
        named: list[Frame | Gap] = []
        native_sites: Callable[[int], Sequence[Site]] = session.lookup.native_sites
        if session.target.modules is not self._modules:
            native_sites = partial(self._sites_unless_unloaded, self._unloaded_modules())
        for entry in self._entries:
            if isinstance(entry, _Unnamed):
                lookup_pc, pc, sp = entry
                for site in native_sites(lookup_pc):
                    named.append(Frame(site, pc, sp, stop))
            else:
                named.append(entry)
        return named

    def _unloaded_modules(self) -> list[Module]:
        loaded = {(each.start, each.name, each.build_id) for each in self._stop.session.target.modules}
        return [each for each in self._modules if (each.start, each.name, each.build_id) not in loaded]

    def _sites_unless_unloaded(self, unloaded: Sequence[Module], lookup_pc: int) -> Sequence[Site]:
        """Another library may since have taken the address, and must not lend its names."""
        for module in unloaded:
            if module.covers(lookup_pc):
                why = "its library was unloaded before the frame was named"
                return [Site(NATIVE, NATIVE, "", module=module.path, uncertain=why, module_base=module.bias)]
        return self._stop.session.lookup.native_sites(lookup_pc)
