"""Real cores, damaged in just the words that a command reads, and read under caps on time and memory."""

import contextlib
import importlib
import os
import pickle
import random
import resource
import subprocess
import sys
import traceback
from collections import defaultdict
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

from mixbt.api import paths
from mixbt.api.expressions import Scope
from mixbt.model.arch import PAGE
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.target import Target
from mixbt.walk.session import Session
from tests.support import frontend, frontends, processes, scratch
from tests.support.damage_commands import Context, entries
from tests.support.damage_cores import CORES

CPU_SECONDS, MEMORY_BYTES = 10, 1 << 30
# A debugger maps its own large libraries, and reserves a stack and an arena for each of its threads.
DEBUGGER_CPU_SECONDS, DEBUGGER_MEMORY_BYTES = 60, 4 << 30
MOST_THREADS, MOST_VARIABLES, PRINTS_AT_ONCE = 6, 48, 16
PRINT_FORMS = ("--depth 3", "--depth 2 --json", "--depth 3", "--raw")
EXTREMES = (0, 1, 0x7F, 0xFF, 0xFFFF, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF, 1 << 63, (1 << 64) - 1)


class AlteredCore(CoreSource):
    """Logs its reads, and serves `words` ({address: value}) in place of the core's own."""

    def __init__(self, core, words=None, block_size=CoreSource.block_size):
        self.words, self.block_size, self.reads = words or {}, block_size, []
        program = core.exe or core.standin
        super().__init__(str(core.path), program and str(program), (str(core.sysroot or ""),))

    def read(self, address, size):
        data, width = super().read(address, size), self.arch.pointer_size
        self.reads.append((address, size))
        for place, word in self.words.items():
            if address - width < place < address + size:
                before, patch = place - address, word.to_bytes(width, "little")[max(address - place, 0) :]
                data = (data[: max(before, 0)] + patch + data[before + width :])[:size]
        return data

    def session(self):
        return Session(Target(self), ())

    def patches(self, words):
        """The bytes of the words that the file holds, by their offsets in it."""
        return {
            load.offset + address - load.address: word.to_bytes(self.arch.pointer_size, "little")
            for address, word in words.items()
            for load in self._loads
            if 0 <= address - load.address < load.file_size
        }


class Question(NamedTuple):
    """What one input asks: some command lines, or with none, all that can be said of the thread."""

    tid: int
    lines: tuple[str, ...] = ()

    def ask(self, session):
        context = Context(session, self.tid)
        for line in self.lines:
            context.run(line)
        if not self.lines:
            context.describe_thread()
        return context


def report(session, tid, lines=()):
    return "\n".join(Question(tid, lines).ask(session).lines)


class Damage(NamedTuple):
    command: str
    question: Question
    words: dict[int, int]
    # Whether the words are among those that find the runtime.
    at_start_up: bool


class Outcome(NamedTuple):
    seed: int
    command: str
    # A traceback, or the cap or signal that ended the run.
    failure: str | None
    # Whether the output differs from that of the sound core, which shows that the damage was met.
    is_noticed: bool
    cpu_seconds: float
    peak_mib: float


