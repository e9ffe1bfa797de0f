"""Collects the stacks of a report as plain records, which stay true after the target has run on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from mixbt.api.frames import Frame
from mixbt.api.processes import Process
from mixbt.api.threads import Snapshot, Thread
from mixbt.model.causes import Cause, SignalInfo
from mixbt.model.gaps import Gap
from mixbt.model.locks import Activity
from mixbt.model.values import Variable
from mixbt.render.values import Limits, format_value, read_variables

Variables = tuple[tuple[str, str], ...]
"""Names, with their values as printed."""


class Printed(NamedTuple):
    """The variables of one frame."""

    arguments: Variables
    local_variables: Variables


class Stack(NamedTuple):
    """All that a report says of one thread."""

    tid: int | None
    name: str | None
    signal: int | None
    exception: str | None
    variables: Mapping[Frame, Printed]
    """Those of each managed frame, if they were asked for."""
    entries: Sequence[Frame | Gap] = ()
    first_signal: SignalInfo | None = None
    """The first fatal one, which a handler may have turned into `signal`."""
    causes: tuple[str, ...] = ()
    """Lines on why it has failed, and on where its exception and those within were thrown."""
    activity: Activity = Activity()
    holds: Mapping[Frame, Sequence[str]] = MappingProxyType({})
    """The objects whose monitors each frame holds."""
    chain: Sequence[Cause] = ()
    """The exceptions that `causes` tells of."""


Taken = list[tuple[Stack, Snapshot]]
"""Stacks that still lack their entries, each with the snapshot that gives them."""


def take_snapshots(process: Process, only: int | None, values: Limits | None) -> Taken:
    """Reads all that needs a stopped target, of every thread or of the one with the id `only`."""
    return process.read_threads(lambda thread: _snapshot(thread, values), only=only)


def snapshots_of(process: Process, threads: Iterable[Thread], values: Limits | None) -> Taken:
    taken = [_snapshot(thread, values) for thread in threads]
    process.check_alive()
    return taken


def name_native_frames(taken: Taken) -> list[Stack]:
    return [stack._replace(entries=snapshot.stack()) for stack, snapshot in taken]


def current_exception(thread: Thread, limits: Limits) -> str | None:
    exception = thread.raw_exception
    return None if exception is None else format_value(exception, limits)


def _snapshot(thread: Thread, values: Limits | None) -> tuple[Stack, Snapshot]:
    snapshot = thread.snapshot()
    variables = {} if values is None else _variables(snapshot.managed_frames(), values)
    signal = thread.signal
    exception = current_exception(thread, values or Limits())
    stack = Stack(thread.tid, thread.name, signal, exception, variables)
    stack = stack._replace(activity=thread.activity, holds=thread.monitors(snapshot))
    return _with_causes(stack, thread) if signal or exception else stack, snapshot


def _with_causes(stack: Stack, thread: Thread) -> Stack:
    from mixbt.render.causes import cause_lines, failure_title

    fault = thread.fault()
    failure, causes = thread.failure(fault)
    title = [failure_title(failure, ())] if failure and fault else []
    chain = causes or thread.causes()
    lines = [*title, *(f"  {line}" for line in cause_lines(chain))]
    return stack._replace(first_signal=fault and fault.signal, causes=tuple(lines), chain=chain)


def _variables(frames: Iterable[Frame], limits: Limits) -> dict[Frame, Printed]:
    def printed(read: Callable[[], Sequence[Variable]]) -> Variables:
        return tuple([(name, format_value(value, limits)) for name, value in read_variables(read)])

    return {
        frame: Printed(printed(managed.arguments), printed(managed.local_variables))
        for frame in frames
        if (managed := frame.managed)
    }
