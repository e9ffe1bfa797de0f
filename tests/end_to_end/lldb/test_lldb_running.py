"""Running and stepping under LLDB, near managed frames."""

import os
import re
import statistics

import pytest

from tests.support import album, differential_programs, processes, terminals, tools
from tests.support.album import AT_THE_CRASH, COUNTING, line_of
from tests.support.frontends import LLDB22
from tests.support.lldb_frontend import SETTINGS
from tests.support.subjects import Remote

IN_COUNT = ["b count_once"]
NOTICE = "mixbt: passing the runtime's own SIGSEGV"


def managed(lldb, backtrace):
    return [frame.brief for frame in lldb.parse_stack(backtrace).managed]


def test_a_thousand_null_checks_pass_and_the_crash_stops_once(lldb):
    transcript = lldb.transcript(album.launch("-Xint", null_checks=1000), "bt")

    assert "caught 1000" in transcript.program_output
    assert transcript.loading.count(NOTICE) == 1
    assert transcript.loading.count("stop reason = signal SIGSEGV") == 1
    assert managed(lldb, transcript.outputs[0]) == AT_THE_CRASH


def test_the_setting_and_the_users_configuration_turn_passing_off(lldb):
    for command in ("mixbt pass-signals off", "process handle SIGSEGV --stop true"):
        transcript = lldb.transcript(album.launch(null_checks=1), before=[command])
        assert "stop reason = signal SIGSEGV" in transcript.loading
        assert NOTICE not in transcript.loading
        assert "caught" not in transcript.program_output


def test_stacks_stay_right_across_steps_threads_and_a_second_run(lldb):
    launch = album.launch()
    relaunch = lldb.load_subject(launch, "/dev/null")[-1].replace("/dev/null.err", "/dev/null")
    commands = (
        *("bt", "up 2", "down 2", "finish", "up", "next", "step", "bt", "t 1", "up", "t 2", "up 3", "bt"),
        *(
            "breakpoint disable 1",
            "continue",
            "thread backtrace",
            "bt",
            "breakpoint enable 1",
            relaunch,
            "bt",
        ),
    )
    outputs = lldb.run_each(launch, *commands, before=IN_COUNT)
    first, stepped, switched, crashed, second_run = (
        output for command, output in zip(commands, outputs, strict=True) if command == "bt"
    )

    assert [managed(lldb, text) for text in (first, stepped, switched, second_run)] == [COUNTING] * 4
    assert "count_once(step=1)" in stepped
    assert managed(lldb, crashed) == AT_THE_CRASH
    for text in (stepped, switched, crashed):
        frames = lldb.parse_stack(text).frames
        assert [frame.number for frame in frames] == list(range(len(frames)))


def test_finish_returns_into_managed_code_and_through_it(lldb):
    commands = (
        "breakpoint delete 1",
        "up",
        "finish",
        "register read pc",
        "next",
        "stepi",
        "bt",
        "finish",
        "bt",
    )
    _, _, returned, register, refusal, _, stepped, _, outer = lldb.run_each(
        album.launch(), *commands, before=IN_COUNT
    )
    assert "[hotspot] Album.count" in returned
    assert "rip = 0x" in register
    assert refusal.startswith("error: mixbt: managed code cannot be stepped by lines")
    assert lldb.parse_stack(stepped).frames[0].brief == COUNTING[0]
    assert lldb.parse_stack(outer).frames[0].brief == COUNTING[1]


def test_step_off_the_end_of_a_c_function_stops(lldb):
    last_line = line_of("count_once(step);", album.FOLDER / "album.c") + 1
    _, backtrace = lldb.run_each(album.launch(), "step", "bt 2", before=[f"b album.c:{last_line}"])
    assert [frame.brief for frame in lldb.parse_stack(backtrace).frames] == COUNTING


def test_finish_refuses_where_lldb_would_run_past_the_caller(lldb):
    _, refusal, backtrace = lldb.run_each(album.launch(), "f 2", "finish", "bt")
    assert refusal.startswith("error: mixbt: LLDB cannot run to frame #3")
    assert managed(lldb, backtrace) == AT_THE_CRASH


def test_through_lldb_server_with_small_reads(lldb, tmp_path):
    launch, pipe, packets = album.launch(), tmp_path / "port", tmp_path / "packets"
    os.mkfifo(pipe)
    server = [
        tools.lldb(22, "lldb-server"),
        "gdbserver",
        "--named-pipe",
        pipe,
        "127.0.0.1:0",
        "--",
        *launch.argv,
    ]
    with processes.running(server, ready=None):
        remote = Remote(f"127.0.0.1:{pipe.read_text().rstrip(chr(0))}", launch.argv[0])
        _, _, backtrace, report = lldb.run_each(
            remote, "continue", f"log enable -f {packets} gdb-remote packets", "bt", "mixbt stacks"
        )

    assert managed(lldb, backtrace) == managed(lldb, report.partition("\n\n")[0]) == AT_THE_CRASH
    sizes = [int(size, 16) for size in re.findall(rb"send packet: \$[xm]\w+,(\w+)#", packets.read_bytes())]
    assert statistics.median(sizes) == 512
    assert sum(sizes) < 1 << 20


@pytest.mark.parametrize("host", ["jni", pytest.param("pinvoke", marks=pytest.mark.exhaustive)])
def test_in_a_terminal_a_passed_signal_does_not_make_lldb_interrupt_the_process(host, tmp_path):
    packets = tmp_path / "packets"
    loading = LLDB22.load_subject(differential_programs.launch(host), tmp_path / "output")
    steps = (
        *SETTINGS,
        LLDB22.load_plugin,
        "tbreak inner",
        *loading,
        f"log enable -f {packets} gdb-remote packets",
    )
    argv = [LLDB22.program, "-x", *(word for step in steps for word in ("-O", step))]
    with terminals.running(argv, r"stop reason[\s\S]*\(lldb\)") as terminal:
        ending = terminal.type("continue\n", r"Process \d+ (exited|stopped)")

    assert "exited" in ending
    assert b"read packet: $T0b" in packets.read_bytes()
    assert b"sent packet: \\x03" not in packets.read_bytes()
