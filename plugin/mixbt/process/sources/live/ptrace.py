"""Holding the threads of a process still. Constants are those of Linux's include/uapi/linux/ptrace.h.

All requests come from a thread of our own, which then ends. Ctrl-C cannot interrupt it, and at its end the
kernel lets go of any thread that never stopped, which no request can do. A stop for a signal is never
collected with waitpid, so the signal stays with its thread even if we are killed.
"""

from __future__ import annotations

import ctypes
import os
import signal
import time
from _thread import LockType, allocate_lock, get_native_id, start_new_thread
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from struct import Struct
from typing import NamedTuple

from mixbt.model.signals import signal_name
from mixbt.process.sources.live.tasks import list_threads, thread_state
from mixbt.process.sources.registers import NT_ARM_TLS, NT_PRSTATUS

PTRACE_DETACH = 17
PTRACE_GETSIGINFO, PTRACE_GETREGSET, PTRACE_SEIZE, PTRACE_INTERRUPT = 0x4202, 0x4204, 0x4206, 0x4207
PTRACE_GET_RSEQ_CONFIGURATION = 0x420F
PTRACE_EVENT_STOP = 128

STOP_TIMEOUT = 1.0
"""Seconds to wait for a thread that could run. One in uninterruptible sleep gets a tenth of that."""
_POLL_INTERVAL = 0.0002
_REAP_INTERVAL = 0.05
_SEIZE_ATTEMPTS = 3
_WALL = 0x40000000  # __WALL in include/uapi/linux/wait.h
_SIGNAL_INFO = Struct("=i4xi116x")  # si_signo and si_code of siginfo_t
_RSEQ_CONFIGURATION = Struct("=Q16x")  # rseq_abi_pointer of struct ptrace_rseq_configuration
_MAX_REGISTER_SET = 512
_HAS_TLS_SET = os.uname().machine != "x86_64"


class StoppedThread(NamedTuple):
    registers: bytes
    thread_pointer: bytes
    rseq_area: int
    """Where the kernel notes the CPU that the thread is on, or 0."""


class Hold:
    """What a stop found."""

    def __init__(self) -> None:
        self.stopped: dict[int, StoppedThread] = {}
        self.unstoppable: list[int] = []
        self.refused: int | None = None
        """The thread that could not be traced."""
        self.stopping_signal: str | None = None
        """The name of the signal that had stopped the process before we did."""
        self.seconds = 0.0


