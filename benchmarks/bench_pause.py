"""The longest wait of a thread that wakes each millisecond, by its own clock, while the stacks are taken."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

from benchmarks.harness import Comparison, SelfTimed, at_most_times
from tests.support import dotnet, java, processes, sampling
from tests.support.cli_frontend import MIXBT

JDK = 17
THREADS, DEPTH = "200", "50"


class Ticker:
    """A process that says how long its ticking thread has waited."""

    def __init__(self, process: processes.Process) -> None:
        self._process = process
        self._questions = itertools.count()

    def timing(self, label: str, command: Sequence[object]) -> SelfTimed:
        return SelfTimed(label, partial(self._longest_wait_during, [*command, self._process.pid]))

    def _longest_wait_during(self, command: Sequence[object]) -> float:
        self._ask()
        processes.run(command)
        return self._ask()

    def _ask(self) -> float:
        sampling.send(self._process, "")
        return int(self._process.wait_for_line(f"longest{next(self._questions)} ").split()[1]) / 1e9


def comparisons() -> Iterator[Comparison]:
    title = f"{THREADS} threads of {DEPTH} frames, the longest wait of a thread in wall time"
    with java.running(JDK, "Threads", THREADS, DEPTH, "tick", options=["-XX:+UsePerfData"]) as process:
        ticker = Ticker(process)
        jstack = ticker.timing("jstack", [java.home(JDK) / "bin/jstack"])
        ours = ticker.timing("mixbt pid", [*MIXBT, "pid"])
        yield Comparison(f"HotSpot, {title}", ours, [jstack], at_most_times(1), repeats=9)
    with dotnet.running(dotnet.launch("Threads", THREADS, DEPTH, "tick")) as process:
        yield Comparison(f".NET, {title}", Ticker(process).timing("mixbt pid", [*MIXBT, "pid"]), repeats=9)
