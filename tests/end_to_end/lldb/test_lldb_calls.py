"""Function calls that LLDB makes for scripts, conditions and editors."""

import re

import pytest

from tests.support import dap, differential_programs, tools
from tests.support.frontends import LLDB18, LLDB19, LLDB22

FINISH = ("breakpoint delete 1", "continue")


def exhaustive(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def printing(expression):
    return f"script print({expression}, flush=True)"


@pytest.mark.parametrize(
    ("lldb", "host"), [(LLDB22, "pinvoke"), exhaustive(LLDB19, "jni"), exhaustive(LLDB18, "jni")]
)
def test_a_scripts_call_outlives_own_signals_and_the_process_a_real_fault(lldb, host):
    commands = (
        printing("lldb.frame.EvaluateExpression('ask_host(-1) * 1.5').value"),
        printing("lldb.target.EvaluateExpression('ask_host(-1)', lldb.SBExpressionOptions()).value"),
        printing("lldb.frame.EvaluateExpression('descend(1, 0)').error"),
    )
    transcript = lldb.transcript(differential_programs.launch(host), *commands, *FINISH, before=["b inner"])
    of_frame, of_target, fault, *_ = transcript.outputs

    assert (of_frame, of_target) == ("10.5\n", "7\n")
    assert re.search(r"SIGSEGV.* The process has been returned to the state before", fault)
    assert transcript.program_output == differential_programs.undebugged(host).output


@pytest.mark.exhaustive
def test_a_call_in_a_callback_is_cut_off_with_a_note():
    callback = "breakpoint command add -s python -o \"frame.EvaluateExpression('ask_host(-1)')\" 1"
    transcript = LLDB22.transcript(differential_programs.launch("pinvoke"), before=["b inner", callback])

    assert transcript.loading.count("mixbt: LLDB has cut off a script's call at a signal.") == 1


@pytest.mark.exhaustive
@pytest.mark.parametrize("lldb", [LLDB19, LLDB22])
def test_a_condition_allocates_nothing_and_only_one_with_a_call_gets_a_caution(lldb, tmp_path):
    log = tmp_path / "packets"
    commands = (
        "breakpoint modify -c 'sizeof(counter) > 0' 1",
        "continue",
        f"log enable -f {log} gdb-remote packets",
        "breakpoint modify -c '(int)getpid() > 0' 1",
        "continue",
        "log disable gdb-remote",
    )
    transcript = lldb.transcript(differential_programs.launch("pinvoke"), *commands, before=["b inner"])
    caution = "mixbt: the condition of breakpoint 1 calls a function."

    assert [each.count(caution) for each in transcript.outputs] == [0, 0, 0, 0, 1, 0]
    # The log starts with the history of earlier packets.
    sent = b"".join(line for line in log.read_bytes().splitlines() if b"history[" not in line)
    assert b"send packet: $vCont" in sent
    assert b"send packet: $_M" not in sent


@pytest.mark.exhaustive
def test_an_editor_gets_no_address_of_a_managed_variable():
    subject = differential_programs.launch("jni")
    program, *arguments = map(str, subject.argv)
    settings = ["settings set symbols.enable-external-lookup false", LLDB22.load_plugin]
    with dap.serving(tools.with_own_python([tools.lldb(22, "lldb-dap")])) as client:
        client.request("initialize", adapterID="lldb-dap", linesStartAt1=True)
        client.send("launch", program=program, args=arguments, initCommands=settings)
        client.event("initialized")
        client.request("setFunctionBreakpoints", breakpoints=[{"name": "inner"}])
        client.request("configurationDone")
        frames = client.request("stackTrace", threadId=client.event("stopped")["threadId"])["stackFrames"]
        main = next(each["id"] for each in frames if "Rounds.main" in each["name"])
        scope = client.request("scopes", frameId=main)["scopes"][0]["variablesReference"]
        name = client.request("variables", variablesReference=scope)["variables"][-1]["name"]
        watch = client.request("evaluate", expression=f"&{name}", frameId=main, context="watch")

        assert watch["result"] == "<a managed variable has no address>"
