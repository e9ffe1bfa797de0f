"""Stacks, values, roots and lookups, for each runtime in each front end. No peer has them all."""

from collections.abc import Iterator

from benchmarks.harness import Command, Comparison
from tests.support import ark, frontends, j9_captures, sizes


def comparisons() -> Iterator[Comparison]:
    subjects = {
        **sizes.crowded_cores(200, 50),
        "OpenJ9": ("j9", j9_captures.Capture("deep").with_standin),
        "Ark": ("ark", ark.Capture("7.0-asm-recursion").core()),
    }
    for title, (name, core) in subjects.items():
        stacks = frontends.CLI.stacks(core).values()
        pc = next(frame.pc for stack in stacks for frame in stack.managed if frame.pc and frame.line)
        features = {
            "stacks": ("mixbt stacks --json", f'"runtime": "{name}"'),
            "values": ("mixbt stacks --json --full", '"value": "'),
            "roots": (f"{name}-frames --all-threads --roots", " root "),
            "lookup": (f"mixbt where {pc:#x}", f" is in {name} "),
        }
        for frontend in (frontends.CLI, *frontends.GDBS, frontends.LLDB22):
            for feature, (command, expect) in features.items():
                if frontend is not frontends.CLI or command.startswith("mixbt stacks"):
                    ours = Command(str(frontend), frontend.command_line(core, command), expect=expect)
                    yield Comparison(f"{title}, {feature}", ours, repeats=3)
