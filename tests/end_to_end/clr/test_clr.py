"""Whole .NET stacks against the runtime's own StackTrace: every release, kind of core and deployment."""

import ast
import contextlib
import functools
import json
import re

import pytest

from tests.support import containers, cores, dotnet, frontends, minidumps, stacks, tools
from tests.support.dotnet_checks import (
    assert_all_scenes,
    assert_scene,
    expected,
    line_of,
    own_views,
    select_thread,
    shown,
)
from tests.support.frontends import CLI, GDB

# Reading a core does not depend on the release, nor a release on the reader, so the readers take turns.
READERS = frontends.FRONTENDS
CORE_KINDS = ("gcore", *dotnet.DUMP_KINDS)
DUMPS = [
    (kind, version, READERS[(row + column) % len(READERS)])
    for row, kind in enumerate(CORE_KINDS)
    for column, version in enumerate(dotnet.VERSIONS)
    # The core that GDB 13 writes is too large to make three times.
    if kind != "gcore" or version == dotnet.NEWEST
]


def scenes(*arguments, version=dotnet.NEWEST, **env):
    return dotnet.launch("Scenes", *arguments, version=version, env=dotnet.plugin_environment() | env)


@pytest.fixture(scope="module")
def waiting():
    """The process of Scenes.cs on a release, started when first asked for."""
    with contextlib.ExitStack() as started:
        yield functools.cache(lambda version: started.enter_context(dotnet.running(scenes(version=version))))


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_attached(frontend, version, waiting):
    assert_all_scenes(frontend.stacks(waiting(version).subject), version)


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_kernel_core_of_a_crash_in_c(frontend, version):
    found = frontend.stacks(cores.kernel_core(scenes("crash", version=version)))

    assert_all_scenes(found, version)
    assert [frame.brief for frame in found.stopped.frames[:3]] == [
        ("crash", "native.c", line_of("*nowhere + token", "native.c")),
        ("Oracle.Finish", "Support.cs", line_of("Native.crash(", "Support.cs")),
        ("Scenes.Program.Main", "Scenes.cs", line_of("Oracle.Finish(")),
    ]


@pytest.mark.exhaustive
def test_lldbs_minidump_of_a_crash_in_c():
    dump = minidumps.saved(scenes("crash"), "full", after=["continue"])
    try:
        found = frontends.CLI.stacks(dump)
    finally:
        dump.path.unlink()

    assert_all_scenes(found, dotnet.NEWEST)
    assert found.stopped.functions[:2] == ["crash", "Oracle.Finish"]


def test_run_under_the_debugger(debugger):
    subject = scenes("crash")
    if debugger in frontends.LLDBS:
        found = debugger.stacks(subject, after=["continue"])
    else:
        found = debugger.stacks(subject)

    assert_all_scenes(found, dotnet.NEWEST)
    assert found.stopped.functions[:2] == ["crash", "Oracle.Finish"]


@pytest.mark.parametrize(("kind", "version", "frontend"), DUMPS)
def test_dump_of_a_live_process(kind, version, frontend, waiting):
    process = waiting(version)
    core = cores.gcore(process) if kind == "gcore" else dotnet.createdump(process, kind, version)
    try:
        found = frontend.stacks(core)
    finally:
        core.path.unlink()

    assert_all_scenes(found, version, is_small_dump=kind in ("mini", "triage"))


@pytest.mark.parametrize("form", ["self-contained", "single-file", "compressed"])
def test_deployment_form(form):
    app = dotnet.published("Scenes", form)

    with dotnet.running(dotnet.command([app], dotnet.plugin_environment())) as process:
        assert_all_scenes(GDB.stacks(process.subject), dotnet.NEWEST)
    core = cores.kernel_core(dotnet.command([app, "crash"], dotnet.plugin_environment()))
    assert_all_scenes(CLI.stacks(core), dotnet.NEWEST)


def test_runtime_that_a_c_program_loads_late(gdb):
    subject = dotnet.command([*dotnet.hosted("Scenes", 9), "crash"], dotnet.plugin_environment())

    transcript = gdb.transcript(subject, "bt", "continue", "bt", before=["break before_loading"])

    early, _, late = map(stacks.parse_stack, transcript.outputs)
    assert early.functions == ["before_loading", "main"]
    assert_scene("main", dotnet.traces(transcript.program_output)["main"], late, 9)
    assert late.functions[-1] == "main"


@pytest.mark.parametrize("version", dotnet.VERSIONS)
@pytest.mark.parametrize(
    "settings",
    [
        {"DOTNET_TieredCompilation": "0", "DOTNET_ReadyToRun": "0"},
        {"DOTNET_EnableWriteXorExecute": "0", "DOTNET_TC_CallCountThreshold": "1", "DOTNET_gcServer": "1"},
    ],
    ids=["fully optimised", "single mapping"],
)
def test_other_settings_of_the_runtime(version, settings):
    with dotnet.running(scenes(version=version, **settings)) as process:
        assert_all_scenes(CLI.stacks(process.subject), version)


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_build_for_debugging(version):
    argv = [tools.dotnet(version), dotnet.assembly("Scenes", "-optimize-")]

    with dotnet.running(dotnet.command(argv, dotnet.plugin_environment())) as process:
        assert_all_scenes(CLI.stacks(process.subject), version)


