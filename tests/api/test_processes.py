"""Opening cores and processes from Python, and the end of a stop."""

import gzip
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

import mixbt
from tests.support import album, cores, frontends, processes, programs
from tests.support.subjects import Launch

WAITING = ["sh", "-c", "echo ready; read line"]


@pytest.fixture
def core():
    return cores.kernel_core(album.launch())


def is_traced(pid):
    return re.search(r"TracerPid:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1] != "0"


def test_importing_the_package_imports_nothing_else():
    code = "import sys; old = set(sys.modules); import mixbt; print(set(sys.modules) - old)"
    assert processes.run([sys.executable, "-c", code]).output == "{'mixbt'}\n"


def test_every_exported_name_exists():
    assert [getattr(mixbt, name).__name__ for name in mixbt.__all__] == mixbt.__all__


def test_frames_are_those_of_the_json_report(core):
    fields = ("runtime", "kind", "function", "file", "line", "module", "uncertain")
    report = json.loads(frontends.CLI.run(core, "mixbt stacks --json"))
    with mixbt.open_core(core.path, debug_directories=[]) as process:
        stacks = [(thread.tid, list(thread.frames())) for thread in process.threads()]

    assert [
        (tid, [[getattr(frame, name) for name in fields] for frame in frames]) for tid, frames in stacks
    ] == [
        (thread["tid"], [[frame[name] for name in fields] for frame in thread["frames"]])
        for thread in report["threads"]
    ]


def test_a_compressed_core_and_the_gap_of_a_missing_program(tmp_path):
    program = shutil.copy(programs.compile_program("native/many_threads.c", flags=("-O2",)), tmp_path)
    packed = tmp_path / "core.gz"
    packed.write_bytes(gzip.compress(cores.kernel_core(Launch([program, "1", "2"])).path.read_bytes(), 1))
    with mixbt.open_core(packed) as process:
        assert "main" in [frame.function for thread in process.threads() for frame in thread.frames()]
    Path(program).unlink()

    with mixbt.open_core(packed) as process:
        *_, gap = process.threads()[0].stack()

    cause = f"{program} is missing or is another build"
    assert gap == mixbt.Gap(mixbt.GapKind.STOPPED, cause, "supply it under the sysroot")


def test_what_would_read_a_closed_core_is_stale(core):
    with mixbt.open_core(core.path) as process:
        thread = process.threads()[0]
        frames, snapshot = thread.frames(), thread.snapshot()
        frame = next(frame for frame in frames if "widths" in frame)
        page, widths, path = frame["page"], frame["widths"], frame["path"]

    assert (frame.function, frame.file, frame.line) == album.AT_THE_CRASH[1]
    assert repr(page) == "<stale Album$Page>"
    for use in (
        *(thread.frames, snapshot.stack, frame.locals, path.__str__),
        *(lambda: next(frames), lambda: page["title"], lambda: widths[0], lambda: page.type.base),
    ):
        with pytest.raises(mixbt.StaleError):
            use()
    with pytest.raises(mixbt.TargetError, match="the core has been closed"):
        process.threads()


def test_a_process_is_held_only_inside_a_with_block():
    with processes.running(WAITING) as running:
        process = mixbt.attach(running.pid)
        assert not is_traced(running.pid)
        with pytest.raises(mixbt.TargetError, match="inside a `with` block"):
            process.threads()
        with process:
            assert is_traced(running.pid)
            (earlier,) = process.threads()
        with pytest.raises(mixbt.StaleError), process:
            earlier.frames()

        assert not is_traced(running.pid)


def test_current_needs_a_debugger():
    with pytest.raises(mixbt.TargetError, match="use open_core or attach"):
        mixbt.current()
