"""`mixbt on` and `mixbt off`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from mixbt.commands.context import Context


def add_arguments(_parser: ArgumentParser) -> None:
    """Adds nothing, since these commands take no arguments."""


def run(context: Context, options: Namespace) -> Iterable[str]:
    context.enabled = options.command == "mixbt on"
    return ()
