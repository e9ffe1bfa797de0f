"""Stacks as short text, in which the program's own code stands out."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, takewhile

from mixbt.api.frames import Frame
from mixbt.commands.render_text import Row, Rows, grouped, heading
from mixbt.commands.report import Stack
from mixbt.model.frames import NATIVE, SIGNAL, STUB
from mixbt.model.gaps import Gap
from mixbt.model.locks import BLOCKED
from mixbt.render import colours
from mixbt.render.colours import painted
from mixbt.render.frames import numbered
from mixbt.render.origins import Origins
from mixbt.render.text import printable, quoted

_NAMED_THREADS = 6
_WIDTH = 100
# The C library's calls in which a thread waits for work, with the spellings that glibc has inside itself.
_IDLE_CALL = re.compile(
    r"(_+(GI_+)?(libc_|new_)?)?"
    r"(pthread_cond_\w*wait|sem_\w*wait|p?poll|epoll_p?wait|p?select|(clock_)?nanosleep|read|recv\w*|accept4?"
    r"|open|sig\w*wait\w*|sigsuspend|pause|pthread_\w*join(_ex)?)(64)?(@.*)?"
)
_LOCK_CALL = re.compile(r"(_+(GI_+)?)?pthread_(mutex|rwlock)_\w*(?<!un)(?<!try)lock(64)?(@.*)?")


def origins_of(stacks: Sequence[Stack]) -> Origins:
    return Origins(
        entry.site.module for stack in stacks for entry in stack.entries if isinstance(entry, Frame)
    )


def brief_report(
    stacks: Sequence[Stack],
    *,
    colour: bool,
    list_idle: bool = True,
    faults: Collection[tuple[object, object]] = (),
) -> Iterator[str]:
    """The report. `faults` are the frames that findings name, each as a thread's id and a frame's number."""
    brief = Brief(stacks, colour=colour)
    idle: list[Stack] = []
    sections = []
    for members in grouped(stacks):
        first = members[0]
        if list_idle and brief.is_idle(first):
            idle += members
            continue
        title, *exception = heading(members, _NAMED_THREADS)
        kept = [number for tid, number in faults if tid == first.tid]
        sections.append(
            [painted(title, colours.HEADING, enabled=colour), *exception, *brief.body(first, kept)]
        )
    if idle:
        sections.append([painted(line, colours.RUNTIME, enabled=colour) for line in _idle_lines(idle)])
    for index, section in enumerate(sections):
        if index:
            yield ""
        yield from section


class Brief:
    """Writes the frames of a report's stacks briefly."""

    def __init__(self, stacks: Sequence[Stack], *, colour: bool) -> None:
        self._origins = origins_of(stacks)
        self._rows = Rows(address_digits=0, short_paths=True)
        self._colour = colour
        # A stripped C library has no name for some of its waits, but they end at the same instruction.
        self._idle_places = {_top_pc(stack) for stack in stacks if self._call(stack, _IDLE_CALL)}

    def is_idle(self, stack: Stack) -> bool:
        """Whether a thread waits for work, and its whole stack is known to be the runtime's."""
        if stack.signal or stack.exception or stack.activity.state == BLOCKED:
            return False
        if any(isinstance(entry, Gap) or self._origins.is_programs(entry.site) for entry in stack.entries):
            return False
        return _top_pc(stack) in self._idle_places and not self._call(stack, _LOCK_CALL)

    def body(self, stack: Stack, kept: Collection[object] = ()) -> Iterator[str]:
        """The stack's lines. The frames whose numbers are in `kept` are not folded."""
        wait = self._call(stack, _LOCK_CALL) or self._call(stack, _IDLE_CALL)
        is_waiting = wait or _top_pc(stack) in self._idle_places
        # A debugger does not tell which thread has faulted, but one that waits has not.
        shown = {*kept, *_interrupted(stack), *((0,) if stack.signal or not is_waiting else ())}

        def is_foldable(row: Row) -> bool:
            subject, number, _ = row
            return (
                isinstance(subject, Frame)
                and number not in shown
                and self._origins.is_machinery(subject.site)
            )

        for foldable, group in groupby(self._rows.of(stack), is_foldable):
            rows = list(group)
            if foldable and len(rows) > 1:
                call = f", in {printable(wait)}" if wait and rows[0][1] == 0 else ""
                yield painted(f"    ... {_run(rows)}{call}", colours.RUNTIME, enabled=self._colour)
                continue
            for subject, number, text in rows:
                line = text if number is None else numbered(number, text)
                yield painted(line, self.colour_of(subject), enabled=self._colour)

    def colour_of(self, subject: Frame | Gap | None) -> str:
        if subject is None:
            return colours.PLAIN
        if isinstance(subject, Gap):
            return colours.NOTE
        if not self._origins.is_programs(subject.site):
            return colours.RUNTIME
        return colours.NATIVE_CODE if subject.runtime == NATIVE else colours.MANAGED

    def _call(self, stack: Stack, names: re.Pattern[str]) -> str | None:
        """The outermost fitting name among the C library's frames with which a stack begins."""
        sites = (entry.site for entry in stack.entries if isinstance(entry, Frame))
        calls = [site.function for site in takewhile(self._origins.is_c_library, sites)]
        return next(filter(names.fullmatch, reversed(calls)), None)


def _top_pc(stack: Stack) -> int | None:
    return next((entry.pc for entry in stack.entries if isinstance(entry, Frame)), None)


def _interrupted(stack: Stack) -> Iterator[int]:
    """The numbers of each signal handler's frame, and of the frame that took the signal."""
    frames = (entry for entry in stack.entries if isinstance(entry, Frame))
    for number, frame in enumerate(frames):
        if frame.kind == SIGNAL:
            yield from (number, number + 1)


def _run(rows: Sequence[Row]) -> str:
    frames = (subject for subject, _, _ in rows if isinstance(subject, Frame))
    *others, last = dict.fromkeys(
        f"{frame.runtime} stubs" if frame.kind == STUB else printable(frame.module or "") for frame in frames
    )
    return f"{len(rows)} frames in " + (f"{', '.join(others)} and {last}" if others else last)


def _idle_lines(idle: Sequence[Stack]) -> Iterator[str]:
    yield f"{len(idle)} idle runtime thread{'' if len(idle) == 1 else 's'}:"
    counts = Counter(quoted(stack.name) if stack.name else str(stack.tid) for stack in idle)
    # A name is escaped, so it holds no no-break space. That one keeps each name on one line.
    names = (name if count == 1 else f"{name} ({count})" for name, count in counts.items())
    listing = ", ".join(name.replace(" ", "\xa0") for name in names)
    for line in textwrap.wrap(listing, _WIDTH, break_long_words=False, break_on_hyphens=False):
        yield "    " + line.replace("\xa0", " ")
