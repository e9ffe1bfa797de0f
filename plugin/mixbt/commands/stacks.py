"""`mixbt stacks`, and the report that `mixbt core` and `mixbt pid` share with it."""

from __future__ import annotations

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from mixbt.api.processes import Process
from mixbt.commands.context import Context, process_of
from mixbt.commands.lines import LongLine
from mixbt.commands.render_text import folded_report, text_report
from mixbt.commands.report import Taken, name_native_frames, snapshots_of, take_snapshots
from mixbt.model.errors import TargetError
from mixbt.render.values import Limits

if TYPE_CHECKING:
    from mixbt.commands.page.overview import Overview


class Reading(NamedTuple):
    """All that a report needs a stopped target for."""

    taken: Taken
    overview: Overview | None = None
    """Only for the page."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--thread", type=int, metavar="TID", help="only the thread with this kernel id")
    parser.add_argument("--full", action="store_true", help="show the arguments and locals of managed frames")
    parser.add_argument("--group", action="store_true", help="merge threads whose stacks are equal")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--brief", action="store_true", help="short text, with the runtimes' own frames folded")
    form.add_argument("--json", action="store_true", help="every frame, as JSON")
    form.add_argument("--html", action="store_true", help="one self-contained page, to pass on")
    form.add_argument("--folded", action="store_true", help="one line a stack, for flame-graph tools")


def add_file_arguments(parser: ArgumentParser) -> None:
    """Adds the options that say where files are, which a debugger would know."""
    parser.add_argument(
        "--sysroot", type=_directory, metavar="DIR", help="look for the target's files under DIR"
    )
    add_symbol_arguments(parser)


def add_symbol_arguments(parser: ArgumentParser, *, several: bool = False) -> None:
    """Adds the options that say where symbols are.

    With `several`, one `--symbols` takes all the paths that follow it.
    """
    parser.add_argument(
        "--symbols",
        action="extend",
        nargs="+" if several else 1,
        default=[],
        type=_existing,
        metavar="PATH",
        help="a folder or archive with libraries, debug files, packages or source maps; may be repeated",
    )
    parser.add_argument(
        "--debuginfod", action="store_true", help="download missing files from DEBUGINFOD_URLS"
    )
    parser.add_argument(
        "--debug-file-directory",
        dest="debug_directories",
        metavar="DIR",
        type=lambda text: [directory for directory in text.split(os.pathsep) if directory],
        help="where separate debug files are, separated by colons; empty turns them off",
    )


def symbol_options(options: Namespace) -> dict[str, Any]:
    """What `add_symbol_arguments` has read, as arguments for the API."""
    return {name: getattr(options, name) for name in ("symbols", "debuginfod", "debug_directories")}


def _existing(path: str) -> str:
    if path != "-" and not os.path.exists(path):
        raise ArgumentTypeError(f"{path!r} does not exist")
    return path


def _directory(path: str) -> str:
    if not os.path.isdir(path):
        raise ArgumentTypeError(f"{path!r} is not a directory")
    return path


def run(context: Context, options: Namespace) -> Iterable[str | LongLine]:
    process = process_of(context)
    return render(context, process, options, snapshots(context, process, options))


def snapshots(context: Context, process: Process, options: Namespace) -> Reading:
    values = context.limits if options.full else None
    if not options.html:
        return Reading(take_snapshots(process, options.thread, values))
    return process.read_with_tasks(partial(_for_page, options.thread, values))


def _for_page(only: int | None, values: Limits | None, process: Process) -> Reading:
    from mixbt.commands.page.overview import overview_of

    survey = process.survey()
    threads = [thread for thread in survey.threads if only in (None, thread.tid)]
    if not threads:
        raise TargetError(f"there is no thread {only}")
    return Reading(snapshots_of(process, threads, values), overview_of(survey, threads))


def render(
    context: Context, process: Process, options: Namespace, reading: Reading
) -> Iterator[str | LongLine]:
    stacks = name_native_frames(reading.taken)
    if reading.overview:
        from mixbt.commands.page.document import stacks_page

        yield from stacks_page(process, stacks, reading.overview, values=options.full)
    elif options.json:
        from mixbt.commands.render_json import json_line

        yield json_line(process, stacks)
    elif options.folded:
        yield from folded_report(stacks)
    elif options.brief:
        from mixbt.commands.render_brief import brief_report

        yield from brief_report(stacks, colour=context.colour, list_idle=options.thread is None)
    else:
        yield from text_report(stacks, group=options.group, address_digits=2 * process.arch.pointer_size)
    for problem in process.problems():
        context.warn(problem)
