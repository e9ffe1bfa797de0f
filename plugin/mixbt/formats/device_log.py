"""The frames in OpenHarmony's cppcrash, appfreeze, jscrash and sanitizer logs.

They are written by faultloggerd (DfxFrameFormatter), the VM (JsStackInfo) and LLVM's sanitizers. A frame is
known by its own form, wherever it stands in a line, so prefixes, indentation and missing sections make no
difference.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# `#01 pc OFFSET[(ADDRESS)] PATH[:LIBRARY][(SYMBOL+DISTANCE)][(BUILD ID)]`
_NATIVE = re.compile(
    r"#\s?[0-9]{1,4}\s{1,8}pc\s{1,8}(?P<address>[0-9a-f]{8,16})(?:\([0-9a-f]{8,16}\))?"
    r'\s{1,8}(?P<path>[^\s(\\"]+)'
)
# `#1 0xADDRESS [in SYMBOL] (PATH+0xOFFSET) [(BuildId: BUILD ID)]`
_SANITIZER = re.compile(
    r"#[0-9]{1,4} 0x[0-9a-f]{1,16} [^#]{0,2048}?\((?P<path>/[^(]{1,1024}?)\+0x(?P<address>[0-9a-f]{1,16})\)"
)
_BUILD_ID = re.compile(r"\((?:BuildId: )?((?:[0-9a-f]{2}){8,64})\)")
# `at NAME [PACKAGE] (FILE:LINE:COLUMN)`
_SCRIPT = re.compile(
    r"(?:\b|(?<=\\n))at\s(?:(?P<name>[^\s(]{1,512})\s(?:(?P<package>[^\s(]{1,256})\s)?)?"
    r"\((?P<file>[^()]{1,1024}):(?P<line>[0-9]{1,9}):(?P<column>[0-9]{1,9})\)"
)
_RAW_STACK = "Cannot get SourceMap info"
_BUNDLE = re.compile(r"\bModule name:\s?([A-Za-z]\w*(?:\.\w+){2,})")
_VERSION_CODE = re.compile(r"\bVersionCode:\s?([0-9]{1,10})\b")


class NativeFrame(NamedTuple):
    start: int
    end: int
    """Where it stands in its line, up to the end of its build ID."""
    address: int
    """A link address. In a caller, the device has already moved it back into the call."""
    path: str
    build_id: bytes | None


class ScriptFrame(NamedTuple):
    function: str
    file: str
    line: int
    column: int
    is_raw: bool = False
    """Whether the position is known to be one of the intermediate code, whatever the file's name."""


class ScriptText(NamedTuple):
    """A frame, and where it stands in its line."""

    frame: ScriptFrame
    start: int
    end: int


class Application(NamedTuple):
    """What a log's header says of the build that it is from."""

    bundle: str | None = None
    version_code: int | None = None


def native_frames(line: str) -> Iterator[NativeFrame]:
    found = sorted([*_NATIVE.finditer(line), *_SANITIZER.finditer(line)], key=re.Match.start)
    for frame, end in zip(found, [*(each.start() for each in found[1:]), len(line)]):
        last = [frame, *_BUILD_ID.finditer(line, frame.end(), end)][-1]
        build_id = None if last is frame else bytes.fromhex(last[1])
        yield NativeFrame(frame.start(), last.end(), int(frame["address"], 16), frame["path"], build_id)


def script_frames(lines: Sequence[str]) -> dict[int, list[ScriptText]]:
    """The JS frames in a log, by the index of their line.

    Those that the device has mapped, and given a package, are left out.
    """
    frames: dict[int, list[ScriptText]] = {}
    is_raw = False
    for index, line in enumerate(lines):
        is_raw |= _RAW_STACK in line
        for found in _SCRIPT.finditer(line):
            if int(found["line"]) and ("|" in found["file"] or not found["package"]):
                place = found["file"], int(found["line"]), int(found["column"])
                frame = ScriptFrame(found["name"] or "anonymous", *place, is_raw)
                frames.setdefault(index, []).append(ScriptText(frame, *found.span()))
        # The banner speaks of the one stack that follows it.
        if is_raw and index not in frames and index - 1 in frames and line.strip():
            is_raw = _RAW_STACK in line or bool(_SCRIPT.search(line))
    return frames


def has_frames(lines: Sequence[str]) -> bool:
    return any(form.search(line) for line in lines for form in (_NATIVE, _SANITIZER, _SCRIPT))


def application(text: str) -> Application:
    """Nothing is known if the text joins the logs of several builds."""
    bundles, codes = set(_BUNDLE.findall(text)), set(_VERSION_CODE.findall(text))
    if len(bundles) > 1 or len(codes) > 1:
        return Application()
    return Application(next(iter(bundles), None), next(map(int, codes), None))
