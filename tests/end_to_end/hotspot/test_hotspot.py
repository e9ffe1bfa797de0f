"""Whole stacks against the VM's own traces: every release and Zero, live and from cores."""

import re

import pytest

from mixbt.process.sources.core.source import CoreSource
from mixbt.process.target import Target
from mixbt.walk.session import Session
from mixbt.walk.walker import known_threads
from tests.support import cores, frontends, java, processes, scratch, tools
from tests.support.java import NEWEST, VMS, ZERO
from tests.support.java_checks import (
    SCENES,
    assert_interleaved,
    assert_scenes_match,
    interleaving,
)

NO_TABLES = ("-g0", "-O1", "-fomit-frame-pointer", "-fno-asynchronous-unwind-tables", "-fno-inline")
CARRIER = [
    "jdk.internal.vm.Continuation.enterSpecial",
    "jdk.internal.vm.Continuation.run",
    "java.lang.VirtualThread.runContinuation",
]


@pytest.mark.parametrize("vm", [*VMS, *NEWEST])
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


@pytest.mark.parametrize("vm", [*VMS, *NEWEST])
def test_a_live_process(vm):
    with java.running(vm, "Scenes") as process:
        for frontend in frontends.FRONTENDS if vm in (25, ZERO) else (frontends.GDB, frontends.CLI):
            assert_interleaved(assert_scenes_match(frontend.stacks(process.subject))["callbacks"])


def test_a_launched_process(debugger):
    assert_scenes_match(debugger.stacks(java.launch(21, "Scenes", "crash")))


@pytest.mark.parametrize("vm", [*tools.JDK_VERSIONS, *NEWEST])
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

    views = java.own_views(debugger.run(core, "hotspot-frames --all-threads"))

    for label in SCENES:
        functions = [function for function, _, _ in java.traces(core.output)[label].frames]
        assert [frame.function for frame in views[label] if frame.function] == functions
    entries = [index for index, frame in enumerate(views["callbacks"]) if frame.kind == "entry"]
    assert entries == [4, 9, len(views["callbacks"]) - 1]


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

    scenes = assert_scenes_match(frontends.CLI.stacks(core._replace(sysroot=sysroot)))

    assert_interleaved(scenes["callbacks"])
    assert not any("JavaCalls" in str(function) for function in scenes["callbacks"].functions)


@pytest.mark.parametrize("vm", [17, ZERO])
def test_java_frames_need_no_binary(vm):
    core = java.crash_core(vm, "Scenes")
    session = Session(Target(CoreSource(str(core.path), roots=[str(scratch.new_folder("empty"))])))

    stacks = {thread.tid: java.walked(session, thread) for thread in known_threads(session)}

    for label, trace in java.traces(core.output).items():
        assert stacks[trace.tid].frames == trace.frames, label
    assert any("libjvm.so" in problem for problem in session.problems())


@pytest.mark.parametrize("vm", [17, ZERO])
def test_java_frames_follow_c_code_that_cannot_be_unwound(frontend, vm):
    library = java.native_library(flags=[*NO_TABLES, "-s"])

    stacks = frontend.stacks(java.crash_core(vm, "Scenes", library=library))

    trace = java.traces(stacks.program_output)["callbacks"]
    assert java.briefs(stacks[trace.tid]) == trace.frames
    assert any("libnatives.so has no unwind data" in note for note in stacks[trace.tid].notes)


def test_c_code_with_no_tables_shows_where_its_prologues_lead_to_java(frontend):
    library = java.native_library(flags=NO_TABLES)

    stacks = frontend.stacks(java.crash_core(17, "Scenes", library=library))

    assert_interleaved(assert_scenes_match(stacks)["callbacks"])


def test_a_gcore_of_a_small_vm():
    options = ("-XX:+UseSerialGC", "-XX:CompressedClassSpaceSize=8m")
    launch = java.launch(17, "Scenes", options=options)
    with processes.running(launch.argv, {"MALLOC_ARENA_MAX": "1"}) as process:
        assert_scenes_match(frontends.CLI.stacks(cores.gcore(process)))


@pytest.mark.parametrize("vm", [25, *NEWEST])
def test_a_foreign_function_upcall(frontend, vm):
    stack = assert_scenes_match(frontend.stacks(java.crash_core(vm, "Upcall")), {"upcall"})["upcall"]

    at = stack.functions.index("call_pointer")
    assert stack.functions[at - 1 : at + 2] == ["upcall_stub", "call_pointer", "nep_invoker_blob"]


def test_the_native_callers_of_java_keep_their_variables(gdb):
    core = java.crash_core(17, "Scenes")

    stack = gdb.stacks(core)[java.traces(core.output)["callbacks"].tid]

    calls = [frame.arguments.split(", ")[-1] for frame in stack.native if frame.function == "run_action"]
    assert calls == ["marker=4711", "marker=4711"]


@pytest.mark.parametrize("vm", [21, 25, *NEWEST])
def test_virtual_threads_with_frames_in_the_heap(frontend, vm):
    stacks = frontend.stacks(java.crash_core(vm, "Virtual"))

    for label, (tid, frames) in java.traces(stacks.program_output).items():
        if tid and label != "crashed":
            shown = java.briefs(stacks[tid])
            mounted = [function for function, _, _ in shown].index(CARRIER[0])
            # Some of the VM's traces end with the frame that enters the continuation, and some just before.
            assert frames in (shown[:mounted], shown[: mounted + 1]), label
            assert [function for function, _, _ in shown[mounted:][:3]] == CARRIER, label
            assert shown[-1][0] == "java.util.concurrent.ForkJoinWorkerThread.run"
            assert stacks[tid].notes == []


@pytest.mark.parametrize("vm", [21, 25, *NEWEST])
def test_unmounted_virtual_threads(vm):
    core = java.crash_core(vm, "Virtual")

    views = java.own_views(frontends.GDB.run(core, "hotspot-frames --all-threads"))
    text = frontends.CLI.run(core, "mixbt stacks --full")

    for label in ("parked", "pooled"):
        functions = [function for function, _, _ in java.traces(core.output)[label].frames]
        shown = [frame.function for frame in views[label]]
        # JDK 21 leaves out yield0, even when it is asked for hidden frames.
        assert (shown[1:] if vm == 21 else shown) == functions
        assert f'label="{label}"' in text
    assert "interpreted" not in views
    assert "native frames are missing" not in text


@pytest.mark.parametrize(("vm", "options"), java.ZGCS[1:])
def test_virtual_threads_after_zgc_has_moved_them(vm, options):
    with java.running(vm, "Virtual", "collect", options=[*options.split(), "-Xmx256m"]) as process:
        text = frontends.GDB.run(process.subject, "hotspot-frames --all-threads")
        stacks = frontends.CLI.stacks(process.subject)

    traces, views = java.traces(process.output), java.own_views(text)
    for label in ("parked", "pooled"):
        shown = [frame.function for frame in views[label]]
        assert (shown[1:] if vm == 21 else shown) == [function for function, _, _ in traces[label].frames]
    for label in ("interpreted", "two chunks", "compiled"):
        tid, frames = traces[label]
        assert (java.briefs(stacks[tid])[: len(frames)], stacks[tid].notes) == (frames, [])
