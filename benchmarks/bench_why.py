"""`mixbt why` on a Java deadlock, against the JDK's tools that find one."""

from collections.abc import Iterator

from benchmarks.harness import Command, Comparison, times_faster
from tests.support import cores, java, planted, processes
from tests.support.cli_frontend import MIXBT
from tests.support.subjects import Launch

THREADS, DEPTH = 200, 50
JDK = 17
SIZE = f"{THREADS} threads x {DEPTH}"
FOUND_BY_PEERS = "Found one Java-level deadlock"


def comparisons() -> Iterator[Comparison]:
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
