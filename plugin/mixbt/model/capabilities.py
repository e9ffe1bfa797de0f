"""What some runtimes can do beyond showing stacks.

A runtime has a capability if it has the methods; callers ask with `isinstance`. A new feature adds a
protocol here, and leaves `Runtime` as it is. Every method may raise TargetError.
"""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

if TYPE_CHECKING:
    from mixbt.model.causes import Cause, Failure
    from mixbt.model.frames import MachineFrame, ManagedFrame
    from mixbt.model.locks import Activity, Stall
    from mixbt.model.tasks import AwaitChain, Pool, SearchProgress
    from mixbt.model.threads import ManagedThread
    from mixbt.model.values import Object, Slot, Value
    from mixbt.model.verifier_maps import VerifierMap


class _ByClass(type(Protocol)):  # type: ignore[misc]
    """Has `isinstance` look at each class once. Reports ask for every thread, and `typing` looks anew."""

    __instancecheck__ = ABCMeta.__instancecheck__


@runtime_checkable
class Heap(Protocol, metaclass=_ByClass):
    """Reads objects that no frame leads to."""

    def value_at(self, address: int) -> Value:
        """The object at an address, as values print it. None or Unavailable if there is none to show."""


@runtime_checkable
class Statics(Protocol, metaclass=_ByClass):
    """Reads static fields."""

    def statics_of(self, type_name: str) -> Object:
        """A class's own static fields, as the fields of one object.

        TargetError if the class is not loaded, not initialised, or loaded twice.
        """

    def type_names(self) -> Iterable[str]:
        """The names of the loaded classes."""


@runtime_checkable
class ThreadStatics(Protocol, metaclass=_ByClass):
    """Has static fields of which each thread has its own."""

    def statics_seen_from(self, type_name: str, sp: int) -> Object:
        """As `Statics.statics_of`, for the thread whose stack holds an address."""


@runtime_checkable
class JniHandles(Protocol, metaclass=_ByClass):
    """Knows what the handles of C code refer to."""

    def jni_object(self, handle: int) -> Value:
        """The object of a `jobject`. DELETED_HANDLE, or TargetError, if it has none."""

    def jni_method(self, method_id: int) -> str:
        """The name of the method of a `jmethodID`."""

    def jni_locals(self, thread: ManagedThread, frames: Sequence[ManagedFrame]) -> Iterable[Slot]:
        """The local handles of a native call, less those among its frame's own roots.

        `frames` are those of `Runtime.frames`, from the innermost up to that of the call.
        """


@runtime_checkable
class Exceptions(Protocol, metaclass=_ByClass):
    """Knows what its threads are throwing."""

    def current_exception(self, thread: ManagedThread) -> Value:
        """The exception that the thread is throwing or handling; None if there is none."""


@runtime_checkable
class Failures(Protocol, metaclass=_ByClass):
    """Knows why a thread has failed, and what an exception wraps."""

    def failure(self, thread: ManagedThread, stack: Sequence[ManagedFrame | MachineFrame]) -> Failure | None:
        """What the runtime records. `stack` is the thread's top if it took a fatal signal, and else empty."""

    def causes(self, exception: Object) -> list[Cause]:
        """One of this runtime's exceptions, and after it all that it wraps."""


@runtime_checkable
class Locks(Protocol, metaclass=_ByClass):
    """Knows what its threads wait for."""

    def activity(self, thread: ManagedThread) -> Activity:
        """The thread's state and wait. Every report asks this of every thread, so it must be quick."""


@runtime_checkable
class UnlistedThreads(Protocol, metaclass=_ByClass):
    """May have threads that its `threads` leaves out."""

    def unlisted_threads(self) -> str | None:
        """Which they are, as a noun phrase. None if this build has no such threads."""


@runtime_checkable
class Stalls(Protocol, metaclass=_ByClass):
    """Stops its threads for its own work, such as a collection."""

    def stall(self) -> Stall | None:
        """The request that is waiting for threads to stop, if there is one."""


@runtime_checkable
class MovingCollector(Protocol, metaclass=_ByClass):
    """Has collections during which its objects cannot be read."""

    def is_moving_objects(self) -> bool:
        """Whether one is under way. It may be asked while the process runs, so it must be quick."""


@runtime_checkable
class NamedLocks(Protocol, metaclass=_ByClass):
    """Has names for locks of its own that are pthread mutexes."""

    def lock_name(self, address: int) -> str | None:
        """The name of the mutex at an address, if it is one of them."""


@runtime_checkable
class Monitors(Protocol, metaclass=_ByClass):
    """Records which frame took which monitor."""

    def monitors(self, thread: ManagedThread, frames: Sequence[ManagedFrame]) -> dict[int, list[str]]:
        """The objects that frames hold, newest first, by each frame's index. They are spelled as in `Wait`.

        `frames` are all of the runtime's on that thread, innermost first. A monitor that the thread is
        still entering, or has given up in order to wait, is not held.
        """


@runtime_checkable
class SearchedHeap(Protocol, metaclass=_ByClass):
    """Finds its async methods by a search of its heap."""

    def search_ahead(self, progress: SearchProgress | None) -> None:
        """Does most of the next search while the process still runs."""


@runtime_checkable
class Tasks(Protocol, metaclass=_ByClass):
    """Has async methods and pools of threads."""

    def await_chains(self, progress: SearchProgress | None) -> Iterable[AwaitChain]: ...

    def pools(self) -> Iterable[Pool]: ...


@runtime_checkable
class Signals(Protocol, metaclass=_ByClass):
    """Raises signals in its normal work."""

    def expects_signal(self, number: int, frame: MachineFrame, fault_address: int | None) -> bool:
        """Whether a signal taken in `frame` is part of normal work, such as a null check or a safepoint."""


@runtime_checkable
class OwnDumps(Protocol, metaclass=_ByClass):
    """Writes cores of itself, which record a false signal."""

    def true_signal(self, tid: int) -> int | None:
        """The signal that the thread took, or 0, in such a dump. None in any other."""


@runtime_checkable
class VerifierMaps(Protocol, metaclass=_ByClass):
    """Keeps the types that its verifier has for the slots of methods."""

    def verifier_map(self, frame: ManagedFrame) -> VerifierMap | None:
        """The map of a frame's method. None unless the frame is one of this runtime's, and has a method."""
