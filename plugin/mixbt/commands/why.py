"""`mixbt why`: the findings, worst first, and then the stacks that they name."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial

from mixbt.analysis.survey import Finding, Survey
from mixbt.api.processes import Process
from mixbt.commands import targets
from mixbt.commands.context import Context
from mixbt.commands.render_brief import brief_report
from mixbt.commands.report import name_native_frames, snapshots_of
from mixbt.commands.stacks import Reading
from mixbt.render.colours import FINDING, painted
from mixbt.render.text import printable


def add_arguments(parser: ArgumentParser) -> None:
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="the findings and every thread, as JSON")
    form.add_argument("--html", action="store_true", help="the same as one self-contained page, to pass on")


def run(context: Context, options: Namespace) -> Iterator[str]:
    process = targets.opened(context, options)
    survey, (taken, overview) = targets.search(process, options, partial(_read, options))
    stacks = name_native_frames(taken)
    if overview:
        from mixbt.commands.page.document import stacks_page

        yield from stacks_page(process, stacks, overview, values=False)
    elif options.json:
        from mixbt.commands.render_json import json_report

        findings = [_json_finding(finding) for finding in survey.findings]
        yield json_report(
            process, stacks, findings=findings, not_examined=survey.not_examined, remarks=survey.remarks
        )
    else:
        summaries = {finding.summary for finding in survey.findings}
        for line in _findings_text(survey):
            yield painted(printable(line), FINDING, enabled=context.colour and line in summaries)
        if stacks:
            yield ""
            faults = [(tid, each.fields.get("frame")) for each in survey.findings for tid in each.threads[:1]]
            # The findings have the exceptions already.
            bare = [stack._replace(exception=None, causes=()) for stack in stacks]
            yield from brief_report(bare, colour=context.colour, list_idle=False, faults=faults)
    for problem in process.problems():
        context.warn(problem)


def _read(options: Namespace, process: Process) -> tuple[Survey, Reading]:
    survey = process.survey()
    named = dict.fromkeys(thread for finding in survey.findings for thread in finding.shown)
    taken = snapshots_of(process, survey.threads if options.json or options.html else named, None)
    if not options.html:
        return survey, Reading(taken)
    from mixbt.commands.page.overview import overview_of

    return survey, Reading(taken, overview_of(survey, survey.threads))


def _json_finding(finding: Finding) -> dict[str, object]:
    common = {"kind": finding.kind, "summary": finding.summary, "threads": finding.threads}
    return {**common, "details": finding.details, **finding.fields}


def _findings_text(survey: Survey) -> Iterator[str]:
    for index, finding in enumerate(survey.findings):
        if index:
            yield ""
        yield finding.summary
        yield from (f"  {line}" for line in finding.details)
    if survey.remarks:
        yield from ["", *survey.remarks] if survey.findings else [*survey.remarks, ""]
    if not survey.findings:
        count = len(survey.threads)
        yield f"No cause was found in {count} thread{'' if count == 1 else 's'}. mixbt looked for:"
        yield from (f"  {line}" for line in survey.looked_for)
    if survey.not_examined:
        yield "It could not look at:" if not survey.findings else "Not examined:"
        yield from (f"  {line}" for line in survey.not_examined)
