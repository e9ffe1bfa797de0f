"""The TARGET of the commands that serve both the shell and the debuggers."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from mixbt.api.opening import LiveProcess, attach
from mixbt.api.processes import Process
from mixbt.commands import core, stacks
from mixbt.commands.context import Context, process_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help="a process id, a core or a minidump")
    parser.add_argument("--exe", metavar="FILE", help="the program, if it is not where the core says")
    stacks.add_file_arguments(parser)


def stopped(context: Context, options: Namespace) -> AbstractContextManager[Process]:
    """The target, stopped for the `with` block. Snapshots can still be named after that block."""
    target = options.target
    if target is None:
        return nullcontext(process_of(context))
    if target.isdecimal() and not os.path.isfile(target):
        return attach(int(target), sysroot=options.sysroot, **stacks.symbol_options(options))
    return nullcontext(core.open_named_core(target, options))


@contextmanager
def searched(context: Context, options: Namespace) -> Iterator[Process]:
    """The same, for a command that searches the heap. A live process runs during most of that."""
    opened = stopped(context, options)
    progress = _search_bar if options.target and sys.stderr is not None and sys.stderr.isatty() else None
    if isinstance(opened, LiveProcess):
        opened.progress = progress
        opened.search_ahead()
    with opened as process:
        process.progress = progress
        yield process


@contextmanager
def _search_bar(size: int) -> Iterator[Callable[[int], object]]:
    from tqdm import tqdm

    with tqdm(
        desc="searching the heap", total=size, unit="B", unit_scale=True, leave=False, delay=0.3
    ) as bar:
        yield bar.update
