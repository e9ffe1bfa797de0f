"""What a .NET exception holds."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mixbt.languages.causes import MAX_CAUSES, Related, chain, message_in
from mixbt.model.causes import CAUSE, Cause
from mixbt.model.frames import ManagedFrame
from mixbt.model.values import NULL, Array, Member, Object, Summary


def causes(exception: Object, trace: Callable[[Object], Sequence[ManagedFrame]]) -> list[Cause]:
    """The exception and its inner ones. `trace` reads the runtime's record of where one was thrown."""
    return chain(exception, message_in("_message"), _inner, trace)


def summarised(exception: Object) -> Object:
    """The exception, with a view of only its message and any inner exception."""

    def members() -> list[Member]:
        inner = exception.member("_innerException", inherited=True)._replace(name="InnerException")
        message = exception.member("_message", inherited=True)._replace(name="Message")
        return [message] if inner.read() == NULL else [message, inner]

    return exception._replace(view=lambda: Summary(exception._replace(members=members)))


def _inner(exception: Object) -> Related:
    if exception.type.is_a("System.AggregateException"):
        inner = exception.field("_innerExceptions", inherited=True)
        if isinstance(inner, Array):
            return [(CAUSE, value) for _, value in inner.children(0, MAX_CAUSES)]
    return [(CAUSE, exception.field("_innerException", inherited=True))]
