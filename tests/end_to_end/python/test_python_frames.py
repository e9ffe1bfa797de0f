"""CPython's frames, against faulthandler's."""

from pathlib import Path

import pytest

import mixbt
from tests.support import cores, frontends, processes, programs, python, random_stops
from tests.support.frontends import CLI
from tests.support.subjects import Launch

OURS = ("scenes.py", "parking.c")


@pytest.fixture(scope="module", params=python.RELEASES)
def minor(request):
    return request.param


@pytest.fixture(scope="module")
def stripped(minor):
    return python.stripped(minor, *python.launch(minor, "scenes.py").argv[1:])


def check(stacks, output):
    assert len(python.reported(output)) == 8
    assert python.shown(stacks) == python.reported(output)
    assert [note for stack in stacks.values() for note in stack.notes] == []
    through_c = [each for each in stacks.containing("through_c").frames if each.brief[1] in OURS]
    assert [(frame.runtime, frame.function) for frame in through_c] == [
        ("native", "park"),
        ("python", "park"),
        ("python", "sort_key"),
        ("python", "called_back"),
        ("native", "call_back"),
        ("python", "through_c"),
    ]


@pytest.mark.parametrize("frontend", python.FRONTENDS)
def test_a_stripped_process_shows_faulthandlers_frames(frontend, stripped):
    with processes.running(stripped.argv, stripped.env) as process:
        check(frontend.stacks(process.subject), process.output)


@pytest.mark.parametrize("frontend", [frontends.GDB, frontends.LLDB22, CLI])
def test_a_core_shows_faulthandlers_frames(frontend, stripped):
    core = cores.kernel_core(stripped, ready="ready")
    check(frontend.stacks(core), core.output)


def test_embedded_frames_stand_before_the_interpreters_own(minor):
    argv = [python.embedding(minor), *python.launch(minor, "scenes.py").argv[1:]]
    with processes.running(argv, {"PYTHONHOME": python.home(minor)}) as process:
        stacks = CLI.stacks(process.subject)
    check(stacks, process.output)
    assert stacks.containing("through_c").name == "Thread-2 (through_c)"
    for stack in stacks.values():
        pairs = zip(stack.frames, stack.frames[1:], strict=False)
        hosts = {outer.pc for inner, outer in pairs if (inner.runtime, outer.runtime) == ("python", "native")}
        assert hosts == {frame.pc for frame in stack.frames if frame.function == "_PyEval_EvalFrameDefault"}


@pytest.mark.parametrize("debugger", [frontends.GDB, frontends.LLDB22])
def test_a_library_that_is_loaded_while_the_debugger_runs(debugger):
    library, scenes = python.home(14) / "lib/libpython3.14.so.1.0", python.launch(14, "fatal.py").argv[1:]
    argv = [programs.compile_program("python/loads_late.c"), library, *scenes]
    stack = debugger.stacks(Launch(argv, {"PYTHONHOME": python.home(14)})).stopped
    line = programs.line_of("give_up", python.SOURCES / "fatal.py")
    assert [frame.brief for frame in stack.managed] == [("<module>", "fatal.py", line)]
    assert stack.notes == []


def test_a_subinterpreters_frames_are_on_the_thread_that_runs_it(minor):
    with python.running(minor, "subinterpreter.py") as process:
        stacks = CLI.stacks(process.subject)
    stack = stacks.containing("inner")
    assert [frame.brief for frame in stack.managed[:3]] == [
        ("inner", "<string>" if minor < 14 else "<script>", 4),
        ("<module>", "<string>" if minor < 14 else "<script>", 5),
        ("outer", "subinterpreter.py", programs.line_of("run_string", python.SOURCES / "subinterpreter.py")),
    ]
    assert [note for stack in stacks.values() for note in stack.notes] == []


@pytest.mark.parametrize("release", python.IN_CI)
@pytest.mark.parametrize("frontend", [*python.exhaustively(frontends.GDB, frontends.LLDB19), CLI])
def test_the_trampolines_for_perf_are_crossed(frontend, release):
    with python.running(release, "scenes.py", env={"PYTHONPERFSUPPORT": "1"}) as process:
        Path(f"/tmp/perf-{process.pid}.map").unlink()
        stacks = frontend.stacks(process.subject)
    check(stacks, process.output)
    assert "perf trampoline" in [frame.function for frame in stacks.containing("through_c").frames]


@pytest.mark.exhaustive
@pytest.mark.parametrize("release", python.WITH_GREENLET)
@pytest.mark.parametrize("frontend", [frontends.GDB, CLI])
def test_a_greenlets_stack_ends_where_it_started(frontend, release):
    core = cores.kernel_core(python.launch(release, "greenlets.py"), ready="ready")
    stacks = frontend.stacks(core)
    frames = stacks.stopped.frames
    assert python.shown(stacks) == python.reported(core.output)
    order = ["report", "_PyEval_EvalFrameDefault", "work", "_PyEval_EvalFrameDefault"]
    assert [frame.function for frame in frames if frame.function in order] == order
    assert "g_initialstub" in frames[-1].function
    (note,) = stacks.stopped.notes
    assert "a greenlet's stack ends where it started" in note
    with mixbt.open_core(core.path) as process:
        assert process.unlisted_threads() == ["suspended greenlets"]


def test_python_frames_is_the_runtimes_own_view(stripped):
    core = cores.kernel_core(stripped, ready="ready")
    lines = frontends.GDB.run(core, "python-frames").splitlines()
    assert [word for line in lines for word in line.split() if word in ("report", "<module>")] == [
        "report",
        "<module>",
    ]


def test_random_stops_give_no_wrong_stack(minor):
    with python.running(minor, "busy.py") as process:
        stops = random_stops.stops(process.pid, process.pid, 15, steps=20)
        tally = random_stops.judge(
            stops, random_stops.calls_in_source("<module>", python.SOURCES / "busy.py")
        )
    assert not tally.wrong, tally.wrong[0]
    assert tally.complete_share > 0.8, tally.incomplete[0]


def test_a_program_that_never_started_python_is_left_alone():
    core = cores.kernel_core(Launch([python.embedding(14)]))
    assert frontends.GDB.run(core, "bt") == frontends.GDB.run(core, "bt", plugin=False)
    assert "mixbt:" not in CLI.run(core, "mixbt stacks")
    assert "CPython" not in frontends.GDB.run(core, "mixbt status")


@pytest.mark.parametrize(
    ("release", "reason"),
    [
        ("9", "this CPython is older than 3.10, and only 3.10 to 3.14 can be read"),
        pytest.param("14t", "this is a free-threaded build of CPython 3.14", marks=pytest.mark.exhaustive),
    ],
)
def test_another_build_gets_one_line(release, reason):
    with python.running(release, "values.py") as process:
        output = CLI.run(process.subject, "mixbt stacks")
    (line,) = (line for line in output.splitlines() if line.startswith("mixbt:"))
    assert line.startswith(f"mixbt: warning: CPython frames cannot be shown: {reason}")
    assert "[python]" not in output
