"""The full campaign of damaged cores: `make damage`. It prints a Markdown table, and fails on any fault."""

import argparse
import signal
import sys
from collections import defaultdict
from collections.abc import Iterator

from tests.support import damage, frontends


def _outcomes(name: str, seeds: range, debugger_seeds: range) -> Iterator[tuple[str, damage.Outcome]]:
    specimen = damage.Specimen(name)
    debuggers = frontends.AARCH64_DEBUGGERS if name.endswith("aarch64") else frontends.DEBUGGERS
    for seed in seeds:
        yield "the commands alone", specimen.read_damaged(seed)
    for seed in debugger_seeds:
        yield "GDB and LLDB", specimen.debug_damaged(debuggers[seed % len(debuggers)], seed)


def _row(runtime: str, reader: str, outcomes: list[damage.Outcome]) -> str:
    cells = (
        runtime,
        reader,
        f"{len(outcomes):,}",
        f"{sum(outcome.is_noticed for outcome in outcomes):,}",
        str(sum(outcome.failure is not None for outcome in outcomes)),
        f"{max(outcome.cpu_seconds for outcome in outcomes):.1f} s",
        f"{max(outcome.peak_mib for outcome in outcomes):.0f} MiB",
    )
    return f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.damage", description=__doc__)
    parser.add_argument("-k", default="", metavar="TEXT", help="only the cores whose name holds this text")
    parser.add_argument("--inputs", type=int, default=500, help="for each core (default: %(default)s)")
    parser.add_argument("--debugged", type=int, default=12, help="and under debuggers (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="the first")
    options = parser.parse_args()
    # A run that is terminated still removes its cores.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    seeds = range(options.seed, options.seed + options.inputs + options.debugged)
    results = defaultdict(list)
    for name in (name for name in damage.CORES if options.k in name):
        for reader, outcome in _outcomes(name, seeds[: options.inputs], seeds[options.inputs :]):
            results[name.split()[0], reader].append(outcome)
            if outcome.failure:
                print(f"{name}, seed {outcome.seed}: {outcome.failure}", file=sys.stderr)
    print(
        "| Runtime | Read by | Inputs | Output changed | Faults | Longest | Largest |",
        "|---" * 7 + "|",
        sep="\n",
    )
    for (runtime, reader), outcomes in results.items():
        print(_row(runtime, reader, outcomes))
    return any(outcome.failure for outcomes in results.values() for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