class Specimen:
    """One of CORES, with the words that each command reads in it."""

    def __init__(self, name):
        self.name, self.runtime, self._case = name, name.split()[0], CORES[name]
        self.core = self._case.make()
        self._source = AlteredCore(self.core)
        self._width = self._source.arch.pointer_size
        session = self._source.session()
        self._start_up = self._by_mapping(session, self._addresses_read(session, lambda: session.runtimes))
        stacks = {tid: entries(session, tid) for tid in session.target.thread_ids()}
        depths = {tid: sum(isinstance(each, ManagedFrame) for each in stacks[tid]) for tid in stacks}
        assert any(depths.values()) or self.runtime == "native", f"{name} has no managed frame"
        tids = sorted(list(filter(depths.get, depths)) or stacks, key=depths.get)[-MOST_THREADS:]
        self._questions = self._questions_for(session, {tid: stacks[tid] for tid in tids})
        others = [command for command in self._questions if command != self._case.focus]
        # Seeds take the commands in this order, so that even a short run has all of them.
        self.round = [command for other in others for command in (self._case.focus, other)]
        self._sound, self._stages = {}, {}
        # Native unwind tables are in files, which are not damaged here, so they are read only once.
        self._warm = self._source.session()
        _ = self._warm.runtimes
        for pc in {
            each.lookup_pc for stack in stacks.values() for each in stack if isinstance(each, MachineFrame)
        }:
            with contextlib.suppress(TargetError):
                self._warm.lookup.native_sites(pc)
                self._warm.lookup.unwind_rule(pc)
        self._walked = _in_child(lambda: self._addresses_read(self._warm, self._walk_all)).result()

    def _questions_for(self, session, stacks):
        """By the name of each command that has something to read in this core."""
        busiest = list(stacks)[-1]

        def each(*lines):
            return [Question(busiest, (line,)) for line in lines]

        questions = {
            "stacks": [Question(tid) for tid in stacks],
            "why": each("mixbt why"),
            "tasks": each("mixbt tasks", "mixbt tasks --json") if self.runtime in ("clr", "hotspot") else [],
            "print": [Question(busiest, lines) for lines in self._prints(session, stacks)],
            "--brief": each("mixbt stacks --brief"),
            "--html": each("mixbt why --html", "mixbt stacks --html --full"),
            "--json": each("mixbt why --json", "mixbt stacks --json --full"),
        }
        return {command: found for command, found in questions.items() if found}

    def _prints(self, session, stacks):
        """Command lines for the case's expressions and for the frames' variables, a few to a question."""
        owners = {}
        for tid, stack in reversed(stacks.items()):
            for frame in (each for each in stack if isinstance(each, ManagedFrame)):
                for name in filter(str.isidentifier, Scope(session.runtimes, frame).variables):
                    owners.setdefault(name, tid)
        lines = []
        expressions = [*self._case.expressions(self.core), *list(owners)[:MOST_VARIABLES]]
        for text, form in zip(expressions, cycle(PRINT_FORMS)):
            tid = owners.get(paths.parse(text).root)
            lines.append(f"mixbt print {text} {form}" + (f" --thread {tid}" if tid else ""))
        return [
            tuple(lines[first : first + PRINTS_AT_ONCE]) for first in range(0, len(lines), PRINTS_AT_ONCE)
        ]

    def _walk_all(self):
        for tid in self._warm.target.thread_ids():
            entries(self._warm, tid)

    def _addresses_read(self, session, work):
        """The words that `work` asks for. Of a long read, only the first few count."""
        session.target.resumed()
        self._source.reads.clear()
        log = session.target.memory.log = []
        work()
        session.target.memory.log = None
        uncached = [(start, size) for start, size in self._source.reads if size > PAGE]
        reads, width = {*zip(log[::2], log[1::2], strict=True), *uncached}, self._width
        return {at for start, size in reads for at in range(start - start % width, start + size, width)[:64]}

    def _by_mapping(self, session, addresses):
        """Lists of addresses, one for each mapping, so that no large table crowds out a stack."""
        by_mapping = defaultdict(list)
        for address in sorted(addresses):
            by_mapping[session.target.mapping_at(address)].append(address)
        by_mapping.pop(None, None)
        return list(by_mapping.values())

    def _stages_of(self, command, question):
        """The words that a question shares with a plain walk, and those that only it reads."""

        def survey():
            asked = []
            read = self._addresses_read(self._warm, lambda: asked.append(question.ask(self._warm)))
            assert not asked[0].refusals or command == "stacks", (
                f"the sound core is refused: {asked[0].refusals}"
            )
            shared, own = (
                self._by_mapping(self._warm, part) for part in (read & self._walked, read - self._walked)
            )
            return "\n".join(asked[0].lines), shared, own, list(sys.modules)

        if question not in self._stages:
            output, shared, own, modules = _in_child(survey).result()
            if command == self._case.focus and "--json" not in "".join(question.lines):
                assert self._case.shows in output, (
                    f"the sound core lacks {self._case.shows!r}:\n{output[:3000]}"
                )
            # Otherwise every input would load them anew.
            for module in modules:
                if module.startswith("mixbt."):
                    importlib.import_module(module)
            self._sound[question, False] = output
            self._stages[question] = list(filter(None, (shared, own, own if question.lines else None)))
        return self._stages[question]

    def damage(self, seed):
        chance = random.Random(f"{self.name} {seed}")
        command = self.round[seed % len(self.round)]
        question = chance.choice(self._questions[command])
        stages = self._stages_of(command, question)
        at_start_up = chance.random() < 0.1 and bool(self._start_up)
        stage = self._start_up if at_start_up else chance.choice(stages)
        words = {}
        for _ in range(chance.choice((1, 3, 10, 40))):
            neighbours = chance.choices(stage, [len(each) ** 0.5 for each in stage])[0]
            address, other = chance.choice(neighbours), chance.choice(neighbours)
            with contextlib.suppress(TargetError):
                words[address] = _spoiled(chance, self._word(address), self._word(other), self._width)
        return Damage(command, question, words, at_start_up)

    def _word(self, address):
        return address, int.from_bytes(CoreSource.read(self._source, address, self._width), "little")

    def output_with(self, damage):
        """Runs the commands in this process, where a failure can be debugged."""
        self._source.words = damage.words
        self._warm.resumed()
        return report(self._source.session() if damage.at_start_up else self._warm, *damage.question)

    def read_damaged(self, seed):
        damage = self.damage(seed)
        key = damage.question, damage.at_start_up
        if key not in self._sound:
            self._sound[key] = _in_child(lambda: self.output_with(damage._replace(words={}))).result()
        ended = _in_child(lambda: self.output_with(damage) != self._sound[key])
        return _outcome(seed, damage, ended.failure, bool(ended.value), ended.usage)

    def debug_damaged(self, debugger, seed):
        """The same damage in a file, under a real debugger."""
        damage = self.damage(seed)
        with self._damaged_file(damage.words):
            status, output, usage = self._debug(debugger, *damage.question)
        is_whole = status == 0 and frontend.SEPARATOR in output
        error = frontend.FAILURE.search(output)
        excerpt = output[error.start() :][:3000] if error else output[-3000:]
        failed = error or not is_whole or "internal-error" in output
        failure = f"{debugger} ended with status {status}:\n{excerpt}" if failed else None
        return _outcome(seed, damage, failure, self.read_damaged(seed).is_noticed, usage)

    def _debug(self, debugger, tid, lines):
        if debugger in frontends.LLDBS:
            select = f"script lldb.debugger.GetSelectedTarget().process.SetSelectedThreadByID({tid})"
            own = ("bt", "up 4", "frame variable", "thread backtrace")
        else:
            select = (
                f"python next(t for t in gdb.selected_inferior().threads() if t.ptid[1] == {tid}).switch()"
            )
            own = ("bt", "up 4", "info locals", "bt full")
        frames = [] if self.runtime == "native" else [f"{self.runtime}-frames --slots --roots"]
        ours = lines or (f"mixbt stacks --thread {tid} --full", *frames, "mixbt status")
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
        patches = self._source.patches(words)
        with open(self._copy.path, "r+b") as file:
            sound = {offset: os.pread(file.fileno(), len(patch), offset) for offset, patch in patches.items()}
            for offset, patch in patches.items():
                os.pwrite(file.fileno(), patch, offset)
            yield
            for offset, patch in sound.items():
                os.pwrite(file.fileno(), patch, offset)


