"""The TARGET of the commands that serve both the shell and the debuggers."""

from __future__ import annotations

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from mixbt.api.opening import attach
from mixbt.api.processes import Process
from mixbt.commands import core, stacks
from mixbt.commands.context import Context, process_of
from mixbt.model.errors import TargetError

_Result = TypeVar("_Result")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help="a process id, a core or a minidump")
    parser.add_argument("--exe", metavar="FILE", help="the program, if it is not where the core says")
    stacks.add_file_arguments(parser)


def opened(context: Context, options: Namespace) -> Process:
    target = options.target
    if target is None:
        return process_of(context)
    if target.isdecimal() and not os.path.isfile(target):
        return attach(int(target), sysroot=options.sysroot, **stacks.symbol_options(options))
    if re.fullmatch(r"\w[\w-]*", target) and not os.path.lexists(target):
        raise TargetError(f"there is no file {target}", "for a running program, give its process id")
    return core.open_named_core(target, options)


def search(process: Process, options: Namespace, read: Callable[[Process], _Result]) -> _Result:
    """The result of a `read` that looks for tasks, of one instant."""
    if options.target and sys.stderr is not None and sys.stderr.isatty():
        process.progress = _search_bar
    return process.read_with_tasks(read)


@contextmanager
def _search_bar(size: int) -> Iterator[Callable[[int], object]]:
    from tqdm import tqdm

    with tqdm(
        desc="searching the heap", total=size, unit="B", unit_scale=True, leave=False, delay=0.3
    ) as bar:
        yield bar.update
