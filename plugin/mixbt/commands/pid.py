"""`mixbt pid`: the stacks of a running process, or samples of them, with no debugger."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator

from mixbt.api.opening import LiveProcess, attach
from mixbt.commands import stacks
from mixbt.commands.context import Context
from mixbt.commands.dispatch import UsageError
from mixbt.commands.lines import LongLine

_DEFAULT_INTERVAL = 50
_LONGEST_INTERVAL = 24 * 3600 * 1000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("pid", metavar="PID", type=int, help="the process")
    stacks.add_file_arguments(parser)
    stacks.add_arguments(parser)
    parser.add_argument(
        "--samples", type=_count, metavar="N", help="take N samples, and show the hottest stacks"
    )
    parser.add_argument(
        "--interval",
        type=_milliseconds,
        metavar="MS",
        help=f"the average time between samples (default {_DEFAULT_INTERVAL})",
    )
    parser.add_argument("--running", action="store_true", help="sample only the threads that are on a CPU")


def run(context: Context, options: Namespace) -> Iterable[str | LongLine]:
    if not options.samples and (options.running or options.interval is not None):
        raise UsageError("--running and --interval need --samples N")
    if options.samples and options.full:
        raise UsageError("samples hold no values, so --full does not go with --samples")
    process = attach(options.pid, sysroot=options.sysroot, **stacks.symbol_options(options))
    if options.samples:
        return _sampled(context, process, options)
    return stacks.render(context, process, options, stacks.snapshots(context, process, options))


def _sampled(context: Context, process: LiveProcess, options: Namespace) -> Iterator[str]:
    from mixbt.commands import render_profile
    from mixbt.commands.profile import take_profile

    profile = take_profile(
        process,
        samples=options.samples,
        interval=(_DEFAULT_INTERVAL if options.interval is None else options.interval) / 1000,
        running=options.running,
        only=options.thread,
        warn=context.warn,
    )
    if options.json:
        yield render_profile.profile_json(process, profile)
    elif options.html:
        from mixbt.commands.page.document import profile_page

        yield from profile_page(process, profile)
    elif options.folded:
        yield from render_profile.profile_folded(profile)
    else:
        yield from render_profile.profile_text(profile, colour=context.colour)
    for problem in process.problems():
        context.warn(problem)


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _milliseconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > _LONGEST_INTERVAL:
        raise ArgumentTypeError(f"{text!r} is not a number of milliseconds from 0 to {_LONGEST_INTERVAL}")
    return float(text)
