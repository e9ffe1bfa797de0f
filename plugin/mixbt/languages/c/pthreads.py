"""What threads wait for in glibc: mutexes, read-write locks, streams and `pthread_join`.

A lock is known by the futex call and by the shape of the memory around its word. Those shapes are part of
glibc's ABI (bits/struct_mutex.h, bits/struct_rwlock.h), and are the same on x86-64 and AArch64.
"""

from __future__ import annotations

from collections.abc import Callable
from struct import Struct

from mixbt.languages.c.futex import (
    HAS_WAITERS,
    LOCK_PI,
    LOCK_PI2,
    WAIT,
    WAIT_BITSET,
    FutexCall,
    futex_call,
    lacks_futex,
)
from mixbt.model.arch import WORD, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.locks import (
    BLOCKED,
    FOREIGN_OWNER,
    FOREIGN_UNLOCK,
    FUTEX,
    MUTEX,
    PTHREAD_JOIN,
    RWLOCK,
    STREAM,
    TIMED_WAITING,
    WAITING,
    Activity,
    Wait,
)
from mixbt.model.log import dropping
from mixbt.model.threads import Thread
from mixbt.process.target import Target

_MUTEX = Struct("<4xIIII4xQQ")
"""After the lock word: the depth, the owner, the number of users, the kind, and two links."""
_CONTENDED = 2
_BARRIER_FOR_TWO = (3, 2)
# nptl/pthreadP.h
_TYPE_MASK, _RECURSIVE, _ERROR_CHECKING = 3, 1, 2
_ROBUST, _INHERITS_PRIORITY, _SHARED, _ELISION_FLAGS = 16, 32, 128, 256 | 512
_TID_MASK = 0x3FFFFFFF
_KIND_IN_MUTEX, _MAX_OWN_FRAMES_SIZE = 16, 128
_MAX_TID = 1 << 22
_INCONSISTENT = 0x7FFFFFFF
"""Stands for the owner of a robust mutex whose last owner died, until the new one has mended it."""

_RWLOCK = Struct("<I4xIIQII16xI")
"""The readers, the phase's futex, the writers' futex, padding, the writer, whether shared, the kind."""
_PHASE_FUTEX, _WRITERS_FUTEX = 8, 12
_WRITE_PHASE, _WRITE_LOCKED, _READER_SHIFT, _LAST_RWLOCK_KIND = 1, 2, 3, 2

# struct pthread (nptl/descr.h). The head of its list of robust mutexes follows the id, and holds a constant.
_X86_64_TID, _AARCH64_TID = 0x2D0, 0xD0
_TID_TO_MARK, _MARK = 0x18, -32
_TID_TO_ROBUST_LIST, _LINK_IN_MUTEX, _MAX_ROBUST_LIST = 0x10, 32, 2048
_MAX_PTHREAD_SIZE = 4096


