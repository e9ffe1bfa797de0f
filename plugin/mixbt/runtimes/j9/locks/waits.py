"""The state of each Java thread and what it waits for, as a javacore has them (util/thrinfo.c)."""

from __future__ import annotations

from collections.abc import Sequence

from mixbt.languages.java import locks as java
from mixbt.languages.java.statuses import ENTERING, IN_WAIT, PARKED, TIMED, UnmountedStatuses, state_of
from mixbt.languages.java.threads import Threads, at
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.locks import BLOCKED, RUNNING, TIMED_WAITING, WAITING, Activity, Stall, Wait
from mixbt.model.log import dropping
from mixbt.model.runtime import Runtime
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Object, Value
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.j9.heap.classes import RamClass
from mixbt.runtimes.j9.layout import constants
from mixbt.runtimes.j9.layout.constants import Part
from mixbt.runtimes.j9.locks.monitors import Monitors
from mixbt.runtimes.j9.services import Services
from mixbt.runtimes.j9.stack.frames import InterpretedFrame, JavaFrame
from mixbt.runtimes.j9.virtual.threads import RECORD, Unmounted
from mixbt.runtimes.j9.virtual.unmounted import UnmountedThreads

_INITIALISATION_LOCK = "java.lang.J9VMInternals$ClassInitializationLock"
_MAX_NAME = 200


