"""The captures of real Ark processes, and the program that lays out frames in their place."""

import json
import re
from typing import NamedTuple

from mixbt.model.frames import ManagedFrame
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.target import Target
from mixbt.walk.session import Session
from mixbt.walk.walker import known_threads, walk
from tests.support import ark_files, data, programs, scratch
from tests.support.subjects import Core, Launch

CAPTURES = "captures/ark"
ARM_CAPTURES = "captures/ark-arm32/cases"
TRACE_LINE = re.compile(
    r"(?P<function>.*?) ?\((?:(?P<file>[^()]*):(?P<line>\d+):(?P<column>\d+)\)|maybe inlined.*)"
)
# The functions whose recorded line is stale, or that of another function.
WRONG_LINES = {"5.0.3-cpp-spin": "spin", "5.0.3-aot-inlined": "run"}


def all_captures():
    return data.cases(f"{CAPTURES}/*-*-*")


class JsFrame(NamedTuple):
    function: str
    file: str | None = None
    line: int | None = None
    column: int | None = None

    @classmethod
    def parse(cls, text):
        """The VM prints line 0 where there is none."""
        function, file, line, column = TRACE_LINE.fullmatch(text).groups()
        line = int(line or 0) or None
        return cls(function, file, line, line and int(column))


class Capture:
    def __init__(self, name):
        self.relative = f"{ARM_CAPTURES if name.endswith('-arm') else CAPTURES}/{name.rpartition('/')[2]}"
        self.folder = data.path(self.relative)
        self.name = self.folder.name
        self.case = json.loads((self.folder / "case.json").read_text(encoding="utf-8"))
        self.is_aarch64 = self.name.endswith("aarch64")

    def core(self, *, standin=True, path=None, sysroot=None):
        path = path or data.unpacked(f"{self.relative}/core.xz")
        return Core(path, sysroot=sysroot, standin=self.folder / "standin.elf" if standin else None)

    def session(self, **options):
        return session(self.core(**options))

    def vm_trace(self):
        text = (self.folder / "expected.txt").read_text(encoding="utf-8", errors="replace")
        lines = [line.removeprefix("    at ") for line in text.split("\n") if line.startswith("    at ")]
        return [JsFrame.parse(line) for line in lines if TRACE_LINE.fullmatch(line)]

    def mixed(self):
        """JsFrames and the pcs of native frames, down to main."""
        natives = iter(self.case["native_frames"])
        frames = []
        for line in (self.folder / "mixed.txt").read_text(encoding="utf-8").splitlines():
            kind, text = line.split(maxsplit=1)
            if kind == "js":
                frame = JsFrame.parse(text)
                is_unsure = frame.function == WRONG_LINES.get(self.name)
                frames.append(frame._replace(line=None, column=None) if is_unsure else frame)
            elif not (native := next(natives))["generated"]:
                frames.append(int(native["pc"], 16))
                if native["name"] == "main":
                    break
        return frames

    def js_frames(self):
        return [frame for frame in self.mixed() if isinstance(frame, JsFrame)]


def session(core):
    program = core.standin or core.exe
    roots = (str(core.sysroot),) if core.sysroot else ("",)
    return Session(Target(CoreSource(str(core.path), program and str(program), roots)))


def entries(opened):
    """The stopped thread's frames and notes."""
    return list(walk(opened, known_threads(opened)[0]))


def managed_frames(opened):
    return [entry for entry in entries(opened) if isinstance(entry, ManagedFrame)]


def js_frames(opened):
    sites = [frame.site for frame in managed_frames(opened) if frame.site.kind not in ("builtin", "stub")]
    return [JsFrame(site.function, site.file, site.line, site.column) for site in sites]


def own_frames(opened):
    runtime = opened.runtime("ark")
    return list(runtime.frames(next(iter(runtime.threads()))))


NAMES = ("top", "middle", "bottom", "construct", "compiled", "fast", "größe😀")
PLACE = 10
# Method n is at line 10 n + 2, column 5, from the bytecode offset PLACE.
APP = ark_files.abc(
    [
        ark_files.Method(
            f"#*#{name}", ((0, 10 * n + 1, 1), (PLACE, 10 * n + 2, 5), (PLACE + 1, 10 * n + 3, 1))
        )
        for n, name in enumerate(NAMES)
    ]
)


def place_of(name):
    return name, "app.js", 10 * NAMES.index(name) + 2


def frame(kind, name, place=PLACE, count=1, app=APP):
    """An argument of the program."""
    method, code = app.methods[f"#*#{name}"]
    return f"{kind}:{method}:{code}:{place}:{count}"


def file_of(content, name):
    return (
        scratch.once("ark", lambda folder: (folder / name).write_bytes(content), key=(name, content)) / name
    )


def launch(release, *frames, image=None, offset=0, aot="-"):
    image = image or file_of(APP.data, "app.abc")
    return Launch([programs.compile_program("ark/frames.c"), release, image, str(offset), aot, *frames])


def type_name(recorded_frame):
    """Upstream's spelling of the type of a frame in a capture's case.json."""
    return recorded_frame["type"].replace("BUILTIN_WITH_ARGV_FRAME", "BUILTIN_FRAME_WITH_ARGV")
