"""LLDB 15, the oldest that is supported and the one in OpenHarmony's SDK, against the command line."""

import pytest

from tests.support import album, ark, cores, data, minidumps, native
from tests.support.album import AT_THE_CRASH, COUNTING
from tests.support.ark import Capture
from tests.support.frontends import CLI, LLDB15, LLDB19

pytestmark = pytest.mark.exhaustive


def managed(stack):
    return [frame.brief for frame in stack.managed if frame.file]


def kernel_core():
    return cores.kernel_core(album.launch())


def minidump():
    return minidumps.saved(album.launch("-Xint", "-Xshare:off", "-XX:+UseSerialGC"), "full")


@pytest.mark.parametrize("make", [kernel_core, minidump])
def test_bt_is_mixed(make):
    assert managed(LLDB15.stacks(make()).containing("Album.main")) == AT_THE_CRASH


def test_our_commands_print_what_they_do_in_a_newer_lldb():
    commands = (
        *("mixbt stacks --full", "mixbt stacks --json", "mixbt why", "mixbt status", "mixbt where $pc"),
        *("hotspot-frames --slots", f"mixbt tables {native.sframe_only_library()}"),
    )

    outputs = LLDB15.run_each(kernel_core(), *commands)

    assert [output for output in outputs if not output or output.startswith("error: ")] == []
    assert outputs == LLDB19.run_each(kernel_core(), *commands)


def test_values_are_printed():
    number = CLI.stacks(kernel_core()).stopped.functions.index("Album.décode")
    commands = (f"frame select {number}", "mixbt print path", "p path", "frame variable path", "up", "p page")

    _, *paths, _, page = LLDB15.run_each(kernel_core(), *commands)

    assert [text.split()[-1] for text in (*paths, page)] == [*['"cat.png"'] * 3, "1"]


def test_a_program_runs_and_steps_once_its_first_signal_is_passed():
    commands = ("continue", "bt", "finish", "bt", "breakpoint disable 1", "continue", "bt")

    transcript = LLDB15.transcript(
        album.launch("-Xint", null_checks=20), *commands, "frame select 3", "p page", before=["b count_once"]
    )

    *outputs, _, page = transcript.outputs
    stacks = [LLDB15.parse_stack(text) for each, text in zip(commands, outputs, strict=True) if each == "bt"]
    assert list(map(managed, stacks)) == [COUNTING, COUNTING, AT_THE_CRASH]
    assert "caught 20" in transcript.program_output
    assert page.split()[-1] == "1"


def test_arks_values_are_printed_on_32_bit_arm():
    core = Capture("5.0.3-cpp-nested-arm").core()

    assert LLDB15.run_each(core, "frame select 5", "mixbt print arg1")[1] == '"hello"\n'


@pytest.mark.parametrize(
    "case",
    [*data.cases(f"{ark.ARM_CAPTURES}/*-nested-arm"), "3.2.0-asm-nested-aarch64", "7.0-aot-inlined"],
)
def test_arks_frames_are_those_of_the_command_line(case):
    core = Capture(case).core()

    expected = managed(CLI.stacks(core).stopped)

    assert len(expected) >= 3
    assert managed(LLDB15.stacks(core).stopped) == expected
