"""CPython against py-spy, which also shows Python's frames among the native ones."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Command, Comparison, times_faster
from tests.support import python
from tests.support.frontends import CLI

THREADS, DEPTH = 200, 50
MINOR = 12
FRAMES = THREADS * DEPTH


def comparisons() -> Iterator[Comparison]:
    with python.running(MINOR, "threads.py", THREADS, DEPTH) as process:
        # The text report would fold the recursion, and so print less than the peer does.
        argv = CLI.command_line(process.subject, "mixbt stacks --json")
        ours = Command("mixbt pid", argv, expect='"function": "descend"', expect_count=FRAMES)
        argv = [Path(sys.executable).with_name("py-spy"), "dump", "--native", "--pid", process.pid]
        py_spy = Command("py-spy dump --native", argv, expect="descend (threads.py:", expect_count=FRAMES)
        yield Comparison(
            f"CPython 3.{MINOR} live, {THREADS} threads x {DEPTH}", ours, [py_spy], times_faster(2)
        )
