"""Times whole commands against each other.

A benchmark is a module benchmarks/bench_NAME.py with a generator `comparisons()`. Each Comparison is measured
as it is yielded, so a process that the commands need can be kept alive by a `with` around the `yield`.
"""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tests.support import frontend, processes, scratch, tools

KIB_PER_MIB = 1024
MAX_OUTPUT_IN_ERROR = 2000
CPUCLOCK_SCHED = 2  # Linux, include/linux/posix-timers_types.h


class BenchmarkError(Exception):
    """A command did not do the work that it was to be timed on."""


class Cost(NamedTuple):
    cpu_seconds: float
    # That of the largest process.
    peak_mib: float | None = None


class Command(NamedTuple):
    """A command, charged with the user and system time of all processes that it waits for."""

    label: str
    argv: Sequence[object]
    env: Mapping[str, str] | None = None
    # Text that the output must hold, `expect_count` times or more: a command that fails fast must not win.
    expect: str = ""
    expect_count: int = 1
    # A process that works on the command's behalf, as a JVM does for jstack. Its CPU time is added.
    helper_pid: int | None = None

    def measure(self) -> Cost:
        # A child's peak memory starts at its parent's, so a small program has to be the parent.
        peak_file = scratch.new_folder("measure") / "peak"
        argv = [tools.program("time"), "--format=%M", f"--output={peak_file}", *self.argv]
        helper_before = self._helper_seconds()
        with processes.running(argv, self.env, ready=None, stdin=subprocess.DEVNULL) as process:
            status, cpu_seconds = _wait(process.pid)
        cpu_seconds += self._helper_seconds() - helper_before
        self._check(status, process.output)
        return Cost(cpu_seconds, int(peak_file.read_text()) / KIB_PER_MIB)

    def _helper_seconds(self) -> float:
        if self.helper_pid is None:
            return 0.0
        # The clock that clock_getcpuclockid(3) returns, which Python does not wrap.
        return time.clock_gettime(~self.helper_pid << 3 | CPUCLOCK_SCHED)

    def _check(self, status: int | None, output: str) -> None:
        if status is None:
            problem = f"was still running after {processes.TIME_LIMIT} s"
        elif status != 0:
            problem = f"ended with status {status}"
        elif frontend.FAILURE.search(output):
            problem = "printed an error"
        elif (count := output.count(self.expect)) < self.expect_count:
            problem = f"printed {self.expect!r} {count} times, not {self.expect_count}"
        else:
            return
        raise BenchmarkError(f"{self.label} {problem}:\n{output[-MAX_OUTPUT_IN_ERROR:]}")


def _wait(pid: int) -> tuple[int | None, float]:
    deadline = time.monotonic() + processes.TIME_LIMIT
    while time.monotonic() < deadline:
        ended, status, usage = os.wait4(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime
        time.sleep(processes.POLL_INTERVAL)
    return None, 0.0


class SelfTimed(NamedTuple):
    """Work that times itself, such as one warm lookup. `seconds` returns its CPU time."""

    label: str
    seconds: Callable[[], float]

    def measure(self) -> Cost:
        return Cost(self.seconds())


class Target(NamedTuple):
    text: str
    # Takes our CPU seconds and the peer's, and returns the figure as text and whether it is good enough.
    judge: Callable[[float, float], tuple[str, bool]]


def times_faster(factor: float) -> Target:
    return Target(f"{factor:g}x faster", lambda ours, peer: (_speed(ours, peer), peer >= factor * ours))


def at_most_times(factor: float) -> Target:
    def judge(ours: float, peer: float) -> tuple[str, bool]:
        return f"{ours / peer:.2f}x the time", ours <= factor * peer

    return Target(f"at most {factor:g}x the time", judge)


def at_most_ms_more(limit: float) -> Target:
    def judge(ours: float, peer: float) -> tuple[str, bool]:
        extra = (ours - peer) * 1000
        return f"{extra:+.0f} ms", extra <= limit

    return Target(f"at most +{limit:g} ms", judge)


def at_most_seconds(limit: float) -> Target:
    """Needs no peer."""
    return Target(f"at most {limit:g} s", lambda ours, _: (_duration(ours), ours <= limit))


class Comparison(NamedTuple):
    title: str
    ours: Command | SelfTimed
    # Ours is compared with the fastest of these.
    peers: Sequence[Command | SelfTimed] = ()
    target: Target | None = None
    repeats: int = 5


class Result(NamedTuple):
    comparison: Comparison
    ours: Cost
    peers: list[Cost]


def measure(comparison: Comparison, repeats: int | None = None) -> Result:
    """Medians of interleaved runs, after one round that only warms the caches."""
    contenders = [comparison.ours, *comparison.peers]
    rounds = [[each.measure() for each in contenders] for _ in range(1 + (repeats or comparison.repeats))]
    ours, *peers = map(_median, zip(*rounds[1:], strict=True))
    return Result(comparison, ours, peers)


def _median(costs: Sequence[Cost]) -> Cost:
    peaks = [cost.peak_mib for cost in costs if cost.peak_mib is not None]
    seconds = statistics.median(cost.cpu_seconds for cost in costs)
    return Cost(seconds, statistics.median(peaks) if peaks else None)


TABLE_HEADER = "| Case | Ours | Peer | Result | Target | |\n|---|---|---|---|---|---|"


def table_row(result: Result) -> str:
    comparison = result.comparison
    ours = result.ours.cpu_seconds
    fastest_peer = min((cost.cpu_seconds for cost in result.peers), default=0.0)
    figure = target = verdict = ""
    if comparison.target:
        figure, is_met = comparison.target.judge(ours, fastest_peer)
        target, verdict = comparison.target.text, "met" if is_met else "**missed**"
    elif result.peers:
        figure = _speed(ours, fastest_peer)
    peers = "; ".join(map(_describe, comparison.peers, result.peers))
    cells = comparison.title, _describe(comparison.ours, result.ours), peers, figure, target, verdict
    return f"| {' | '.join(cells)} |"


def _describe(contender: Command | SelfTimed, cost: Cost) -> str:
    memory = "" if cost.peak_mib is None else f", {cost.peak_mib:.0f} MiB"
    return f"{contender.label}: {_duration(cost.cpu_seconds)}{memory}"


def _speed(ours: float, peer: float) -> str:
    return f"{peer / ours:.2f}x faster" if ours <= peer else f"{ours / peer:.2f}x slower"


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"
