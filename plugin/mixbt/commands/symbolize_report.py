"""Fills in a saved `--json` report. Every field that it does not fill in stays as it is."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mixbt.api.symbolizer import Symbolizer
from mixbt.commands.render_json import FORMAT
from mixbt.formats.device_log import Application, ScriptFrame
from mixbt.model.errors import TargetError
from mixbt.model.frames import NATIVE

Record = dict[str, Any]
_INLINED = "inlined"
# A debugger's own lines and mixbt's warnings may have been saved with it.
_START = re.compile(r'^[ \t]*(\{)\s*"(?:format|findings|modules)"\s*:', re.MULTILINE)


def saved_report(text: str) -> Record | None:
    """The report in a text. None if the text holds none."""
    start = _START.search(text)
    if start is None:
        return None
    try:
        report: Record = json.JSONDecoder().raw_decode(text, start.start(1))[0]
    except (ValueError, RecursionError) as error:
        raise TargetError(f"the report is cut short or damaged: {error}") from None
    if report.get("format") != FORMAT:
        raise TargetError(f"the report is of format {report.get('format')}, and this mixbt reads {FORMAT}")
    return report


def fill_report(report: Record, symbolizer: Symbolizer, warn: Callable[[str], None]) -> None:
    if "modules" not in report:
        warn("an older mixbt wrote this report with no build IDs, so native frames stay as they are")
    with refusing_damage():
        # A report of samples has stacks in place of threads.
        threads = [*report.get("threads", ()), *report.get("stacks", ())]
        modules = {module["base"]: module for module in report.get("modules", ())}
        for thread in threads:
            numbers = _fill_native(thread, modules, symbolizer)
            for finding in report.get("findings", ()):
                if finding.get("frame") in numbers and finding["threads"][:1] == [thread["tid"]]:
                    finding["frame"] = numbers[finding["frame"]]
        _fill_scripts([frame for thread in threads for frame in thread["frames"]], symbolizer)


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turns the errors that come of a report's wrong fields into one message."""
    try:
        yield
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise TargetError(
            f"the report is damaged: a field is missing or of the wrong kind ({error})"
        ) from None


def _fill_native(thread: Record, modules: dict[str, Record], symbolizer: Symbolizer) -> dict[int, int]:
    """Returns the new number of each frame by its old one, since inlined functions may come between."""
    filled: list[Record] = []
    numbers: dict[int, int] = {}
    is_described = False
    for number, frame in enumerate(thread["frames"]):
        numbers[number] = len(filled)
        is_bare = frame["runtime"] == frame["kind"] == NATIVE and frame["line"] is None and not is_described
        filled += (is_bare and list(_native_frames(frame, modules, symbolizer))) or [frame]
        # A function that others are inlined into has had its debug information already.
        is_described = (frame["runtime"], frame["kind"]) == (NATIVE, _INLINED)
    thread["frames"] = filled
    return numbers


def _native_frames(frame: Record, modules: dict[str, Record], symbolizer: Symbolizer) -> Iterator[Record]:
    if frame.get("module_offset") is None:
        return
    offset = int(frame["module_offset"], 16)
    base = int(frame["pc"], 16) - offset
    module = modules.get(hex(base))
    if module is None or not module["build_id"]:
        return
    offset -= bool(frame.get("is_return_address"))
    for site in symbolizer.native(bytes.fromhex(module["build_id"]), module["path"], offset, base):
        function = site.function or (frame["function"] if site.kind == NATIVE else None)
        yield frame | {"kind": site.kind, "function": function, "file": site.file, "line": site.line}


def _fill_scripts(frames: list[Record], symbolizer: Symbolizer) -> None:
    raw = [
        (frame, ScriptFrame(frame["function"] or "", frame["file"], frame["line"], frame["column"] or 1))
        for frame in frames
        if frame["runtime"] == "ark" and frame["file"] and frame["line"]
    ]
    originals = symbolizer.scripts([script for _, script in raw], Application()) if raw else {}
    for frame, script in raw:
        if found := originals.get(script):
            frame.update(function=found.function, file=found.file, line=found.line, column=found.column)
