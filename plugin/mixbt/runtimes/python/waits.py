"""What threads wait for in `threading` and in `import`.

Each such wait ends in a POSIX semaphore, whose address the futex call gives. A lock object counts only if
that semaphore is its own. The structures are private to Modules/_threadmodule.c and Python/parking_lot.c.
"""

from __future__ import annotations

from collections.abc import Iterator
from struct import Struct

from mixbt.languages.c.futex import WAIT_BITSET, futex_call
from mixbt.languages.causes import text_of
from mixbt.languages.python.library import address_of, attribute, library_variable
from mixbt.model.arch import WORD
from mixbt.model.frames import ManagedFrame
from mixbt.model.locks import BLOCKED, FOREIGN_UNLOCK, TIMED_WAITING, WAITING, Activity, Wait
from mixbt.model.threads import ManagedThread, Thread
from mixbt.model.values import Object
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.common.fallbacks import on_error
from mixbt.runtimes.python.executors import Executors
from mixbt.runtimes.python.heap.objects import Objects
from mixbt.runtimes.python.holders import Holders
from mixbt.runtimes.python.stack.threads import Threads

_LOCK, _RLOCK = "_thread.lock", "_thread.RLock"
_LOCK_FIELD, _RLOCK_OWNER = 16, 24
"""A lock object has a pointer to its semaphore here, or from 3.13 or 3.14 on, a mutex."""
_RELEASED_EARLY = "a lock was released inside its `with` block"
_FUTURES_FILE = "concurrent/futures/_base.py"
_MAX_SEARCHED_BYTES = 4096
_LOWEST_ADDRESS, _HIGHEST_ADDRESS = 1 << 16, 1 << 48

_PARKED = Struct("<Q32xQ8xB")
"""Of a `wait_entry`: what it waits for, its semaphore, the next entry, and whether it is being woken."""
_NODE_AFTER_SEMAPHORE = 32
_HANDLE = Struct("<32xQ12xIxB")
"""Of a `ThreadHandle`: the thread's identifier, its state, and the event of its end."""
_HANDLE_IS_RUNNING, _EVENT_HAS_WAITERS = 3, 2
_IMPORT_LOCK_AFTER_MODULES = 48


