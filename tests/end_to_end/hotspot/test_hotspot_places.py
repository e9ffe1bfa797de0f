"""Lines, inlined frames and stubs where the VM's own trace is no guide, and the source is."""

import re

import pytest

from mixbt.runtimes.hotspot.code import between_safepoints
from tests.support import cores, frontends, java, java_ledger, processes, scratch, tools
from tests.support.java import NEWEST, ZERO
from tests.support.subjects import Launch

FAULTS = (java.SOURCES / "Faults.java").read_text(encoding="utf-8").split("\n")
# The faulting method is compiled, with all but one of its callees inlined.
INLINING = [
    f"-XX:CompileCommand={each}" for each in ("quiet", "dontinline,Faults::record", "exclude,Faults::misuse*")
]


def line_of(text):
    (number,) = [number for number, row in enumerate(FAULTS, 1) if row.strip().startswith(text)]
    return number


def crash(vm, how, *options):
    return cores.kernel_core(Launch(java.launch(vm, "Faults", how, options=options).argv))


def places(stack):
    return [(frame.function, frame.line) for frame in stack.managed]


@pytest.mark.parametrize("vm", [8, 25, *NEWEST])
def test_a_crash_between_two_calls_is_blamed_on_neither(frontend, vm):
    stack = frontend.stacks(crash(vm, "inlined-unsafe", *INLINING)).stopped

    assert places(stack) == [
        ("Faults.readBetweenCalls", None),
        ("Faults.handle", line_of("readBetweenCalls(")),
        ("Faults.misuseUnsafe", line_of("handle(")),
        ("Faults.main", line_of("misuseUnsafe(")),
    ]


def test_what_is_left_out_has_a_note(frontend):
    text = frontend.run(crash(25, "inlined-unsafe", *INLINING), "mixbt stacks")

    assert re.findall(r"(Faults\.\w+) .*\nmixbt: (.*)", text) == [
        (
            "Faults.readBetweenCalls",
            "the JIT has recorded no place here, so the line and any methods inlined at it are left out",
        )
    ]


def test_a_crash_has_its_line_if_the_jit_recorded_every_instruction():
    stack = frontends.CLI.stacks(crash(17, "inlined-unsafe", *INLINING, "-XX:+DebugNonSafepoints")).stopped

    assert places(stack)[-4:-2] == [
        ("Faults.readBetweenCalls", line_of("long value = unsafe")),
        ("Faults.handle", line_of("readBetweenCalls(")),
    ]


@pytest.mark.parametrize("vm", [8, 21, *NEWEST])
def test_a_stub_has_the_name_that_hs_err_gives(frontend, vm):
    core = crash(vm, "checksum")

    stack = frontend.stacks(core).stopped

    stubs = [frame.function for frame in stack.frames if frame.kind == "stub"]
    assert stubs == [re.search(r"^# v +~(StubRoutines::\S+)", core.output, re.MULTILINE)[1], "call_stub"]
    assert places(stack)[-1] == ("Faults.main", line_of("useTruncated(20_000, Faults::checksum"))


@pytest.mark.exhaustive
def test_a_kotlin_inline_function_has_its_own_line():
    folder, kotlin = scratch.new_folder("kotlin"), tools.prefix("kotlin")
    sources = sorted(java.SOURCES.glob("*.kt"))
    compiler = next(kotlin.rglob("kotlin-compiler.jar"))
    runtime = compiler.with_name("kotlin-stdlib.jar")
    processes.run([*java.launcher(21), "-XX:TieredStopAtLevel=1", "-jar", compiler, *sources, "-d", folder])

    with processes.running([*java.launcher(21), "-cp", f"{folder}:{runtime}", "WaiterKt"]) as process:
        stack = frontends.CLI.stacks(process.subject).containing("WaiterKt.serve")

    assert java.briefs(stack)[-3:-1] == [
        ("WaiterKt.serve", "Retrying.kt", 4),
        ("WaiterKt.main", "Waiter.kt", 6),
    ]


@pytest.mark.parametrize(
    ("vm", "mode", "options"),
    [
        (8, "C1", ""),
        (17, "tiered", ""),
        (21, "interpreted", "-XX:+UseZGC"),
        (25, "tiered", "-XX:+UseZGC"),
        (ZERO, "interpreted", ""),
        *(pytest.param(vm, "tiered", "", marks=pytest.mark.exhaustive) for vm in tools.UNSTABLE_JDK_VERSIONS),
    ],
)
def test_lines_and_values_at_random_stops(vm, mode, options):
    verdicts = java_ledger.campaign(vm, mode, 80, options.split())

    counts = verdicts.counts
    assert verdicts.wrong == []
    assert min(counts["lines"], counts["values"] - counts["values withheld"]) > 40


def test_the_random_stops_catch_a_reader_that_shows_the_next_safepoint(monkeypatch):
    def next_safepoint(body, at):
        return body.reached_after(at)[0]

    monkeypatch.setattr(between_safepoints._Body, "own_record", next_safepoint)

    assert java_ledger.campaign(17, "C1", 200, ["-XX:+DisableExplicitGC"]).wrong
