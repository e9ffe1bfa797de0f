"""Stops Busy.java at random on a real OpenJ9, and judges each stack by the program's source.

    python -m tests.support.j9_stops JAVA_HOME STOPS [VM OPTION...]

No package registry has OpenJ9, so this is not part of the suite.
"""

import random
import re
import sys
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

from mixbt.model.frames import STUB, MachineFrame, ManagedFrame
from mixbt.target.process import ProcessSource
from mixbt.target.target import Target
from mixbt.walk.session import Session
from mixbt.walk.walker import known_threads, walk
from tests.support import processes, programs, scratch, tools

SOURCE = tools.TEST_PROGRAMS / "j9" / "Busy.java"
LINES = ["", *SOURCE.read_text().splitlines()]
HIDDEN = re.compile(r"\$\$Lambda|^java\.lang\.invoke\.")


def launch(java_home, options):
    classes = scratch.new_folder("classes")
    processes.run([tools.jdk(17) / "bin" / "javac", "-g", "-d", classes, SOURCE])
    includes = [f"-I{tools.jdk(17)}/include{folder}" for folder in ("", "/linux")]
    library = programs.compile_library("j9/busy.c", flags=["-O1", *includes])
    return [
        Path(java_home) / "bin" / "java",
        "-Xmx32m",
        "-Xdump:none",
        *options,
        "-cp",
        classes,
        "Busy",
        library,
    ]


def is_possible(callee, caller):
    """Only the calls that Busy itself makes are known."""
    name = callee.function.rpartition(".")[2]
    if caller.function == "Busy.throughC" or name == "fromC":
        return (name, caller.function) == ("fromC", "Busy.throughC")
    if not caller.function.startswith("Busy") or HIDDEN.search(caller.function):
        return True
    if callee.function.startswith("Busy") and not HIDDEN.search(callee.function):
        return bool(caller.line) and f"{name}(" in LINES[caller.line]
    return caller.function != "Busy.spin"


def judge(session, entries):
    managed = [each.site for each in entries if isinstance(each, ManagedFrame) and each.site.kind != STUB]
    modules = [
        getattr(session.target.module_at(each.lookup_pc), "name", None)
        if isinstance(each, MachineFrame)
        else getattr(each, "site", None) and each.site.function
        for each in entries
    ]
    notes = [each for each in entries if isinstance(each, str)]
    if not all(is_possible(*pair) for pair in pairwise(managed)):
        return "wrong"
    if any(
        isinstance(each, MachineFrame) and not module for each, module in zip(entries, modules, strict=True)
    ):
        return "wrong"
    if notes:
        return "partial"
    if "Busy.fromC" in modules and "libbusy.so" not in modules[modules.index("Busy.fromC") :]:
        return "wrong"
    return (
        "complete" if managed and managed[-1].function == "Busy.main" and "libjli.so" in modules else "wrong"
    )


def stops(java_home, count, options):
    """Yields the session and the main thread's entries, while the process is stopped."""
    pauses = random.Random(1)
    with processes.running(launch(java_home, options)) as process:
        source = ProcessSource(process.pid)
        session = Session(Target(source), ())
        for _ in range(count):
            time.sleep(pauses.uniform(0.001, 0.01))
            with source.stopped():
                session.resumed()
                main = next(thread for thread in known_threads(session) if thread.name == "main")
                yield session, list(walk(session, main))


if __name__ == "__main__":
    print(dict(Counter(judge(*stop) for stop in stops(sys.argv[1], int(sys.argv[2]), sys.argv[3:]))))
