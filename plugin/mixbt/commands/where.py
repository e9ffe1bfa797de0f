"""`mixbt where`: what is at a code address."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from mixbt.commands.context import Context
from mixbt.commands.report import native_sites
from mixbt.model.errors import TargetError
from mixbt.model.runtime import Code
from mixbt.render.frames import location, title
from mixbt.render.rules import describe_rule, describe_stack_map
from mixbt.render.text import printable
from mixbt.walk.session import Session
from mixbt.walk.walker import own_view


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "address", metavar="ADDRESS", nargs="+", help="an address, or an expression such as $pc"
    )


def run(context: Context, options: Namespace) -> Iterator[str]:
    session = context.session
    address = context.address(" ".join(options.address))
    code = _managed_code(session, address) or _other_code(session, address)
    offset = "" if code.start is None else f", {address - code.start} bytes from its start at {code.start:#x}"
    yield printable(f"{address:#x} is in {code.kind}{offset}")
    for site in code.sites:
        yield f"  {title(site)}{location(site)}" + (" (inlined)" if site.kind == "inlined" else "")
    names = session.target.arch.register_names
    yield f"Unwind rule: {describe_rule(code.rule, names)}" if code.rule else "No unwind rule."
    stack_map = session.lookup.stack_map(address)
    yield from describe_stack_map(stack_map, names) if stack_map else ["No stack map."]


def _managed_code(session: Session, address: int) -> Code | None:
    for runtime in session.runtimes:
        code = runtime.code_at(address)
        if code is not None:
            return code._replace(kind=f"{runtime.name} {code.kind}")
    return None


def _code_of_a_frame(session: Session, address: int) -> Code:
    """An interpreted frame's pc may be that of its bytecode, to which nothing but the frame leads."""
    for runtime in session.runtimes:
        for thread in runtime.threads():
            for frame in own_view(runtime, thread):
                if not isinstance(frame, str) and frame.pc == address and not frame.site.internal:
                    return Code(f"{runtime.name} {frame.site.kind} code", [frame.site])
    raise TargetError(f"{address:#x} is in no module, and no runtime knows it")


def _other_code(session: Session, address: int) -> Code:
    module = session.target.module_at(address)
    if module is None:
        return _code_of_a_frame(session, address)
    symbol = session.lookup.symbol(address)
    return Code(
        f"native code of {module.path}",
        native_sites(session.lookup, address),
        symbol.start if symbol else None,
        session.lookup.unwind_rule(address),
    )
