"""`mixbt status`: the runtimes found, where their layouts came from, and what is missing."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from mixbt.commands.context import Context
from mixbt.model.errors import TargetError
from mixbt.render.text import printable
from mixbt.runtimes import KNOWN
from mixbt.walk.walker import known_threads, walk


def add_arguments(_parser: ArgumentParser) -> None:
    """It takes none."""


def run(context: Context, _options: Namespace) -> Iterator[str]:
    yield "mixbt is on." if context.enabled else "mixbt is off; `mixbt on` turns it on."
    try:
        session = context.session
    except TargetError as error:
        yield printable(f"No runtime: {error}.")
        return
    # Files are opened on demand, so only a walk shows which of the needed ones are missing.
    for thread in known_threads(session):
        for _ in walk(session, thread):
            pass
    titles = {signs.name: signs.title for signs in KNOWN}
    for runtime in session.runtimes:
        yield printable(f"{runtime.name}: {titles[runtime.name]} {runtime.version or '(version unknown)'}")
        try:
            yield from (f"  {printable(line)}" for line in runtime.status())
        except TargetError as error:
            yield f"  {printable(str(error))}"
    if not session.runtimes and not session.refusals:
        yield "No managed runtime is loaded."
    yield from (f"Problem: {printable(problem)}" for problem in session.problems())
