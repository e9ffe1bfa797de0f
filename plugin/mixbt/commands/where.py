"""`mixbt where`: what is at a code address."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from mixbt.commands.context import Context, process_of
from mixbt.render.frames import location, title
from mixbt.render.rules import describe_rule, describe_stack_map
from mixbt.render.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "address", metavar="ADDRESS", nargs="+", help="an address, or an expression such as $pc"
    )


def run(context: Context, options: Namespace) -> Iterator[str]:
    process = process_of(context)
    address = context.address(" ".join(options.address))
    code = process.code_at(address)
    offset = "" if code.start is None else f", {address - code.start} bytes from its start at {code.start:#x}"
    yield printable(f"{address:#x} is in {code.kind}{offset}")
    for site in code.sites:
        yield f"  {title(site)}{location(site)}" + (" (inlined)" if site.kind == "inlined" else "")
    names = process.arch.register_names
    yield f"Unwind rule: {describe_rule(code.rule, names)}" if code.rule else "No unwind rule."
    stack_map = process.stack_map_at(address)
    yield from describe_stack_map(stack_map, names) if stack_map else ["No stack map."]
