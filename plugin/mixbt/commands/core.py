"""`mixbt core`: the stacks in a core file, with no debugger."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from mixbt.api.opening import CoreProcess, open_core
from mixbt.commands import stacks
from mixbt.commands.context import Context
from mixbt.commands.dispatch import UsageError
from mixbt.commands.lines import LongLine
from mixbt.model.errors import TargetError

_STANDARD_INPUT = ("-", "/dev/stdin")
_PROGRESS_DELAY = 0.3
"""Seconds before the progress bar appears."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "core",
        metavar="CORE",
        help="a core or minidump, plain or as zstd, lz4, xz or gzip; - is standard input",
    )
    parser.add_argument("--exe", metavar="FILE", help="the program, if it is not where the core says")
    stacks.add_file_arguments(parser)
    stacks.add_arguments(parser)


def run(context: Context, options: Namespace) -> Iterable[str | LongLine]:
    process = open_named_core(options.core, options)
    return stacks.render(context, process, options, stacks.snapshots(context, process, options))


def open_named_core(path: str, options: Namespace) -> CoreProcess:
    """Opens the core that a command line names, with the options that say where its files are."""
    return open_core(
        _open(path),
        exe=options.exe or None,
        sysroot=options.sysroot,
        **stacks.symbol_options(options),
        name="standard input" if path in _STANDARD_INPUT else path,
        progress=_progress_bar if sys.stderr is not None and sys.stderr.isatty() else None,
    )


def _open(path: str) -> str | IO[bytes]:
    """The stream that a special path stands for, or else the path."""
    if path in _STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError("no core is on standard input\nusage: mixbt core - < CORE")
        return sys.stdin.buffer
    if not path.startswith("/dev/fd/"):
        return path
    # The shell's `<(COMMAND)`.
    try:
        return open(path, "rb")
    except OSError as error:
        raise TargetError(f"cannot open {path}: {error.strerror}") from None


@contextmanager
def _progress_bar(stream: IO[bytes]) -> Iterator[Callable[[int], object]]:
    from tqdm import tqdm

    size = os.fstat(stream.fileno()).st_size if stream.seekable() else None
    with tqdm(
        desc="unpacking", total=size, unit="B", unit_scale=True, leave=False, delay=_PROGRESS_DELAY
    ) as bar:
        yield bar.update
