"""Stops Busy.java at random on a real OpenJ9, steps it, and judges each stack by the program's source.

    python -m benchmarks.j9_stops JAVA_HOME STOPS STEPS_AFTER_EACH [VM OPTION...]

`make tools` cannot install OpenJ9, so no test runs this.
"""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

from tests.support import java, processes, programs, random_stops, scratch, tools

SOURCE = tools.TEST_PROGRAMS / "j9" / "Busy.java"
THROUGH_C = ["Busy.fromC", "call_back", "Java_Busy_throughC", "Busy.throughC"]
WARM_UP_SECONDS = 1
calls_fit_source = random_stops.calls_in_source("Busy.main", SOURCE)


def _launch(java_home: str, options: Sequence[str]) -> list[str | Path]:
    classes = scratch.new_folder("classes")
    processes.run([tools.jdk(17) / "bin" / "javac", "-g", "-d", classes, SOURCE])
    library = programs.compile_library("j9/busy.c", flags=["-O1", *java.jni_flags()])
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


def _is_possible(stop: random_stops.Stop) -> bool:
    """The calls that go through C, a lambda or a method handle do not name their callees."""
    functions = [frame.function for frame in stop.frames]
    indirect = [index for index, name in enumerate(functions) if name in ("Busy.fromC", "Busy.indirect")]
    if not stop.notes:
        crossing = [name for name in functions if name in THROUGH_C]
        if "JavaMain" not in functions or (THROUGH_C[0] in crossing and crossing != THROUGH_C):
            return False
    if not indirect:
        return calls_fit_source(stop)
    split = indirect[0] + (functions[indirect[0]] == "Busy.fromC")
    inner = stop._replace(frames=stop.frames[:split], notes=["ends here"])
    return calls_fit_source(inner) and calls_fit_source(stop._replace(frames=stop.frames[split:]))


def main(java_home: str, count: str, steps: str, *options: str) -> None:
    with processes.running(_launch(java_home, options)) as process:
        time.sleep(WARM_UP_SECONDS)
        threads = Path(f"/proc/{process.pid}/task").iterdir()
        tid = next(int(each.name) for each in threads if (each / "comm").read_text() == "main\n")
        tally = random_stops.judge(
            random_stops.stops(process.pid, tid, int(count), steps=int(steps)), _is_possible
        )
    print(*tally.wrong[:5], sep="\n")
    print(f"{tally.total} stops: {len(tally.incomplete)} partial, {len(tally.wrong)} wrong")


if __name__ == "__main__":
    main(*sys.argv[1:])