class Waits:
    def __init__(self, services: Services, unmounted: UnmountedThreads, runtime: Runtime) -> None:
        self._vm, self._target, self._heap = services.vm, services.vm.target, services.heap
        self._services, self._unmounted, self._runtime = services, unmounted, runtime
        self._monitors = Monitors(services)

    def activity(self, thread: ManagedThread) -> Activity:
        vm = self._vm
        if not vm.can_read(Part.LOCKS):
            return Activity(problem=vm.proof.contradictions[Part.LOCKS])
        itself: Value
        if thread.is_virtual:
            unmounted = self._unmounted.by_address()[thread.address]
            itself, carrier = unmounted.instance, 0
            state, wait = self._unmounted_state_and_wait(unmounted)
        else:
            itself = self._heap.value(vm.field(thread.address, "J9VMThread", "threadObject"))
            carrier = vm.optional(thread.address, "J9VMThread", "carrierThreadObject")
            state, wait = self._state_and_wait(thread, itself)
        wait = java.unless_woken(wait, lambda: java.has_interrupt(itself))
        java_id = None
        with dropping(TargetError):
            java_id = itself.field("tid", inherited=True) if isinstance(itself, Object) else None
        # While a virtual thread is mounted, the J9VMThread has that thread's object, state and wait.
        is_carrying = carrier and isinstance(itself, Object) and itself.address != carrier
        carries = java.virtual_name(itself) if is_carrying and isinstance(itself, Object) else None
        return Activity(state, wait, java_id if isinstance(java_id, int) else None, carries)

    def monitors(self, thread: ManagedThread, frames: Sequence[ManagedFrame]) -> dict[int, list[str]]:
        if not (frames and self._vm.can_read(Part.LOCKS)):
            return {}
        record = self._unmounted.by_address()[thread.address].record if thread.is_virtual else thread.address
        entered = self._monitors.entered_by_interpreter(record, RECORD if thread.is_virtual else "J9VMThread")
        held = {}
        for index, frame in enumerate(frames):
            with dropping(TargetError):
                listed = frame.locked_objects() if isinstance(frame, JavaFrame) else []
                if isinstance(frame, InterpretedFrame):
                    listed = [*entered.get(frame.a0, ()), *listed]
                owned = [each for each in listed if each and self._monitors.owner(each) == record]
                if owned:
                    held[index] = [java.spelled(self._heap.value(instance)) for instance in owned]
        return held

    def stall(self) -> Stall | None:
        """The threads that have been asked to give up their access to the VM, and still have it."""
        vm = self._vm
        if not vm.can_read(Part.LOCKS) or vm.own("exclusiveAccessState") != constants.EXCLUSIVE_PENDING:
            return None
        wanted = constants.HALT_FOR_EXCLUSIVE | constants.VM_ACCESS
        late = tuple(
            thread
            for address, thread in self._threads().items()
            if vm.field(address, "J9VMThread", "publicFlags") & wanted == wanted
            and not vm.optional(address, "J9VMThread", "inNative")
        )
        return Stall("a request for exclusive access to the VM", late) if late else None

    def _state_and_wait(self, thread: ManagedThread, itself: Value) -> tuple[str, Wait | None]:
        vm, heap = self._vm, self._heap
        public, os_thread, blocker = vm.record(
            "J9VMThread", publicFlags="Q", osThread="Q", blockingEnterObject="Q"
        )(thread.address)
        flags = vm.field(os_thread, "J9AbstractThread", "flags") if os_thread else 0
        timed = bool(public & constants.THREAD_TIMED)
        waiting = TIMED_WAITING if timed else WAITING
        if public & (constants.THREAD_BLOCKED | constants.THREAD_WAITING) and blocker:
            value = heap.value(blocker)
            java.spelled(value)
            owner = self._monitors.owner(blocker)
            # A thread that has been notified still counts as waiting, until it has the monitor back.
            is_entering = public & constants.THREAD_BLOCKED or flags & constants.OS_BLOCKED
            is_flat = not self._monitors.lock_word(blocker) & constants.LOCK_INFLATED
            if owner and owner != thread.address and (is_entering or is_flat):
                return BLOCKED, java.entering(value, self._owning(owner), self._class_name(value))
            # The wait is recorded a moment before the monitor is given up.
            if public & constants.THREAD_WAITING and flags & constants.OS_WAITING and owner != thread.address:
                if wait := self._initialisation(thread, value):
                    return BLOCKED, wait
                return waiting, java.in_wait(value, self._runtime.frames(thread), self._find, timed=timed)
        elif flags & constants.OS_PARKED:
            if not (public & constants.THREAD_PARKED and isinstance(itself, Object)):
                return waiting, None
            return waiting, self._parks().wait(thread, itself, heap.value(blocker), timed=timed)
        elif flags & constants.OS_SLEEPING or public & constants.THREAD_SLEEPING:
            return TIMED_WAITING, None
        elif flags & constants.OS_BLOCKED and (wait := self._own_lock(thread, os_thread)):
            return BLOCKED, wait
        return RUNNING, None

    def _unmounted_state_and_wait(self, unmounted: Unmounted) -> tuple[str, Wait | None]:
        thread, itself, continuation, record = unmounted
        statuses = self._statuses(self._heap.class_of(thread.address))
        status = statuses.of(itself.field("state"), self._runtime.frames(thread))
        state, timed = state_of(status), bool(status & TIMED)
        if status & PARKED:
            blocker = itself.field("parkBlocker", inherited=True)
            return state, self._parks().wait(thread, itself, blocker, timed=timed)
        if not status & (ENTERING | IN_WAIT):
            return state, None
        inflated = record and self._vm.field(record, RECORD, "objectWaitMonitor")
        instance = inflated and self._monitors.object_of(inflated)
        value = self._heap.value(instance)
        if java.spelled(value) != java.spelled(continuation.field("blocker", inherited=True)):
            raise TargetError("the VM's two records of a virtual thread's monitor differ")
        if status & IN_WAIT:
            return state, java.in_wait(value, self._runtime.frames(thread), self._find, timed=timed)
        owner = self._monitors.owner(instance)
        if owner == record:
            raise TargetError("a virtual thread is recorded as blocked at its own monitor")
        return state, java.entering(value, self._owning(owner or 0), self._class_name(value))

    @per_stop
    def _statuses(self, virtual_thread: RamClass) -> UnmountedStatuses:
        return UnmountedStatuses(self._heap.statics(virtual_thread).field)

    def _own_lock(self, thread: ManagedThread, os_thread: int) -> Wait | None:
        """The wait for one of the VM's own monitors, if another Java thread has it."""
        vm = self._vm
        monitor = vm.field(os_thread, "J9AbstractThread", "monitor")
        owner = self._threads().get(self._monitors.raw_owner(monitor) or 0) if monitor else None
        if owner is None or owner == thread:
            return None
        name = vm.field(monitor, "J9ThreadAbstractMonitor", "name")
        text = f" <{vm.memory.terminated(name, _MAX_NAME).decode(errors='replace')}>" if name else ""
        return Wait("vm-lock", f"{monitor:#x}{text}", f"the VM's lock {monitor:#x}{text}", (owner,))

    def _initialisation(self, thread: ManagedThread, lock: Value) -> Wait | None:
        if not isinstance(lock, Object) or lock.type.name != _INITIALISATION_LOCK:
            return None
        ram_class = _ram_class(lock.field("theClass"))
        status = ram_class and self._vm.field(ram_class, "J9Class", "initializeStatus")
        owner = self._threads().get(status & -constants.CLASS_ALIGNMENT)
        if owner is None or owner == thread:
            return None
        return java.initialising(self._heap.type_of(ram_class).name, owner)

    def _class_name(self, monitor: Value) -> str | None:
        ram_class = _ram_class(monitor)
        return self._heap.type_of(ram_class).name if ram_class else None

    @per_stop
    def _parks(self) -> java.Parks:
        return java.Parks(Threads(self._find, self._with_id, self._threads().values, self._runtime.frames))

    def _with_id(self, java_id: int) -> ManagedThread | None:
        return self._by_id().get(java_id)

    def _find(self, instance: Object) -> ManagedThread | None:
        return self._by_instance().get(instance.address or 0)

    def _owning(self, owner: int) -> ManagedThread | None:
        return self._threads().get(owner) or self._by_continuation().get(owner)

    @per_stop
    def _by_id(self) -> dict[int, ManagedThread]:
        ids = ((at(self._heap.value(address), "tid"), each) for address, each in self._by_instance().items())
        return {java_id: each for java_id, each in ids if isinstance(java_id, int)}

    @per_stop
    def _by_continuation(self) -> dict[int, ManagedThread]:
        return {each.record: each.thread for each in self._unmounted.by_address().values() if each.record}

    @per_stop
    def _threads(self) -> dict[int, ManagedThread]:
        return {thread.address: thread for thread in self._services.threads}

    @per_stop
    def _by_instance(self) -> dict[int, ManagedThread]:
        """Threads by their Java objects. A carrier has its own, and that of its virtual thread."""
        return {
            instance: thread
            for address, thread in self._threads().items()
            for name in ("carrierThreadObject", "threadObject")
            if (instance := self._vm.optional(address, "J9VMThread", name))
        } | {address: each.thread for address, each in self._unmounted.by_address().items()}


def _ram_class(mirror: Value) -> int:
    """The J9Class that a java.lang.Class stands for; 0 for any other value."""
    is_class = isinstance(mirror, Object) and mirror.type.name == "java.lang.Class"
    address = mirror.field("vmRef") if isinstance(mirror, Object) and is_class else 0
    return address if isinstance(address, int) else 0
