"""Crash sites, the VM's own signals, and stops at any instruction."""

import re

import pytest

from tests.support import cores, frontends, java, java_stops
from tests.support.java import NEWEST, ZERO
from tests.support.subjects import Launch

CALLERS = ["Natives.crash", "Faults.crash", "Faults.main"]


def faults(vm, how, *options):
    """With every signal left to the plugin."""
    return Launch(java.launch(vm, "Faults", how, options=options).argv)


def functions(stack):
    return [frame.function for frame in stack.managed]


@pytest.mark.parametrize(
    ("vm", "how"), [(17, "null-call"), (17, "smash"), (17, "overflow"), (ZERO, "null-call")]
)
def test_java_frames_follow_a_wreck_in_c(frontend, vm, how):
    stacks = frontend.stacks(cores.kernel_core(faults(vm, how, "-Xss256k" if vm != ZERO else "-Xss512k")))

    assert java.briefs(stacks.stopped) == java.traces(stacks.program_output)["crashed"].frames
    assert functions(stacks.stopped) == CALLERS
    assert bool(stacks.stopped.notes) == (how == "smash")
    assert how == "smash" or "Java_Natives_crash" in stacks.stopped.functions


def test_a_crash_during_shutdown(frontend):
    stacks = frontend.stacks(cores.kernel_core(faults(21, "shutdown")))

    assert java.briefs(stacks.stopped) == java.traces(stacks.program_output)["crashed"].frames
    assert functions(stacks.containing("java.lang.Shutdown.shutdown"))[0] == "java.lang.Object.wait0"


@pytest.mark.parametrize(
    ("gdb", "vm"),
    [
        *((frontends.GDB, vm) for vm in (8, 11, 17, 21, ZERO)),
        (frontends.GDB18, 25),
        *(pytest.param(frontends.GDB, vm, marks=pytest.mark.exhaustive) for vm in (26, 27)),
    ],
)
def test_the_vms_own_signals_pass_and_the_crash_stops(gdb, vm):
    transcript = gdb.transcript(faults(vm, "routine"), "bt")

    stack = gdb.parse_stack(transcript.outputs[0])
    assert "caught 1000" in transcript.program_output
    assert transcript.loading.count("received signal") == 1
    assert (stack.functions[0], functions(stack)) == ("store_through", CALLERS)


@pytest.mark.parametrize(
    "vm", [8, 25, *(pytest.param(vm, marks=pytest.mark.exhaustive) for vm in (11, 17, 21)), *NEWEST]
)
def test_a_truncated_file_passes_where_the_vm_makes_an_error_of_it(vm):
    # Before JDK 14, a bulk copy from such a file is a crash.
    words = ("truncated", "in bulk") if vm >= 17 else ("truncated",)

    transcript = frontends.GDB.transcript(Launch(java.launch(vm, "Faults", *words).argv), "bt")

    assert transcript.program_output.count("survived java.lang.InternalError") == 2 * len(words)
    assert re.findall(r"received signal (\w+)", transcript.loading) == ["SIGSEGV"]
    assert functions(frontends.GDB.parse_stack(transcript.outputs[0])) == CALLERS


def test_a_truncated_file_stops_where_it_is_a_crash():
    transcript = frontends.GDB.transcript(faults(21, "checksum"), "bt")

    assert re.findall(r"received signal (\w+)", transcript.loading) == ["SIGBUS"]
    assert frontends.GDB.parse_stack(transcript.outputs[0]).functions[0] == "StubRoutines::updateBytesCRC32"


def test_a_null_given_to_unsafe_is_a_real_fault(gdb):
    stack = gdb.stacks(faults(17, "unsafe")).stopped

    assert functions(stack)[-3:] == ["Faults.poke", "Faults.misuseUnsafe", "Faults.main"]