@contextmanager
def holding(
    pid: int,
    only: Sequence[int] | None = None,
    work: Callable[[Hold], None] | None = None,
    busiest: Sequence[int] = (),
) -> Iterator[Hold]:
    """Holds the listed threads, or else all, for the `with` block.

    With `work`, the hold lasts only for that call, which is made before the block and on the tracing thread.
    That saves two switches between our threads, each of which takes milliseconds on a busy machine.
    The `busiest` threads are stopped after the others and let go before them, since they feel it most.
    """
    tracer = _Tracer(pid, only, work, busiest)
    # Ctrl-Z would leave the process stopped for as long as we are.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP})
    try:
        start_new_thread(tracer.run, ())
        tracer.wait_for(tracer.ready)
        if tracer.failure:
            raise tracer.failure
        yield tracer.hold
    finally:
        try:
            tracer.finish()
        except BaseException:
            # Whoever catches Ctrl-C must find that the process has been let go.
            tracer.finish()
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class _Tracer:
    def __init__(
        self, pid: int, only: Sequence[int] | None, work: Callable[[Hold], None] | None, last: Sequence[int]
    ) -> None:
        self.hold = Hold()
        self.failure: Exception | None = None
        self.ready, self._release, self._end = allocate_lock(), allocate_lock(), allocate_lock()
        for lock in self.ready, self._release, self._end:
            lock.acquire()
        self._is_cancelled = self._has_ended = False
        self._own_pid = os.getpid()
        self._pid = pid
        self._only = only
        self._work = work
        self._last = last
        self._seized: list[int] = []
        self._signals: dict[int, int] = {}
        """For each stopped thread, the signal that it stopped to take, or 0."""
        self._own_id: int | None = None
        self._buffer = ctypes.create_string_buffer(_MAX_REGISTER_SET)
        self._vector = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), 0)
        self._ptrace = ctypes.CDLL(None).ptrace
        self._ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
        self._ptrace.restype = ctypes.c_long

    def run(self) -> None:
        self._own_id = get_native_id()
        try:
            if not self._is_cancelled:
                self._hold_and_let_go()
        finally:
            self._has_ended = True
            self._end.release()

    def _hold_and_let_go(self) -> None:
        began = time.monotonic()
        try:
            self._stop_all(began + STOP_TIMEOUT)
            if self._work:
                self._work(self.hold)
        except Exception as error:  # Raised again in the calling thread.
            self.failure = error
        if not self._work:
            self.ready.release()
            self._release.acquire()
        for tid in reversed(self._seized):
            self._detach(tid)
        self.hold.seconds = time.monotonic() - began
        if self._work:
            self.ready.release()

    def wait_for(self, lock: LockType) -> None:
        """An exec waits until we reap the threads that it ended, and makes our next request wait for it."""
        while not lock.acquire(timeout=_REAP_INTERVAL):
            for tid in list(self._seized):
                if tid != self._pid and thread_state(self._pid, tid) == "Z":
                    with suppress(ChildProcessError):
                        os.waitpid(tid, os.WNOHANG | _WALL)

    def finish(self) -> None:
        """Returns once the process has been let go. If it is interrupted, it can be called again."""
        if os.getpid() != self._own_pid:
            return  # A forked child has no tracing thread.
        self._is_cancelled = True
        if self._release.locked():
            self._release.release()
        if self._own_id is not None and not self._has_ended:
            self.wait_for(self._end)
        deadline = time.monotonic() + STOP_TIMEOUT
        while os.path.exists(f"/proc/self/task/{self._own_id}") and time.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL)

    def _stop_all(self, deadline: float) -> None:
        """Until all are stopped, any thread may start another."""
        if self._only is not None:
            self._await([tid for tid in self._only if self._seize(tid)], deadline)
            return
        seen: set[int] = set()
        while new := [tid for tid in list_threads(self._pid) if tid not in seen]:
            seen.update(new)
            last = [tid for tid in self._last if tid in new]
            for batch in [tid for tid in new if tid not in last], last:
                seized = [tid for tid in batch if self._seize(tid)]
                if self.hold.refused:
                    return
                self._await(seized, max(deadline, time.monotonic() + STOP_TIMEOUT / 2))
            if time.monotonic() > deadline + STOP_TIMEOUT:
                return

    def _seize(self, tid: int) -> bool:
        """A refusal may pass: during an exec the main thread ends and another, perhaps ours, takes its id."""
        if self.hold.refused:
            return False
        for _ in range(_SEIZE_ATTEMPTS):
            self._ptrace(PTRACE_SEIZE, tid, None, None)
            if self._ptrace(PTRACE_INTERRUPT, tid, None, None) == 0:
                self._seized.append(tid)
                return True
            if thread_state(self._pid, tid) in "ZX":
                return False
        self.hold.refused = tid
        return False

    def _await(self, pending: list[int], deadline: float) -> None:
        sleeper_deadline = time.monotonic() + STOP_TIMEOUT / 10
        while pending := [tid for tid in pending if not self._collect(tid)]:
            time.sleep(_POLL_INTERVAL)
            states = {tid: state for tid in pending if (state := thread_state(self._pid, tid)) not in "ZX"}
            pending = list(states)
            if time.monotonic() > (sleeper_deadline if set(states.values()) == {"D"} else deadline):
                self.hold.unstoppable += [tid for tid in pending if not self._collect(tid)]
                return

    def _collect(self, tid: int) -> bool:
        """Requests fail until the thread has stopped."""
        registers = self._register_set(tid, NT_PRSTATUS)
        if not registers:
            return False
        thread_pointer = self._register_set(tid, NT_ARM_TLS) if _HAS_TLS_SET else b""
        self.hold.stopped[tid] = StoppedThread(registers, thread_pointer, self._rseq_area(tid))
        self._note_signal(tid)
        if tid == self._pid and self._signals.get(tid) == 0:
            # If the process is a script's own child, `subprocess` would take this stop for its end.
            with suppress(ChildProcessError):
                os.waitid(os.P_PID, tid, os.WSTOPPED | os.WNOHANG | _WALL)
        return True

    def _register_set(self, tid: int, kind: int) -> bytes:
        vector = self._vector
        vector[1] = _MAX_REGISTER_SET
        return b"" if self._ptrace(PTRACE_GETREGSET, tid, kind, vector) else self._buffer.raw[: vector[1]]

    def _rseq_area(self, tid: int) -> int:
        """Linux tells it since 5.13."""
        if self._ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tid, _RSEQ_CONFIGURATION.size, self._buffer) < 0:
            return 0
        return int(_RSEQ_CONFIGURATION.unpack_from(self._buffer)[0])

    def _note_signal(self, tid: int) -> None:
        if self._ptrace(PTRACE_GETSIGINFO, tid, None, self._buffer) == 0:
            number, code = _SIGNAL_INFO.unpack_from(self._buffer)
            is_event = code >> 8 == PTRACE_EVENT_STOP
            self._signals[tid] = 0 if is_event else number
            if is_event and number != signal.SIGTRAP:
                self.hold.stopping_signal = signal_name(number)

    def _detach(self, tid: int) -> None:
        """Hands back the signal that the thread stopped to take, if that came before our interruption did."""
        if tid not in self._signals:
            self._note_signal(tid)
        if tid in self._signals:
            self._ptrace(PTRACE_DETACH, tid, None, self._signals[tid])
