"""A saved `--json` report as brief text. The file is untrusted, so its text is escaped as a target's is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from mixbt.api.frames import Frame
from mixbt.commands.profile import Profile
from mixbt.commands.render_brief import brief_report
from mixbt.commands.render_profile import profile_text
from mixbt.commands.report import Printed, Stack, Variables
from mixbt.commands.symbolize_report import Record
from mixbt.model.frames import Site
from mixbt.model.gaps import Gap, GapKind
from mixbt.model.locks import Activity, Wait
from mixbt.render.colours import FINDING, painted
from mixbt.render.text import printable


class _SavedFrame(Frame):
    """A frame of which only the place is left. It belongs to no stop."""

    __slots__ = ()

    def __init__(self, site: Site, pc: int | None) -> None:
        self.site, self.pc, self.sp = site, pc, None

    @property
    def managed(self) -> None:
        return None


def saved_text(report: Record, *, colour: bool) -> Iterator[str]:
    """The hottest stacks of a report of samples, or else the findings and the threads."""
    paths = {module["name"]: module["path"] for module in report.get("modules", ())}
    if "stacks" in report:
        yield from profile_text(_profile(report, paths), colour=colour)
        return
    findings = report.get("findings", ())
    for finding in findings:
        yield painted(printable(finding["summary"]), FINDING, enabled=colour)
        yield from (f"  {printable(line)}" for line in finding["details"])
        yield ""
    notes = [
        *report.get("remarks", ()),
        *(f"Not examined: {each}" for each in report.get("not_examined", ())),
    ]
    if notes:
        yield from map(printable, [*notes, ""])
    faults = [(tid, finding.get("frame")) for finding in findings for tid in finding["threads"][:1]]
    stacks = [_stack(thread, paths) for thread in report["threads"]]
    yield from brief_report(stacks, colour=colour, list_idle=len(stacks) > 1, faults=faults)


def _profile(report: Record, paths: Mapping[str, str]) -> Profile:
    """The samples, counted anew: addresses that had no name may have turned out to be in one function."""
    profile = Profile(running=report["running"])
    profile.samples = int(report["samples"])
    profile.seconds, profile.stopped_seconds = report["seconds"], report["stopped_seconds"]
    for stack in report["stacks"]:
        # A profile drops notes, so what it has saved is why the walk stopped or skipped frames.
        entries: list[Frame | Gap] = [*(_frame(frame, paths) for frame in stack["frames"]), *_gaps(stack)]
        for thread in stack["threads"]:
            profile.add(_number(thread["tid"]), thread["name"], entries, thread["count"])
    return profile


def _stack(thread: Record, paths: Mapping[str, str]) -> Stack:
    records = {_frame(frame, paths): frame for frame in thread["frames"]}
    return Stack(
        _number(thread["tid"]),
        thread["name"],
        _number(thread["signal"]),
        _text(thread["exception"]),
        variables={
            frame: Printed(_variables(record["arguments"]), _variables(record["locals"]))
            for frame, record in records.items()
            if "arguments" in record
        },
        entries=[*records, *_gaps(thread)],
        activity=Activity(
            _text(thread.get("state")), _wait(thread.get("waits_for")), carries=thread.get("carries")
        ),
        holds={frame: record["holds"] for frame, record in records.items() if record.get("holds")},
    )


def _frame(record: Record, paths: Mapping[str, str]) -> Frame:
    pc = None if record["pc"] is None else int(record["pc"], 16)
    offset = record.get("module_offset")
    site = Site(
        printable(record["runtime"]),
        record["kind"],
        record["function"] or "",
        record["file"],
        _number(record["line"]),
        offset=_text(record["offset"]),
        module=paths.get(record["module"], record["module"]),
        uncertain=record.get("uncertain"),
        module_base=None if pc is None or offset is None else pc - int(offset, 16),
    )
    return _SavedFrame(site, pc)


def _gaps(record: Record) -> list[Gap]:
    """What a walk left out. JSON does not say where in the stack that was, so it goes last."""
    text = record["incomplete"]
    if not text:
        return []
    kind = next((kind for kind in GapKind if text.startswith(f"{kind.value}: ")), GapKind.NOTE)
    return [Gap(kind, text if kind is GapKind.NOTE else text.removeprefix(f"{kind.value}: "))]


def _wait(record: Record | None) -> Wait | None:
    if record is None:
        return None
    kind, awaited, owner = record["kind"], record["object"], record["owner"]
    note = record["note"] if owner is None else f"its owner is {owner}"
    return Wait(kind, awaited, f"{awaited} ({kind})" if awaited else kind, timed=record["timed"], note=note)


def _variables(records: list[Record]) -> Variables:
    return tuple(
        (each["name"], printable(f"<{each['reason']}>" if each["value"] is None else each["value"]))
        for each in records
    )


def _text(value: str | None) -> str | None:
    return None if value is None else printable(value)


def _number(value: int | None) -> int | None:
    return None if value is None else int(value)
