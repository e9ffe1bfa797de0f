"""Stops one busy thread at random moments, single-steps it, and judges its stack at every stop."""

import contextlib
import ctypes
import itertools
import os
import random
import re
import signal
import time
from typing import NamedTuple

from mixbt.model.arch import WORD, X86_64
from mixbt.model.frames import ManagedFrame
from mixbt.model.gaps import Gap
from mixbt.model.threads import Thread
from mixbt.process.sources.live import ptrace
from mixbt.process.sources.live.source import ProcessSource
from mixbt.process.sources.registers import NT_PRSTATUS
from mixbt.process.target import Target
from mixbt.walk.session import Session
from mixbt.walk.walker import entries, links

PTRACE_PEEKUSER, PTRACE_POKEDATA, PTRACE_POKEUSER, PTRACE_SINGLESTEP = 3, 5, 6, 9
PUSHF, POPF, TRAP_FLAG = b"\x9c", b"\x9d", 0x100
FLAGS_OFFSET = 18 * 8  # in user_regs_struct
WAIT_FOR_THREADS = 0x40000000  # __WALL
LONGEST_RUN = 0.002


class Shown(NamedTuple):
    function: str | None
    file: str | None
    line: int | None


class Stop(NamedTuple):
    pc: int
    # Native and managed, innermost first.
    frames: list[Shown]
    notes: list[str]

    def __str__(self):
        return "\n".join(
            [
                f"at {self.pc:#x}",
                *(f"  {frame.function} {frame.line}" for frame in self.frames[:12]),
                *self.notes,
            ]
        )


class Tally(NamedTuple):
    total: int
    wrong: list[Stop]
    incomplete: list[Stop]
    # How many different instructions the thread was stopped at.
    places: int

    @property
    def complete_share(self):
        return 1 - (len(self.wrong) + len(self.incomplete)) / self.total


class OneThread(ProcessSource):
    """Only the busy thread is traced, so that it can be stepped while the runtime's other threads run."""

    def __init__(self, pid, tid):
        super().__init__(pid)
        self._tid, self._signal = tid, 0
        self._ptrace = ctypes.CDLL(None).ptrace
        self._ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)

    @contextlib.contextmanager
    def stopped(self):
        self._request(ptrace.PTRACE_SEIZE)
        self._popped_flags = False
        try:
            self._request(ptrace.PTRACE_INTERRUPT)
            self._wait()
            yield
        finally:
            self._request(ptrace.PTRACE_DETACH, None, self._signal)

    def step(self):
        """False if the thread must first be let go."""
        # Once popf has been stepped, a signal frame would save our trap flag as well.
        if self._signal and self._popped_flags:
            return False
        before = self.thread(self._tid).top
        self._request(PTRACE_SINGLESTEP, None, self._signal)
        self._wait()
        if self.arch is X86_64:
            self._hide_trap_flag(before)
        return True

    def _hide_trap_flag(self, before):
        """Around pushf and popf our trap flag passes for the program's, and outlives the stepping."""
        sp = self.thread(self._tid).top.sp
        if sp == before.sp - WORD and self.read(before.pc, 1) == PUSHF:
            self._request(PTRACE_POKEDATA, sp, int.from_bytes(self.read(sp, WORD), "little") & ~TRAP_FLAG)
        self._popped_flags |= sp == before.sp + WORD and self.read(before.pc, 1) == POPF
        flags = self._ptrace(PTRACE_PEEKUSER, self._tid, FLAGS_OFFSET, None)
        self._request(PTRACE_POKEUSER, FLAGS_OFFSET, flags & ~TRAP_FLAG)

    def thread_ids(self):
        return [self._tid]

    def thread(self, tid):
        buffer = ctypes.create_string_buffer(self._registers.layout.size)
        self._request(
            ptrace.PTRACE_GETREGSET, NT_PRSTATUS, (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(buffer))
        )
        top, thread_pointer = self._registers.decode(buffer.raw)
        return Thread(tid, top, None, 0, thread_pointer)

    def _request(self, request, address=None, data=None):
        assert self._ptrace(request, self._tid, address, data) == 0, f"ptrace request {request:#x} failed"

    def _wait(self):
        number = os.WSTOPSIG(os.waitpid(self._tid, WAIT_FOR_THREADS)[1])
        self._signal = 0 if number == signal.SIGTRAP else number


def stops(pid, tid, count, *, steps=0, seed=0):
    """`count` random stops, each followed by `steps` single steps."""
    source = OneThread(pid, tid)
    session = Session(Target(source), ())
    pauses = random.Random(seed)
    for _ in range(count):
        time.sleep(pauses.uniform(0, LONGEST_RUN))
        with source.stopped():
            for step in range(steps + 1):
                if step and not source.step():
                    break
                session.resumed()
                yield _stop(session, source.thread(tid))


def _stop(session, thread):
    frames, notes = [], []
    for entry in entries(links(session, thread)):
        if isinstance(entry, Gap):
            notes.append(str(entry))
        elif isinstance(entry, ManagedFrame):
            frames.append(Shown(entry.site.function, entry.site.file, entry.site.line))
        else:
            sites = session.lookup.native_sites(entry.lookup_pc)
            frames += [Shown(site.function or None, site.file, site.line) for site in sites]
    return Stop(thread.top.pc, frames, notes)


def calls_in_source(root, *paths):
    """A judge for programs in which each call names its callee on its own line.

    Only the frames in these files count. Each caller's line must name the function of the frame before it,
    and a whole stack must end in `root`. A caller with no line, such as a native method, lends its own name
    to its callee.
    """
    sources = {path.name: path.read_text(encoding="utf-8").split("\n") for path in paths}

    def name(frame):
        return re.split(r"[.:]", frame.function)[-1]

    def calls(caller, callee):
        if caller.line is None:
            return name(caller) in name(callee)
        return re.search(
            rf"\b{re.escape(name(callee))}\b", sources[os.path.basename(caller.file)][caller.line - 1]
        )

    def is_possible(stop):
        ours = [frame for frame in stop.frames if frame.file and os.path.basename(frame.file) in sources]
        is_whole = bool(ours) and ours[-1].function == root
        return (is_whole or bool(stop.notes)) and all(
            calls(caller, callee) for callee, caller in itertools.pairwise(ours)
        )

    return is_possible


def judge(all_stops, is_possible):
    total, wrong, incomplete, places = 0, [], [], set()
    for stop in all_stops:
        total += 1
        places.add(stop.pc)
        if not is_possible(stop):
            wrong.append(stop)
        elif stop.notes:
            incomplete.append(stop)
    return Tally(total, wrong, incomplete, len(places))
