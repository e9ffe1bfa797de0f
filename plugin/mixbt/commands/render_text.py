"""Stacks as text: for people, and folded for flame-graph tools."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Optional, Union

from mixbt.api.frames import Frame
from mixbt.commands.report import Printed, Stack
from mixbt.model.frames import NATIVE, SIGNAL, STUB, Site
from mixbt.model.gaps import Gap, GapKind
from mixbt.model.signals import signal_name
from mixbt.render.folding import LONGEST_UNFOLDED, Repeat, repeats
from mixbt.render.frames import SIGNAL_HANDLER, describe, numbered, stripped_offset, title, with_short_paths
from mixbt.render.text import diagnostic, printable, quoted
from mixbt.render.waits import carrying, hold_line, wait_line

Row = tuple[Union[Frame, Gap, None], Optional[int], str]
"""One line of a stack: its frame or gap, if any; the frame's number; and the text after that."""

_LOCALS_INDENT = " " * 8
_NO_VARIABLES = Printed((), ())


def thread_heading(tid: int | None, name: str | None) -> str:
    return "Thread" + ("" if tid is None else f" {tid}") + (f" {quoted(name)}" if name else "")


def text_report(stacks: Sequence[Stack], *, group: bool, address_digits: int = 16) -> Iterator[str]:
    rows = Rows(address_digits)
    for index, members in enumerate(grouped(stacks) if group else ([stack] for stack in stacks)):
        if index:
            yield ""
        yield from heading(members)
        yield from [
            text if number is None else numbered(number, text) for _, number, text in rows.of(members[0])
        ]


def grouped(stacks: Sequence[Stack]) -> list[list[Stack]]:
    """The stacks, with those that are equal in one list."""
    groups: dict[Hashable, list[Stack]] = {}
    for stack in stacks:
        groups.setdefault(_identity(stack), []).append(stack)
    return [[_with_common_locks(members), *members[1:]] for members in groups.values()]


def _with_common_locks(members: Sequence[Stack]) -> Stack:
    """The first of several equal stacks, less the lock lines that are not true of them all."""
    first = members[0]
    if any(stack.activity.wait != first.activity.wait for stack in members):
        first = first._replace(activity=first.activity._replace(wait=None))
    # No two threads hold the same monitor.
    return first._replace(holds={}) if len(members) > 1 else first


def folded_report(stacks: Sequence[Stack]) -> Iterator[str]:
    """One line for each distinct stack, outermost frame first, and the number of threads that have it."""
    lines = Counter(flame_line(stack.entries) for stack in stacks)
    return (f"{line} {count}" for line, count in lines.items() if line)


def flame_line(entries: Sequence[Frame | Gap]) -> str:
    return ";".join([flame_name(entry) for entry in reversed(entries) if isinstance(entry, Frame)])


def flame_name(frame: Frame) -> str:
    site = frame.site
    if site.kind == SIGNAL:
        return SIGNAL_HANDLER
    distance = stripped_offset(site, frame.pc)
    return (printable(f"{site.module_name}{distance}") if distance else title(site)).replace(";", ":")


def _identity(stack: Stack) -> Hashable:
    """What equal stacks share. It has places, not pcs: one line may run in several compiled versions."""
    entries = (
        entry if isinstance(entry, Gap) else (_place(entry), stack.variables.get(entry, _NO_VARIABLES))
        for entry in stack.entries
    )
    return stack.signal, stack.activity.state, stack.exception, stack.causes, *entries


def _place(frame: Frame) -> Hashable:
    site = frame.site
    return site.function, site.file, site.line if site.line is not None else site.offset or frame.pc


def heading(members: Sequence[Stack], most_named: int | None = None) -> Iterator[str]:
    """The lines above a stack that these threads share."""
    first = members[0]
    if len(members) == 1:
        text = thread_heading(first.tid, first.name) + carrying(first.activity)
    else:
        named = members[:most_named]
        names = ", ".join(thread_heading(stack.tid, stack.name).removeprefix("Thread ") for stack in named)
        more = f" and {len(members) - len(named)} more" if len(named) < len(members) else ""
        text = f"{len(members)} threads ({names}{more})"
    status = _signal(first) if first.signal else first.activity.state
    yield f"{text}, {status}:" if status else f"{text}:"
    if first.exception:
        yield f"Current exception: {first.exception}"
    yield from first.causes


