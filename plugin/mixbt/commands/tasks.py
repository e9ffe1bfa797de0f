"""`mixbt tasks`: what waits without a thread."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from mixbt.api.processes import Process
from mixbt.api.tasks import Task, blocked_by, grouped
from mixbt.commands import targets
from mixbt.commands.context import Context
from mixbt.commands.render_json import json_report
from mixbt.render.frames import describe, frame_json, numbered
from mixbt.render.text import printable, quoted
from mixbt.render.values import format_value, read_variables

_Variables = list[list[tuple[str, str]]]
"""For each frame of a group's first task, the names and printed values of its variables."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="the groups and their frames, as JSON")


def run(context: Context, options: Namespace) -> Iterator[str]:
    def read(process: Process) -> tuple[list[tuple[list[Task], _Variables]], list[str]]:
        groups = [(group, _variables(context, group[0])) for group in grouped(process.tasks())]
        return groups, process.unlisted_threads()

    process = targets.opened(context, options)
    groups, unlisted = targets.search(process, options, read)
    if options.json:
        yield json_report(process, [], tasks=[_json(*group) for group in groups])
    elif unlisted and not groups:
        yield f"No task was found, but {' and '.join(unlisted)} could not be listed."
    elif not groups and not process.runtimes():
        yield "No tasks can be listed, since no managed runtime could be read in the target."
    elif not groups:
        yield "No async method and no virtual thread is waiting."
    else:
        for index, group in enumerate(groups):
            yield from [""] if index else []
            yield from _text(*group)
    for kind in unlisted if groups or options.json else ():
        context.warn(f"{kind} are left out: mixbt cannot list them")
    for problem in process.problems():
        context.warn(problem)


def _variables(context: Context, task: Task) -> _Variables:
    return [
        [
            (name, format_value(value, context.limits))
            for name, value in (*read_variables(managed.arguments), *read_variables(managed.local_variables))
        ]
        if (managed := frame.managed) and frame.kind == "async" and frame.line
        else []
        for frame in task.frames
    ]


def _text(group: list[Task], variables: _Variables) -> Iterator[str]:
    first, count = group[0], len(group)
    noun = "task" if first.name is None else "virtual thread"
    heading = f"1 {noun}" if count == 1 else f"{count} {noun}s"
    if first.name is not None:
        heading += f" ({quoted(first.name)}{', ...' if count > 1 else ''})"
    if first.running_on:
        heading = f"The logical callers of the async method that thread {first.running_on} runs"
    elif first.awaits:
        heading += f", awaiting {printable(first.awaits)}"
    if blocked := blocked_by(group):
        heading += f", blocking thread{'s' if blocked[1:] else ''} {', '.join(map(str, blocked))}"
    yield heading + ("; the variables are those of the first:" if count > 1 and any(variables) else ":")
    for number, (frame, values) in enumerate(zip(first.frames, variables)):
        yield numbered(number, describe(frame.site, None))
        yield from (f"        {printable(name)} = {value}" for name, value in values)


def _json(group: list[Task], variables: _Variables) -> dict[str, object]:
    first = group[0]
    frames = [
        {
            **frame_json(frame.site, frame.pc),
            "sp": None,
            "locals": [{"name": name, "value": value} for name, value in values],
        }
        for frame, values in zip(first.frames, variables)
    ]
    threads = {"blocked_threads": blocked_by(group), "running_on": first.running_on}
    return {"count": len(group), "awaits": first.awaits, **threads, "frames": frames}
