"""Under LLDB the plugin never loses the process, and gives no wrong value."""

import re

import pytest

from tests.support import album, dap, differential_programs, tools
from tests.support.frontends import LLDB18, LLDB19, LLDB22
from tests.support.hazards import HAZARDS, LENGTH_LINE, crowd, hazards

REFUSED = "error: mixbt: "


def exhaustive(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


@pytest.mark.parametrize(
    ("lldb", "fault", "function"),
    [
        (LLDB22, "overflow", "Java_Hazards_overflow"),
        (LLDB19, "blocked", "Java_Hazards_faultWhileBlocked"),
        (LLDB18, "default", "Hazards.length"),
        exhaustive(LLDB19, "overflow", "Java_Hazards_overflow"),
        exhaustive(LLDB22, "blocked", "Java_Hazards_faultWhileBlocked"),
    ],
)
def test_ordinary_signals_pass_and_a_fault_with_no_handler_stops(lldb, fault, function):
    transcript = lldb.transcript(hazards(fault), "bt 1")

    assert transcript.program_output == "outlived a broken pipe\nwoke a reader\n"
    assert re.findall(r"stop reason = signal (\w+)", transcript.loading) == ["SIGSEGV"]
    assert lldb.parse_stack(transcript.outputs[0]).functions == [function]


@pytest.mark.parametrize("lldb", [exhaustive(LLDB18), exhaustive(LLDB19), LLDB22])
def test_different_signals_at_one_stop_are_each_judged_by_their_own_details(lldb):
    transcript = lldb.transcript(crowd("end", 0, "-Ddivide=true", "-Dmisses=40"))

    assert "stop reason = signal" not in transcript.loading
    assert transcript.program_output == "finished\n"


@pytest.mark.parametrize("lldb", [exhaustive(LLDB19), LLDB22])
def test_a_call_leaves_other_threads_their_signals(lldb):
    commands = ("breakpoint delete 1", "p Java_Crowd_pause()", "continue")
    transcript = lldb.transcript(crowd("end", 0), *commands, before=["b Java_Crowd_pause"])

    assert transcript.outputs[1] == "(int) 1\n"
    assert transcript.program_output == "finished\n"


def test_no_breakpoint_binds_to_managed_code_and_print_is_right_or_refuses(lldb):
    place = f"Hazards.java:{LENGTH_LINE}"
    commands = (
        "bt",
        "b Hazards.main",
        "rb hotspot..Hazards|managed.frames",
        "breakpoint list -b",
        "p zero",
        "p no",
    )
    sums = ("p no ? 1 : 2", "p zero -1", "expression zero + 1")
    refused = ("p values[0]", "p values + 1")
    transcript = lldb.transcript(hazards("default"), *commands, *sums, *refused, before=[f"b {place}"])
    _, by_name, _, listing, zero, no, choice, less, more, *refusals = transcript.outputs

    assert transcript.loading.count(f"mixbt: breakpoint 1 cannot be set: {place} is managed") == 1
    assert "mixbt: breakpoint 2 cannot be set: Hazards.main is managed" in by_name
    assert re.findall(r"locations = (\d+)", listing) == ["0"] * 3
    assert (zero, no) == ("zero = 0.0\n", "no = false\n")
    assert [each.split()[-1] for each in (choice, less, more)] == ["2", "-1", "1"]
    assert [each[: len(REFUSED)] for each in refusals] == [REFUSED] * len(refused)


@pytest.mark.parametrize("lldb", [LLDB18, exhaustive(LLDB19), LLDB22])
def test_print_follows_paths_and_uses_no_other_frames_registers(lldb):
    commands = ("expression int $kept = 5", "f 2", "p page.title", "v widths[1]", "p/x rows", "p $pc")
    *_, selected, title, width, rows, pc, register, _, kept = lldb.run_each(
        album.launch(), *commands, "register read rsp", "bt all", "p $kept"
    )

    assert (title, width) == ('page.title = "größe"\n', "widths[1] = 4\n")
    assert int(rows.split()[-1], 16) == 480
    assert int(pc.split()[-1], 16) == int(re.search(r"0x\w+", selected)[0], 16)
    assert register.startswith(f"{REFUSED}this frame has no registers")
    assert kept == "(int) 5\n"


@pytest.mark.parametrize(
    ("lldb", "host"), [(LLDB22, "pinvoke"), (LLDB19, "jni"), (LLDB18, "jni"), exhaustive(LLDB19, "pinvoke")]
)
def test_a_call_outlives_own_signals_and_the_process_a_real_fault(lldb, host):
    commands = ("p ask_host(-1) * 1.5", "p descend(1, 0)", "bt 1", "breakpoint delete 1", "continue")
    transcript = lldb.transcript(
        differential_programs.launch(host), *commands, before=["b inner", "display counter"]
    )
    value, fault, backtrace, _, rest = transcript.outputs

    assert value == "(double) 10.5\n"
    assert re.search(r"error: .*SIGSEGV.*\nThe process has been returned to the state before", fault)
    assert "stop reason = breakpoint 1.1" in backtrace
    # The user's hook has run at the breakpoint, and at none of the runtime's signals.
    assert (transcript.loading + rest).count("(int) $") == 1
    assert "Hook" not in transcript.loading + rest
    assert transcript.program_output == differential_programs.undebugged(host).output


def test_a_backtrace_in_a_users_hook_is_mixed_and_the_hook_list_is_the_users():
    transcript = LLDB19.transcript(
        album.launch(), "target stop-hook list", before=["target stop-hook add -o 'bt 3'"]
    )
    assert transcript.loading.count("[hotspot] Album.décode") == 1
    assert transcript.outputs[0].split() == ["Hook:", "1", "State:", "enabled", "Commands:", "bt", "3"]


def test_a_script_sees_mixed_frames_whatever_its_text():
    names = LLDB22.run(album.launch(), "script print([each.name for each in lldb.thread][2], flush=True)")
    assert names.startswith("[hotspot] Album.décode ")


def test_dap_never_verifies_a_managed_breakpoint_or_computes_with_a_managed_value():
    program, *arguments = map(str, hazards("default").argv)
    settings = ["settings set symbols.enable-external-lookup false", LLDB22.load_plugin]
    with dap.serving(tools.with_own_python([tools.lldb(22, "lldb-dap")])) as client:

        def set_breakpoint():
            request = {"source": {"path": str(HAZARDS)}, "breakpoints": [{"line": LENGTH_LINE}]}
            return client.request("setBreakpoints", **request)["breakpoints"][0]["verified"]

        def evaluate(expression):
            return client.request("evaluate", expression=expression, frameId=frame["id"], context="watch")

        client.request("initialize", adapterID="lldb-dap", linesStartAt1=True)
        client.send("launch", program=program, args=arguments, initCommands=settings)
        client.event("initialized")
        client.request("configurationDone")
        thread = client.event("stopped")["threadId"]
        frame = client.request("stackTrace", threadId=thread)["stackFrames"][0]

        assert frame["name"].startswith("[hotspot] Hazards.length")
        assert not set_breakpoint()
        assert [evaluate(name)["result"] for name in ("no", "zero")] == ["false", "0.0"]
        for expression in ("no ? 1 : 2", "zero + 1"):
            with pytest.raises(AssertionError, match="error"):
                evaluate(expression)
