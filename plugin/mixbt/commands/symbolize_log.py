"""Fills in a device's log. Native frames gain lines beneath them, and JS frames are rewritten in place."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from mixbt.api.symbolizer import Symbolizer
from mixbt.formats import device_log
from mixbt.formats.device_log import NativeFrame, ScriptFrame, ScriptText
from mixbt.model.frames import Site
from mixbt.render.text import printable

# `hdc shell` on Windows doubles the carriage return.
_LINE_END = re.compile(r"\r{0,2}\n|\r")
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,32}m")
_CONTROLS = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_INDENT = " " * 4
_MAX_PREFIX = 200


def filled_log(text: str, symbolizer: Symbolizer, warn: Callable[[str], None]) -> Iterator[str]:
    lines = _LINE_END.split(_COLOUR.sub("", text))
    if not lines[-1]:
        lines.pop()
    if not device_log.has_frames(lines):
        warn("no frame of a device's crash log was found; save a report of mixbt's with --json")
    scripts = device_log.script_frames(lines)
    frames = [each.frame for found in scripts.values() for each in found]
    originals = symbolizer.scripts(frames, device_log.application(text)) if frames else {}
    unidentified: dict[str, None] = {}
    for index, line in enumerate(lines):
        rewritten = _rewritten(line, scripts.get(index, ()), originals)
        natives = list(device_log.native_frames(rewritten))
        unidentified |= {each.path: None for each in natives if not each.build_id and ".so" in each.path}
        # The added lines keep the frame's prefix, so that whatever filters the log by it keeps them too.
        prefix = rewritten[: natives[0].start] if natives else ""
        is_quoted = '"' in prefix
        if is_quoted or len(natives) > 1:
            yield _harmless(_filled_in_place(rewritten, natives, symbolizer, is_quoted))
            continue
        yield _harmless(rewritten)
        prefix = prefix[:_MAX_PREFIX]
        added = [
            f"{prefix}{_INDENT}{_described(site)}" for each in natives for site in _sites(each, symbolizer)
        ]
        # A log may have been through here before.
        if added != lines[index + 1 : index + 1 + len(added)]:
            yield from map(_harmless, added)
    if unidentified:
        names = ", ".join(dict.fromkeys(path.rpartition("/")[2] for path in unidentified))
        warn(f"frames with no build ID cannot be matched to a file, and stay as they are: {names}")


def _filled_in_place(
    line: str, frames: Sequence[NativeFrame], symbolizer: Symbolizer, is_quoted: bool
) -> str:
    """The line with names filled in, for frames that have no line of their own, as in a JSON string.

    Their functions follow in brackets.
    """
    pieces, position = [], 0
    for frame in frames:
        functions = "; ".join(map(_described, _sites(frame, symbolizer)))
        added = f" [{json.dumps(functions)[1:-1] if is_quoted else functions}]"
        if functions and not line.startswith(added, frame.end):
            pieces += [line[position : frame.end], added]
            position = frame.end
    return "".join([*pieces, line[position:]])


def _sites(frame: NativeFrame, symbolizer: Symbolizer) -> Sequence[Site]:
    if frame.build_id is None:
        return ()
    # In Thumb code the lowest bit is set, but the address that is left is still within the instruction.
    return symbolizer.native(frame.build_id, frame.path, frame.address)


def _described(site: Site) -> str:
    place = f" at {site.file}:{site.line}" if site.file and site.line else ""
    return (site.function or "??") + place + (" (inlined)" if site.kind == "inlined" else "")


def _rewritten(line: str, found: Sequence[ScriptText], originals: Mapping[ScriptFrame, ScriptFrame]) -> str:
    """The line in the form that a device gives a frame that it has mapped, which names the package."""
    pieces, position = [], 0
    for frame, start, end in found:
        if original := originals.get(frame):
            package = frame.file.split("|")[1] if "|" in frame.file else original.file.partition("/")[0]
            place = f"{original.file}:{original.line}:{original.column}"
            pieces += [line[position:start], f"at {original.function} {package} ({place})"]
            position = end
    return "".join([*pieces, line[position:]])


def _harmless(line: str) -> str:
    """Escapes what would act on a terminal, and leaves tabs and the spaces of other scripts alone."""
    return _CONTROLS.sub(lambda control: printable(control[0]), line)
