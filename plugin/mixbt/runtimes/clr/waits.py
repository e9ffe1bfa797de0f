"""What .NET's threads wait for: monitors (vm/syncblk.h), and the class library's locks and tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from mixbt.languages.c.futex import HAS_WAITERS, FutexCall, futex_call
from mixbt.languages.dotnet import cancellation, readers, tasks
from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.frames import STUB, ManagedFrame
from mixbt.model.locks import BLOCKED, CANCELLATION, RUNNING, TIMED_WAITING, WAITING, Activity, Wait
from mixbt.model.log import dropping
from mixbt.model.threads import ManagedThread
from mixbt.model.values import Array, Object, String
from mixbt.runtimes.clr.mutexes import awaited_mutex
from mixbt.runtimes.clr.stack.own_view import own_view
from mixbt.runtimes.clr.vm import Vm
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.fallbacks import on_error

_INTERRUPTIBLE = 0x02000000
"""The thread's state while it is in Sleep, Wait or Join, or sleeps on a lock."""
_ID_IN_8 = 24
_THREAD_WORDS, _DAC_GLOBALS = 160, 100
_SYNC_INDEX, _INDEX_MASK, _IS_HELD = 28, 0x3FFFFFF, 1
_ENTERING, _WAITING, _INFINITE = 0, 1, 0xFFFFFFFF
_THREADING = "System.Threading."
_THREAD = _THREADING + "Thread"
_PROTECTED_SLOT = 232
"""In a HelperMethodFrame_1OBJ (vm/frames.h), the address of the variable that has its object."""
_CANCELLABLE = ("ManualResetEventSlim.Wait", "SemaphoreSlim.WaitUntilCountOrTimeout")
_MODES = {
    "TryEnterReadLockCore": "read",
    "TryEnterWriteLockCore": "write",
    "TryEnterUpgradeableReadLockCore": "upgradeable",
}
_ONE_HANDLE = _THREADING + "WaitHandle.WaitOne"
_READER_MASK = 0x0FFFFFFF
_WAITING_FRAMES, _RUNNING_FRAMES = 8, 2000
_BOX_NAME, _TASK_RUNNER = "AsyncStateMachineBox`1", f"{tasks.TASK}.ExecuteWithThreadLocal"


class _Blocking(NamedTuple):
    """What a thread in a monitor records for debuggers (vm/threaddebugblockinginfo.h)."""

    sync_block: int
    object: int
    is_entering: bool
    timed: bool


