"""OpenJ9, on the capture whose main thread has 2,013 Java frames."""

from collections.abc import Iterator

from benchmarks.harness import Command, Comparison, at_most_seconds
from tests.support import frontends
from tests.support.j9_captures import Capture


def comparisons() -> Iterator[Comparison]:
    """OpenJ9's own dump reader needs the VM, which no registry has, so the target is a fixed time."""
    core = Capture("deep").with_standin
    ours = Command("mixbt core", frontends.CLI.command_line(core), expect="[j9] Deep.main")
    yield Comparison("OpenJ9, a core with 2,013 frames", ours, [], at_most_seconds(0.4))
