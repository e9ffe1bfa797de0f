"""Real cores, damaged in just the words that a report reads, and read under caps on time and memory."""

import contextlib
import os
import random
import resource
import subprocess
import traceback
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from mixbt.commands import dispatch
from mixbt.commands.catalogue import COMMANDS
from mixbt.formats.elf.file import Elf
from mixbt.model.arch import WORD, WORD_MASK
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.target import Target
from mixbt.render.values import Limits
from mixbt.walk.session import Session
from mixbt.walk.walker import known_threads, walk
from tests.support import ark, cores, dotnet, frontend, frontends, j9_captures, java, processes, scratch

CPU_SECONDS, MEMORY_BYTES = 10, 1 << 30
# A debugger maps its own large libraries, and reserves a stack and an arena for each of its threads.
DEBUGGER_CPU_SECONDS, DEBUGGER_MEMORY_BYTES = 60, 4 << 30
MOST_THREADS = 6
EXTREMES = (0, 1, 0x7F, 0xFF, 0xFFFF, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF, 1 << 63, WORD_MASK)


def _dotnet(program, version):
    env = dotnet.plugin_environment() if program == "Scenes" else None
    return cores.kernel_core(dotnet.launch(program, "crash", version=version, env=env))


def _hotspot(vm, program):
    carriers = ["-Djdk.virtualThreadScheduler.parallelism=6"] if program == "Virtual" else ()
    return java.crash_core(vm, program, options=carriers)


def _specimens(runtime, make, cases):
    return {" ".join(map(str, (runtime, *case))): lambda case=case: make(*case) for case in cases}


ARK_CASES = """7.0-asm-values 7.0-aot-inlined 3.2.0-cpp-generators 3.2.0-asm-values-aarch64 5.0.3-jit-warm
5.0.3-baseline-warm"""
J9_CASES = "jit-mixed nested jit-null-check interp-running old-fullrefs-jit-mixed"
HOTSPOT_CASES = [(17, "Values"), (java.ZERO, "Values"), (8, "Scenes"), (25, "Scenes"), (21, "Virtual")]
# What makes each core, by a name that begins with its runtime's.
CORES = {
    **_specimens("ark", lambda name: ark.Capture(name).core(), zip(ARK_CASES.split())),
    **_specimens("clr", _dotnet, [("Values", 10), ("Values", 8), ("Scenes", 9), ("Scenes", 10)]),
    **_specimens("j9", lambda name: j9_captures.Capture(name).with_standin, zip(J9_CASES.split())),
    **_specimens("hotspot", _hotspot, HOTSPOT_CASES),
}


class AlteredCore(CoreSource):
    """Logs its reads, and serves `words` ({address: value}) in place of the core's own."""

    def __init__(self, core, words=None, block_size=CoreSource.block_size):
        self.words, self.block_size, self.reads = words or {}, block_size, []
        program = core.exe or core.standin
        super().__init__(str(core.path), program and str(program), (str(core.sysroot or ""),))

    def read(self, address, size):
        data = super().read(address, size)
        self.reads.append((address, size))
        for place, word in self.words.items():
            if address - WORD < place < address + size:
                before, patch = place - address, word.to_bytes(WORD, "little")[max(address - place, 0) :]
                data = (data[: max(before, 0)] + patch + data[before + WORD :])[:size]
        return data

    def session(self):
        return Session(Target(self), ())


class _Context:
    """Stands where a debugger would, so that the commands themselves are what is run."""

    enabled, limits = True, Limits()

    def __init__(self, session, tid):
        self.session, self.tid, self.frame, self.lines = session, tid, None, []
        self.warn = self.lines.append

    def selected_tid(self):
        return self.tid

    def selected_frame(self):
        return self.frame

    def address(self, expression):
        return int(expression, 0)

    def run(self, name, words=""):
        command = next(command for command in COMMANDS if command.name == name)
        try:
            self.lines.extend(dispatch.run_line(command, words, self))
        except TargetError as error:
            self.warn(str(error))


def _entries(session, tid):
    return [entry for thread in known_threads(session, tid) for entry in walk(session, thread)]


