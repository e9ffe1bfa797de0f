"""`j9-stackmap`: the verifier's types for the slots of an OpenJ9 frame, or for raw pre-verify entries."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import chain

from mixbt.commands.context import Context, process_of
from mixbt.formats.j9.preverify import preverify_slots
from mixbt.formats.j9.slot_types import spell
from mixbt.model.errors import TargetError
from mixbt.model.verifier_maps import TypesAt
from mixbt.render.text import printable

_BYTE_ORDERS = {"little": "<", "big": ">"}
_MAX_PREVERIFY_LENGTH = 1 << 20


def add_arguments(parser: ArgumentParser) -> None:
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--all", action="store_true", help="every entry of the method's stack map")
    form.add_argument(
        "--preverify", nargs=2, metavar=("ADDRESS", "LENGTH"), help="decode pre-verify entries in memory"
    )
    parser.add_argument(
        "--byte-order", choices=_BYTE_ORDERS, default="little", help="of the pre-verify entries"
    )


def run(context: Context, options: Namespace) -> Iterator[str]:
    if options.preverify:
        address, length = map(context.address, options.preverify)
        if length > _MAX_PREVERIFY_LENGTH:
            raise TargetError(f"LENGTH is in bytes, and at most {_MAX_PREVERIFY_LENGTH:,}")
        data = process_of(context).read(address, length) if length else b""
        slots = preverify_slots(data, _BYTE_ORDERS[options.byte_order])
        yield f"depth {len(slots)}:"
        yield spell(slots)
    else:
        yield from map(printable, _of_selected_frame(context, every=options.all))


def _of_selected_frame(context: Context, *, every: bool) -> Iterator[str]:
    frame = context.selected_frame()
    found = process_of(context).verifier_map(frame) if frame else None
    if found is None:
        raise TargetError("the selected frame is no OpenJ9 frame; select one that `bt` tags with [j9]")
    function, descriptor, is_native, bci, entries = found
    if bci is None and not is_native and not every:
        raise TargetError(f"the bytecode index of {function} is not known; try --all")
    yield function + descriptor + ("" if bci is None else f" at bci {bci}")
    if every:
        yield from chain.from_iterable(map(_describe, entries))
        return
    in_force = next(entries)
    for entry in entries:
        if entry.bci > (bci or 0):
            break
        in_force = entry
    yield from _describe(in_force)


def _describe(entry: TypesAt) -> Iterator[str]:
    yield f"Types at bci {entry.bci}:"
    yield f"  locals:{entry.local}"
    yield f"  stack:{entry.stack}"
