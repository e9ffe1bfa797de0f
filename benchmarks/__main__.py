"""Run the benchmarks and print a Markdown table of CPU time and peak memory."""

import argparse
import contextlib
import importlib
import signal
import sys
from pathlib import Path

import pytest

from benchmarks import harness

MODULE_PREFIX = "bench_"


def run(name: str, title_part: str, repeats: int | None) -> bool:
    """Print one benchmark's rows, and return whether all could be measured."""
    module = importlib.import_module(f"benchmarks.{MODULE_PREFIX}{name}")
    is_complete = True
    with contextlib.closing(module.comparisons()) as comparisons:
        for comparison in comparisons:
            if title_part not in comparison.title:
                continue
            try:
                print(harness.table_row(harness.measure(comparison, repeats)), flush=True)
            except harness.BenchmarkError as error:
                print(f"{comparison.title}: {error}", file=sys.stderr)
                is_complete = False
    return is_complete


def main() -> int:
    modules = sorted(Path(__file__).parent.glob(f"{MODULE_PREFIX}*.py"))
    known = [module.stem.removeprefix(MODULE_PREFIX) for module in modules]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(known)} (default: all)")
    parser.add_argument("-k", default="", metavar="TEXT", help="only the cases whose title holds this text")
    parser.add_argument("--repeats", type=int, help="timed runs of each command")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"unknown benchmark: {', '.join(unknown)}")

    # A run that is terminated still kills its programs and removes its cores.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(harness.TABLE_HEADER, flush=True)
    is_complete = True
    for name in options.names or known:
        try:
            is_complete &= run(name, options.k, options.repeats)
        # The helpers shared with the tests report a missing tool or a failed build in pytest's way.
        except (pytest.skip.Exception, pytest.fail.Exception) as error:
            print(f"{name}: {error}", file=sys.stderr)
            is_complete = False
    return 0 if is_complete else 1


if __name__ == "__main__":
    sys.exit(main())
