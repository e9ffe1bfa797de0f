"""Function calls that LLDB makes for scripts, conditions and editors."""

import platform
import re

import pytest

from tests.support import differential_programs, lldb_dap
from tests.support.frontends import LLDB18, LLDB19, LLDB22

CUT_OFF = "has interrupted a call that was running managed code"
FINISH = ("breakpoint delete 1", "continue")


def exhaustive(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def printing(expression):
    return f"script print({expression}, flush=True)"


@pytest.mark.parametrize(
    ("lldb", "host"),
    [(LLDB22, "pinvoke"), (LLDB19, "jni"), exhaustive(LLDB19, "pinvoke"), exhaustive(LLDB18, "pinvoke")],
)
def test_a_call_by_any_route_outlives_own_signals_and_the_process_a_real_fault(lldb, host):
    before = ["breakpoint set -n inner -c 'ask_host(-1) == 7 && round == 2' -C 'p ask_host(-1) + 1'"]
    calls = (
        printing("lldb.frame.EvaluateExpression('ask_host(-1)').value"),
        printing("lldb.target.EvaluateExpression('ask_host(-1)', lldb.SBExpressionOptions()).value"),
        printing("lldb.target.FindFirstGlobalVariable('tally').EvaluateExpression('ask_host(-1)').value"),
        "expression -u false -- ask_host(-1)",
        "expression -i false -- ask_host(-1)",
        "expression -t 60000000 -- ask_host(-1)",
    )
    fault = printing("lldb.frame.EvaluateExpression('descend(1, 0)').error")
    transcript = lldb.transcript(
        differential_programs.launch(host), "bt", *calls, fault, "bt", *FINISH, before=before
    )
    first, *values, error, last, _, _ = transcript.outputs

    assert "(int) 8\n" in transcript.loading
    assert "error" not in transcript.loading
    assert "inner(round=2)" in first
    assert [each.split()[-1] for each in values] == ["7"] * len(calls)
    assert re.search(r"SIGSEGV.*\nThe process has been returned to the state before", error)
    assert CUT_OFF not in error
    assert last == first
    assert transcript.program_output == differential_programs.undebugged(host).output


@pytest.mark.exhaustive
@pytest.mark.parametrize("lldb", [LLDB19, LLDB22])
def test_a_call_in_a_callback_outlives_own_signals_in_a_second_run_too(lldb):
    subject = differential_programs.launch("pinvoke")
    call = "print(frame.EvaluateExpression('ask_host(-1)').value, flush=True); return False"
    relaunch = lldb.load_subject(subject, "/dev/null")[-1].replace("/dev/null.err", "/dev/null")
    before = ["b inner", f'breakpoint command add -s python -o "{call}" 1']
    transcript = lldb.transcript(subject, relaunch, before=before)

    assert [each.splitlines().count("7") for each in (transcript.loading, *transcript.outputs)] == [12, 12]
    assert transcript.program_output == differential_programs.undebugged("pinvoke").output


@pytest.mark.exhaustive
@pytest.mark.parametrize("lldb", [LLDB19, LLDB22])
def test_a_real_fault_under_managed_code_cuts_the_call_off_with_a_note(lldb):
    """The host calls `inner`, which calls `twice`. An invalid instruction is put there."""
    spoil = "memory write twice 0x0f 0x0b" if platform.machine() == "x86_64" else "memory write -s 4 twice 0"
    _, _, call, backtrace = lldb.run_each(
        differential_programs.launch("pinvoke"),
        *("breakpoint delete 1", spoil, "p ask_host(1)", "bt 1"),
        before=["b inner"],
    )
    assert call.count(CUT_OFF) == 1
    assert "SIGILL" in call
    assert lldb.parse_stack(backtrace).functions == ["inner"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("release", [19, 22])
def test_an_editors_condition_and_watch_outlive_own_signals(release):
    point = {"name": "inner", "condition": "ask_host(-1) == 7 && round == 2"}
    with lldb_dap.stopped(differential_programs.launch("pinvoke"), point, release) as editor:
        top = editor.frames()[0]
        assert [editor.evaluate(top, each) for each in ("ask_host(-1)", "round")] == ["7", "2"]
        editor.client.request("continue", threadId=editor.thread)
        expected = differential_programs.undebugged("pinvoke").output.strip()
        while expected not in editor.client.event("output")["output"]:
            pass


@pytest.mark.exhaustive
@pytest.mark.parametrize("lldb", [LLDB19, LLDB22])
def test_importing_late_keeps_the_selection_and_calls_are_cared_for(lldb):
    passing = "process handle SIGSEGV -s {0} -n {0} -p true"
    commands = (passing.format("true"), "up", lldb.load_plugin, "p depth", "p ask_host(-1)", *FINISH)
    subject = differential_programs.launch("pinvoke")._replace(passed_signals=["SIGSEGV"])
    transcript = lldb.transcript(subject, *commands, before=["b leaf"], plugin=False)

    assert transcript.outputs[3:5] == ["(int) 0\n", "(int) 7\n"]
    assert transcript.program_output == differential_programs.undebugged("pinvoke").output


@pytest.mark.exhaustive
@pytest.mark.parametrize("lldb", [LLDB19, LLDB22])
def test_a_condition_allocates_nothing(lldb, tmp_path):
    log = tmp_path / "packets"
    commands = (
        "breakpoint modify -c 'sizeof(counter) > 0' 1",
        "continue",
        f"log enable -f {log} gdb-remote packets",
        "breakpoint modify -c '(int)getpid() > 0' 1",
        "continue",
        "log disable gdb-remote",
    )
    lldb.transcript(differential_programs.launch("pinvoke"), *commands, before=["b inner"])

    # The log starts with the history of earlier packets.
    sent = b"".join(line for line in log.read_bytes().splitlines() if b"history[" not in line)
    assert b"send packet: $vCont" in sent
    assert b"send packet: $_M" not in sent


@pytest.mark.exhaustive
def test_an_editor_gets_no_address_of_a_managed_variable():
    with lldb_dap.stopped(differential_programs.launch("jni"), {"name": "inner"}) as editor:
        main = editor.frame("Rounds.main")
        assert editor.evaluate(main, "&arguments") == "<a managed variable has no address>"


@pytest.mark.parametrize("lldb", [LLDB22, exhaustive(LLDB19)])
def test_a_slow_call_into_managed_code_draws_no_note(lldb):
    """After a quarter of a second, LLDB interrupts the call and goes on with all threads."""
    launch = differential_programs.launch("jni")
    assert lldb.run(launch, "p ask_host(-2)", before=["b inner"]) == "(int) 7\n"
