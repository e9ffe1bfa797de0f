"""The time that a busy thread loses to sampling."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Comparison, SelfTimed, Target
from tests.support import processes, sampling
from tests.support.cli_frontend import MIXBT

IDLE_THREADS, SAMPLES, INTERVAL_MS = 200, 100, 50
MOST_LOST = 0.05

Clock = Callable[[], tuple[int, int]]
"""Gives the time now and the time lost so far, in nanoseconds."""


def _judge(sampled: float, alone: float) -> tuple[str, bool]:
    share = 1 - (1 - sampled) / (1 - alone)
    return f"{share:.1%} of the throughput", share < MOST_LOST


def _lost_each_second(clock: Clock, action: Callable[[], object]) -> float:
    began, lost_before = clock()
    action()
    ended, lost = clock()
    return max(lost - lost_before, 0) / (ended - began)


def comparisons() -> Iterator[Comparison]:
    with sampling.split(IDLE_THREADS, "java") as process:
        questions = itertools.count()
        tasks = Path(f"/proc/{process.pid}/task").iterdir()
        (busy,) = (task for task in tasks if (task / "comm").read_text() == "busy\n")

        def own_clock() -> tuple[int, int]:
            sampling.send(process, "")
            _, now, lost = process.wait_for_line(f"times{next(questions)} ").split()
            return int(now), int(lost)

        def schedulers_clock() -> tuple[int, int]:
            """Time in the queue for a CPU is not counted as lost, so other programs matter less."""
            running, queued, _ = map(int, (busy / "schedstat").read_text().split())
            now = time.monotonic_ns()
            return now, now - running - queued

        command = [*MIXBT, "pid", process.pid, "--samples", SAMPLES, "--interval", INTERVAL_MS, "--running"]
        sample, rest = partial(processes.run, command), partial(time.sleep, SAMPLES * INTERVAL_MS / 1000)
        for what, clock in (("lost by its own clock", own_clock), ("spent stopped", schedulers_clock)):
            yield Comparison(
                f"A busy Java thread among {IDLE_THREADS} idle ones: time {what}, each second",
                SelfTimed("20 samples a second", partial(_lost_each_second, clock, sample)),
                [SelfTimed("none", partial(_lost_each_second, clock, rest))],
                Target(f"under {MOST_LOST:.0%}", _judge),
                repeats=3,
            )
