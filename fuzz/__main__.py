"""Fuzz the parsers with atheris. Any error but TargetError, or an input that is slow or large, is a fault."""

import argparse
import re
import subprocess
import sys
from contextlib import redirect_stderr, suppress
from io import StringIO

import atheris

with atheris.instrument_imports(include=["mixbt"]), redirect_stderr(StringIO()):
    from fuzz.parsers import PARSERS
    from mixbt.model.errors import TargetError
    from tests.support import tools

# Inputs that reach new code are kept here from run to run, and so are those that fail.
FOLDER = tools.CHECKOUT / "build/fuzz"
LIMITS = ("-timeout=10", "-rss_limit_mb=1024")


def fuzz(name: str, options: list[str]) -> None:
    """libFuzzer ends the process."""

    def read(data: bytes) -> None:
        with suppress(TargetError):
            PARSERS[name].read(data)

    atheris.Setup([sys.argv[0], *LIMITS, *options], read)
    atheris.Fuzz()


def run(name: str, seconds: int) -> bool:
    corpus = FOLDER / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(PARSERS[name].seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", f"-artifact_prefix={corpus}-", "-print_final_stats=1", corpus]
    argv = [sys.executable, "-m", "fuzz", name, "--libfuzzer", *options]
    ended = subprocess.run(argv, capture_output=True, text=True, errors="replace", check=False)
    inputs = re.findall(r"(?:number_of_executed_units: |^#)(\d+)", ended.stderr, re.MULTILINE) or [0]
    print(f"| {name} | {int(inputs[-1]):,} | {'**fault**' if ended.returncode else 'none'} |", flush=True)
    if ended.returncode:
        print(ended.stdout[-3000:], ended.stderr[-1000:], sep="\n", file=sys.stderr)
    return not ended.returncode


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PARSER", help=f"{', '.join(PARSERS)} (default: all)")
    parser.add_argument("--seconds", type=int, default=30, help="for each parser (default: %(default)s)")
    parser.add_argument(
        "--libfuzzer", nargs=argparse.REMAINDER, help="its own options, or an input to repeat"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in PARSERS]:
        parser.error(f"unknown parser: {', '.join(unknown)}")
    if options.libfuzzer:
        if len(options.names) != 1:
            parser.error("--libfuzzer takes one parser")
        fuzz(options.names[0], options.libfuzzer)
    print("| Parser | Inputs | Faults |\n|---|---|---|", flush=True)
    passed = [run(name, options.seconds) for name in options.names or PARSERS]
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
