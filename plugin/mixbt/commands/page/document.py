"""Puts the page together. The target's text reaches it only as JSON, which its script shows as text."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

from mixbt.api.frames import Frame
from mixbt.api.processes import Process
from mixbt.commands.page.overview import Overview, Record
from mixbt.commands.render_brief import origins_of
from mixbt.commands.render_text import Rows, flame_name, heading
from mixbt.commands.report import Stack
from mixbt.model.frames import Site
from mixbt.model.gaps import Gap
from mixbt.render.frames import location, numbered, with_short_paths
from mixbt.render.text import printable

if TYPE_CHECKING:
    from mixbt.commands.profile import Profile

_DEEPEST_FLAME = 1000


def stacks_page(
    process: Process, stacks: Sequence[Stack], overview: Overview, *, values: bool
) -> Iterator[str]:
    if not values:
        stacks = [
            stack._replace(exception=name, causes=()) for stack, name in zip(stacks, overview.exception_types)
        ]
    table = _Table(stacks)
    distinct: dict[tuple[tuple[str, int], ...], int] = {}
    threads = []
    for stack in stacks:
        first, *notes = heading([stack])
        number = distinct.setdefault(tuple(table.rows(stack)), len(distinct))
        threads.append({"title": first.removesuffix(":"), "notes": notes, "stack": number})
    summary = f"{len(stacks):,} thread{'' if len(stacks) == 1 else 's'}"
    return _page(process, summary, table, {**overview.members, "threads": threads, "stacks": list(distinct)})


def profile_page(process: Process, profile: Profile) -> Iterator[str]:
    from mixbt.commands.render_profile import stack_heading, summary

    hottest, total = profile.hottest(), profile.total
    table = _Table([hot.stack for hot in hottest])
    members: Record = {
        "threads": [
            {"title": stack_heading(hot, total), "notes": [], "stack": number}
            for number, hot in enumerate(hottest)
        ],
        "stacks": [table.rows(hot.stack) for hot in hottest],
        "flames": [{"count": hot.count, "path": table.functions(hot.stack)} for hot in hottest],
    }
    return _page(process, summary(profile), table, members)


class _Table:
    """Each distinct line of the page, as its text, its classes of style, and its label in the merged tree."""

    def __init__(self, stacks: Sequence[Stack]) -> None:
        self.lines: dict[tuple[str, str, str | None], int] = {}
        self._frames: dict[tuple[str, Site], int] = {}
        self._origins = origins_of(stacks)
        self._rows = Rows(address_digits=0, short_paths=True)

    def rows(self, stack: Stack) -> list[tuple[str, int]]:
        """A stack's lines, each as its frame's number and its place in the table."""
        rows = []
        for subject, number, text in self._rows.of(stack):
            if isinstance(subject, Frame):
                if (text, subject.site) not in self._frames:
                    self._frames[text, subject.site] = self._line(text, self._style(subject), _label(subject))
                line = self._frames[text, subject.site]
            elif isinstance(subject, Gap):
                line = self._line(text, "note", None)
            else:
                # Of such lines, the tree keeps those that stand for repeated frames.
                line = self._line(text, "detail", text.strip() if text.strip().startswith("... ") else None)
            rows.append(("" if number is None else numbered(number, ""), line))
        return rows

    def functions(self, stack: Stack) -> list[int]:
        """The places of a stack's bare function names, outermost first."""
        frames = [entry for entry in reversed(stack.entries) if isinstance(entry, Frame)][:_DEEPEST_FLAME]
        return [self._line(flame_name(frame), self._style(frame), None) for frame in frames]

    def _line(self, text: str, style: str, label: str | None) -> int:
        return self.lines.setdefault((text, style, label), len(self.lines))

    def _style(self, frame: Frame) -> str:
        if self._origins.is_machinery(frame.site):
            return "machinery"
        return frame.runtime if self._origins.is_programs(frame.site) else f"{frame.runtime} library"


def _label(frame: Frame) -> str:
    site = with_short_paths(frame.site)
    if not site.function:
        return flame_name(frame)
    return printable(site.function) + location(site)


def _page(process: Process, summary: str, table: _Table, members: Record) -> Iterator[str]:
    modules = process.modules()
    runtimes = [f"{each.title} {each.version or ''}".rstrip() for each in process.runtimes()]
    data = {
        "title": printable(modules[0].name) if modules else "Stacks",
        "summary": [summary, *map(printable, runtimes), process.arch.name],
        "lines": list(table.lines),
        "modules": [(printable(each.name), each.build_id or "none", hex(each.base)) for each in modules],
        "problems": [printable(problem) for problem in process.problems()],
        **members,
    }
    style, script = _asset("page.css"), "".join(map(_asset, ("threads.js", "graphs.js", "page.js")))
    page = Template(_asset("page.html")).substitute(
        style=style,
        script=script,
        style_hash=_digest(style),
        script_hash=_digest(script),
        # With no "<" in it, nothing can end the element that holds the data.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return iter(page.splitlines())


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="ascii")


def _digest(text: str) -> str:
    """How a Content Security Policy names the one script or style sheet that it allows."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
