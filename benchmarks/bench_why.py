"""`mixbt why` on a Java deadlock, against the JDK's tools, and `mixbt tasks` on a large heap."""

from collections.abc import Iterator

from benchmarks.harness import Command, Comparison, Target, at_most_times, times_faster
from tests.support import cores, dotnet, java, planted, processes, tools
from tests.support.cli_frontend import MIXBT
from tests.support.subjects import Launch

THREADS, DEPTH = 200, 50
JDK = 17
SIZE = f"{THREADS} threads x {DEPTH}"
FOUND_BY_PEERS = "Found one Java-level deadlock"
OBJECTS, OBJECTS_PER_TASK = 10_000_000, 10_000


def comparisons() -> Iterator[Comparison]:
    yield from _deadlocks()
    # The smaller heap shows how time and memory grow.
    yield from _tasks(OBJECTS // 10, None)
    yield from _tasks(OBJECTS, at_most_times(2))


def _tasks(objects: int, target: Target | None) -> Iterator[Comparison]:
    argv = [tools.dotnet(dotnet.NEWEST), dotnet.assembly("Hoard", support=False), objects]
    with dotnet.running(dotnet.command(argv)) as process:
        core = dotnet.createdump(process, "heap", dotnet.NEWEST).path
    found = f"{objects // OBJECTS_PER_TASK} tasks, awaiting SemaphoreSlim.TaskNode"
    ours = Command("mixbt tasks", [*MIXBT, "tasks", core, "--debug-file-directory", ""], expect=found)
    title = f".NET tasks, core of {core.stat().st_size >> 20} MiB, {objects:,} objects"
    yield Comparison(title, ours, [Command("md5sum", ["md5sum", core])], target, repeats=3)
    core.unlink()


def _deadlocks() -> Iterator[Comparison]:
    program = planted.java_argv(JDK, "Deadlocked", THREADS, DEPTH, options=["-XX:+UsePerfData"])
    with processes.running(program) as process:
        argv = [java.home(JDK) / "bin/jstack", process.pid]
        jstack = Command("jstack", argv, expect=FOUND_BY_PEERS, helper_pid=process.pid)
        yield Comparison(f"Java deadlock, live, {SIZE}", _ours(process.pid), [jstack], times_faster(1))

    core = cores.kernel_core(Launch(program), ready="ready")
    argv = [java.home(JDK) / "bin/jhsdb", "jstack", "--locks", "--exe", core.exe, "--core", core.path]
    jhsdb = Command("jhsdb jstack --locks", argv, expect=FOUND_BY_PEERS)
    yield Comparison(f"Java deadlock, core, {SIZE}", _ours(core.path), [jhsdb], times_faster(20), repeats=3)


def _ours(target: object) -> Command:
    argv = [*MIXBT, "why", target, "--debug-file-directory", ""]
    return Command("mixbt why", argv, expect="Deadlock: 2 threads wait for each other.")
