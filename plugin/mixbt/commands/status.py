"""`mixbt status`: the runtimes found, where their layouts came from, and what is missing."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from mixbt.commands.context import Context, process_of
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping
from mixbt.render.text import printable


def add_arguments(_parser: ArgumentParser) -> None:
    """The command takes no arguments."""


def run(context: Context, _options: Namespace) -> Iterator[str]:
    yield "mixbt is on." if context.enabled else "mixbt is off; `mixbt on` turns it on."
    try:
        process = process_of(context)
    except TargetError as error:
        yield printable(f"No runtime: {error}.")
        return
    # Files are opened on demand, so only a walk shows which of the needed ones are missing.
    with dropping(TargetError):
        for thread in process.threads():
            thread.snapshot()
    runtimes = process.runtimes()
    for runtime in runtimes:
        yield printable(f"{runtime.name}: {runtime.title} {runtime.version or '(version unknown)'}")
        try:
            yield from (f"  {printable(line)}" for line in process.runtime_status(runtime.name))
        except TargetError as error:
            yield f"  {printable(str(error))}"
    if not runtimes and not process.refused_runtimes():
        yield "No managed runtime is loaded."
    yield from (f"Problem: {printable(problem)}" for problem in process.problems())
