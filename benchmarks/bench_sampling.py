"""The time that a busy thread loses to sampling, by its own clock."""

import itertools
import time
from collections.abc import Callable, Iterator

from benchmarks.harness import Comparison, SelfTimed, Target
from tests.support import processes, sampling
from tests.support.cli_frontend import MIXBT

IDLE_THREADS, SAMPLES, INTERVAL_MS = 200, 100, 50
MOST_LOST = 0.05


def _judge(sampled: float, alone: float) -> tuple[str, bool]:
    share = 1 - (1 - sampled) / (1 - alone)
    return f"{share:.1%} of the throughput", share < MOST_LOST


def comparisons() -> Iterator[Comparison]:
    with sampling.split(IDLE_THREADS, "java") as process:
        questions = itertools.count()

        def times() -> list[int]:
            sampling.send(process, "")
            return [int(word) for word in process.wait_for_line(f"times{next(questions)} ").split()[1:]]

        def lost_each_second(action: Callable[[], object]) -> Callable[[], float]:
            def measure() -> float:
                began, lost_before = times()
                action()
                ended, lost = times()
                return (lost - lost_before) / (ended - began)

            return measure

        command = [*MIXBT, "pid", process.pid, "--samples", SAMPLES, "--interval", INTERVAL_MS, "--running"]
        yield Comparison(
            f"Time lost each second by a busy Java thread among {IDLE_THREADS} idle ones",
            SelfTimed("20 samples a second", lost_each_second(lambda: processes.run(command))),
            [SelfTimed("none", lost_each_second(lambda: time.sleep(SAMPLES * INTERVAL_MS / 1000)))],
            Target(f"under {MOST_LOST:.0%}", _judge),
            repeats=3,
        )