class _Ended(NamedTuple):
    value: object
    failure: str | None
    usage: resource.struct_rusage

    def result(self):
        assert self.failure is None, self.failure
        return self.value


def _in_child(work):
    """Runs `work` under the caps in a copy of this process, so that it leaves no trace in any cache."""
    reading, writing = os.pipe()
    if not (pid := processes.fork()):
        try:
            try:
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
                resource.setrlimit(resource.RLIMIT_AS, (_address_space() + MEMORY_BYTES,) * 2)
                answer = work(), None
            except BaseException:
                answer = None, traceback.format_exc()
            with open(writing, "wb") as pipe:
                pickle.dump(answer, pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        data = pipe.read()
    _, status, usage = os.wait4(pid, 0)
    if status or not data:
        return _Ended(None, f"ended by signal {status & 0x7F}", usage)
    return _Ended(*pickle.loads(data), usage)


def _spoiled(chance, word, neighbour, width):
    """Cycles, pointers to the wrong thing, flipped bits, and extreme lengths in a field of any width."""
    (address, value), size = word, 8 * width
    bits = min(chance.choice((8, 16, 32, 64)), size)
    shift, mask = chance.randrange(0, size, bits), (1 << bits) - 1
    field = value & ~(mask << shift) | (chance.choice(EXTREMES) & mask) << shift
    near = chance.choice((address, value)) + width * chance.randrange(-8, 9)
    flipped = value ^ 1 << chance.randrange(size)
    # Where references are compressed, only a half can be made to point at the wrong object.
    mixed = value & ~(mask << shift) | (neighbour[1] >> chance.randrange(0, size, bits) & mask) << shift
    spoiled = (0, address, *neighbour, near, field, field, flipped, mixed, chance.getrandbits(size))
    return chance.choice(spoiled) % (1 << size)


def _address_space():
    with open("/proc/self/statm", encoding="ascii") as statm:
        return int(statm.read().split()[0]) * resource.getpagesize()


def _outcome(seed, damage, failure, is_noticed, usage):
    seconds = usage.ru_utime + usage.ru_stime
    return Outcome(seed, damage.command, failure, is_noticed, seconds, usage.ru_maxrss / 1024)
