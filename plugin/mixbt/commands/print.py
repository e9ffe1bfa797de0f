"""`mixbt print`: the value of a variable, a field path, a static or an address."""

from __future__ import annotations

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from itertools import islice

from mixbt.api.expressions import Scope
from mixbt.api.paths import FORMS, Path, parse
from mixbt.api.processes import Process
from mixbt.commands import targets
from mixbt.commands.context import Context
from mixbt.commands.render_json import FORMAT
from mixbt.languages.views import without_view
from mixbt.model.errors import TargetError
from mixbt.model.values import Array, Enum, Object, String, Value
from mixbt.render.children import child_count, children
from mixbt.render.values import MAX_ELEMENTS, Limits, UnknownText, format_value

_MAX_DEPTH = 50
_MAX_FRAMES_SEARCHED = 1000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("expression", metavar="EXPR", nargs="+", help=FORMS)
    parser.add_argument("--thread", type=int, metavar="TID", help="the thread with this kernel id")
    parser.add_argument("--frame", type=_number, metavar="N", help="the frame with this number in the report")
    parser.add_argument("--depth", type=_depth, default=1, metavar="N", help="open N levels of objects")
    parser.add_argument("--raw", action="store_true", help="show a collection's own fields")
    parser.add_argument("--json", action="store_true", help="the value and its parts, as JSON")


def _number(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _depth(text: str) -> int:
    if _number(text) > _MAX_DEPTH:
        raise ArgumentTypeError(f"the most is {_MAX_DEPTH}")
    return int(text)


def run(context: Context, options: Namespace) -> list[str]:
    text = " ".join(options.expression)
    path = parse(text)

    def read(process: Process) -> list[str]:
        value = _scope(context, process, options, path).follow(path)
        if options.raw and isinstance(value, Object):
            value = without_view(value)
        limits = context.limits._replace(depth=options.depth, width=None, brief=False)
        if not options.json:
            return [format_value(value, limits)]
        record = _Records(limits).of(value, options.depth)
        return [json.dumps({"format": FORMAT, "expression": text, **record})]

    return targets.opened(context, options).read_instant(read)


def _scope(context: Context, process: Process, options: Namespace, path: Path) -> Scope:
    """The scope of the selected or the given frame.

    With neither, that of the first which has the variable.
    """
    is_in_debugger = options.target is None
    if is_in_debugger and options.thread is None and options.frame is None:
        return process.scope(context.selected_frame())
    tid = options.thread or (context.selected_tid() if is_in_debugger else None)
    threads = process.threads() if tid is None else [process.thread(tid)]
    if options.frame is not None:
        # The first thread of a JVM only waits for the one that runs `main`.
        thread = next(
            (each for each in threads if each.signal or each.snapshot().managed_frames()), threads[0]
        )
        frame = next(islice(thread.frames(), options.frame, None), None)
        if frame is None:
            raise TargetError(f"thread {thread.tid} has no frame #{options.frame}")
        if frame.managed is None and not process.scope().knows(path):
            raise TargetError(f"frame #{options.frame} of thread {thread.tid} is not a managed one")
        return process.scope(frame.managed)
    outside = process.scope()
    if isinstance(path.root, int) or outside.knows(path):
        return outside
    names: dict[str, None] = {}
    for thread in threads:
        for frame in islice(thread.frames(), _MAX_FRAMES_SEARCHED):
            if path.root in (scope := process.scope(frame.managed)).variables:
                return scope
            names |= dict.fromkeys(scope.variables)
    if outside.begins_with_class(path):
        return outside
    cause = f"no frame has a variable named `{path.root}`"
    if path.steps:
        cause += f", and {outside.missing_class(path)}"
    if not names:
        raise TargetError(f"{cause}; only managed frames are searched, and C variables need a debugger")
    listed = ", ".join(islice(names, context.limits.elements))
    raise TargetError(f"{cause}; the frames have {listed}")


class _Records:
    """Makes the JSON of one value, with one allowance for all its levels."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits._replace(depth=1, width=Limits().width)
        self._left = MAX_ELEMENTS // 10

    def of(self, value: Value, depth: int) -> dict[str, object]:
        text = format_value(value, self._limits, nested=not depth)
        if isinstance(text, UnknownText):
            return {"value": None, "reason": text.reason}
        holder = value.instance if isinstance(value, Enum) else value
        record: dict[str, object] = {"value": text, "type": None, "address": None}
        if isinstance(holder, (Object, Array, String)):
            record |= {"type": holder.type.name, "address": hex(holder.address) if holder.address else None}
        if depth and (count := child_count(value)):
            record |= {"count": count, "children": list(self._children(value, depth - 1))}
        return record

    def _children(self, value: Value, depth: int) -> Iterator[dict[str, object]]:
        for name, child in islice(children(value), self._limits.elements):
            self._left -= 1
            if self._left < 0:
                return
            yield {"name": name, **self.of(child, depth)}
