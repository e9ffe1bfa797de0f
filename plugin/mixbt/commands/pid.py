"""`mixbt pid`: the stacks of a running process, with no debugger."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from mixbt.api.opening import attach
from mixbt.commands import stacks
from mixbt.commands.context import Context


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("pid", metavar="PID", type=int, help="the process")
    stacks.add_file_arguments(parser)
    stacks.add_arguments(parser)


def run(context: Context, options: Namespace) -> Iterable[str]:
    with attach(options.pid, sysroot=options.sysroot, **stacks.symbol_options(options)) as process:
        taken = stacks.snapshots(context, process, options)
    return stacks.render(context, process, options, taken)
