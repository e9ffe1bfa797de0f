"""The state of each Java thread, what it waits for, and the monitors that its frames hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from mixbt.languages.java import locks as java
from mixbt.languages.java.statuses import (
    ENTERING,
    IN_WAIT,
    PARKED,
    TIMED,
    UNTIMED,
    UnmountedStatuses,
    state_of,
)
from mixbt.languages.java.threads import Threads
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.locks import BLOCKED, RUNNING, Activity, Wait
from mixbt.model.log import dropped, dropping
from mixbt.model.runtime import Runtime
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Object
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.hotspot.locks.monitors import ANONYMOUS, Monitors
from mixbt.runtimes.hotspot.stack.compiled_frames import CompiledFrame
from mixbt.runtimes.hotspot.stack.java_frames import InterpretedFrame
from mixbt.runtimes.hotspot.stack.virtual_threads import virtual_name
from mixbt.runtimes.hotspot.vm import Vm

_INIT_LOCKS = ("init_lock", "<init_lock>", "componentType")


class _Record(NamedTuple):
    """What the VM records of one thread."""

    instance: int
    """Its java.lang.Thread, or that of the virtual thread that it carries."""
    status: int
    pending: int
    waited: int
    is_carried: bool = False


class Waits:
    def __init__(
        self, vm: Vm, runtime: Runtime, platform_threads: Callable[[], Iterable[ManagedThread]]
    ) -> None:
        self._vm, self._target, self._heap = vm, vm.target, vm.heap
        self._runtime, self._platform_threads = runtime, platform_threads
        self._monitors = Monitors(vm)

    def activity(self, thread: ManagedThread) -> Activity:
        record = self._record(thread)
        if record is None:
            return Activity()
        activity = Activity(state_of(record.status), managed_id=self._java_id(record.instance))
        if record.is_carried:
            activity = activity._replace(carries=virtual_name(self._vm, record.instance))
        try:
            wait = java.unless_woken(self._wait(thread, record), lambda: self._is_interrupted(thread, record))
        except TargetError as error:
            return activity._replace(problem=str(error))
        # A thread says that it is blocked until a moment after it has got the lock.
        if wait and wait.kind == "monitor" and thread in wait.owners:
            return activity._replace(state=RUNNING)
        if wait and wait.is_lock and activity.state == RUNNING:
            return activity._replace(state=BLOCKED, wait=wait)
        return activity._replace(wait=wait)

    def monitors(self, thread: ManagedThread, frames: Sequence[ManagedFrame]) -> dict[int, list[str]]:
        return {
            index: [java.spelled(self._heap.value(instance)) for instance in instances]
            for index, instances in self._held(thread, frames).items()
        }

    def _wait(self, thread: ManagedThread, record: _Record) -> Wait | None:
        heap, status = self._heap, record.status
        timed = bool(status & TIMED)
        if monitor := record.pending or (record.waited if status & ENTERING else 0):
            instance = self._monitors.object_of(monitor)
            return java.entering(heap.value(instance), self._owner(monitor), self._mirrored_name(instance))
        if record.waited:
            instance = self._monitors.object_of(record.waited)
            if status & IN_WAIT:
                wait: Wait | None = java.in_wait(
                    heap.value(instance), self._frames(thread), self._find, timed=timed
                )
            else:
                wait = self._initialisation(thread, instance)
            # The wait is recorded before the monitor is given up, and until after it has been taken back.
            return None if wait and wait.owners and self._owner(record.waited) == thread else wait
        if status & PARKED and isinstance(itself := heap.value(record.instance), Object):
            blocker = heap.value(heap.child(record.instance, "parkBlocker"))
            return self._parks().wait(thread, itself, blocker, timed=timed)
        return None

    @per_stop
    def _parks(self) -> java.Parks:
        return java.Parks(Threads(self._find, self._with_id, self._platform_threads, self._frames))

    def _with_id(self, java_id: int) -> ManagedThread | None:
        return self._by_id(unmounted=False).get(java_id) or self._by_id(unmounted=True).get(java_id)

    def _is_interrupted(self, thread: ManagedThread, record: _Record) -> bool:
        structs = self._vm.structs
        if structs.has("OSThread", "_interrupted"):
            os_thread = structs.read(thread.address, "JavaThread", "_osthread")
            return bool(structs.read(os_thread, "OSThread", "_interrupted"))
        return java.has_interrupt(self._heap.value(record.instance))

    def _frames(self, thread: ManagedThread) -> Iterator[ManagedFrame]:
        """The frames, of which none is read until one is wanted."""
        yield from self._runtime.frames(thread)

    def _mirrored_name(self, instance: int) -> str | None:
        heap = self._heap
        klass = heap.is_instance(instance, "java/lang/Class") and heap.mirrored_class(instance)
        return heap.class_title(klass) if klass else None

    def _initialisation(self, thread: ManagedThread, lock: int) -> Wait | None:
        klass = self._initialising().get(lock)
        owner = klass and self._platform().get(self._vm.structs.read(klass, "InstanceKlass", "_init_thread"))
        if not klass or not owner or owner == thread:
            return None
        return java.initialising(self._heap.class_title(klass), owner)

    @per_stop
    def _initialising(self) -> dict[int, int]:
        """The classes that are being initialised, by the objects on which other threads wait for them."""
        heap, structs = self._heap, self._vm.structs
        state, wanted = (
            structs.reader("InstanceKlass", "_init_state"),
            structs.constant("InstanceKlass::being_initialized"),
        )
        layout = structs.reader("Klass", "_layout_helper")
        found = {}
        for klass in self._heap.all_classes():
            # That of an array's class is negative.
            if layout(klass) > 0 and state(klass) == wanted:
                mirror = heap.mirror(klass)
                name = next((name for name in _INIT_LOCKS if heap.has_field(mirror, name)), _INIT_LOCKS[0])
                found[heap.child(mirror, name)] = klass
        return found

    def _owner(self, monitor: int) -> ManagedThread | None:
        monitors = self._monitors
        owner = monitors.raw_owner(monitor)
        if owner == ANONYMOUS:
            instance = monitors.object_of(monitor)
            thin = monitors.thin_owner(instance)
            return self._platform().get(thin) if thin else self._holders().get(instance)
        if owner and monitors.records_ids:
            return self._with_id(owner)
        return self._platform().get(monitors.thread_at(owner) or 0)

    @per_stop
    def _holders(self) -> dict[int, ManagedThread | None]:
        """The thread whose frames hold each object, or None if there are several.

        It is for owners that nothing else records, such as an unmounted virtual thread's thin locks.
        """
        holders: dict[int, ManagedThread | None] = {}
        for thread in self._runtime.threads():
            with dropping(TargetError):
                for instances in self._held(thread, list(self._frames(thread)), by_header=False).values():
                    for instance in instances:
                        holders[instance] = thread if holders.get(instance, thread) == thread else None
        return holders

    def _held(
        self, thread: ManagedThread, frames: Sequence[ManagedFrame], *, by_header: bool = True
    ) -> dict[int, list[int]]:
        listed = {}
        top = None
        for index, frame in enumerate(frames):
            if isinstance(frame, (InterpretedFrame, CompiledFrame)):
                top = index if top is None else top
                # This runs for every frame of a report, where `dropping` would take most of the time.
                try:
                    if instances := frame.locked_objects():
                        listed[index] = instances
                except TargetError as error:
                    dropped(error)
        record = self._record(thread) if listed else None
        if record is None:
            return {}
        # A frame lists a monitor from before it is taken until after it is released.
        may_be_changing = not record.status & (UNTIMED | TIMED) and not record.pending
        if top in listed and may_be_changing and self._is_in_transition(thread):
            newest = listed[top]
            if not (by_header and self._owns(thread, newest[0])):
                listed[top] = newest[1:]
        wanted = {self._monitors.object_of(each) for each in (record.pending, record.waited) if each}
        held = {index: [each for each in found if each not in wanted] for index, found in listed.items()}
        return {index: instances for index, instances in held.items() if instances}

    def _is_in_transition(self, thread: ManagedThread) -> bool:
        """Whether the thread runs Java code or the VM's, or was stopped for a safepoint in either."""
        if thread.is_virtual:
            return False
        structs = self._vm.structs
        state = structs.read(thread.address, "JavaThread", "_thread_state")
        return state != structs.constant("_thread_in_native")

    def _owns(self, thread: ManagedThread, instance: int) -> bool:
        thin, monitor = self._monitors.header_owner(instance)
        return self._owner(monitor) == thread if monitor else thin == thread.address

    @per_stop
    def _record(self, thread: ManagedThread) -> _Record | None:
        """What the VM records of a thread. None for a thread that has no Java object yet."""
        heap, monitors = self._heap, self._monitors
        if thread.is_virtual:
            status = self._unmounted_status(thread)
            monitor = monitors.of_unmounted(thread.address) if status & (ENTERING | IN_WAIT) else 0
            return _Record(thread.address, status, pending=0, waited=monitor)
        own, carried = self._instances(thread.address)
        if not own:
            return None
        # From JDK 19 on, some of a platform thread's fields are in a second object.
        holder = heap.child(own, "holder") if self._has_virtual_threads else own
        status = self._vm.memory.u32(heap.cell(holder, "threadStatus")) if holder else 0
        pending, waited = monitors.pending(thread.address), monitors.waited(thread.address)
        return _Record(carried or own, status, pending, waited, is_carried=carried not in (0, own))

    @property
    def _has_virtual_threads(self) -> bool:
        return self._vm.structs.has("JavaThread", "_vthread")

    def _unmounted_status(self, thread: ManagedThread) -> int:
        statuses = self._virtual_statuses(self._heap.klass(thread.address))
        return statuses.of(
            self._vm.memory.u32(self._heap.cell(thread.address, "state")), self._frames(thread)
        )

    @per_stop
    def _virtual_statuses(self, klass: int) -> UnmountedStatuses:
        return UnmountedStatuses(lambda name: self._vm.memory.u32(self._heap.static_cell(klass, name)))

    def _instances(self, thread: int) -> tuple[int, int]:
        """A JavaThread's own java.lang.Thread, and the one that it runs now if the VM has virtual threads."""
        carried = self._vm.thread_object(thread, "_vthread") if self._has_virtual_threads else 0
        return self._vm.thread_object(thread, "_threadObj"), carried

    def _java_id(self, instance: int) -> int:
        return self._vm.memory.i64(self._heap.cell(instance, "tid"))

    def _find(self, instance: Object) -> ManagedThread | None:
        address = instance.address or 0
        return self._by_instance(unmounted=False).get(address) or self._by_instance(unmounted=True).get(
            address
        )

    @per_stop
    def _platform(self) -> dict[int, ManagedThread]:
        """The threads that have a JavaThread, by its address."""
        return {thread.address: thread for thread in self._platform_threads()}

    @per_stop
    def _by_instance(self, *, unmounted: bool) -> dict[int, ManagedThread]:
        """Threads by their Java objects. The unmounted ones are apart, since they take long to list."""
        if unmounted:
            return {each.address: each for each in self._runtime.threads() if each.is_virtual}
        platform = self._platform().items()
        return {each: thread for at, thread in platform for each in self._instances(at) if each}

    @per_stop
    def _by_id(self, *, unmounted: bool) -> dict[int, ManagedThread]:
        threads = self._by_instance(unmounted=unmounted).items()
        return {self._java_id(instance): thread for instance, thread in threads}
