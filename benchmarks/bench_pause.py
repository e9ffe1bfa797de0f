"""How long `mixbt pid` keeps a process stopped, in wall time."""

import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Comparison, SelfTimed
from tests.support import dotnet, java, processes

SIZE = "200", "50"
# A new interpreter each time, so that nothing is warm that would be cold for a user.
REPORT_AND_PRINT_PAUSE = """
import sys
from mixbt.adapters.cli import main
from mixbt.commands import pid

attached, attach = [], pid.attach
pid.attach = lambda *number, **options: attached.append(attach(*number, **options)) or attached[0]
assert main() == 0
print(attached[0].stopped_seconds)
"""


def _pause(pid: int) -> float:
    output = processes.run([sys.executable, "-c", REPORT_AND_PRINT_PAUSE, "pid", pid]).output
    return float(output.splitlines()[-1])


def comparisons() -> Iterator[Comparison]:
    for runtime, launch in (
        (".NET", dotnet.launch("Threads", *SIZE)),
        ("HotSpot", java.launch(17, "Threads", *SIZE)),
    ):
        with processes.running(launch.argv, launch.env) as process:
            title = f"{runtime}, {SIZE[0]} threads of {SIZE[1]} frames, the pause in wall time"
            yield Comparison(title, SelfTimed("mixbt pid", partial(_pause, process.pid)))
