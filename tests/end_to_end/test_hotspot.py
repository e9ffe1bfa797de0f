"""Whole stacks against the VM's own traces: every release and Zero, live and from the crash handler's core."""

import re

import pytest

from tests.support import cores, frontends, java, processes, scratch, tools
from tests.support.java import VMS, ZERO

SCENES = {
    *("callbacks", "initialiser", "lambdas", "reflection", "handle", "c1", "c2", "compiled callback"),
    *("deoptimised", "sleeping", "contended"),
}
OUR_C = {
    "wait_forever",
    "run_action",
    "store_through",
    "Java_Natives_block",
    "Java_Natives_callBack",
    "Java_Natives_crash",
}
CALLBACK = [
    "Scenes.callbacks",
    "Scenes.lambda$callbacks$0",
    "Scenes$$Lambda.run",
    "run_action",
    "Java_Natives_callBack",
    "Natives.callBack",
]


def assert_scenes_match(stacks, scenes=SCENES):
    traces = java.traces(stacks.program_output)
    assert traces.keys() >= scenes
    for label, trace in traces.items():
        assert java.briefs(stacks[trace.tid]) == trace.frames, label
    assert [stack.notes for stack in stacks.values() if stack.notes] == []
    return {label: stacks[trace.tid] for label, trace in traces.items()}


def interleaving(stack):
    """The Java frames and those of natives.c, without the numbers in the names of lambdas."""
    names = [frame.function for frame in stack.frames if frame in stack.managed or frame.function in OUR_C]
    return [re.sub(r"(?<=\$\$Lambda)[$/][^.]*", "", name) for name in names]


def assert_interleaved(stack):
    blocked = ["wait_forever", "Java_Natives_block", "Natives.block"]
    assert interleaving(stack)[:16] == [*blocked, *CALLBACK, *CALLBACK, "Scenes.callbacks"]


@pytest.mark.parametrize("vm", VMS)
def test_the_crash_handlers_core(frontend, vm):
    stacks = frontend.stacks(java.crash_core(vm, "Scenes"))

    scenes = assert_scenes_match(stacks)
    assert_interleaved(scenes["callbacks"])
    assert stacks.stopped is scenes["crashed"]
    assert interleaving(stacks.stopped) == [
        "store_through",
        "Java_Natives_crash",
        "Natives.crash",
        "Natives.finish",
        "Scenes.main",
    ]
    assert "JavaMain" in stacks.stopped.functions


@pytest.fixture(scope="module", params=VMS)
def live(request):
    with java.running(request.param, "Scenes") as process:
        yield process


def test_a_live_process(frontend, live):
    assert_interleaved(assert_scenes_match(frontend.stacks(live.subject))["callbacks"])


def test_a_launched_process(debugger):
    assert_scenes_match(debugger.stacks(java.launch(21, "Scenes", "crash")))


@pytest.mark.parametrize("vm", tools.JDK_VERSIONS)
def test_the_scenes_have_the_frames_that_they_are_named_for(vm):
    core = java.crash_core(vm, "Scenes")
    scenes = assert_scenes_match(frontends.CLI.stacks(core))
    tops = {label: scenes[label].managed[1] for label in ("c1", "c2", "deoptimised", "callbacks")}

    places = frontends.GDB.run_each(core, *(f"mixbt where {tops[label].pc:#x}" for label in ("c1", "c2")))

    assert [frame.kind for frame in tops.values()] == ["inlined", "inlined", "inlined", "interpreted"]
    assert [re.search(r"JIT code \((\w+)\)", place)[1] for place in places] == ["C1", "C2"]
    assert [frame.kind for frame in scenes["contended"].frames if frame.runtime == "hotspot"][:2] == [
        "stub",
        "jit",
    ]


@pytest.mark.parametrize("vm", [8, 25, ZERO])
def test_the_runtimes_own_view(debugger, vm):
    core = java.crash_core(vm, "Scenes")

    text = debugger.run(core, "hotspot-frames --all-threads")

    listing = next(part for part in text.split("\n\n") if '"callbacks"' in part.splitlines()[0])
    rows = [re.match(r"#\d+ +(\w+)(?:.*\[hotspot\] (\S+))?", row) for row in listing.splitlines()[1:]]
    functions = [frame[0] for frame in java.traces(core.output)["callbacks"].frames]
    assert [row[2] for row in rows if row[1] != "entry"] == functions
    assert [index for index, row in enumerate(rows) if row[1] == "entry"] == [4, 9, len(rows) - 1]


def test_zeros_frames_stand_before_the_functions_that_run_them(frontend):
    core = java.crash_core(ZERO, "Scenes")
    stack = frontend.stacks(core)[java.traces(core.output)["callbacks"].tid]

    runners = [
        stack.frames[stack.frames.index(frame) + 1].function.partition("(")[0] for frame in stack.managed
    ]

    native = [frame.function.startswith("Natives.") for frame in stack.managed]
    assert runners == [f"ZeroInterpreter::{'native_entry' if each else 'main_loop'}" for each in native]


@pytest.mark.parametrize(("vm", "variant"), [(17, "server"), (ZERO, "zero")])
def test_a_stripped_vm(vm, variant):
    core = java.crash_core(vm, "Scenes")
    library = java.home(vm) / "lib" / variant / "libjvm.so"
    sysroot = scratch.new_folder("stripped")
    stripped = sysroot / library.relative_to("/")
    stripped.parent.mkdir(parents=True)
    processes.run([tools.program("strip"), "-o", stripped, library])

    scenes = assert_scenes_match(
        frontends.CLI.stacks(core._replace(sysroot=java.with_host_files(sysroot, core)))
    )

    assert_interleaved(scenes["callbacks"])
    assert not any("JavaCalls" in str(function) for function in scenes["callbacks"].functions)


@pytest.mark.parametrize("vm", [17, ZERO])
def test_java_frames_need_no_binary(vm):
    core = java.crash_core(vm, "Scenes")

    stacks = frontends.CLI.stacks(core._replace(exe=None, sysroot=scratch.new_folder("empty")))

    for label, trace in java.traces(core.output).items():
        assert java.briefs(stacks[trace.tid]) == trace.frames, label
        assert any("missing" in note for note in stacks[trace.tid].notes)


def test_a_gcore_of_a_small_vm():
    options = ("-XX:+UseSerialGC", "-XX:CompressedClassSpaceSize=8m")
    launch = java.launch(17, "Scenes", options=options)
    with processes.running(launch.argv, {"MALLOC_ARENA_MAX": "1"}) as process:
        assert_scenes_match(frontends.CLI.stacks(cores.gcore(process)))


def test_a_foreign_function_upcall(frontend):
    stack = assert_scenes_match(frontend.stacks(java.crash_core(25, "Upcall")), {"upcall"})["upcall"]

    at = stack.functions.index("call_pointer")
    assert stack.functions[at - 1 : at + 2] == ["upcall_stub", "call_pointer", "nep_invoker_blob"]


def test_the_native_callers_of_java_keep_their_variables(gdb):
    core = java.crash_core(17, "Scenes")

    stack = gdb.stacks(core)[java.traces(core.output)["callbacks"].tid]

    calls = [frame.arguments.split(", ")[-1] for frame in stack.native if frame.function == "run_action"]
    assert calls == ["marker=4711", "marker=4711"]
