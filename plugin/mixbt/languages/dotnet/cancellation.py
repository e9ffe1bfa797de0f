"""Whether a timer is going to cancel a .NET cancellation token."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from mixbt.languages.dotnet.tasks import number
from mixbt.model.values import Array, Object, Value

_SOURCE = "System.Threading.CancellationTokenSource"
_NEVER = 0xFFFFFFFF
_MAX_SOURCES = 100


def sources_among(values: Iterable[Value]) -> list[Object]:
    return [each for each in values if isinstance(each, Object) and each.type.is_a(_SOURCE)]


def will_cancel(token_sources: Iterable[Object]) -> bool:
    """Whether one of these is being cancelled or has a timer set, or is linked to such a source."""
    sources = list(token_sources)
    for _ in range(_MAX_SOURCES):
        if not sources:
            break
        source = sources.pop()
        timer = source.field("_timer", inherited=True)
        if number(source, "_state") or (isinstance(timer, Object) and _is_set(timer)):
            return True
        sources += _linked(source)
    return False


def _is_set(timer: Object) -> bool:
    """The timer of a program's own `TimeProvider` has other fields, and counts as set."""
    return "_dueTime" not in timer.field_names() or number(timer, "_dueTime") != _NEVER


def _linked(source: Object) -> Iterator[Object]:
    """The sources that `CreateLinkedTokenSource` was given. It has registered a callback with each."""
    names = source.field_names()
    registrations = [source.field(name) for name in ("_reg1", "_reg2") if name in names]
    if "_linkingRegistrations" in names and isinstance(many := source.field("_linkingRegistrations"), Array):
        registrations += [value for _, value in many.children(0, _MAX_SOURCES)]
    for registration in registrations:
        value = registration
        for name in ("_node", "Registrations", "Source"):
            value = value.field(name) if isinstance(value, Object) else None
        if isinstance(value, Object):
            yield value