class Pthreads:
    """The C library's view of the threads of one target."""

    def __init__(self, target: Target, name_of: Callable[[int], str | None]) -> None:
        """`name_of` gives the name of the lock at an address, if it has one."""
        self._target, self._memory = target, target.memory
        self._name_of = name_of
        self._listed: dict[int, int] = target.stop_cache()
        """The id under which the target lists a thread, by the one that the thread knows itself by."""
        self._knows_all_ids = False

    def activity(self, thread: Thread) -> Activity:
        call = futex_call(self._target, thread.top)
        if call is None:
            is_lacking = lacks_futex(self._target, thread.top)
            return Activity(problem="the dump lacks the memory of the lock or event" if is_lacking else None)
        wait = self._refused_mutex(call, thread.top)
        for recognise in (self._join, self._mutex, self._rwlock, self._stream, self._other_lock):
            with dropping(TargetError):
                wait = wait or recognise(call, thread.tid)
        if call.timed:
            return Activity(TIMED_WAITING, wait and wait._replace(timed=True))
        return Activity(BLOCKED if wait and wait.is_lock else WAITING, wait)

    def _join(self, call: FutexCall, tid: int) -> Wait | None:
        """The joiner sleeps on the other thread's id, which the kernel clears as that thread ends."""
        if not 0 < call.value < _MAX_TID or not self._is_id_field(call.address):
            return None
        other = self._listed_id(call.value)
        if other is None or other == tid:
            return None
        return Wait(PTHREAD_JOIN, f"thread {other}", f"the end of thread {other}", (other,), is_lock=False)

    def _mutex(self, call: FutexCall, tid: int) -> Wait | None:
        depth, owner, users, kind, *links = self._memory.unpack(_MUTEX, call.address)
        if kind & ~(_TYPE_MASK | _ROBUST | _INHERITS_PRIORITY | _SHARED | _ELISION_FLAGS):
            return None
        is_plain = kind & _TYPE_MASK not in (_RECURSIVE, _ERROR_CHECKING)
        can_lock_itself = call.is_proven and is_plain
        if kind & _INHERITS_PRIORITY:
            fits, can_lock_itself = call.operation in (LOCK_PI, LOCK_PI2), False
            owner = call.value & _TID_MASK
        elif kind & _ROBUST:
            owner = call.value & _TID_MASK if owner == _INCONSISTENT else owner
            fits = call.value == owner | HAS_WAITERS
        else:
            fits = call.value == _CONTENDED and call.operation == (WAIT_BITSET if call.timed else WAIT)
            fits = fits and not any(links) and (not depth or kind & _TYPE_MASK == _RECURSIVE)
        if not (fits and users and 0 < owner < _MAX_TID):
            return None
        wait = self._lock(MUTEX, "pthread mutex", call.address)
        # Every other kind refuses an unlock by a thread that is not its owner (nptl/pthread_mutex_unlock.c).
        if is_plain and not kind & (_ROBUST | _INHERITS_PRIORITY):
            wait = wait._replace(unless=(FOREIGN_UNLOCK,))
        is_shared = bool(kind & _SHARED) and self._may_be_shared(call.address)
        if is_shared and kind & _ROBUST and (tid_of_owner := self._listed_id(owner)):
            if not self._lists_robust_mutex(tid_of_owner, call.address):
                return wait._replace(note=f"its owner, {owner}, is not among this process's threads")
            is_shared = False
        wait = self._held(wait, owner, is_shared)
        return wait if can_lock_itself or tid not in wait.owners else None

    def _refused_mutex(self, call: FutexCall, top: MachineFrame) -> Wait | None:
        """The mutex with priority inheritance that Linux has refused, for a cycle or an ended owner.

        glibc then sleeps for good on a zero in its own frame (nptl/pthread_mutex_lock.c). Of the mutex, it
        has kept only the address of the kind, in a register.
        """
        is_in_own_frame = 0 <= call.address - top.sp < _MAX_OWN_FRAMES_SIZE
        if call.operation != WAIT_BITSET or call.value or call.timed or not is_in_own_frame:
            return None
        pointers = (top.registers.get(number) for number in self._target.arch.callee_saved)
        found = set(filter(self._inherits_priority, (each - _KIND_IN_MUTEX for each in pointers if each)))
        if len(found) != 1:
            return None
        (address,) = found
        wait = self._lock(MUTEX, "pthread mutex", address)
        wait = wait._replace(description=f"{wait.description} (Linux has refused it for good)")
        owner, kind = self._memory.u32(address) & _TID_MASK, self._memory.u32(address + _KIND_IN_MUTEX)
        if not owner:
            return wait._replace(note="it is free again")
        return self._held(wait, owner, bool(kind & _SHARED) and self._may_be_shared(address))

    def _inherits_priority(self, address: int) -> bool:
        """Whether there is such a mutex, with the same owner or none in both of its fields for that."""
        if address < 0 or address % WORD or not self._memory.readable(address, _MUTEX.size):
            return False
        _, owner, _, kind, *_ = self._memory.unpack(_MUTEX, address)
        is_of_kind = kind & ~(_TYPE_MASK | _ROBUST | _SHARED) == _INHERITS_PRIORITY
        return bool(is_of_kind and owner == self._memory.u32(address) & _TID_MASK)

    def _rwlock(self, call: FutexCall, tid: int) -> Wait | None:
        if call.operation != WAIT_BITSET or not call.value:
            return None
        # The last is where readers wait for a writer that is preferred, and that waits for other readers.
        for address in (call.address - _PHASE_FUTEX, call.address - _WRITERS_FUTEX, call.address):
            readers, phase, writers, padding, writer, shared, kind = self._memory.unpack(_RWLOCK, address)
            if not readers & _WRITE_LOCKED or writers not in (1, 3) or phase > 3 or padding:
                continue
            if shared > 1 or kind > _LAST_RWLOCK_KIND or phase & 1 != readers & _WRITE_PHASE:
                continue
            wait = self._lock(RWLOCK, "pthread rwlock", address)
            if readers & _WRITE_PHASE and 0 < writer < _MAX_TID:
                wait = self._held(wait, writer, bool(shared) and self._may_be_shared(address))
                return None if tid in wait.owners else wait
            if not (readers & _WRITE_PHASE or writer) and readers >> _READER_SHIFT:
                return wait._replace(note="it is held for reading, and readers are not recorded")
        return None

    def _stream(self, call: FutexCall, tid: int) -> Wait | None:
        """The lock of a FILE has a depth, and then its owner's `pthread_t` (sysdeps/nptl/stdio-lock.h)."""
        if call.operation != WAIT or call.value != _CONTENDED:
            return None
        offset = _X86_64_TID if self._target.arch is X86_64 else _AARCH64_TID
        field = self._memory.u64(call.address + WORD) + offset
        owner = self._listed_id(self._memory.u32(field)) if self._is_id_field(field) else None
        if owner is None or owner == tid:
            return None
        return self._lock(STREAM, "stdio lock", call.address)._replace(owners=(owner,))

    def _other_lock(self, call: FutexCall, _tid: int) -> Wait | None:
        """One of the C library's own locks, such as malloc's, or a mutex that is changing hands."""
        if call.operation != WAIT or call.value != _CONTENDED:
            return None
        # A barrier for two threads has the same value in its second round, between its count and its size.
        if (self._memory.u32(call.address - 4), self._memory.u32(call.address + 4)) == _BARRIER_FOR_TWO:
            return None
        return self._lock(FUTEX, "lock", call.address)._replace(note="no owner is recorded")

    def _lock(self, kind: str, title: str, address: int) -> Wait:
        name = self._name_of(address)
        spelled = f"{address:#x} <{name}>" if name else hex(address)
        return Wait(kind, spelled, f"the {title} {spelled}")

    def _held(self, wait: Wait, own_id: int, is_shared: bool) -> Wait:
        owner = self._listed_id(own_id)
        if owner is not None:
            unless = (*wait.unless, FOREIGN_OWNER) if is_shared else wait.unless
            return wait._replace(owners=(owner,), unless=unless)
        if is_shared or not self._knows_all_ids:
            return wait._replace(note=f"its owner, {own_id}, is not among this process's threads")
        note = f"{own_id} locked it, and has ended or is a thread of the process that forked this one"
        return wait._replace(owner_ended=True, note=note)

    def _may_be_shared(self, address: int) -> bool:
        """Whether another process may have this memory. Linux gives even anonymous shared memory a path."""
        mapping = self._target.mapping_at(address)
        if mapping is None:
            return True
        return mapping.path.startswith(("/", "[anon_shmem")) and self._target.module_at(address) is None

    def _lists_robust_mutex(self, tid: int, mutex: int) -> bool:
        """Whether a thread lists the mutex as its own. One in another PID namespace may have its id."""
        field = self._id_field(tid)
        if field is None:
            return False
        link = head = field + _TID_TO_ROBUST_LIST
        for _ in range(_MAX_ROBUST_LIST):
            # The lowest bit marks a mutex that inherits priority.
            link = self._memory.u64(link) & ~1
            if link in (head, mutex + _LINK_IN_MUTEX):
                break
        return link == mutex + _LINK_IN_MUTEX

    def _listed_id(self, own_id: int) -> int | None:
        """The two ids differ where the process was read or dumped from outside its PID namespace."""
        if not self._listed:
            recorded = {tid: self._recorded_id(tid) for tid in self._target.thread_ids()}
            self._knows_all_ids = all(recorded.values())
            is_same_namespace = all(own in (None, tid) for tid, own in recorded.items())
            for tid, own in recorded.items():
                seen_from_inside = self._target.own_id(tid)
                if is_same_namespace or seen_from_inside != tid:
                    self._listed[seen_from_inside] = tid
                # A thread that glibc did not start shares its parent's record.
                elif own:
                    self._listed.setdefault(own, tid)
        return self._listed.get(own_id)

    def _recorded_id(self, tid: int) -> int | None:
        field = self._id_field(tid)
        return None if field is None else self._memory.u32(field)

    def _id_field(self, tid: int) -> int | None:
        """Where a thread's `struct pthread` has its id. That starts or ends at the thread pointer."""
        with dropping(TargetError):
            thread = self._target.thread(tid)
            pointer = thread and thread.thread_pointer
            if not pointer:
                return None
            if self._target.arch is X86_64:
                places = range(pointer + _X86_64_TID, pointer + _X86_64_TID + 1)
            else:
                places = range(pointer - _TID_TO_MARK - WORD, pointer - _MAX_PTHREAD_SIZE, -WORD)
            return next(filter(self._is_id_field, places), None)
        return None

    def _is_id_field(self, address: int) -> bool:
        return not address % WORD and self._memory.i64(address + _TID_TO_MARK) == _MARK
