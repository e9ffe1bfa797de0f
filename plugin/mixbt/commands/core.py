"""`mixbt core`: the stacks in a core file, with no debugger."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from mixbt.commands import stacks
from mixbt.commands.context import Context
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.target import Target
from mixbt.walk.session import Session


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("core", metavar="CORE", help="the core file")
    parser.add_argument("--exe", metavar="FILE", help="the program, if it is not where the core says")
    stacks.add_file_arguments(parser)
    stacks.add_arguments(parser)


def run(context: Context, options: Namespace) -> Iterable[str]:
    source = CoreSource(options.core, options.exe, (options.sysroot, "") if options.sysroot else ("",))
    session = Session(Target(source), options.debug_directories)
    return stacks.render(context, session, options, stacks.snapshots(context, session, options))
