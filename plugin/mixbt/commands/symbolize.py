"""`mixbt symbolize`: a device's log or a saved report, with the names and lines filled in."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from mixbt.api.symbolizer import Symbolizer
from mixbt.commands import stacks
from mixbt.commands.context import Context
from mixbt.commands.dispatch import UsageError
from mixbt.commands.render_saved import saved_text
from mixbt.commands.symbolize_log import filled_log
from mixbt.commands.symbolize_report import Record, fill_report, refusing_damage, saved_report
from mixbt.formats.stored_file import read_at_most
from mixbt.model.errors import TargetError

MAX_SIZE = 256 << 20
_BINARY_STARTS = (b"\x7fELF", b"MDMP", b"PK\3\4", b"\x1f\x8b")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        metavar="FILE",
        help="a cppcrash, appfreeze, jscrash or sanitizer log, or a saved --json report; - is standard input",
    )
    stacks.add_symbol_arguments(parser, several=True)
    parser.add_argument("--brief", action="store_true", help="give a saved report as short text, not as JSON")


def run(context: Context, options: Namespace) -> Iterator[str]:
    # In `--symbols PATH FILE`, the option has taken the file too.
    if options.file is None and len(options.symbols) < 2:
        raise UsageError("name a log or a report\nusage: mixbt symbolize FILE --symbols PATH...")
    text = _read(options.file or options.symbols.pop())
    symbolizer = Symbolizer(**stacks.symbol_options(options))
    report = saved_report(text)
    if report is None:
        yield from filled_log(text, symbolizer, context.warn)
    else:
        fill_report(report, symbolizer, context.warn)
        yield from _brief(context, report) if options.brief else [json.dumps(report)]
    for problem in symbolizer.problems():
        context.warn(problem)


def _brief(context: Context, report: Record) -> list[str]:
    with refusing_damage():
        for problem in report.get("problems", ()):
            context.warn(f"when the report was made: {problem}")
        return list(saved_text(report, colour=context.colour))


def _read(path: str) -> str:
    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("no log is on standard input\nusage: mixbt symbolize - < FILE")
    name = "standard input" if path == "-" else path
    try:
        with sys.stdin.buffer if path == "-" else open(path, "rb") as file:
            data = read_at_most(file, MAX_SIZE)
    except (OSError, TargetError) as error:
        raise TargetError(f"cannot read {name}: {getattr(error, 'strerror', error)}") from None
    if not data:
        raise TargetError(f"{name} is empty")
    if data.startswith(_BINARY_STARTS):
        raise TargetError(
            f"{name} is not text; unpack an archive, and give a core or minidump to `mixbt core`"
        )
    return data.decode(json.detect_encoding(data), "backslashreplace")
