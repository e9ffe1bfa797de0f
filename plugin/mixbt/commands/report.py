"""Collects the stacks of a report as plain records, which stay true after the target has run on."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from mixbt.lookup.index import Lookup
from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame, ManagedFrame, Site
from mixbt.model.values import Variable
from mixbt.render.frames import NATIVE, SIGNAL
from mixbt.render.values import Limits, format_value, read_variables
from mixbt.walk.session import Session
from mixbt.walk.walker import KnownThread, known_threads, walk

Variables = list[tuple[str, str]]
"""Names, with their values as printed."""

_new_tuple = tuple.__new__
"""Makes a Frame in a third of the time that its own constructor takes."""


class Frame(NamedTuple):
    site: Site
    pc: int | None
    sp: int | None
    arguments: Variables | None = None
    local_variables: Variables | None = None


class Stack(NamedTuple):
    tid: int | None
    name: str | None
    signal: int
    exception: str | None
    entries: list[Frame | str]
    """A string is a note on what is missing at that point."""


class Snapshot(NamedTuple):
    """A stack whose native frames have no names yet: those come from files, so the target need not wait."""

    stack: Stack
    entries: list[Frame | MachineFrame | str]


def take_snapshots(session: Session, only: int | None, values: Limits | None) -> list[Snapshot]:
    threads = known_threads(session, only)
    taken = [_snapshot(session, thread, values) for thread in threads]
    if ending := session.target.ending():
        raise TargetError(ending)
    if not threads:
        raise TargetError("the target has no threads" if only is None else f"there is no thread {only}")
    return taken


def name_native_frames(session: Session, snapshots: Iterable[Snapshot]) -> list[Stack]:
    sites: dict[int, list[Site]] = {}
    stacks = []
    for stack, entries in snapshots:
        add = stack.entries.append
        for entry in entries:
            if isinstance(entry, MachineFrame):
                pc = entry.lookup_pc
                if pc not in sites:
                    sites[pc] = native_sites(session.lookup, pc)
                for site in sites[pc]:
                    add(_new_tuple(Frame, (site, entry.pc, entry.sp, None, None)))
            else:
                add(entry)
        stacks.append(stack)
    return stacks


def native_sites(lookup: Lookup, pc: int) -> list[Site]:
    kind = SIGNAL if lookup.is_signal_frame(pc) else NATIVE
    return [
        Site(NATIVE, "inlined" if inlined else kind, function or "", file, line, module=module)
        for function, file, line, module, inlined in lookup.native_sites(pc)
    ]


def current_exception(thread: KnownThread, limits: Limits) -> str | None:
    for runtime, managed in thread.managed:
        try:
            exception = runtime.current_exception(managed)
        except TargetError:
            continue
        if exception is not None:
            return format_value(exception, limits)
    return None


def _snapshot(session: Session, thread: KnownThread, values: Limits | None) -> Snapshot:
    entries = [
        (
            _new_tuple(Frame, (entry.site, entry.pc, entry.sp, None, None))
            if values is None
            else _frame_with_values(entry, values)
        )
        if isinstance(entry, ManagedFrame)
        else entry
        for entry in walk(session, thread)
    ]
    signal = _signal(session, thread)
    exception = current_exception(thread, values or Limits())
    return Snapshot(Stack(thread.tid, thread.name, signal, exception, []), entries)


def _signal(session: Session, thread: KnownThread) -> int:
    if thread.tid is None:
        return 0
    for runtime in session.runtimes:
        with suppress(TargetError):
            if (signal := runtime.true_signal(thread.tid)) is not None:
                return signal
    return thread.native.signal if thread.native else 0


def _frame_with_values(frame: ManagedFrame, limits: Limits) -> Frame:
    def printed(variables: Iterable[Variable]) -> Variables:
        return [(name, format_value(value, limits)) for name, value in variables]

    arguments, local_variables = read_variables(frame.arguments), read_variables(frame.local_variables)
    return Frame(frame.site, frame.pc, frame.sp, printed(arguments), printed(local_variables))
