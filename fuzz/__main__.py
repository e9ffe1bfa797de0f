"""Fuzz the parsers with atheris. Any error but TargetError, or an input that is slow or large, is a fault."""

import argparse
import json
import mmap
import os
import random
import re
import sys
import time
import traceback
from contextlib import redirect_stderr, suppress
from io import StringIO
from typing import NamedTuple, NoReturn

import atheris
import pytest

with atheris.instrument_imports(include=["mixbt"]), redirect_stderr(StringIO()):
    from fuzz.parsers import PARSERS
    from mixbt.model.errors import TargetError
    from tests.support import mutations, processes, tools

# Inputs that reach new code are kept here from run to run, and so are those that fail.
FOLDER = tools.CHECKOUT / "build/fuzz"
LIMITS = ("-timeout=10", "-rss_limit_mb=1024")
TRIED, ACCEPTED = range(2)


class Result(NamedTuple):
    tried: int
    accepted: int
    """How many inputs were read to their end."""
    edges: int
    has_fault: bool


def cpu_seconds() -> float:
    """Of this process, and of all that it has started and waited for."""
    return sum(os.times()[:4])


def mutate_json(data: bytes, max_size: int, seed: int) -> bytes:
    if seed % 2:
        with suppress(ValueError, RecursionError):
            changed = mutations.with_changed_member(json.loads(data), random.Random(seed))
            return json.dumps(changed).encode()[:max_size]
    return atheris.Mutate(data, max_size)


def fuzz(name: str, options: list[str], counts: memoryview | list[int], seconds: float) -> NoReturn:
    """Ends the process at the first fault, or after so much CPU time."""

    def read(data: bytes) -> None:
        if time.process_time() > seconds:
            os._exit(0)
        counts[TRIED] += 1
        with suppress(TargetError):
            PARSERS[name].read(data)
            counts[ACCEPTED] += 1

    mutator = {"custom_mutator": mutate_json} if PARSERS[name].is_json else {}
    atheris.Setup([sys.argv[0], *LIMITS, *options], read, **mutator)
    atheris.Fuzz()


def plant_seeds(name: str) -> bool:
    """Returns whether they could be made. Reads them too, so that late imports are instrumented."""
    try:
        seeds, accepted = list(PARSERS[name].seeds()), 0
    except pytest.skip.Exception as reason:
        print(f"{name} is left out: {reason}")
        return False
    (FOLDER / name).mkdir(parents=True, exist_ok=True)
    with atheris.instrument_imports(include=["mixbt"]), redirect_stderr(StringIO()):
        for number, seed in enumerate(seeds):
            (FOLDER / name / f"seed-{number}").write_bytes(seed)
            with suppress(TargetError):
                PARSERS[name].read(seed)
                accepted += 1
    if not accepted:
        sys.exit(f"{name} refuses all of its seeds")
    return True


def run(name: str, seconds: float) -> Result:
    """Fuzzes in a copy of this process, since instrumenting takes longer than a short run."""
    corpus, log = FOLDER / name, FOLDER / f"{name}.log"
    counts = memoryview(mmap.mmap(-1, 16)).cast("Q")
    with log.open("wb") as file:
        if not (pid := processes.fork()):
            try:
                for stream in (sys.stdout, sys.stderr):
                    os.dup2(file.fileno(), stream.fileno())
                fuzz(name, [f"-artifact_prefix={corpus}-", str(corpus)], counts, seconds)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
    has_fault = os.waitpid(pid, 0)[1] != 0
    output = log.read_text(errors="replace")
    if has_fault:
        print(f"{name}:", output[-3500:], sep="\n", file=sys.stderr)
    edges = max(map(int, re.findall(r" cov: (\d+)", output)), default=0)
    return Result(counts[TRIED], counts[ACCEPTED], edges, has_fault)


def campaign(names: list[str], seconds: float, total_seconds: float | None) -> bool:
    """Prints a Markdown table, and returns whether there was a fault."""
    names = list(filter(plant_seeds, names))
    if not names:
        return True
    start, results = cpu_seconds(), []
    print("| Parser | Inputs | Accepted | Edges reached | Faults |\n|---|---|---|---|---|", flush=True)
    for index, name in enumerate(names):
        if total_seconds is not None:
            seconds = max(1, (total_seconds - cpu_seconds()) / (len(names) - index))
        result = run(name, seconds)
        results.append(result)
        counts = f"{result.tried:,} | {result.accepted:,} | {result.edges:,}"
        print(f"| {name} | {counts} | {'**fault**' if result.has_fault else 'none'} |", flush=True)
    fewest, slowest = min(zip((result.tried for result in results), names, strict=True))
    faults = sum(result.has_fault for result in results)
    print(
        f"\n{len(names)} groups, {sum(result.tried for result in results):,} inputs,",
        f"{cpu_seconds() - start:.0f} s of CPU after {start:.0f} s to set up, {faults} faults.",
        f"The slowest group, {slowest}, had {fewest:,} inputs.",
    )
    return faults > 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PARSER", help=f"{', '.join(PARSERS)} (default: all)")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--seconds", type=float, default=30, help="of CPU for each (default: %(default)s)")
    length.add_argument("--total-seconds", type=float, metavar="N", help="share this much CPU time evenly")
    parser.add_argument(
        "--libfuzzer", nargs=argparse.REMAINDER, help="its own options, or an input to repeat"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in PARSERS]:
        parser.error(f"unknown parser: {', '.join(unknown)}")
    if options.libfuzzer:
        if len(options.names) != 1:
            parser.error("--libfuzzer takes one parser")
        fuzz(options.names[0], options.libfuzzer, [0, 0], float("inf"))
    return campaign(options.names or list(PARSERS), options.seconds, options.total_seconds)


if __name__ == "__main__":
    sys.exit(main())