def _signal(stack: Stack) -> str:
    first = stack.first_signal
    if first is None:
        return signal_name(stack.signal or 0)
    from mixbt.render.causes import signal_text

    return signal_text(first._replace(sender=None))


def _lock_lines(stack: Stack) -> dict[Frame, list[str]]:
    """A runtime's wait goes under its top frame, and the C library's under the program's call."""
    lines = {frame: [hold_line(each) for each in monitors] for frame, monitors in stack.holds.items()}
    if wait := stack.activity.wait:
        from mixbt.analysis.places import own_frame

        frames = [entry for entry in stack.entries if isinstance(entry, Frame)]
        managed = (frame for frame in frames if frame.runtime != NATIVE and frame.kind != STUB)
        waiter = own_frame(frames) if wait.is_native else next(managed, None)
        for frame in [waiter] if waiter else frames[:1]:
            lines[frame] = [wait_line(wait), *lines.get(frame, ())]
    return lines


class Rows:
    """Turns stacks into the lines that every form of report shows. A long repeat is given once."""

    def __init__(self, address_digits: int, *, short_paths: bool = False) -> None:
        self._address_digits = address_digits
        self._short_paths = short_paths
        self._descriptions: dict[tuple[Site, int | None], str] = {}
        self._repeats: dict[tuple[int | None, ...], tuple[list[Site | None], list[Repeat]]] = {}

    def of(self, stack: Stack) -> Iterator[Row]:
        descriptions = self._descriptions
        entries = stack.entries
        folds = {repeat.start + repeat.period: repeat for repeat in self._repeats_in(entries)}
        lock_lines = _lock_lines(stack)
        index = number = 0
        while index < len(entries):
            fold = folds.pop(index, None)
            if fold is not None:
                hidden = fold.period * (fold.times - 1)
                frames = (
                    "the frame above repeats"
                    if fold.period == 1
                    else f"the {fold.period} frames above repeat"
                )
                times = "once more" if fold.times == 2 else f"{fold.times - 1} more times"
                yield None, None, f"    ... {frames} {times}, to frame {number + hidden - 1}"
                index += hidden
                number += hidden
                continue
            entry = entries[index]
            index += 1
            if isinstance(entry, Gap):
                yield entry, None, diagnostic(str(entry))
                continue
            printed = stack.variables.get(entry)
            if printed is None:
                key = entry.site, entry.pc
                yield (
                    entry,
                    number,
                    descriptions.get(key) or descriptions.setdefault(key, self._describe(*key)),
                )
            else:
                arguments = ", ".join(f"{printable(name)}={value}" for name, value in printed.arguments)
                yield entry, number, self._describe(entry.site, entry.pc, arguments)
                for name, value in printed.local_variables:
                    yield None, None, f"{_LOCALS_INDENT}{printable(name)} = {value}"
            if lock_lines and entry in lock_lines:
                yield from ((None, None, line) for line in lock_lines[entry])
            if entry.site.uncertain:
                yield Gap(GapKind.NOTE, entry.site.uncertain), None, diagnostic(entry.site.uncertain)
            number += 1

    def _repeats_in(self, entries: Sequence[Frame | Gap]) -> list[Repeat]:
        """The threads of a pool mostly have the same stack, so each distinct one is searched once."""
        if len(entries) <= LONGEST_UNFOLDED:
            return []
        # Values differ from one level of a recursion to the next, so they play no part in folding.
        pcs = tuple([entry.pc if isinstance(entry, Frame) else None for entry in entries])
        sites = [entry.site if isinstance(entry, Frame) else None for entry in entries]
        known = self._repeats.get(pcs)
        if known is None or known[0] != sites:
            keys = [index if isinstance(entry, Gap) else _place(entry) for index, entry in enumerate(entries)]
            known = self._repeats[pcs] = sites, list(repeats(keys))
        return known[1]

    def _describe(self, site: Site, pc: int | None, arguments: str = "") -> str:
        shown = with_short_paths(site) if self._short_paths else site
        return describe(shown, pc, arguments, self._address_digits)
