"""`mixbt pid`: the stacks of a running process, with no debugger."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from importlib import import_module

from mixbt.commands import stacks
from mixbt.commands.context import Context
from mixbt.process.sources.live.source import ProcessSource
from mixbt.process.target import Target
from mixbt.walk.session import Session


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("pid", metavar="PID", type=int, help="the process")
    stacks.add_file_arguments(parser)
    stacks.add_arguments(parser)


def run(context: Context, options: Namespace) -> Iterable[str]:
    source = ProcessSource(options.pid, (options.sysroot, "") if options.sysroot else None)
    session = Session(Target(source), options.debug_directories)
    # Imports, and reading the runtimes' layouts, need no stopped process.
    import_module("mixbt.formats.dwarf.call_frame_rows")
    _ = session.runtimes
    with source.stopped():
        session.resumed()
        taken = stacks.snapshots(context, session, options)
    return stacks.render(context, session, options, taken)
