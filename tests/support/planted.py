"""Random plans of who waits for whom, and the programs of test_programs/locks that act them out."""

import random
import re
import time
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import pytest

import mixbt
from tests.support import java, processes, programs, scratch, tools

SOURCES = tools.TEST_PROGRAMS / "locks"
ALLOW_CORES = ("sh", "-c", 'ulimit -c unlimited && exec "$@"', "sh")
NAME = "planted thread number "
MUTEXES = ("mutex", "recursive", "checking", "adaptive", "robust", "shared")
C_KINDS = (*MUTEXES, "rwlock", "read-held", "stream", "join")
MONITORS = ("block", "inflated", "method", "array", "native", "jni")
JAVA_KINDS = (*MONITORS, "lock", "write", "read", "join", "init", "mutex", "rwlock")
COMPILED = ("-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,Planted::*")
MODES = {
    "interpreted": ("-Xint",),
    "c1": (*COMPILED, "-XX:TieredStopAtLevel=1"),
    "c2": (*COMPILED, "-XX:-TieredCompilation"),
}


class Step(NamedTuple):
    kind: str
    target: int
    how: str = "untimed"
    virtual: bool = False

    def __str__(self):
        return f"{self.kind}:{self.target}:{self.how}" + ":virtual" * self.virtual


def random_plan(seed, kinds, *, virtual=False):
    """Rings of two to four threads with every kind twice, some of them broken, and a few threads behind."""
    generator = random.Random(seed)
    left = generator.sample(kinds * 2, 2 * len(kinds))
    plan = []
    while len(left) > 1:
        ring = [left.pop() for _ in range(min(generator.randint(2, 4), len(left)))]
        hows = [
            _how(generator, ring[(index + 1) % len(ring)], "block" in kinds) for index in range(len(ring))
        ]
        # A thread that gives up a lock starts before its next owner, so not all of a ring can.
        hows[0] = "untimed"
        first = len(plan)
        for index, (kind, how) in enumerate(zip(ring, hows, strict=True)):
            plan.append(Step(kind, first + (index + 1) % len(ring), how))
    # Only one thread may join another.
    targets = [index for index, step in enumerate(plan) if step.kind != "join"]
    plan += [Step(kinds[0], target) for target in generator.sample(targets, 4)]
    # A pthread lock belongs to the carrier, which a virtual thread may leave.
    may_be_virtual = set(kinds) - {*MUTEXES, "rwlock"} if virtual else ()
    return [step._replace(virtual=step.kind in may_be_virtual and generator.random() < 0.6) for step in plan]


def _how(generator, wanted, is_java):
    ways = ["untimed"] * 6 + ["idle"]
    if wanted not in (*MONITORS, "init", "stream"):
        ways.append("timed")
    if is_java:
        ways += {"block": ["gives-up", "notified"] * 6, "lock": ["signalled"] * 6}.get(wanted, [])
    return generator.choice(ways)


def planted_owners(plan):
    """For each thread that waits for a known one, that one."""
    return {
        index: step.target
        for index, step in enumerate(plan)
        if step.how not in ("idle", "ends", "gives-up") and plan[step.target].kind != "read-held"
    }


def planted_cycles(plan):
    edges = {index: owner for index, owner in planted_owners(plan).items() if plan[index].how != "timed"}
    cycles = set()
    for start in edges:
        path = [start]
        while path[-1] in edges and edges[path[-1]] not in path:
            path.append(edges[path[-1]])
        if edges.get(path[-1]) == start:
            cycles.add(frozenset(path))
    return cycles


def c_program(**options):
    return programs.compile_program("locks/planted.c", **options)


def c_numbers(output):
    """Each thread's number in the plan, by the id that it knows itself by."""
    return {int(tid): int(index) for index, tid in re.findall(r"^thread (\d+) (\d+)$", output, re.MULTILINE)}


def java_classes():
    javac = [tools.jdk(17) / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-source", 8, "-target", 8, "-g"]
    argv = [*javac, "-d", ".", *sorted(SOURCES.glob("*.java"))]
    return scratch.once("classes", lambda folder: processes.run(argv, cwd=folder), key=argv)


def java_argv(vm, program, *words, options=()):
    return [*java.launcher(vm), *java_arguments(program, *words, options=options)]


def java_arguments(program, *words, options=(), compiler="gcc"):
    library = programs.compile_library("locks/plantedjni.c", flags=java.jni_flags(), compiler=compiler)
    properties = (f"-Djava.library.path={library.parent}", "-Djdk.virtualThreadScheduler.parallelism=32")
    return [*java.OPTIONS, *options, *properties, "-cp", java_classes(), program, *words]


def findings_of_stops(pid, count):
    """The findings of so many readings of a process, which gets a moment to move on before each.

    Every other one is made from a copy, as in `mixbt why`.
    """
    process = mixbt.attach(pid, debug_directories=[])
    findings = []
    for number in range(count):
        time.sleep(0.01)
        with process if number % 2 else nullcontext():
            findings += process.read_instant(mixbt.Process.findings)
    return findings


def wait_until_asleep(pid):
    """Past the barrier, a thread of the plan sleeps only where it stays."""

    def is_asleep(task):
        return (task / "stat").read_text().rpartition(")")[2].split()[0] == "S"

    while True:
        try:
            if all(is_asleep(task) for _ in range(3) for task in Path(f"/proc/{pid}/task").iterdir()):
                return
        except (FileNotFoundError, ProcessLookupError):
            continue


def wait_until(pid, is_there):
    """Stops a process again and again, until `is_there` is true of it."""
    process = mixbt.attach(pid, debug_directories=[])
    deadline = time.monotonic() + processes.TIME_LIMIT
    while True:
        with process:
            if is_there(process):
                return
            if time.monotonic() > deadline:
                pytest.fail("\n".join(f"{thread} {thread.activity}" for thread in process.threads()))
        time.sleep(0.05)
