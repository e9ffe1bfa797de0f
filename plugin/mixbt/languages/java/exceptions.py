"""What a Java exception holds, on any JVM."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from mixbt.formats.java.names import source_path
from mixbt.languages.causes import MAX_CAUSES, MAX_TRACE, RECORDED, Related, chain, message_in, text_of
from mixbt.model.causes import CAUSE, OUT_OF_MEMORY, PENDING, SUPPRESSED, UNHANDLED, Cause, Failure
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame, Site
from mixbt.model.log import dropping
from mixbt.model.values import Array, Object, Value

DISPATCHER = "java.lang.Thread.dispatchUncaughtException"
_DISPATCHERS = (DISPATCHER, "java.lang.Thread.uncaughtException")


def causes(exception: Object, runtime: str, trace: Callable[[Object], Sequence[ManagedFrame]]) -> list[Cause]:
    """The exception, its suppressed ones and its causes, in the order of `printStackTrace`.

    `trace` reads the VM's record of where one was made. That serves until Java code asks for the trace.
    """

    def either_trace(each: Object) -> Sequence[ManagedFrame]:
        elements = each.field("stackTrace", inherited=True)
        if isinstance(elements, Array) and elements.length:
            return [_frame(runtime, element) for _, element in elements.children(0, MAX_TRACE)]
        return trace(each)

    return chain(exception, message_in("detailMessage"), _related, either_trace)


def failure(pending: Value, stack: Iterable[ManagedFrame | MachineFrame]) -> Failure | None:
    """The exception that is ending a thread, or else the one that is pending on it."""
    with dropping(TargetError):
        for frame in islice(stack, MAX_TRACE):
            if isinstance(frame, ManagedFrame) and frame.site.function in _DISPATCHERS:
                for _, value in frame.arguments()[1:]:
                    if isinstance(value, Object):
                        return Failure(UNHANDLED, value)
    if not isinstance(pending, Object):
        return None
    return Failure(OUT_OF_MEMORY if pending.type.is_a("java.lang.OutOfMemoryError") else PENDING, pending)


def _related(exception: Object) -> Related:
    suppressed = exception.field("suppressedExceptions", inherited=True)
    if isinstance(suppressed, Object) and suppressed.type.is_a("java.util.ArrayList"):
        items, size = suppressed.field("elementData"), suppressed.field("size")
        if isinstance(items, Array) and isinstance(size, int):
            yield from ((SUPPRESSED, value) for _, value in items.children(0, min(size, MAX_CAUSES)))
    # One that has no cause names itself, and so has been seen.
    yield CAUSE, exception.field("cause", inherited=True)


def _frame(runtime: str, element: Value) -> ManagedFrame:
    if not isinstance(element, Object):
        raise TargetError("one of its StackTraceElements cannot be read")
    owner, method, file = (
        text_of(element.field(name)) for name in ("declaringClass", "methodName", "fileName")
    )
    number = element.field("lineNumber")
    line = number if isinstance(number, int) and number > 0 else None
    path = owner and file and source_path(owner.replace(".", "/"), file)
    return ManagedFrame(
        Site(runtime, RECORDED, f"{owner}.{method}", file, line, source_path=path), None, None
    )
