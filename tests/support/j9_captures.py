"""The captures of real OpenJ9 processes, with what the VM itself said of each."""

import json
import lzma
import re
from functools import cached_property

from mixbt.process.sources.core.source import CoreSource
from mixbt.process.target import Target
from mixbt.walk.session import Session
from tests.support import data, j9_standin, scratch
from tests.support.subjects import Core

DIAGNOSIS = {path.name for path in data.ROOT.glob("captures/j9-diagnosis/*")}
JAVACORE_FRAME = re.compile(r"(?P<function>.+?)\((?:(?P<file>[^:()]+\.java)(?::(?P<line>\d+))?)?.*\)")


def names(having="core.xz"):
    """With no capture there is one name, so that its test skips or fails instead of vanishing."""
    return sorted(path.parent.name for path in data.ROOT.glob(f"captures/j9*/*/{having}")) or ["nested"]


def javacore_frame(text):
    """(function, file, line). The file is None wherever the javacore leaves it out."""
    frame = JAVACORE_FRAME.fullmatch(text)
    return re.sub("/(?!0x)", ".", frame["function"]), frame["file"], frame["line"] and int(frame["line"])


class Capture:
    def __init__(self, name):
        self.folder = f"captures/{'j9-diagnosis' if name in DIAGNOSIS else 'j9'}/{name}"
        self.expected = json.loads(data.path(f"{self.folder}/expected.json").read_text(encoding="utf-8"))
        self.threads = self.expected["threads"]
        self.java_threads = [thread for thread in self.threads if "j9vmthread" in thread]

    @property
    def core(self):
        return data.unpacked(f"{self.folder}/core.xz")

    @property
    def with_standin(self):
        def write(folder):
            (folder / "standin.elf").write_bytes(j9_standin.standin(self.threads))

        return Core(self.core, standin=scratch.once("standin", write, key=self.folder) / "standin.elf")

    @property
    def stackslots(self):
        """What the VM's own dump reader printed for `!stack` and `!stackslots`."""
        return lzma.decompress(data.path(f"{self.folder}/ddr-stack.txt.xz").read_bytes()).decode()

    @property
    def javacore(self):
        return data.path(f"{self.folder}/javacore.txt").read_text()

    @cached_property
    def session(self):
        return Session(Target(CoreSource(str(self.core))))

    @property
    def runtime(self):
        return self.session.runtime("j9")

    def frames(self, name="main"):
        return list(self.runtime.frames(next(each for each in self.runtime.threads() if each.name == name)))

    def frames_at(self, thread):
        """Those of one of `java_threads`."""
        address = int(thread["j9vmthread"], 16)
        return list(
            self.runtime.frames(next(each for each in self.runtime.threads() if each.address == address))
        )

    def frame(self, function):
        return next(frame for frame in self.frames() if frame.site.function == function)


def tid(thread):
    return thread["lwp_in_core"] or thread["tid"]


def is_shown(frame):
    """The VM hides a compiled method that is still in its stack check, and mixbt does not."""
    return "invisible" not in frame or frame["kind"] == "jit"


def java_frames(thread):
    """The javacore's. A thread that was running has none, and its frames were checked against the source."""
    recorded = [frame["text"] for frame in thread.get("frames", ()) if is_shown(frame)]
    return [javacore_frame(text) for text in thread.get("javacore", recorded)]


def as_in_javacore(frames, expected):
    """Briefs, less the file of a native method, which a javacore does not give."""
    files = [file for _, file, _ in expected] + [True] * len(frames)
    return [(name, known and file, line) for (name, file, line), known in zip(frames, files, strict=False)]


def interleaved(thread):
    """The function of every frame, in order. JIT code stands for its Java frames alone."""
    functions = []
    visible = [frame for frame in thread.get("frames", ()) if is_shown(frame)]
    for index, native in enumerate(thread["native"]):
        functions += [javacore_frame(each["text"])[0] for each in visible if each["before_native"] == index]
        if native["module"]:
            functions.append(j9_standin.symbol_name(native))
    return functions
