"""Follows an exception to all that it wraps, in any language."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from mixbt.model.causes import Cause
from mixbt.model.errors import TargetError
from mixbt.model.frames import ManagedFrame
from mixbt.model.values import Object, String, Unavailable, Value

MAX_CAUSES = 100
MAX_MESSAGE = 2000
MAX_TRACE = 4096
RECORDED = "recorded"
"""The kind of a frame in an exception's trace, which does not say how the method ran."""

Related = Iterable[tuple[str, Value]]
"""The exceptions that one holds, each after its relation."""


def chain(
    exception: Object,
    message_of: Callable[[Object], str | None],
    related: Callable[[Object], Related],
    trace: Callable[[Object], Sequence[ManagedFrame]],
) -> list[Cause]:
    """The exception, and after it all that it holds, depth first. Each appears once."""
    causes: list[Cause] = []
    seen: set[int | None] = set()
    pending: list[tuple[Object, str | None, int]] = [(exception, None, 0)]
    while pending:
        each, relation, depth = pending.pop()
        if each.address in seen:
            continue
        if len(causes) == MAX_CAUSES:
            causes[-1] = causes[-1]._replace(note=f"only the first {MAX_CAUSES} exceptions are shown")
            break
        seen.add(each.address)
        message, notes = None, []
        frames: Sequence[ManagedFrame] = ()
        try:
            message = message_of(each)
            for how, inner in reversed(list(related(each))):
                if isinstance(inner, Object):
                    pending.append((inner, how, depth + 1))
                elif isinstance(inner, Unavailable):
                    notes.append(f"an exception that it holds is left out: {inner.reason}")
        except TargetError as error:
            notes.append(f"its message or causes are left out: {error}")
        try:
            frames = trace(each)
        except TargetError as error:
            notes.append(f"its trace is left out: {error}")
        if len(frames) >= MAX_TRACE:
            notes.append(f"only the first {MAX_TRACE:,} frames are read")
        causes.append(Cause(each.type.name, message, frames, relation, depth, "; ".join(notes) or None))
    return causes


def message_in(field: str) -> Callable[[Object], str | None]:
    """Reads the message of exceptions that keep it in one field."""
    return lambda exception: text_of(exception.field(field, inherited=True))


def text_of(value: Value) -> str | None:
    """A message, cut if it is very long. None if it is no string."""
    if not isinstance(value, String):
        return None
    return value.prefix(min(value.length, MAX_MESSAGE)) + ("..." if value.length > MAX_MESSAGE else "")