def test_parts_of_a_backtrace_and_an_ascii_locale(gdb):
    core = cores.kernel_core(scenes("crash"))
    select = select_thread(dotnet.traces(core.output)["non-ascii"].tid)

    _, *outputs = gdb.run_each(core, select, "bt", "bt 3", "bt -3", env={"LANG": "C"})

    whole, first, last = (stacks.parse_stack(output).frames for output in outputs)
    assert [frame.number for frame in whole] == list(range(len(whole)))
    assert (first, last) == (whole[:3], whole[-3:])
    # How many frames `pause` takes depends on the C library.
    functions = [frame.function for frame in whole]
    assert functions[functions.index("park") + 1] == "Scenes.Größe.測定"


def test_stacks_stay_right_after_a_step_and_a_second_run(gdb):
    commands = ["bt", "next", "bt", "continue", "bt", "run", "bt"]

    transcript = gdb.transcript(scenes("crash"), *commands, before=["break call_back"])

    first, stepped, deeper, again = (stacks.parse_stack(text) for text in transcript.outputs[::2])
    outermost = expected(dotnet.traces(cores.kernel_core(scenes("crash")).output)["callbacks"])
    assert shown(first) == shown(stepped) == shown(again) == outermost[-3:]
    assert shown(deeper) == outermost[-5:]


def test_a_call_by_gdb_a_failed_resume_and_a_finish_into_read_only_code(gdb):
    steps = (["call thread_id()"], ["continue", "break *1", "continue"], ["delete", "finish"])
    commands = ["bt", *(command for step in steps for command in (*step, "bt"))]

    outputs = gdb.run_each(dotnet.launch("Crashes", "null call"), *commands, before=["break thread_id"])

    first, in_call, not_resumed, finished = (
        stacks.parse_stack(text) for command, text in zip(commands, outputs, strict=True) if command == "bt"
    )
    assert shown(first)
    assert shown(in_call) == shown(not_resumed) == shown(finished) == shown(first)
    assert finished.functions == first.functions[1:]


def test_threads_in_another_pid_namespace():
    subject = scenes()
    with containers.in_namespaces(subject.argv, subject.env) as process:
        found = CLI.stacks(process)

    stack = found.containing("Scenes.Callbacks.CrossWithoutTables")
    assert stack.name == "no tables"
    assert_scene("no tables", dotnet.traces(found.program_output)["no tables"], stack, dotnet.NEWEST)


def test_c_and_managed_frames_interleave(frontend):
    found = frontend.stacks(cores.kernel_core(scenes("crash")))

    functions = found.containing("Scenes.Callbacks.ByPointer").functions
    descend, by_delegate, by_pointer = (
        f"Scenes.Callbacks.{name}" for name in ("Descend", "ByDelegate", "ByPointer")
    )
    level = [
        descend,
        by_delegate,
        "IL_STUB_ReversePInvoke",
        "call_back",
        "IL_STUB_PInvoke",
        descend,
        by_pointer,
        "call_back",
    ]
    start = functions.index("park") + 1
    assert functions[start : start + 17] == [*level, *level, descend]


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_our_walker_finds_the_frames_that_gdb_does(gdb, version):
    script = """
frames = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frame, frames[thread.ptid[1]] = gdb.newest_frame(), []
    while frame:
        frames[thread.ptid[1]].append((frame.pc(), int(frame.read_register("sp"))))
        frame = frame.older()
print(frames)
"""
    core = cores.kernel_core(scenes("crash", version=version))
    _, by_gdb = gdb.run_each(core, "set backtrace past-main on", f"python exec({script!r})")

    ours = {
        thread["tid"]: [(int(frame["pc"], 16), int(frame["sp"], 16)) for frame in thread["frames"]]
        for thread in json_threads(CLI.run(core, "mixbt stacks --json"))
    }
    assert ours == ast.literal_eval(by_gdb.splitlines()[-1])


def json_threads(text):
    return json.JSONDecoder().raw_decode(text, text.index("{"))[0]["threads"]


def test_c_frames_beyond_managed_ones_keep_their_variables(gdb):
    core = cores.kernel_core(scenes("crash"))
    tid = dotnet.traces(core.output)["callbacks"].tid

    _, variables = gdb.run_each(core, select_thread(tid), "frame apply all -s -q print doubled")

    assert [int(line.split(" = ")[1]) for line in variables.splitlines()] == [2, 4, 6, 8]


HELPER_FRAMES = {8: "HelperMethodFrame", 9: "HelperMethodFrame", 10: "SoftwareExceptionFrame"}


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_clr_frames_lists_explicit_frames_among_the_methods(version):
    core = cores.kernel_core(scenes("crash", version=version))

    text = GDB.run(core, "clr-frames --all-threads")

    threads = own_views(text)
    traces = dotnet.traces(core.output)

    def listing(scene):
        lines = re.findall(r"^#\d+ +(\S+) .*?(?:\[clr\] (\S+).*)?$", threads[traces[scene].tid], re.MULTILINE)
        return [method or kind for kind, method in lines if not method.startswith("System.")]

    root = "DebuggerU2MCatchHandlerFrame"
    assert listing("no tables") == [
        "InlinedCallFrame",
        "Scenes.Callbacks.BeyondTables",
        "InlinedCallFrame",
        "Scenes.Callbacks.CrossWithoutTables",
        traces["no tables"].frames[2].function,
        root,
    ]
    assert listing("catch")[-4:] == [
        HELPER_FRAMES[version],
        "Scenes.Handlers.Throw",
        "Scenes.Handlers.Catch",
        root,
    ]
    fault = ["FaultingExceptionFrame", "Scenes.Handlers.Length", "Scenes.Handlers.NullReference", root]
    assert listing("null reference")[-4:] == fault