class Waits:
    def __init__(self, runtime: Vm, statics_of: Callable[[str], Object]) -> None:
        self._statics_of = statics_of
        self._runtime, self._target = runtime, runtime.target
        self._memory, self._offsets = runtime.target.memory, runtime.layout.offsets
        self._has_proven_ids = False

    def activity(self, thread: ManagedThread) -> Activity:
        managed_id = self._managed_id(thread)
        if not self._is_asleep(thread):
            return Activity(RUNNING, None, managed_id)
        blocking = self._blocking(thread)
        if blocking and blocking.is_entering:
            return Activity(BLOCKED, self._monitor(thread, blocking), managed_id)
        call = None if blocking else self._futex_call(thread)
        # A Mutex with a name is a robust pthread mutex, which is read as any other.
        if call and call.value & HAS_WAITERS:
            return Activity(RUNNING, None, managed_id)
        # The kernel's time limit is asked for, since optimised frames seldom keep theirs.
        timed = blocking.timed if blocking else call is None or call.timed
        wait = self._library_wait(thread) or (self._mutex(thread, call) if call else None)
        if wait is None and blocking:
            name = self._named(blocking.object)
            wait = Wait("notify", name, f"a pulse of {name}", is_lock=False)
        if wait and wait.kind in ("task", "semaphore") and (sources := self._token_sources(thread)):
            timed = timed or cancellation.will_cancel(sources)
            wait = wait._replace(unless=(CANCELLATION,))
        state = TIMED_WAITING if timed else WAITING
        if wait and wait.kind in ("lock", "rw-lock"):
            state = BLOCKED
        return Activity(state, wait and wait._replace(timed=timed), managed_id)

    def task_of(self, thread: ManagedThread) -> Object | None:
        """The task on which a thread is blocked, as in `Wait` and `Result`."""
        if not self._is_asleep(thread):
            return None
        return self._held(thread, ("Task.SpinThenBlockingWait", "Task.InternalWaitCore"), tasks.TASK)

    def runner_of(self, task: Object) -> ManagedThread | None:
        """The thread that is now in the task's method."""
        if not (task.type.is_a(tasks.TASK) and tasks.is_pending(task)):
            return None
        machine = tasks.state_machine(task)
        is_running = machine[1] < 0 if machine else isinstance(task.field("m_action", inherited=True), Object)
        return self._runners().get(task.address or 0) if is_running else None

    def _is_asleep(self, thread: ManagedThread) -> bool:
        return bool(self._offsets.u32(thread.address, "Thread", "State") & _INTERRUPTIBLE)

    def _futex_call(self, thread: ManagedThread) -> FutexCall | None:
        native = self._target.thread(thread.tid) if thread.tid else None
        return futex_call(self._target, native.top) if native else None

    def _token_sources(self, thread: ManagedThread) -> list[Object]:
        """The library's loop looks at its token after each wake, so even optimised code keeps that."""
        for frame in self._waiting_frames(thread):
            if frame.site.function.endswith(_CANCELLABLE):
                with dropping(TargetError):
                    return cancellation.sources_among(root.value for root in frame.roots())
        return []

    def _managed_id(self, thread: ManagedThread) -> int | None:
        """.NET 8 does not describe the field, so some thread's object must have the same number."""
        if "Thread.Id" in self._offsets:
            return self._offsets.u32(thread.address, "Thread", "Id")
        self._has_proven_ids = self._has_proven_ids or self._ids_agree()
        return self._memory.u32(thread.address + _ID_IN_8) if self._has_proven_ids else None

    @per_stop
    def _ids_agree(self) -> bool:
        runtime = self._runtime
        for thread, _ in runtime.thread_list.all():
            with dropping(TargetError):
                if address := runtime.thread_list.managed_object(thread):
                    own = runtime.contents.values.field(address, "_managedThreadId")
                    return own == self._memory.u32(thread + _ID_IN_8)
        return False

    @per_stop
    def _by_recorded_id(self) -> dict[int | None, ManagedThread]:
        recorded = dict(self._runtime.thread_list.all())
        return {recorded[thread.address]: thread for thread in self._runtime.threads()}

    @per_stop
    def _by_managed_id(self) -> dict[int | None, ManagedThread]:
        threads = self._by_recorded_id().values()
        return {number: thread for thread in threads if (number := self._managed_id(thread))}

    def _blocking(self, thread: ManagedThread) -> _Blocking | None:
        """The thread's record. No release describes it, but it is on the stack and names a SyncBlock."""
        memory, stack = self._memory, self._runtime.thread_list.stack(thread.address)
        native = self._target.thread(thread.tid) if thread.tid else None
        if native and native.top.sp in stack:
            stack = range(native.top.sp, stack.stop)
        for record in reversed(memory.words(thread.address, _THREAD_WORDS)):
            if record not in stack or record % WORD:
                continue
            with dropping(TargetError):
                block, kind, timeout = memory.u64(record), memory.u32(record + 16), memory.u32(record + 20)
                is_possible = block and block not in stack and kind in (_ENTERING, _WAITING)
                if is_possible and (address := self._object_of(block)):
                    return _Blocking(block, address, kind == _ENTERING, timeout != _INFINITE)
        return None

    def _object_of(self, block: int) -> int:
        """The object of a SyncBlock, or 0. Their table is the global that has the block at its own index."""
        memory = self._memory
        index = memory.u32(block + _SYNC_INDEX) & _INDEX_MASK
        for table in self._globals() if index else ():
            entry = table + 2 * WORD * index
            if memory.readable(entry, 2 * WORD) and memory.u64(entry) == block:
                return memory.u64(entry + WORD)
        return 0

    @per_stop
    def _globals(self) -> list[int]:
        memory = self._memory
        addresses = memory.words(self._runtime.layout.dac_table, _DAC_GLOBALS)
        values = (memory.u64(address) for address in reversed(addresses) if memory.readable(address, WORD))
        return [value for value in values if value and memory.readable(value, WORD)]

    def _monitor(self, thread: ManagedThread, blocking: _Blocking) -> Wait:
        """The wait for a monitor. Its owner is recorded twice, and counts only if both records agree."""
        name = self._named(blocking.object)
        wait = Wait("monitor", name, f"the monitor of {name}", timed=blocking.timed)
        state, holder, recorded_id = self._memory.words(blocking.sync_block, 3)
        major = self._runtime.layout.major
        if major >= 10:
            holder &= 0xFFFFFFFF
            by_holder = self._by_managed_id().get(holder)
        else:
            address = holder + WORD if major == 8 else holder
            by_holder = next(
                (each for each in self._by_recorded_id().values() if each.address == address), None
            )
        owner = self._by_recorded_id().get(recorded_id)
        if not (state & _IS_HELD and holder) or owner != by_holder or owner == thread:
            return wait
        return _owned(wait, owner)

    def _library_wait(self, thread: ManagedThread) -> Wait | None:
        if lock := self._held(thread, ("Lock.TryEnterSlow",), _THREADING + "Lock"):
            wait = Wait("lock", _name(lock), _name(lock))
            recorded_id = tasks.number(lock, "_owningThreadId")
            owner = self._by_recorded_id().get(recorded_id)
            return _owned(wait, owner) if recorded_id and owner != thread else wait
        if lock := self._held(thread, ("ReaderWriterLockSlim.",), readers.LOCK):
            return self._shared_lock(thread, lock)
        if semaphore := self._held(thread, ("SemaphoreSlim.Wait",), _THREADING + "SemaphoreSlim"):
            return Wait("semaphore", _name(semaphore), _name(semaphore), note="a semaphore records no owner")
        if task := self.task_of(thread):
            name = f"{tasks.TASK}@{task.address:#x}"
            return self._task_wait(task, name, f"the task {name}", "which runs")
        if countdown := self._held(thread, ("ManualResetEventSlim.Wait",), tasks.COUNTDOWN):
            return self._task_wait(countdown, _name(countdown), "the tasks of Task.WaitAll", "with work")
        if other := self._held(thread, ("Thread.Join",), _THREAD) or self._joined_by_runtime(thread):
            for each in self._by_recorded_id().values():
                if self._runtime.thread_list.managed_object(each.address) == other.address:
                    return Wait("join", _name(other), f"the end of thread {each.tid}", (each,), is_lock=False)
        return None

    def _task_wait(self, awaited: Object, name: str, description: str, running: str) -> Wait:
        runners = tuple(self._needed_threads().get(awaited.address, ()))
        if runners:
            description += f", {running} on {', '.join(str(each.tid) for each in runners)}"
        return Wait("task", name, description, runners, is_lock=False)

    @per_stop
    def _needed_threads(self) -> dict[int | None, dict[ManagedThread, None]]:
        """For each task, the threads that run it or a task without which it cannot finish."""
        needed: dict[int | None, dict[ManagedThread, None]] = {}
        for address in self._runners():
            with dropping(TargetError):
                task = self._runtime.value_at(address)
                if isinstance(task, Object) and (runner := self.runner_of(task)):
                    for dependent in tasks.dependents(task):
                        needed.setdefault(dependent, {})[runner] = None
        return needed

    @on_error(None)
    def _joined_by_runtime(self, thread: ManagedThread) -> Object | None:
        """Before .NET 10, `Join` is native code, and the only call that sleeps while it protects a Thread."""
        frame = next(self._runtime.explicit_frames(thread.address), None)
        if frame is None or frame.kind != "HelperMethodFrame_1OBJ" or self._blocking(thread):
            return None
        slot = self._memory.u64(frame.address + _PROTECTED_SLOT)
        if not self._runtime.thread_list.holds(thread.address, slot):
            return None
        other = self._runtime.value_at(self._memory.u64(slot))
        return other if isinstance(other, Object) and other.type.name == _THREAD else None

    def _mutex(self, thread: ManagedThread, call: FutexCall) -> Wait | None:
        if not any(frame.site.function.startswith(_ONE_HANDLE) for frame in self._waiting_frames(thread)):
            return None
        with dropping(TargetError):
            mutex = awaited_mutex(self._memory, call.address)
            owner = self._by_recorded_id().get(mutex.owner_id) if mutex else None
            # A released mutex is given to a waiter before that wakes.
            if mutex and owner and owner != thread:
                # Optimised code keeps only the handle, and so the managed object cannot be named.
                return Wait("lock", hex(mutex.state), f"the Mutex {mutex.state:#x}", (owner,))
        return None

    def _shared_lock(self, thread: ManagedThread, lock: Object) -> Wait:
        called = [frame.site.function.rpartition(".")[2] for frame in self._waiting_frames(thread)]
        mode = next((_MODES[name] for name in called if name in _MODES), None)
        wait = Wait("rw-lock", _name(lock), f"{mode} access to {_name(lock)}" if mode else _name(lock))
        holders = {"_writeLockOwnerId": "for writing"}
        # An upgradeable reader keeps out all but plain readers.
        if mode in ("write", "upgradeable"):
            holders["_upgradeLockOwnerId"] = "as the upgradeable reader"
        for field, how in holders.items():
            number = tasks.number(lock, field) or 0
            if number > 0 and number != self._managed_id(thread) and self._by_managed_id():
                return _owned(wait, self._by_managed_id().get(number))._replace(held_how=how)
        if not (tasks.number(lock, "_owners") or 0) & _READER_MASK:
            return wait
        if mode in ("read", "upgradeable"):
            return wait._replace(note="a waiting writer goes first")
        # An upgradeable reader may also be a plain one, and does not wait for itself.
        others = [tid for tid in self._readers().get(tasks.number(lock, "_lockID"), ()) if tid != thread.tid]
        if mode == "write" and others:
            return wait._replace(owners=tuple(others), held_how="for reading")
        return wait._replace(note="it is held for reading, and its readers cannot be found")

    @per_stop
    def _readers(self) -> dict[int | None, list[int]]:
        with dropping(TargetError):
            return readers.readers_by_lock_id(self._statics_of(readers.LOCK))
        return {}

    def _held(self, thread: ManagedThread, functions: tuple[str, ...], type_name: str) -> Object | None:
        """The object of a type that the innermost of these functions works on, if the thread waits there."""
        for frame in self._waiting_frames(thread):
            name = frame.site.function.removeprefix(_THREADING).removeprefix("Tasks.")
            if name.startswith(functions) and (found := _only(frame, type_name)):
                return found
        return None

    @per_stop
    def _waiting_frames(self, thread: ManagedThread) -> list[ManagedFrame]:
        """The innermost frames, as far as they are System.Threading's."""
        frames = islice(self._methods(thread), _WAITING_FRAMES)
        return list(takewhile(lambda frame: frame.site.function.startswith(_THREADING), frames))

    def _methods(self, thread: ManagedThread) -> Iterator[ManagedFrame]:
        with dropping(TargetError):
            for frame in own_view(self._runtime, thread):
                if not frame.site.internal and frame.site.kind != STUB:
                    yield frame

    @per_stop
    def _runners(self) -> dict[int, ManagedThread | None]:
        """The thread of each running task. None if one thread has resumed what another is still leaving."""
        found: dict[int, ManagedThread | None] = {}
        for thread in self._by_recorded_id().values():
            for frame in islice(self._methods(thread), _RUNNING_FRAMES):
                function = frame.site.function
                is_box = _BOX_NAME in function and function.endswith(".MoveNext")
                if (is_box or function == _TASK_RUNNER) and (task := _only(frame, tasks.TASK)):
                    address = task.address or 0
                    found[address] = thread if found.get(address, thread) == thread else None
        return found

    def _named(self, address: int) -> str:
        value = self._runtime.value_at(address)
        return f"{value.type.name if isinstance(value, (Object, Array, String)) else 'object'}@{address:#x}"


def _name(value: Object) -> str:
    return f"{value.type.name}@{value.address:#x}"


def _owned(wait: Wait, owner: ManagedThread | None) -> Wait:
    if owner is None:
        return wait._replace(owner_ended=True, note="the thread that holds it has ended")
    return wait._replace(owners=(owner,))


@on_error(None)
def _only(frame: ManagedFrame, type_name: str) -> Object | None:
    """The frame's `this`. If that is optimised out, its one live object of the type."""
    for name, value in frame.arguments()[:1]:
        if name == "this" and isinstance(value, Object) and value.type.is_a(type_name):
            return value
    values = (root.value for root in frame.roots())
    found = {each.address: each for each in values if isinstance(each, Object) and each.type.is_a(type_name)}
    return next(iter(found.values())) if len(found) == 1 else None