class Waits:
    def __init__(self, objects: Objects, threads: Threads, executors: Executors) -> None:
        self._vm, self._target, self._memory = objects.vm, objects.vm.target, objects.vm.memory
        self._objects, self._threads, self._executors = objects, threads, executors
        self._holders = Holders(self._vm, threads)

    def activity(self, thread: ManagedThread) -> Activity:
        native = self._target.thread(thread.tid) if thread.tid else None
        call = native and futex_call(self._target, native.top)
        if native is None or call is None or call.operation != WAIT_BITSET or call.value:
            return Activity()
        wait = self._wait(thread, native, call.address)
        # A thread can wait for itself only through a plain lock or a future. Else it is a misreading.
        if wait is None or (thread in wait.owners and wait.kind not in ("plain-lock", "task")):
            return Activity()
        if call.timed:
            return Activity(TIMED_WAITING, wait._replace(timed=True))
        return Activity(BLOCKED if wait.is_lock else WAITING, wait)

    @on_error(None)
    def _wait(self, thread: ManagedThread, native: Thread, semaphore: int) -> Wait | None:
        states = self._threads.states(thread)
        runs = self._threads.runs(states)
        frames = self._threads.frames(thread)
        frame = next(frames, None)
        parked_on = self._parked_on(semaphore)
        if wait := self._import_lock(states, semaphore, parked_on):
            return wait
        # A condition is the commonest wait by far, and its lock needs no search.
        waiter = address_of(library_variable(frame, "threading.py", "wait", "waiter"))
        if waiter and (waiter + _LOCK_FIELD == parked_on or self._semaphore_of(waiter) == semaphore):
            return self._future_wait(next(frames, None))
        if parked_on:
            return self._handle_join(parked_on) or self._lock_wait(parked_on - _LOCK_FIELD, frame)
        words = self._saved_words(native, runs[0].mark if runs else None)
        lock = next((word for word in words if self._semaphore_of(word) == semaphore), None)
        return self._lock_wait(lock, frame) if lock else None

    def _lock_wait(self, lock: int, frame: ManagedFrame | None) -> Wait | None:
        kind = self._lock_kind(lock)
        if kind == _RLOCK:
            name = f"threading.RLock@{lock:#x}"
            return self._owned(Wait("rlock", name, name), self._memory.u64(lock + _RLOCK_OWNER))
        if kind is None:
            return None
        if ending := self._sentinels().get(lock):
            return _join(ending)
        module_lock = library_variable(frame, "<frozen importlib._bootstrap>", "acquire", "self")
        if address_of(attribute(module_lock, "wakeup")) == lock:
            name = f"the import of {text_of(attribute(module_lock, 'name'))}"
            owner = attribute(module_lock, "owner")
            return self._owned(Wait("import", name, name), owner if isinstance(owner, int) else 0)
        name = f"threading.Lock@{lock:#x}"
        wait, holder = Wait("plain-lock", name, name), self._holders.of_lock(lock)
        if holder is None:
            return wait._replace(note="it records no owner")
        unless = (FOREIGN_UNLOCK, _RELEASED_EARLY)
        return wait._replace(owners=(holder,), held_how="in a `with` block", unless=unless)

    def _future_wait(self, caller: ManagedFrame | None) -> Wait | None:
        """The wait of a thread that is in a condition, if that is a future's."""
        for method in ("result", "exception"):
            future = library_variable(caller, _FUTURES_FILE, method, "self")
            if isinstance(future, Object):
                return self._executors.wait_for(future)
        return None

    def _import_lock(self, states: list[int], semaphore: int, parked_on: int) -> Wait | None:
        """The lock that is held while modules are looked for. Before 3.12 only a private variable has it."""
        vm = self._vm
        for state in states if vm.minor >= 12 else ():
            modules = vm.field(state, "thread", "interp") + vm.offset("interpreter", "modules")
            lock = modules + _IMPORT_LOCK_AFTER_MODULES
            pointer, owner = self._memory.words(lock, 2)
            if lock == parked_on or pointer == semaphore:
                wait = Wait("import", "the import lock", "the import lock")
                return self._owned(wait, owner if owner < _HIGHEST_ADDRESS else 0)
        return None

    def _owned(self, wait: Wait, identifier: int) -> Wait:
        """An identifier of 0 means that the lock is changing hands."""
        if not identifier:
            return wait
        owner = self._threads.with_identifier(identifier)
        if owner is None:
            return wait._replace(note="its owner is not among Python's threads")
        return wait._replace(owners=(owner,))

    def _parked_on(self, semaphore: int) -> int:
        """From 3.13 on, the mutex or event of a thread that sleeps on a semaphore of its own; else 0."""
        if self._vm.minor < 13:
            return 0
        address, following, is_waking = self._memory.unpack(_PARKED, semaphore - WORD)
        is_queued = (
            self._memory.readable(following, 2 * WORD)
            and self._memory.u64(following + WORD) == semaphore + _NODE_AFTER_SEMAPHORE
        )
        return address if is_queued and not is_waking else 0

    def _handle_join(self, event: int) -> Wait | None:
        handle = event - (_HANDLE.size - 1)
        if handle % WORD:
            return None
        identifier, state, value = self._memory.unpack(_HANDLE, handle)
        is_running = (state, value) == (_HANDLE_IS_RUNNING, _EVENT_HAS_WAITERS)
        ending = self._threads.with_identifier(identifier) if is_running else None
        return ending and _join(ending)

    @per_stop
    def _sentinels(self) -> dict[int, ManagedThread]:
        """Up to 3.12, `join` waits for a lock that the other thread's state releases when it is deleted."""
        vm, found = self._vm, {}
        for thread in self._threads.listed() if vm.has("thread", "sentinel") else ():
            for state in self._threads.states(thread):
                reference = vm.field(state, "thread", "sentinel")
                if reference and vm.is_exactly(reference, "_PyWeakref_RefType"):
                    found[vm.field(reference, "weakref", "referent")] = thread
        return found

    def _saved_words(self, thread: Thread, mark: int | None) -> Iterator[int]:
        """The C code that waits needs its lock afterwards, so one of these is the lock's address."""
        top = thread.top
        size = min(mark - top.sp, _MAX_SEARCHED_BYTES) if mark and mark > top.sp else 0
        yield from self._memory.words(top.sp, size // WORD)
        yield from (top.registers.get(number) or 0 for number in self._target.arch.callee_saved)

    def _semaphore_of(self, word: int) -> int | None:
        return self._memory.u64(word + _LOCK_FIELD) if self._lock_kind(word) else None

    @per_stop
    @on_error(None)
    def _lock_kind(self, word: int) -> str | None:
        """The name of the lock type of which a live instance is at this address."""
        if word % WORD or not _LOWEST_ADDRESS <= word < _HIGHEST_ADDRESS or not self._memory.readable(word):
            return None
        if not self._memory.u32(word):
            return None
        kind = self._objects.kind(self._vm.type_of(word)).type
        return next((name for name in (_LOCK, _RLOCK) if kind.is_a(name)), None)


def _join(ending: ManagedThread) -> Wait:
    name = f"thread {ending.tid}"
    return Wait("join", name, f"the end of {name}", (ending,), is_lock=False)
