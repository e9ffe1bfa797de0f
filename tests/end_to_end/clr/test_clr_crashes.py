""".NET stacks at crash sites, at any instruction, and while the runtime starts, collects and shuts down."""

import itertools
import re

import pytest

from tests.support import cores, dotnet, dotnet_stops, frontends, processes, scratch, stacks
from tests.support.dotnet_checks import expected, line_of, shown
from tests.support.frontends import CLI
from tests.support.subjects import Core

RECURSE = "Crashes.Program.Recurse"
# Each release meets several front ends, without every pairing being run.
TURNS = list(zip(itertools.cycle(dotnet.VERSIONS), frontends.FRONTENDS))


def crash(mode, version=dotnet.NEWEST):
    return dotnet.launch("Crashes", mode, version=version)


def repeats(output):
    """How deep the runtime says that the recursion went."""
    return int(re.search(r"Repeat(?:ed)? (\d+) times", output)[1])


def oracle(found):
    return expected(dotnet.traces(found.program_output)["crash"])


@pytest.mark.parametrize(("version", "frontend"), TURNS)
def test_stack_overflow_with_the_handler_on_another_stack(version, frontend):
    core = cores.kernel_core(crash("overflow", version))

    found = frontend.stacks(core)

    stack = found.containing(RECURSE)
    recursion = [(RECURSE, "Crashes.cs", line_of("Recurse(depth + 1)", "Crashes.cs"))] * repeats(core.output)
    assert shown(stack) == recursion + oracle(found)
    assert "abort" in " ".join(filter(None, stack.functions[:4]))
    assert stack.notes == []


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_the_runtimes_own_dump_of_an_overflow_in_a_stack_probe(version):
    dump = scratch.new_folder("dump") / "core"
    settings = {
        "DOTNET_DbgEnableMiniDump": "1",
        "DOTNET_DbgMiniDumpType": "1",
        "DOTNET_DbgMiniDumpName": dump,
    }
    subject = dotnet.launch("Crashes", "overflow in a stack probe", version=version, env=settings)
    output = processes.run(subject.argv, subject.env, check=False).output

    found = CLI.stacks(Core(dump, subject.argv[0], output=output))

    widely = "Crashes.Program.RecurseWidely"
    recursion = [(widely, "Crashes.cs", line_of("new Page()", "Crashes.cs"))] * repeats(output)
    assert shown(found.stopped) == recursion + oracle(found)


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_stops_during_a_collection(version):
    with dotnet.running(dotnet.launch("Busy", "collect", version=version)) as process:
        stops = list(itertools.islice(dotnet_stops.during_collections(process.pid), 20))

    assert len(stops) == 20
    for stop in stops:
        assert dotnet_stops.is_possible(stop), stop


@pytest.mark.parametrize(("version", "frontend"), TURNS)
def test_call_through_a_null_pointer(version, frontend):
    found = frontend.stacks(cores.kernel_core(crash("null call", version)))

    assert found.stopped.functions[:3] == [None, "call_null", "Crashes.Program.CallNull"]
    assert shown(found.stopped) == oracle(found)


@pytest.mark.parametrize(("version", "frontend"), TURNS)
def test_managed_frames_outlive_a_smashed_return_address(version, frontend):
    found = frontend.stacks(cores.kernel_core(crash("smashed return", version)))

    assert found.stopped.functions[:3] == ["crash", "smash", "Crashes.Program.Smash"]
    assert shown(found.stopped) == oracle(found)
    (note,) = found.stopped.notes
    assert "0x4141414141414141" in note


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_unhandled_exception(version):
    core = cores.kernel_core(crash("unhandled exception", version))

    text = CLI.run(core, f"mixbt stacks --thread {dotnet.traces(core.output)['crash'].tid}")

    assert 'Current exception: System.TimeoutException {Message = "nobody catches this 0"}' in text
    ours = [frame for frame in shown(stacks.parse_stack(text)) if frame[0].startswith("Crashes.")]
    assert ours == expected(dotnet.traces(core.output)["crash"])


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_a_thousand_caught_faults_do_not_stop_gdb(version):
    subject = crash("faults", version)._replace(passed_signals=())

    found = frontends.GDB.stacks(subject)

    assert found.stopped.functions[0] == "crash"
    assert shown(found.stopped) == oracle(found)


def test_lldb_passes_them_too_and_refuses_to_finish_into_read_only_code(lldb):
    subject = crash("a few faults", dotnet.NEWEST)._replace(passed_signals=())

    transcript = lldb.transcript(subject, "finish", "bt")

    refusal, backtrace = transcript.outputs
    assert refusal.startswith("error: mixbt: LLDB cannot run to frame #1")
    assert shown(lldb.parse_stack(backtrace)) == oracle(transcript)


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_crashes_during_shutdown(version):
    in_handler = CLI.stacks(cores.kernel_core(crash("exit handler", version)))
    after_runtime = CLI.stacks(cores.kernel_core(crash("atexit", version))).stopped

    assert shown(in_handler.stopped) == oracle(in_handler)
    assert after_runtime.functions[:2] == ["crash", "last_words"]
    assert (after_runtime.managed, after_runtime.notes) == ([], [])


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_stops_during_start_up_leave_native_stacks_whole(version):
    stops = ["break coreclr_initialize"]
    later = ["break pthread_create", "continue", "bt", "continue", "bt", "delete"]
    before_main = ["break coreclr_execute_assembly", "continue", "bt", "delete"]

    transcript = frontends.GDB.transcript(
        crash("null call", version), "bt", *later, *before_main, "continue", "bt", before=stops
    )

    *early, last = (stack for stack in map(stacks.parse_stack, transcript.outputs) if stack.frames)
    assert len(early) == 4
    for stack in early:
        assert "hostfxr_main_startupinfo" in stack.functions
        assert stack.notes == []
    assert shown(last) == oracle(transcript)


@pytest.mark.parametrize(
    ("version", "mode"), [(8, "optimised"), (9, "tiered"), (10, "unoptimised"), (10, "collecting")]
)
def test_any_instruction(version, mode):
    tally = dotnet_stops.campaign(version, mode, count=40, steps=40)

    assert not tally.wrong, tally.wrong[0]
    assert tally.complete_share >= 0.95, tally.incomplete[0]
    assert tally.places > 100
