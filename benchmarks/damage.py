"""The campaign of damaged cores: `make damage`. It prints Markdown tables, and fails on any fault."""

import argparse
import math
import os
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import pytest

from tests.support import damage
from tests.support.damage_cores import CORES

TITLES = {
    "ark": "ArkCompiler",
    "clr": ".NET",
    "j9": "OpenJ9",
    "hotspot": "HotSpot and Zero",
    "python": "CPython",
    "native": "C alone",
}
COLUMNS = (
    "Cores",
    "Inputs",
    "Under GDB and LLDB",
    "Output changed",
    "Faults",
    "Longest",
    "Largest, without a debugger",
)


class Result(NamedTuple):
    core: str
    is_debugged: bool
    outcome: damage.Outcome


def _cpu_seconds() -> float:
    """Of this process, and of all that it has started and waited for."""
    return sum(os.times()[:4])


def _is_made(name: str) -> bool:
    try:
        CORES[name].make()
    except pytest.skip.Exception as reason:
        print(f"{name} is left out: {reason}")
        return False
    return True


def _results(name: str, options: argparse.Namespace, deadline: float) -> Iterator[Result]:
    specimen, debuggers = damage.Specimen(name), CORES[name].debuggers
    # Each core begins with another debugger and command, so that one input for each still covers them all.
    turn = list(CORES).index(name)
    for number in range(turn, turn + options.debugged):
        seed = options.seed + options.inputs + number
        yield Result(
            name, True, specimen.debug_damaged(debuggers[(number + number // 4) % len(debuggers)], seed)
        )
    for number in range(options.inputs):
        if number >= len(specimen.round) and _cpu_seconds() > deadline:
            return
        yield Result(name, False, specimen.read_damaged(options.seed + number))


def _row(title: str, results: list[Result]) -> str:
    outcomes = [result.outcome for result in results]
    alone = [result.outcome for result in results if not result.is_debugged]
    cells = (
        title,
        str(len({result.core for result in results})),
        f"{len(outcomes):,}",
        f"{len(outcomes) - len(alone):,}",
        f"{sum(outcome.is_noticed for outcome in outcomes):,}",
        str(sum(outcome.failure is not None for outcome in outcomes)),
        f"{max(outcome.cpu_seconds for outcome in outcomes):.1f} s",
        f"{max((outcome.peak_mib for outcome in alone), default=0):.0f} MiB",
    )
    return f"| {' | '.join(cells)} |"


def _print_table(heading: str, results: list[Result], title_of: Callable[[Result], str]) -> None:
    groups = defaultdict(list)
    for result in results:
        groups[title_of(result)].append(result)
    print(f"\n| {' | '.join((heading, *COLUMNS))} |", "|---" * (len(COLUMNS) + 1) + "|", sep="\n")
    for title, group in groups.items():
        print(_row(title, group))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.damage", description=__doc__)
    parser.add_argument("-k", default="", metavar="TEXT", help="only the cores whose name holds this text")
    parser.add_argument("--inputs", type=int, default=500, help="for each core (default: %(default)s)")
    parser.add_argument("--debugged", type=int, default=12, help="and under debuggers (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument(
        "--total-seconds",
        type=float,
        default=math.inf,
        metavar="N",
        help="share this much CPU time evenly among the cores; each still gets every command once",
    )
    options = parser.parse_args()
    if not any(options.k in name for name in CORES):
        parser.error(f"no core has such a name; there are {', '.join(CORES)}")
    return options


def main() -> int:
    options = _options()
    # A run that is terminated still removes its cores.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    names = [name for name in CORES if options.k in name and _is_made(name)]
    if not names:
        return 1
    start = _cpu_seconds()
    print(f"{len(names)} cores were made in {start:.0f} s", file=sys.stderr)

    results: list[Result] = []
    unread = []
    for index, name in enumerate(names):
        before, now = len(results), _cpu_seconds()
        try:
            for result in _results(name, options, now + (options.total_seconds - now) / (len(names) - index)):
                results.append(result)
                if (outcome := result.outcome).failure:
                    print(
                        f"{name}, {outcome.command}, seed {outcome.seed}: {outcome.failure}", file=sys.stderr
                    )
        except AssertionError as error:
            unread.append(name)
            print(f"{name}, without damage: {error}", file=sys.stderr)
        print(f"{name}: {len(results) - before} inputs in {_cpu_seconds() - now:.0f} s", file=sys.stderr)

    _print_table("Runtime", results, lambda result: TITLES[result.core.split()[0]])
    _print_table("Command", results, lambda result: f"`{result.outcome.command}`")
    faults = sum(result.outcome.failure is not None for result in results)
    print(f"\n{len(results):,} inputs, {len(names)} cores, {_cpu_seconds():.0f} s of CPU, {faults} faults")
    if unread:
        print(f"These failed even without damage: {', '.join(unread)}")
    return bool(faults or unread)


if __name__ == "__main__":
    sys.exit(main())
