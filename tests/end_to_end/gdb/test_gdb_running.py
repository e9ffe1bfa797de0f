"""Running and stepping under GDB, near managed frames."""

import re

from tests.support import album, processes, tools
from tests.support.album import AT_THE_CRASH, COUNTING, line_of
from tests.support.java import ZERO
from tests.support.subjects import Remote

IN_COUNT = ["break count_once"]
NOTICE = "mixbt: passing the runtime's own SIGSEGV"
TOP_FUNCTION = "python print(gdb.newest_frame().name())"


def managed(gdb, backtrace):
    return [frame.brief for frame in gdb.parse_stack(backtrace).managed]


def test_a_thousand_null_checks_pass_and_the_crash_stops_once(gdb):
    transcript = gdb.transcript(album.launch("-Xint", null_checks=1000), "bt")

    assert "caught 1000" in transcript.program_output
    assert transcript.loading.count(NOTICE) == 1
    assert transcript.loading.count("received signal SIGSEGV") == 1
    assert managed(gdb, transcript.outputs[0]) == AT_THE_CRASH


def test_passing_outlasts_deleting_all_breakpoints(gdb):
    output = gdb.run(
        album.launch("-Xint", null_checks=1), "delete", "continue", before=["break JNI_CreateJavaVM"]
    )
    assert output.count("received signal SIGSEGV") == 1
    assert "Java_Album_crash" in output


def test_the_setting_turns_passing_off(gdb):
    transcript = gdb.transcript(
        album.launch(null_checks=1), "info breakpoints", before=["set mixbt-pass-signals off"]
    )
    assert "received signal SIGSEGV" in transcript.loading
    assert "caught" not in transcript.program_output
    assert transcript.outputs[0].startswith("No breakpoints")


def test_a_signal_that_the_user_has_configured_is_left_alone(gdb):
    launch = album.launch("-XX:-CreateCoredumpOnCrash")
    early = gdb.transcript(launch, before=["handle SIGSEGV nostop noprint pass"]).loading
    late = gdb.run(launch, "handle SIGSEGV nostop noprint pass", "delete 1", "continue", before=IN_COUNT)
    assert ["signal SIGSEGV" in output for output in (early, late)] == [False, False]
    assert ["exited with code 01" in output for output in (early, late)] == [True, True]


def test_stacks_stay_right_across_steps_threads_and_a_second_run(gdb):
    outputs = gdb.run_each(
        album.launch(),
        *("bt", "finish", "up", "next", "step", "bt", "thread 1", "thread 2", "bt"),
        *("disable 1", "continue", "bt", "enable 1", "run", "bt"),
        before=IN_COUNT,
    )
    first, stepped, switched, crashed, second_run = (output for output in outputs if output.startswith("#0"))

    assert [managed(gdb, text) for text in (first, stepped, switched, second_run)] == [COUNTING] * 4
    assert "count_once (step=1)" in stepped
    assert managed(gdb, crashed) == AT_THE_CRASH


def test_finish_returns_into_managed_code_and_through_it(gdb):
    outputs = gdb.run_each(album.launch(), "delete 1", "up", "finish", "bt", "finish", "bt", before=IN_COUNT)
    assert gdb.parse_stack(outputs[3]).frames[0].brief == COUNTING[0]
    assert gdb.parse_stack(outputs[5]).frames[0].brief == COUNTING[1]


def test_moving_among_c_frames_disturbs_no_breakpoint(gdb):
    _, before, _, after, managed_frame, refusal = gdb.run_each(
        album.launch(),
        "break *$pc",
        "info breakpoints",
        "up",
        "info breakpoints",
        "up 2",
        "return",
        before=IN_COUNT,
    )
    assert after == before
    assert gdb.parse_stack(managed_frame).frames[-1].brief == COUNTING[1]
    assert refusal.startswith("mixbt: a managed frame cannot be popped")


def test_step_off_the_end_of_a_c_function_stops(gdb):
    last_line = line_of("count_once(step);", album.FOLDER / "album.c") + 1
    _, backtrace = gdb.run_each(album.launch(), "step", "bt 2", before=[f"break album.c:{last_line}"])
    assert [frame.brief for frame in gdb.parse_stack(backtrace).frames] == COUNTING


def test_finish_refuses_where_the_program_would_run_away(gdb):
    launch = album.launch(vm=ZERO)
    stack = gdb.parse_stack(gdb.run(launch, "bt", before=IN_COUNT))
    level = stack.managed[0].number
    _, backtrace, refusal, top, *_, finished = gdb.run_each(
        launch,
        *(f"frame {level}", "bt", "finish", TOP_FUNCTION, "delete 1", f"frame {level - 1}", "finish", "bt 1"),
        before=IN_COUNT,
    )
    assert refusal.startswith(f"mixbt: frame #{level + 1} has no return address of its own")
    assert top == "count_once\n"
    # Selecting a frame tags its pc, which must reach neither a backtrace nor a breakpoint.
    assert gdb.parse_stack(backtrace).frames[level].pc == stack.frames[level].pc
    assert gdb.parse_stack(finished).frames[0].brief == COUNTING[0]


def test_through_gdbserver(gdb):
    launch = album.launch()
    with processes.running(
        [tools.program("gdbserver"), "127.0.0.1:0", *launch.argv], ready="Listening"
    ) as server:
        port = re.search(r"Listening on port (\d+)", server.output)[1]
        remote = Remote(f"127.0.0.1:{port}", launch.argv[0], "/")
        _, backtrace, report = gdb.run_each(remote, "continue", "bt", "mixbt stacks")
    assert managed(gdb, backtrace) == managed(gdb, report.partition("\n\n")[0]) == AT_THE_CRASH
