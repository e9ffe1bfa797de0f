"""What .NET's tasks await, and what follows them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mixbt.model.values import Array, Object, Value

TASK = "System.Threading.Tasks.Task"
BOX = "System.Runtime.CompilerServices.AsyncTaskMethodBuilder`1.AsyncStateMachineBox`1"
"""The task of an async method that has had to wait. It holds the method's state machine."""
COUNTDOWN = f"{TASK}.SetOnCountdownMres"
"""The event on which `Task.WaitAll` sleeps."""
MAX_CHAIN = 1000

_COMPLETED, _PROMISE = 0x1600000, 0x2000400
_JOINERS = (
    f"{TASK}.WhenAllPromise",
    COUNTDOWN,
    "System.Threading.Tasks.UnwrapPromise`1",
    "System.Threading.Tasks.ValueTask`1.ValueTaskSourceAsTask",
    "System.Threading.Tasks.ValueTask.ValueTaskSourceAsTask",
)
"""What `WhenAll`, `WaitAll`, `AsTask` and an async `Task.Run` make. Each needs all that it follows."""
_ITERATOR_PROMISE = "<>v__promiseOfValueOrEnd"
"""The field in which an async iterator keeps who waits for its next item. Its task has no continuations."""
_WRAPPED = ("m_action", "_continuation", "m_task", "m_completionAction", "_target")
_MAX_WRAPPERS, _MAX_CONTINUATIONS = 6, 100_000
_LIBRARY_AWAITERS = "System.Runtime.CompilerServices."
_AWAITER = re.compile(r"<>u__\d+")


def number(holder: Object, name: str) -> int | None:
    value = holder.field(name, inherited=True)
    return value if isinstance(value, int) else None


def is_pending(task: Object) -> bool:
    flags = number(task, "m_stateFlags")
    return flags is not None and not flags & _COMPLETED


def is_finished(source: Object) -> bool | None:
    """Whether an awaited task has ended, or an async iterator has answered. None for any other source."""
    if source.type.is_a(TASK):
        return not is_pending(source)
    promise = _promise(source)
    return None if promise is None else promise.field("_completed") is True


def state_machine(task: Object) -> tuple[Object, int] | None:
    """An unfinished async method's variables, and the number of its await, which is -1 while it runs."""
    if not task.type.is_a(BOX) or (number(task, "m_stateFlags") or 0) & (_COMPLETED | _PROMISE) != _PROMISE:
        return None
    machine = task.field("StateMachine")
    if not isinstance(machine, Object) or "<>1__state" not in machine.field_names():
        return None
    state = number(machine, "<>1__state")
    return (machine, state) if state is not None and state >= -1 else None


def awaited(task: Object) -> Object | None:
    """The task or other source for which an async method waits. The compiler clears all other awaiters."""
    return next((source for awaiter in _awaiters(task) for source in _objects_in(awaiter, 0)), None)


def dependents(task: Object) -> set[int | None]:
    """The addresses of a task, and of all that cannot finish before it has.

    They are found from below, since `WhenAll` and `WaitAll` do not keep their tasks.
    """
    found, left = {task.address}, [task]
    while left and len(found) < _MAX_CONTINUATIONS:
        inner = left.pop()
        for continuation in _continuations(inner):
            is_joiner = isinstance(continuation, Object) and continuation.type.name.startswith(_JOINERS)
            outer = continuation if is_joiner else _unwrapped(continuation)
            if not isinstance(outer, Object) or outer.address in found:
                continue
            if is_joiner or _must_await(outer, inner):
                found.add(outer.address)
                left += [outer] if outer.type.is_a(TASK) else []
    return found


def successors(task: Object) -> list[Object]:
    """The unfinished tasks that this one's end, or an async iterator's next item, will move on."""
    return [found for each in _continuations(task) if (found := _unwrapped(each)) and is_pending(found)]


def short_name(source: Object) -> str:
    """The name of an object's type without generic arguments and the namespaces of tasks, such as
    `SemaphoreSlim.TaskNode`.
    """
    name = source.type.name.partition("[")[0]
    library = r"^System\.((Threading|Tasks|Sources|Channels|Runtime|CompilerServices)\.)+"
    return re.sub(r"`\d+", "", re.sub(library, "", name))


def _promise(source: Object) -> Object | None:
    promise = source.field(_ITERATOR_PROMISE) if _ITERATOR_PROMISE in source.field_names() else None
    return promise if isinstance(promise, Object) else None


def _as_awaited(task: Object) -> Object:
    """What others await in place of a task. The consumer of an async iterator awaits its state machine."""
    machine, _ = state_machine(task) or (None, None)
    return machine if machine and _promise(machine) else task


def _continuations(task: Object) -> list[Value]:
    source = _as_awaited(task)
    if promise := _promise(source):
        return [] if is_finished(source) else [promise.field("_continuationState")]
    held = task.field("m_continuationObject", inherited=True)
    if isinstance(held, Object) and held.type.is_a("System.Collections.Generic.List`1"):
        items, size = held.field("_items"), min(number(held, "_size") or 0, _MAX_CONTINUATIONS)
        return [value for _, value in items.children(0, size)] if isinstance(items, Array) else []
    return [held]


def _must_await(outer: Object, inner: Object) -> bool:
    """An awaiter of the program's own may go on before its task has finished, as after a time limit."""
    awaiters = (each for each in _awaiters(outer) if each.type.name.startswith(_LIBRARY_AWAITERS))
    address = _as_awaited(inner).address
    return any(source.address == address for each in awaiters for source in _objects_in(each, 0))


def _awaiters(task: Object) -> Iterator[Object]:
    machine, state = state_machine(task) or (None, -1)
    if machine is not None and state >= 0:
        awaiters = (machine.field(name) for name in machine.field_names() if _AWAITER.fullmatch(name))
        yield from (each for each in awaiters if isinstance(each, Object))


def _objects_in(value: Value, depth: int) -> Iterator[Object]:
    if isinstance(value, Object) and value.address:
        yield value
    elif isinstance(value, Object) and depth < _MAX_WRAPPERS:
        for _, inner in value.fields():
            yield from _objects_in(inner, depth + 1)


def _unwrapped(continuation: Value) -> Object | None:
    """The task behind a delegate, or behind a wrapper that posts it to a context."""
    for _ in range(_MAX_WRAPPERS):
        if not isinstance(continuation, Object):
            break
        if continuation.type.is_a(TASK):
            return continuation
        names = continuation.field_names()
        name = next((name for name in _WRAPPED if name in names), None)
        continuation = continuation.field(name, inherited=True) if name else None
    return None
