"""Stacks as text: for people, and folded for flame-graph tools."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from mixbt.api.frames import Frame
from mixbt.commands.report import Printed, Stack
from mixbt.model.frames import SIGNAL, Site
from mixbt.model.gaps import Gap
from mixbt.model.signals import signal_name
from mixbt.render.folding import repeats
from mixbt.render.frames import SIGNAL_HANDLER, describe, numbered, stripped_offset, title
from mixbt.render.text import diagnostic, printable, quoted

_LOCALS_INDENT = " " * 8
_NO_VARIABLES = Printed((), ())


def thread_heading(tid: int | None, name: str | None) -> str:
    return "Thread" + ("" if tid is None else f" {tid}") + (f" {quoted(name)}" if name else "")


def text_report(stacks: Sequence[Stack], *, group: bool) -> Iterator[str]:
    groups: dict[Hashable, list[Stack]] = {}
    for index, stack in enumerate(stacks):
        groups.setdefault(_identity(stack) if group else index, []).append(stack)
    descriptions: dict[tuple[Site, int | None], str] = {}
    for index, members in enumerate(groups.values()):
        if index:
            yield ""
        yield from _heading(members)
        yield from _body(members[0], descriptions)


def folded_report(stacks: Sequence[Stack]) -> Iterator[str]:
    """One line for each distinct stack, outermost frame first, and the number of threads that have it."""
    lines = Counter(
        ";".join([_flame_name(entry) for entry in reversed(stack.entries) if isinstance(entry, Frame)])
        for stack in stacks
    )
    return (f"{line} {count}" for line, count in lines.items() if line)


def _flame_name(frame: Frame) -> str:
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
    return stack.signal, stack.exception, *entries


def _place(frame: Frame) -> Hashable:
    site = frame.site
    return site.function, site.file, site.line if site.line is not None else site.offset or frame.pc


def _heading(members: list[Stack]) -> Iterator[str]:
    first = members[0]
    if len(members) == 1:
        heading = thread_heading(first.tid, first.name)
    else:
        names = ", ".join(thread_heading(stack.tid, stack.name).removeprefix("Thread ") for stack in members)
        heading = f"{len(members)} threads ({names})"
    yield f"{heading}, {signal_name(first.signal)}:" if first.signal else f"{heading}:"
    if first.exception:
        yield f"Current exception: {first.exception}"


def _body(stack: Stack, descriptions: dict[tuple[Site, int | None], str]) -> Iterator[str]:
    entries = stack.entries
    # Values differ from one level of a recursion to the next, so they play no part in folding.
    keys = [index if isinstance(entry, Gap) else _place(entry) for index, entry in enumerate(entries)]
    folds = {repeat.start + repeat.period: repeat for repeat in repeats(keys)}
    index = number = 0
    while index < len(entries):
        fold = folds.pop(index, None)
        if fold is not None:
            hidden = fold.period * (fold.times - 1)
            frames = (
                "the frame above repeats" if fold.period == 1 else f"the {fold.period} frames above repeat"
            )
            times = "once more" if fold.times == 2 else f"{fold.times - 1} more times"
            yield f"    ... {frames} {times}, to frame {number + hidden - 1}"
            index += hidden
            number += hidden
            continue
        entry = entries[index]
        index += 1
        if isinstance(entry, Gap):
            yield diagnostic(str(entry))
            continue
        printed = stack.variables.get(entry)
        if printed is None:
            key = entry.site, entry.pc
            yield numbered(number, descriptions.get(key) or descriptions.setdefault(key, describe(*key)))
        else:
            arguments = ", ".join(f"{printable(name)}={value}" for name, value in printed.arguments)
            yield numbered(number, describe(entry.site, entry.pc, arguments))
            for name, value in printed.local_variables:
                yield f"{_LOCALS_INDENT}{printable(name)} = {value}"
        if entry.site.uncertain:
            yield diagnostic(entry.site.uncertain)
        number += 1
