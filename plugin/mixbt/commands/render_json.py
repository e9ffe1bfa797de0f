"""Stacks as JSON, in the format that docs/commands.md describes."""

import json
from collections.abc import Sequence

from mixbt.commands.render_values import UNKNOWN
from mixbt.commands.report import Frame, Stack, Variables
from mixbt.walk.session import Session

FORMAT = 1


def json_report(session: Session, stacks: Sequence[Stack]) -> str:
    return json.dumps(
        {
            "format": FORMAT,
            "runtimes": [{"name": runtime.name, "version": runtime.version} for runtime in session.runtimes],
            "threads": [_thread(stack) for stack in stacks],
            "problems": session.problems(),
        }
    )


def _thread(stack: Stack) -> dict[str, object]:
    notes = dict.fromkeys(entry for entry in stack.entries if isinstance(entry, str))
    return {
        "tid": stack.tid,
        "name": stack.name,
        "signal": stack.signal or None,
        "exception": stack.exception,
        "incomplete": "; ".join(notes) or None,
        "frames": [_frame(entry) for entry in stack.entries if isinstance(entry, Frame)],
    }


def _frame(frame: Frame) -> dict[str, object]:
    site = frame.site
    fields: dict[str, object] = {
        "runtime": site.runtime,
        "kind": site.kind,
        "function": site.function or None,
        "file": site.file,
        "line": site.line,
        "column": site.column,
        "offset": site.offset,
        "module": site.module and site.module.rpartition("/")[2],
        "pc": None if frame.pc is None else hex(frame.pc),
        "sp": None if frame.sp is None else hex(frame.sp),
    }
    if frame.arguments is not None:
        fields["arguments"] = _variables(frame.arguments)
        fields["locals"] = _variables(frame.local_variables or [])
    return fields


def _variables(variables: Variables) -> list[dict[str, str | None]]:
    return [{"name": name, "value": None if value == UNKNOWN else value} for name, value in variables]