@pytest.mark.parametrize("options", [["-Xint"], []])
def test_a_stack_overflow_in_java(gdb, options):
    launch = faults(17, "recursion", "-Xss256k", *options)
    # The first fault is the VM's probe of the processor.
    stack = gdb.stacks(launch, before=["set mixbt-pass-signals off"], after=["continue"]).stopped

    assert len(functions(stack)) > 1000
    assert (set(functions(stack)[:-1]), functions(stack)[-1], java_stops.as_stop(stack).notes) == (
        {"Faults.recurse"},
        "Faults.main",
        [],
    )


def test_a_full_collection_of_jdk_8_leaves_indexes_for_bytecode_pointers(gdb):
    stops = ["tbreak JVM_GC", "tbreak Threads::gc_epilogue"]
    commands = ("thread apply all bt", "continue", "thread apply all bt")

    before, _, during = gdb.run_each(faults(8, "collection", "-XX:+UseSerialGC"), *commands, before=stops)

    assert "gc_epilogue" in during
    places = [re.findall(r" Faults\.(?:collect|main)\w* .* at (\S+)", text) for text in (before, during)]
    assert len(places[0]) == 2
    assert places[1] == places[0]


def test_start_up_a_collection_and_exit(gdb):
    stops = (
        "CodeCache::initialize",
        "TemplateInterpreter::initialize_code",
        "JVM_RegisterSignal",
        "GenMarkSweep::mark_sweep_phase3",
        "_exit",
    )
    commands = [step for _ in stops for step in ("thread apply all bt", "continue")]

    outputs = gdb.run_each(
        faults(17, "collection", "-XX:+UseSerialGC"), *commands, before=[f"tbreak {stop}" for stop in stops]
    )

    *before_java, initialising, collecting, exiting = outputs[::2]
    assert all(
        stop in text and "[hotspot]" not in text for stop, text in zip(stops, before_java, strict=False)
    )
    assert "[hotspot] java.lang.System.initPhase1 ()" in initialising
    assert "[hotspot] Faults.main (arguments=<being moved by the collector>)" in collecting
    assert "SafepointBlob" in collecting
    assert "[hotspot] Faults.spin (whole=4242, fraction=0.5)" in collecting
    assert "_exit" in exiting
    assert not any("mixbt:" in text for text in outputs[::2])


@pytest.mark.parametrize(
    ("vm", "mode"),
    [
        (8, "tiered"),
        (17, "C1"),
        (21, "interpreted"),
        (25, "tiered"),
        (ZERO, "interpreted"),
        *(pytest.param(vm, "tiered", marks=pytest.mark.exhaustive) for vm in (26, 27)),
    ],
)
def test_random_stops_and_single_steps(vm, mode):
    tally = java_stops.campaign(vm, mode, count=100, steps=15)

    assert [str(stop) for stop in tally.wrong] == []
    assert tally.complete_share >= 0.97, str(tally.incomplete[0])
    assert tally.places > 200


def test_single_steps_in_gdb(gdb):
    warm_up, options = java_stops.busy_arguments(17, "tiered")
    with java.running(17, "Busy", warm_up, options=options) as process:
        # The other threads are not held: this one may be about to wait for the collector.
        outputs = gdb.run_each(process.subject, java.select_main_thread(process.pid), *["stepi", "bt"] * 150)

    stops = [java_stops.as_stop(gdb.parse_stack(text)) for text in outputs[2::2]]
    assert [str(stop) for stop in stops if stop.notes or not java_stops.is_possible()(stop)] == []


@pytest.mark.parametrize("vm", [21, 25, *NEWEST])
def test_random_stops_in_a_virtual_thread_that_keeps_yielding(vm):
    tally = java_stops.campaign_on_a_carrier(vm, "tiered", count=60, steps=5)

    assert [str(stop) for stop in tally.wrong] == []
    assert all("virtual thread" in stop.notes[0] or "changing" in stop.notes[0] for stop in tally.incomplete)
    assert tally.complete_share > 0.4
