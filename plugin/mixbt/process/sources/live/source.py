"""A process on this machine as a source. Memory and mappings need no stop; threads do."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from mixbt.formats.elf import file as elf
from mixbt.model.arch import PAGE, X86_64
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.model.frames import MachineFrame
from mixbt.model.threads import Thread
from mixbt.process.files import process_roots, under_roots
from mixbt.process.maps import find_mapping, parse_maps
from mixbt.process.source import Mapping, ObjectFile
from mixbt.process.sources.live.memory_copy import MemoryCopy
from mixbt.process.sources.live.ptrace import Hold, StoppedThread, holding
from mixbt.process.sources.live.tasks import list_threads, thread_name, thread_state
from mixbt.process.sources.live.watch import ModuleWatch
from mixbt.process.sources.registers import register_set

CAP_SYS_PTRACE = 19  # Linux's include/uapi/linux/capability.h
_YAMA_SCOPE = "/proc/sys/kernel/yama/ptrace_scope"
_RED_ZONE = 128
_LARGEST_GUESSED_STACK = 128 << 10


class ProcessSource:
    block_size = PAGE
    live = True

    def __init__(self, pid: int, roots: Sequence[str] | None = None) -> None:
        status = _status(pid)
        if not status:
            raise TargetError(f"there is no process {pid}")
        self.pid = int(status["Tgid"])
        if self.pid == os.getpid():
            raise TargetError(f"process {pid} is mixbt itself")
        # Once the main thread has ended, the process shows its memory only through the others.
        living = _living_thread(self.pid)
        if living is None:
            raise self._ended()
        self._directory = f"/proc/{living}"
        try:
            with open(f"{self._directory}/exe", "rb", buffering=0) as program:
                header = elf.parse_header(program.read(elf.HEADER_SIZE), f"the program of process {pid}")
            self._registers = register_set(header, f"process {pid}")
            self._memory = os.open(f"{self._directory}/mem", os.O_RDONLY)
        except PermissionError:
            raise TargetError(explain_refusal(self.pid, living)) from None
        except OSError:
            if status.get("Kthread") == "1":
                raise TargetError(f"process {pid} is a kernel thread, with no stack in user space") from None
            raise self._ended() from None
        self.arch = self._registers.arch
        # For a process, this machine's root means the process's own.
        self.roots: Sequence[str] = [
            each for root in roots or ("",) for each in ((root,) if root else process_roots(living))
        ]
        self._hold = Hold()
        self._threads: dict[int, Thread | None] = {}
        self._copy: MemoryCopy | None = None
        self._left_running: Sequence[int] = ()
        self._problems: list[str] = []
        self._watch = ModuleWatch(self._directory)
        self._parsed_maps: tuple[bytes, Sequence[Mapping]] = b"", ()
        self.modules_have_changed()

    def __del__(self) -> None:
        if hasattr(self, "_memory"):
            os.close(self._memory)

    @property
    def stopped_seconds(self) -> float:
        """How long the last finished stop lasted."""
        return self._hold.seconds

    @contextmanager
    def stopped(self, busiest: Sequence[int] = ()) -> Iterator[None]:
        """Call Target.resumed on entering, to forget the memory that was read while the process ran."""
        self._left_running = ()
        with holding(self.pid, busiest=busiest) as hold:
            self._accept(hold)
            yield

    def stop_for(
        self, work: Callable[[], None], only: Sequence[int] | None, busiest: Sequence[int] = ()
    ) -> None:
        """Stops the listed threads, or else all, for one call. Ctrl-C waits for the end of that."""

        def accept_and_work(hold: Hold) -> None:
            self._accept(hold)
            work()

        # A runtime compares the ids that it recorded with those of all threads.
        self._left_running = () if only is None else list_threads(self.pid)
        with holding(self.pid, only, accept_and_work, busiest):
            pass

    def prepare_copy(self, pages: Iterable[int]) -> MemoryCopy:
        return MemoryCopy(self._memory, pages, self._is_mapped)

    def fill(self, copy: MemoryCopy, busiest: Sequence[int]) -> None:
        """Copies the pages of a stopped process, and the stacks of its busiest threads, which may have grown.

        Memory and mappings are read from the copy until the next stop.
        """
        copy.take(_read(f"{self._directory}/maps"), map(self._used_stack, busiest))
        for tid in self._hold.unstoppable:
            self.thread(tid)  # Its pc and sp come from /proc, and only now are those of this instant.
        self._copy = copy

    def read_from(self, copy: MemoryCopy | None) -> None:
        """Chooses between the copy of the last stop and the process itself."""
        self._copy = copy

    @property
    def hold(self) -> Hold:
        """What the last stop found."""
        return self._hold

    @property
    def left_some_running(self) -> bool:
        """Whether the last stop was of chosen threads alone."""
        return bool(self._left_running)

    @property
    def has_late_reads(self) -> bool:
        """Whether any memory has been read that is newer than the copy in use."""
        return bool(self._copy and self._copy.late_reads)

    def moved_since(self, earlier: Hold) -> set[int]:
        """The threads that have started, ended or changed their registers between that stop and the last."""
        now, before = self._hold.stopped, earlier.stopped
        moved = {*self._hold.unstoppable, *earlier.unstoppable, *(now.keys() ^ before.keys())}
        for tid in now.keys() & before.keys():
            # The number of a system call differs once it has been restarted, and is not among the registers.
            if now[tid] != before[tid] and self._place(now[tid]) != self._place(before[tid]):
                moved.add(tid)
        return moved

    def _place(self, stopped: StoppedThread) -> object:
        top = self._decode(stopped)
        return top and (top[0].pc, top[0].registers, top[1])

    def _decode(self, stopped: StoppedThread | None) -> tuple[MachineFrame, int | None] | None:
        """The innermost frame and the thread pointer."""
        if not stopped or len(stopped.registers) < self._registers.layout.size:
            return None
        top, thread_pointer = self._registers.decode(stopped.registers)
        return top, thread_pointer or int.from_bytes(stopped.thread_pointer[:8], "little") or None

    def _is_mapped(self, address: int) -> bool:
        return find_mapping(self._mappings_in(self._maps()), address) is not None

    def _used_stack(self, tid: int) -> range:
        """A guess from the mappings as last parsed, since parsing them again would lengthen the stop."""
        decoded = self._decode(self._hold.stopped.get(tid))
        sp = decoded[0].sp if decoded else 0
        mapping = find_mapping(self._parsed_maps[1], sp)
        if mapping is None:
            return range(0)
        start = max((sp - _RED_ZONE) // PAGE * PAGE, mapping.start)
        return range(start, min(mapping.end, start + _LARGEST_GUESSED_STACK))

    def _accept(self, hold: Hold) -> None:
        if hold.refused:
            raise TargetError(explain_refusal(self.pid, hold.refused))
        if not (hold.stopped or hold.unstoppable or self._left_running) or self._memory_is_gone():
            raise self._ended()
        self._hold, self._threads, self._copy = hold, {}, None
        self._problems = [
            f"thread {tid} is blocked in the kernel and did not stop, so only its pc and sp are known; "
            f"/proc/{tid}/stack shows what it waits for"
            for tid in hold.unstoppable
        ]

    def chosen_threads(self, *, running: bool, only: int | None) -> list[int]:
        """The ids of all threads or of one. With `running`, of those that are on a CPU or wait for one."""
        if self._memory_is_gone():
            raise self._ended()
        tids = [tid for tid in list_threads(self.pid) if only in (None, tid)]
        if only is not None and not tids:
            raise TargetError(f"there is no thread {only!r}")
        # Looking at many threads takes a while, in which those found first may have gone to sleep.
        for _ in range(2 if running else 0):
            tids = [tid for tid in tids if thread_state(self.pid, tid) == "R"]
        return tids

    def modules_have_changed(self) -> bool:
        """Whether a library may have been loaded or unloaded since the last call."""
        return self._watch.has_changed(self._maps())

    def read(self, address: int, size: int) -> bytes:
        if self._copy:
            return self._copy.read(address, size)
        try:
            data = os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            raise UnreadableMemoryError(address) from None
        if len(data) < size:
            raise UnreadableMemoryError(address + len(data))
        return data

    def mappings(self) -> Sequence[Mapping]:
        return list(self._mappings_in(self._maps()))

    def _maps(self) -> bytes:
        return self._copy.maps if self._copy else _read(f"{self._directory}/maps")

    def _mappings_in(self, text: bytes) -> Sequence[Mapping]:
        if text != self._parsed_maps[0]:
            self._parsed_maps = text, parse_maps(text)
        return self._parsed_maps[1]

    def object_files(self) -> Sequence[ObjectFile]:
        """The program by its own name if it still has one, so that files beside it can be found."""
        link = f"{self._directory}/exe"
        with suppress(OSError):
            for path in under_roots(self.roots, os.readlink(link)):
                if os.path.samefile(path, link):
                    return [ObjectFile(path)]
        return [ObjectFile(link)]

    def thread_ids(self) -> Sequence[int]:
        """The threads of the last stop, the main thread first."""
        tids = {*self._hold.stopped, *self._hold.unstoppable, *self._left_running}
        return sorted(tids, key=lambda tid: (tid != self.pid, tid))

    def thread(self, tid: int) -> Thread | None:
        if tid not in self._threads:
            self._threads[tid] = self._read_thread(tid)
        return self._threads[tid]

    def _read_thread(self, tid: int) -> Thread | None:
        task = f"/proc/{self.pid}/task/{tid}"
        name = thread_name(self.pid, tid)
        if decoded := self._decode(self._hold.stopped.get(tid)):
            top, thread_pointer = decoded
            return Thread(tid, top, name, 0, thread_pointer)
        # For a blocked thread this file ends with its sp and pc.
        fields = _read(f"{task}/syscall").split() if tid in self._hold.unstoppable else []
        if len(fields) < 3:
            return None
        sp, pc = int(fields[-2], 16), int(fields[-1], 16)
        registers = {self.arch.sp: sp}
        if self.arch is X86_64 and len(fields) > 3:
            # The call's first argument, which is where vfork keeps its return address.
            registers[X86_64.register("rdi")] = int(fields[1], 16)
        return Thread(tid, MachineFrame(pc, sp, registers, interrupted=True), name)

    def problems(self) -> Sequence[str]:
        return self._problems

    def _ended(self) -> TargetError:
        if _living_thread(self.pid):
            return TargetError(f"process {self.pid} has just started another program; attach to it again")
        return TargetError(f"process {self.pid} has ended")

    def _memory_is_gone(self) -> bool:
        """Whether the memory that was opened no longer exists.

        After an exec or an exit the open file gives nothing; until then, address 0 gives an error.
        """
        try:
            return not os.pread(self._memory, 1, 0)
        except OSError:
            return False


def _living_thread(pid: int) -> int | None:
    return next((tid for tid in list_threads(pid) if thread_state(pid, tid) not in "ZX"), None)


def explain_refusal(pid: int, tid: int) -> str:
    theirs, ours = _status(tid), _status(os.getpid())
    privileged = int(ours.get("CapEff", "0"), 16) >> CAP_SYS_PTRACE & 1
    scope = _read(_YAMA_SCOPE).strip().decode()
    user, owner = (status.get("Uid", "unknown").split()[0] for status in (ours, theirs))
    if tracer_tid := int(theirs.get("TracerPid", "0")):
        tracer = _status(tracer_tid)
        who = f"{tracer.get('Tgid', tracer_tid)} ({tracer.get('Name', 'gone')})"
        reason = f"it is already traced by process {who}; detach that, or load mixbt into that debugger"
        if tracer.get("Tgid") == str(os.getpid()):
            reason = (
                "this program has stopped it already; use the Process that did, or leave its `with` block"
            )
    elif scope == "3":
        reason = "kernel.yama.ptrace_scope is 3, which forbids it until the next boot; use a core"
    elif not privileged and user == "0":
        reason = "mixbt lacks CAP_SYS_PTRACE; start the container with --cap-add=SYS_PTRACE, or use its host"
    elif not privileged and owner != user:
        reason = f"it belongs to user {owner}; run mixbt as that user or as root"
    elif not privileged and scope in ("1", "2"):
        reason = (
            f"kernel.yama.ptrace_scope is {scope}; run mixbt as root, or `sysctl kernel.yama.ptrace_scope=0`"
        )
    elif not privileged:
        reason = "it is set-uid, not dumpable or under a security policy; run mixbt as root"
    else:
        reason = "a security policy (seccomp, SELinux or AppArmor) forbids ptrace; allow it, or use a core"
    return f"cannot attach to process {pid}: {reason}"


def _read(path: str) -> bytes:
    """Empty once the thread is gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _status(pid: int) -> dict[str, str]:
    lines = _read(f"/proc/{pid}/status").decode(errors="replace").split("\n")
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines if line)}
