"""Parses a command's words and runs it."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

from mixbt.commands.catalogue import Command
from mixbt.commands.lines import LongLine
from mixbt.model.errors import UsageError

if TYPE_CHECKING:
    from mixbt.commands.context import Context

__all__ = ["UsageError", "option_names", "parser_for", "run", "run_line"]

_HELP_WIDTH = 100
_EXPRESSION_WORD = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\S)+"""


class _Parser(argparse.ArgumentParser):
    """A parser that never prints or exits: inside a debugger, exiting would end the user's session."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage().rstrip()}")


def parser_for(command: Command, *, in_shell: bool = False) -> argparse.ArgumentParser:
    parser = _Parser(
        prog=command.name,
        description=command.summary,
        add_help=False,
        # With a width given, argparse does not import shutil to ask for the terminal's.
        formatter_class=lambda prog: argparse.HelpFormatter(prog, width=_HELP_WIDTH),
    )
    parser.set_defaults(command=command.name, target=None)
    if command.target and in_shell:
        import_module("mixbt.commands.targets").add_arguments(parser)
    import_module(f"mixbt.commands.{command.module}").add_arguments(parser)
    return parser


def option_names(command: Command) -> list[str]:
    """A command's long options, for completion."""
    words = parser_for(command).format_usage().replace("[", " ").replace("]", " ").split()
    return [*(word for word in words if word.startswith("--")), "--help"]


def run(
    command: Command, words: list[str], context: Context, *, in_shell: bool = False
) -> Iterable[str | LongLine]:
    """Runs a command on its words, and returns its lines of output."""
    parser = parser_for(command, in_shell=in_shell)
    if "--help" in words or "-h" in words:
        return parser.format_help().splitlines()
    lines: Iterable[str | LongLine] = import_module(f"mixbt.commands.{command.module}").run(
        context, parser.parse_args(words)
    )
    return lines


def run_line(command: Command, line: str, context: Context) -> Iterable[str]:
    """As `run`, for the unsplit text that a debugger passes."""
    import shlex

    try:
        # The quotes of `["key"]` belong to an expression.
        words = re.findall(_EXPRESSION_WORD, line) if command.module == "print" else shlex.split(line)
    except ValueError as error:
        raise UsageError(str(error)) from None
    return map(str, run(command, words, context))
