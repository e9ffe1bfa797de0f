"""`mixbt core`: the stacks in a core file, with no debugger."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from typing import IO

from mixbt.commands import stacks
from mixbt.commands.context import Context
from mixbt.commands.dispatch import UsageError
from mixbt.formats.elf.file import MAGIC, open_regular
from mixbt.model.errors import TargetError
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.target import Target
from mixbt.walk.session import Session

_STANDARD_INPUT = ("-", "/dev/stdin")
_PROGRESS_DELAY = 0.3
"""Seconds before the progress bar appears."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "core", metavar="CORE", help="the core file, plain or as zstd, lz4, xz or gzip; - is standard input"
    )
    parser.add_argument("--exe", metavar="FILE", help="the program, if it is not where the core says")
    stacks.add_file_arguments(parser)
    stacks.add_arguments(parser)


def run(context: Context, options: Namespace) -> Iterable[str]:
    name = "standard input" if options.core in _STANDARD_INPUT else options.core
    roots = (options.sysroot, "") if options.sysroot else ("",)
    source = CoreSource(name, options.exe, roots, file=_plain_file(_open(options.core), name))
    session = Session(Target(source), options.debug_directories)
    return stacks.render(context, session, options, stacks.snapshots(context, session, options))


def _open(path: str) -> IO[bytes]:
    if path in _STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError("no core is on standard input\nusage: mixbt core - < CORE")
        return sys.stdin.buffer
    if not path.startswith("/dev/fd/"):
        return open_regular(path)
    # The shell's `<(COMMAND)`.
    try:
        return open(path, "rb")
    except OSError as error:
        raise TargetError(f"cannot open {path}: {error.strerror}") from None


def _plain_file(stream: IO[bytes], name: str) -> IO[bytes]:
    """The stream itself if it can be read in place, or else an unpacked copy."""
    if stream.seekable() and stream.tell() == 0:
        is_plain = stream.read(len(MAGIC)) == MAGIC
        stream.seek(0)
        if is_plain:
            return stream
    from mixbt.process.sources.core.unpack import private_copy

    if not sys.stderr.isatty():
        return private_copy(stream, name, lambda _: None)
    from tqdm import tqdm

    size = os.fstat(stream.fileno()).st_size if stream.seekable() else None
    with tqdm(
        desc="unpacking", total=size, unit="B", unit_scale=True, leave=False, delay=_PROGRESS_DELAY
    ) as bar:
        return private_copy(stream, name, bar.update)