def report(session, tid):
    """All that the commands can say of one thread."""
    context = _Context(session, tid)
    context.run("mixbt stacks", f"--thread {tid} --full")
    frames = {frame.pc: frame for frame in _entries(session, tid) if isinstance(frame, ManagedFrame)}
    for runtime in session.runtimes:
        context.run(f"{runtime.name}-frames", "--slots --roots")
        with contextlib.suppress(TargetError):
            context.lines.extend(runtime.status())
    for pc, context.frame in list(frames.items())[:30]:
        context.run("mixbt where", str(pc or 0))
        if context.frame.site.runtime == "j9":
            context.run("j9-stackmap", "--all")
    return "\n".join(context.lines)


class Outcome(NamedTuple):
    seed: int
    # A traceback, or the cap or signal that ended the run.
    failure: str | None
    # Whether the output differs from that of the sound core, which shows that the damage was met.
    is_noticed: bool
    cpu_seconds: float
    peak_mib: float


class Specimen:
    """One of CORES, with the words that each stage of a report reads in it."""

    def __init__(self, name):
        self.name, self.runtime = name, name.split()[0]
        self.core = CORES[name]()
        self._source = AlteredCore(self.core, block_size=WORD)
        session = self._source.session()
        self._start_up = self._words_read(session, lambda: session.runtimes)
        stacks = {tid: _entries(session, tid) for tid in session.target.thread_ids()}
        depths = {tid: sum(isinstance(each, ManagedFrame) for each in stacks[tid]) for tid in stacks}
        tids = sorted(filter(depths.get, depths), key=depths.get)[-MOST_THREADS:]
        self._stages = {tid: self._stages_of(tid) for tid in tids}
        self._source.block_size = CoreSource.block_size
        self._sound = {tid: report(self._source.session(), tid) for tid in tids}
        # Native unwind tables are in files, which are not damaged here, so they are read only once.
        self._warm = self._source.session()
        self._warm.runtime(self.runtime)
        for frame in (each for tid in tids for each in stacks[tid] if isinstance(each, MachineFrame)):
            with contextlib.suppress(TargetError):
                self._warm.lookup.native_sites(frame.lookup_pc)
                self._warm.lookup.unwind_rule(frame.lookup_pc)

    def _words_read(self, session, work):
        """Lists of (address, value), one for each mapping, so that no large table crowds out a stack."""
        self._source.reads.clear()
        work()
        spans = [range(start - start % WORD, start + size, WORD) for start, size in self._source.reads]
        by_mapping = defaultdict(list)
        for address in sorted({address for span in spans for address in span[:64]}):
            with contextlib.suppress(TargetError):
                value = int.from_bytes(self._source.read(address, WORD), "little")
                by_mapping[session.target.mapping_at(address)].append((address, value))
        return list(by_mapping.values())

    def _stages_of(self, tid):
        """The walk itself, and then what values, slots and roots add to it."""
        session = self._source.session()
        known_threads(session)
        session.resumed()
        stages = (lambda: _entries(session, tid), lambda: report(session, tid))
        return [words for stage in stages if (words := self._words_read(session, stage))]

    def damage(self, seed):
        """A thread, the words to change, and whether they are among those that find the runtime."""
        chance = random.Random(f"{self.name} {seed}")
        tid = chance.choice(list(self._stages))
        at_start_up = chance.random() < 0.1
        stage = self._start_up if at_start_up else chance.choice(self._stages[tid])
        words = {}
        for _ in range(chance.choice((1, 3, 10, 40))):
            neighbours = chance.choices(stage, [len(each) ** 0.5 for each in stage])[0]
            address, value = chance.choice(neighbours)
            words[address] = _spoiled(chance, address, value, chance.choice(neighbours)) & WORD_MASK
        return tid, words, at_start_up

    def is_changed_by(self, seed):
        """Reports on the damaged core in this process, where a failure can be debugged."""
        tid, self._source.words, at_start_up = self.damage(seed)
        self._warm.resumed()
        return report(self._source.session() if at_start_up else self._warm, tid) != self._sound[tid]

    def read_damaged(self, seed):
        reading, writing = os.pipe()
        if not (pid := os.fork()):
            try:
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
                resource.setrlimit(resource.RLIMIT_AS, (_address_space() + MEMORY_BYTES,) * 2)
                os.write(writing, str(self.is_changed_by(seed)).encode())
            except BaseException:
                os.write(writing, traceback.format_exc().encode(errors="replace"))
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading, encoding="utf-8") as pipe:
            answer = pipe.read()
        _, status, usage = os.wait4(pid, 0)
        failure = None if answer in ("True", "False") else answer or f"ended by signal {status & 0x7F}"
        return _outcome(seed, failure, answer == "True", usage)

    def debug_damaged(self, debugger, seed):
        """The same damage in a file, under a real debugger."""
        tid, words, _ = self.damage(seed)
        with self._damaged_file(words):
            status, output, usage = self._debug(debugger, tid)
        is_whole = status == 0 and frontend.SEPARATOR in output
        error = frontend.FAILURE.search(output)
        excerpt = output[error.start() :][:3000] if error else output[-3000:]
        failed = error or not is_whole or "internal-error" in output
        failure = f"{debugger} ended with status {status}:\n{excerpt}" if failed else None
        is_noticed = report(AlteredCore(self.core, words).session(), tid) != self._sound[tid]
        return _outcome(seed, failure, is_noticed, usage)

    def _debug(self, debugger, tid):
        if debugger in frontends.LLDBS:
            select = f"script lldb.debugger.GetSelectedTarget().process.SetSelectedThreadByID({tid})"
            own = ("bt", "up 4", "frame variable", "thread backtrace")
        else:
            select = (
                f"python next(t for t in gdb.selected_inferior().threads() if t.ptid[1] == {tid}).switch()"
            )
            own = ("bt", "up 4", "info locals", "bt full")
        ours = (
            f"mixbt stacks --thread {tid} --full",
            f"{self.runtime}-frames --slots --roots",
            "mixbt status",
        )
        argv = debugger.command_line(self._copy, select, *own, *ours, debugger.echo(frontend.SEPARATOR))
        caps = ["prlimit", f"--cpu={DEBUGGER_CPU_SECONDS}", f"--as={DEBUGGER_MEMORY_BYTES}", "--core=0"]
        argv = ["timeout", "--signal=KILL", processes.TIME_LIMIT, *caps, *argv]
        with processes.running(argv, frontend.DEBUG_ENVIRONMENT, ready=None, stdin=subprocess.DEVNULL) as run:
            _, status, usage = os.wait4(run.pid, 0)
        return status, run.output, usage

    @cached_property
    def _copy(self):
        path = scratch.new_folder("damaged") / "core"
        processes.run(["cp", "--sparse=always", self.core.path, path])
        path.chmod(0o600)
        return self.core._replace(path=path)

    @contextlib.contextmanager
    def _damaged_file(self, words):
        whole = Elf.open(str(self.core.path))
        patches = {
            load.offset + address - load.address: word.to_bytes(WORD, "little")
            for address, word in words.items()
            for load in whole.loads
            if 0 <= address - load.address < load.file_size
        }
        with open(self._copy.path, "r+b") as file:
            for offset, patch in patches.items():
                os.pwrite(file.fileno(), patch, offset)
            yield
            for offset in patches:
                os.pwrite(file.fileno(), whole.data[offset : offset + WORD], offset)


def _spoiled(chance, address, value, neighbour):
    """Cycles, pointers to the wrong thing, flipped bits, and extreme lengths in a field of any width."""
    bits = chance.choice((8, 16, 32, 64))
    shift, mask = chance.randrange(0, 64, bits), (1 << bits) - 1
    field = value & ~(mask << shift) | (chance.choice(EXTREMES) & mask) << shift
    near = chance.choice((address, value)) + WORD * chance.randrange(-8, 9)
    flipped = value ^ 1 << chance.randrange(64)
    return chance.choice((0, address, *neighbour, near, field, field, flipped, chance.getrandbits(64)))


def _address_space():
    with open("/proc/self/statm", encoding="ascii") as statm:
        return int(statm.read().split()[0]) * resource.getpagesize()


def _outcome(seed, failure, is_noticed, usage):
    return Outcome(seed, failure, is_noticed, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
