"""`why`, `tasks`, `print`, `--brief` and `--html` on live processes, in each front end and at two sizes."""

import shlex
import sys
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.harness import Command, Comparison, at_most_times
from tests.support import frontends, planted, processes, python
from tests.support.cli_frontend import MIXBT
from tests.support.subjects import Attach

LOCKS, TASKS = 50, 1000
GROWTH = 10
REPEATS = 3


class Feature(NamedTuple):
    # As it is typed in a debugger, after `mixbt`.
    command: str
    expect: str
    # The same through the API, as an expression of `process`. It must print `expect` too.
    script: str | None = None


IN_JAVA = [
    Feature("why", "threads wait for each other", "[each.summary for each in process.findings()]"),
    Feature("print Tangled.stock", "item", "repr(process.static('Tangled', 'stock'))"),
    Feature(
        "stacks --brief",
        "Tangled.hold",
        "{frame.function for thread in process.threads() for frame in thread.frames()}",
    ),
    Feature("why --html", "</html>"),
]
IN_PYTHON = [
    Feature("tasks", "fetch", "{each.frames[1].function for each in process.tasks() if each.frames[1:]}")
]


def comparisons() -> Iterator[Comparison]:
    few, many = (planted.java_argv(17, "Tangled", count) for count in (LOCKS, GROWTH * LOCKS))
    with processes.running(few) as small, processes.running(many) as large:
        yield from _rows(f"Java, {LOCKS} locks and workers", IN_JAVA, small.pid, large.pid)
    few, many = (python.launch(12, "many_tasks.py", count).argv for count in (TASKS, GROWTH * TASKS))
    with processes.running(few) as small, processes.running(many) as large:
        yield from _rows(f"CPython, {TASKS:,} tasks", IN_PYTHON, small.pid, large.pid)


def _rows(subject: str, features: list[Feature], small: int, large: int) -> Iterator[Comparison]:
    for feature in features:
        title = f"{subject}, `{feature.command}`"
        grown, plain = _in_shell(f"shell, {GROWTH}x", feature, large), _in_shell("shell", feature, small)
        yield Comparison(title, grown, [plain], at_most_times(GROWTH), REPEATS)
        for debugger in (frontends.GDB, frontends.LLDB22):
            argv = debugger.command_line(Attach(small), f"mixbt {feature.command}")
            yield Comparison(title, Command(str(debugger), argv, expect=feature.expect), repeats=REPEATS)
        if feature.script:
            attach = f"mixbt.attach({small}, debug_directories=[])"
            script = f"import mixbt; print({attach}.read_instant(lambda process: {feature.script}))"
            ours = Command("API", [sys.executable, "-c", script], expect=feature.expect)
            yield Comparison(title, ours, repeats=REPEATS)


def _in_shell(label: str, feature: Feature, pid: int) -> Command:
    name, *words = shlex.split(feature.command)
    argv = [*MIXBT, "pid" if name == "stacks" else name, pid, *words, "--debug-file-directory", ""]
    return Command(label, argv, expect=feature.expect)
