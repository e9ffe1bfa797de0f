"""The recipes of docs/python.md, run as the page says."""

import re
import sys

import pytest

from tests.support import album, cores, processes, scratch, tools

PLACES, SAMPLE, LOOK = re.findall(
    r"```python\n(.*?)```", (tools.CHECKOUT / "docs/python.md").read_text(), re.DOTALL
)


@pytest.fixture
def core():
    return cores.kernel_core(album.launch())


def saved(name, text):
    path = scratch.new_folder("recipe") / name
    path.write_text(text)
    return path


def script(debugger, name, text):
    return f"{'source' if debugger.name.startswith('gdb') else 'command script import'} {saved(name, text)}"


def test_counting_places(core):
    output = processes.run([sys.executable, saved("places.py", PLACES), core.path]).output

    assert "1 {} at {}:{}".format(*album.AT_THE_CRASH[1]) in output.splitlines()


def test_sampling():
    launch = album.launch("-Dcounts=2000000000")
    with processes.running(launch.argv, launch.env, ready="caught 0") as process:
        lines = []
        while len(lines) < 3 or "Album.count" not in lines[0]:
            output = processes.run([sys.executable, saved("sample.py", SAMPLE), process.pid]).output
            lines = [line for line in output.splitlines() if line.startswith("main ")]

    assert lines == ["main is in Album.count < Album.main < call_stub"] * 3


def test_looking_inside_variables(debugger, core):
    assert debugger.run(core, script(debugger, "look.py", LOOK)) == "cat.png 12 Album$Page 4\n"


KEEP = """
import mixbt
process = mixbt.current()
frames = (frame for thread in process.threads() for frame in thread.frames())
frame = next(frame for frame in frames if frame.function == "Album.main")
mixbt.kept = process, frame, frame["arguments"]
"""
USE = """
import mixbt
process, frame, value = mixbt.kept
for use in (lambda: frame["arguments"][1], lambda: value[1], lambda: process.threads()[0].name):
    try:
        print(use())
    except mixbt.StaleError:
        print("stale")
"""


def test_a_debuggers_stop_ends_when_the_process_runs(debugger):
    step = "stepi" if debugger.name.startswith("gdb") else "thread step-inst"
    keep, use, use_again = (
        script(debugger, name, text) for name, text in (("keep.py", KEEP), ("a.py", USE), ("b.py", USE))
    )

    _, before, _, after = debugger.run_each(album.launch(), keep, use, step, use_again)

    assert before.split() == ["0", "0", "main"]
    assert after.split() == ["stale", "stale", "main"]
