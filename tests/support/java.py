"""Builds and starts the Java programs of test_programs/hotspot, and reads the traces that they print."""

import os
import re
from typing import NamedTuple

import pytest

from mixbt.model.frames import STUB, ManagedFrame
from mixbt.model.gaps import Gap
from mixbt.walk.walker import walk
from tests.support import cores, processes, programs, scratch, tools
from tests.support.subjects import Launch

SOURCES = tools.TEST_PROGRAMS / "hotspot"
ZERO = "zero"
VMS = (*tools.JDK_VERSIONS, ZERO)
NEWEST = tuple(pytest.param(vm, marks=pytest.mark.exhaustive) for vm in tools.UNSTABLE_JDK_VERSIONS)
# ZGC with one generation, under both of its names, and with two.
ZGCS = (
    (17, "-XX:+UseZGC"),
    (21, "-XX:+UseZGC"),
    (21, "-XX:+UseZGC -XX:+ZGenerational"),
    (25, "-XX:+UseZGC"),
    *(pytest.param(vm, "-XX:+UseZGC", marks=pytest.mark.exhaustive) for vm in tools.UNSTABLE_JDK_VERSIONS),
)
# Programs that JDK 8 cannot run, and the release that they need.
RELEASES = {"Collecting": 21, "Virtual": 21, "Yielding": 21, "Upcall": 25}
# A small VM makes a small core. With -Xbatch a method is compiled as soon as it is hot.
OPTIONS = ("-Xmx32m", "-Xss512k", "-XX:ReservedCodeCacheSize=32m", "-XX:-UsePerfData", "-Xbatch")
SHOW_HIDDEN_FRAMES = ("-XX:+UnlockDiagnosticVMOptions", "-XX:+ShowHiddenFrames")
OWN_SIGNALS = ("SIGSEGV", "SIGILL")
NO_FILE = ("null", "<Unknown>")
# JDK 8 gives a hidden frame this plus its bytecode index for a line.
JDK8_HIDDEN_LINE = 1_000_000


class Trace(NamedTuple):
    tid: int
    # (function, file, line), as in Frame.brief.
    frames: list


def home(vm):
    return tools.zero_jdk() if vm == ZERO else tools.jdk(vm)


def launcher(vm):
    """The start of a command line."""
    variant = ("-zero", "-Xshare:off") if vm == ZERO else ()
    return (home(vm) / "bin/java", *variant)


def jni_flags():
    return [f"-I{tools.jdk(17) / folder}" for folder in ("include", "include/linux")]


def native_library(compiler="gcc", flags=()):
    return programs.compile_library("hotspot/natives.c", flags=[*jni_flags(), *flags], compiler=compiler)


def classes(release=8, debug="-g"):
    """The folder of the compiled programs that a release can run."""
    sources = [path for path in sorted(SOURCES.glob("*.java")) if RELEASES.get(path.stem, 8) in (8, release)]
    javac = [tools.jdk(max(release, 17)) / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC"]
    argv = [
        *javac,
        *(("--release", release) if release > 8 else ("-source", 8, "-target", 8)),
        debug,
        "-encoding",
        "UTF-8",
        "-d",
        ".",
        *sources,
    ]
    return scratch.once("classes", lambda folder: processes.run(argv, cwd=folder), key=argv)


def arguments(program, *words, options=(), debug="-g", library=None):
    """What follows `java` on a command line."""
    library_path = f"-Djava.library.path={(library or native_library()).parent}"
    class_path = ("-cp", classes(RELEASES.get(program, 8), debug))
    return (*OPTIONS, *SHOW_HIDDEN_FRAMES, *options, library_path, *class_path, program, *words)


def launch(vm, program, *words, **options):
    """A debugger runs it past the VM's own signals; so a crash stops it in the VM's handler, at SIGABRT."""
    argv = (*launcher(vm), *arguments(program, *words, **options))
    return Launch(argv, passed_signals=OWN_SIGNALS)


def running(vm, program, *words, **options):
    return processes.running(launch(vm, program, *words, **options).argv)


def crash_core(vm, program, *words, **options):
    """The core that the VM's handler leaves after the program's segfault in C."""
    return cores.kernel_core(launch(vm, program, *words, "crash", **options))


def traces(output):
    """The VM's own stack of each scene, by its label."""
    found = {}
    for row in output.splitlines():
        if row.startswith("frame\t"):
            _, label, tid, function, file, line = row.split("\t")
            place = (
                None if file in NO_FILE else file,
                int(line) if 0 < int(line) < JDK8_HIDDEN_LINE else None,
            )
            found.setdefault(label, Trace(int(tid), [])).frames.append((function, *place))
    return found


def briefs(stack):
    """A class without a source file shows only a bytecode index in the place of one."""
    return [
        frame._replace(file=None).brief if str(frame.file).startswith("bci_") else frame.brief
        for frame in stack.managed
    ]


class ShownSlot(NamedTuple):
    place: str
    word: str
    label: str
    value: str | None


class ShownFrame(NamedTuple):
    kind: str
    function: str | None
    slots: list[ShownSlot]
    notes: list[str]


def own_views(text):
    """The frames of each thread in the output of `hotspot-frames --all-threads`, by the thread's name."""
    views = {}
    for heading, *rows in (part.splitlines() for part in text.strip().split("\n\n")):
        frames = views[heading.partition('"')[2].rpartition('"')[0]] = []
        for row in rows:
            if frame := re.match(r"#\d+ +(\w+)(?:.*\[hotspot\] (\S+))?", row):
                frames.append(ShownFrame(*frame.groups(), [], []))
            elif slot := re.fullmatch(r" +(?:root )?(\w+): (\S+) (.*?)(?: = (.*))?", row):
                frames[-1].slots.append(ShownSlot(*slot.groups()))
            elif frames:
                frames[-1].notes.append(row.strip())
    return views


class Walked(NamedTuple):
    # As in Trace.
    frames: list
    notes: list[str]


def walked(session, thread):
    """The Java frames of a KnownThread, by our walker within this process."""
    entries = list(walk(session, thread))
    sites = [entry.site for entry in entries if isinstance(entry, ManagedFrame) and entry.site.kind != STUB]
    return Walked(
        [(site.function, site.file, site.line) for site in sites],
        [str(each) for each in entries if isinstance(each, Gap)],
    )


def select_main_thread(pid):
    """A GDB command. The launcher's own thread only waits for the next one, which runs `main`."""
    tid = int(os.listdir(f"/proc/{pid}/task")[1])
    return (
        f"python next(each for each in gdb.selected_inferior().threads() if each.ptid[1] == {tid}).switch()"
    )
