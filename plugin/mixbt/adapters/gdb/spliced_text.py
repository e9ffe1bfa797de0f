"""The text of a backtrace's frames, where it needs no colours and so can be put together by us."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from mixbt.adapters.gdb.claims import NOWHERE, Claim
from mixbt.adapters.gdb.output import value_for_gdb
from mixbt.adapters.gdb.quiet_commands import ask
from mixbt.model.frames import ManagedFrame, Site
from mixbt.render.frames import describe, numbered
from mixbt.render.text import diagnostic
from mixbt.render.values import Limits, format_arguments, format_variable, read_variables

_LOCALS_INDENT = " " * 8
_HEADING = re.compile(r"^#(\d+) +", re.MULTILINE)
_OUR_WAY_TO_END = re.compile(r"^Backtrace stopped: previous frame identical.*\n", re.MULTILINE)
_MORE_FOLLOW = "(More stack frames follow...)\n"


def native_texts(command: str, levels: range) -> dict[int, str] | None:
    """What a backtrace command prints after the number of each frame. None unless it numbers just these."""
    _, *pieces = _HEADING.split(ask(command).removesuffix(_MORE_FOLLOW))
    if list(map(int, pieces[::2])) != list(levels):
        return None
    return dict(zip(levels, pieces[1::2]))


def without_false_alarm(text: str) -> str:
    """GDB takes the way in which we end a stack for a sign of damage."""
    return _OUR_WAY_TO_END.sub("", text)


def managed_lines(
    first: int, frames: Iterable[tuple[int, Claim]], limits: Limits, *, full: bool
) -> list[str]:
    """The lines of managed frames, numbered from `first`. Each comes with the pc that GDB has for it."""
    brief = limits._replace(brief=True)
    lines = []
    for number, (given_pc, claim) in enumerate(frames, first):
        managed: ManagedFrame = claim.managed  # type: ignore[assignment]
        if claim.note_before:
            lines.append(diagnostic(claim.note_before))
        before, after = _around_arguments(managed.site, managed.pc or given_pc)
        arguments = value_for_gdb(format_arguments(read_variables(managed.arguments), brief))
        lines.append(numbered(number, before + arguments + after))
        if full:
            for variable in read_variables(managed.local_variables):
                lines.append(_LOCALS_INDENT + value_for_gdb(format_variable(variable, limits)))
        if managed.site.uncertain or claim.note:
            lines += [diagnostic(note) for note in (managed.site.uncertain, claim.note) if note]
    return lines


@lru_cache(maxsize=4096)
def _around_arguments(site: Site, pc: int) -> tuple[str, str]:
    """The two parts of a frame's line that are the same in each call. Neither holds a control character."""
    before, _, after = describe(site, None if pc == NOWHERE else pc, "\0").partition("\0")
    return before, after
