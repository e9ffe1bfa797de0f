"""Stacks as JSON, in the format that docs/commands.md describes."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import chain
from typing import Optional

from mixbt.api.processes import Process
from mixbt.commands.lines import LongLine
from mixbt.commands.report import Stack, Variables
from mixbt.model.frames import Site
from mixbt.model.gaps import Gap
from mixbt.model.locks import Wait
from mixbt.render.causes import cause_json
from mixbt.render.frames import frame_json
from mixbt.render.values import UnknownText

FORMAT = 1

_Places = dict[tuple[int, Optional[int]], str]
"""The members of each place that has been met, by the identity of its site and by its pc.

Stacks repeat a few places very often, so each is encoded only once. The stacks keep the sites alive.
"""


def json_report(process: Process, stacks: Sequence[Stack], /, **more: object) -> str:
    """The report. `more` are a command's own members, such as its findings."""
    return str(json_line(process, stacks, **more))


def json_line(process: Process, stacks: Sequence[Stack], /, **more: object) -> LongLine:
    """The same line, a thread at a time. The threads come to megabytes."""
    runtimes = [{"name": runtime.name, "version": runtime.version} for runtime in process.runtimes()]
    modules = [each._asdict() | {"base": hex(each.base)} for each in process.modules()]
    head = _members(format=FORMAT, runtimes=runtimes, modules=modules, **more)
    end = f"], {_members(problems=process.problems())}}}"
    places: _Places = {}
    threads = ((", " if index else "") + _thread(stack, places) for index, stack in enumerate(stacks))
    return LongLine(chain([f'{{{head}, "threads": ['], threads, [end]))


def _members(**members: object) -> str:
    """An object less its braces."""
    return json.dumps(members)[1:-1]


def _thread(stack: Stack, places: _Places) -> str:
    frames = []
    notes: dict[str, None] = {}
    variables, holds = stack.variables, stack.holds
    for entry in stack.entries:
        if isinstance(entry, Gap):
            notes[str(entry)] = None
            continue
        key, sp = (id(entry.site), entry.pc), entry.sp
        members = places.get(key) or places.setdefault(key, place_members(entry.site, entry.pc))
        if variables and (printed := variables.get(entry)):
            members += ", " + _members(
                arguments=_variables(printed.arguments), locals=_variables(printed.local_variables)
            )
        held = json.dumps(holds[entry]) if holds and entry in holds else "[]"
        if sp is None:
            frames.append(f'{{{members}, "holds": {held}, "sp": null}}')
        else:
            frames.append(f'{{{members}, "holds": {held}, "sp": "{hex(sp)}"}}')
    head = _members(
        tid=stack.tid,
        name=stack.name,
        signal=stack.signal,
        state=stack.activity.state,
        managed_id=stack.activity.managed_id,
        carries=stack.activity.carries,
        waits_for=_wait(stack.activity.wait),
        exception=stack.exception,
        causes=[cause_json(cause) for cause in stack.chain],
        incomplete="; ".join(notes) or None,
    )
    return f'{{{head}, "frames": [{", ".join(frames)}]}}'


def _wait(wait: Wait | None) -> dict[str, object] | None:
    if wait is None:
        return None
    return {
        "kind": wait.kind,
        "object": wait.object,
        "owner": wait.owner,
        "timed": wait.timed,
        "note": wait.note,
    }


def place_members(site: Site, pc: int | None) -> str:
    """What JSON says of a frame's place, less the braces."""
    return _members(**frame_json(site, pc))


def _variables(variables: Variables) -> list[dict[str, str | None]]:
    return [_variable(name, text) for name, text in variables]


def _variable(name: str, text: str) -> dict[str, str | None]:
    if isinstance(text, UnknownText):
        return {"name": name, "value": None, "reason": text.reason}
    return {"name": name, "value": text}
