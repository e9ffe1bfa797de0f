"""Commands that nobody types: those of breakpoints, of stop hooks and of `lldb --batch`."""

import re

import pytest

from tests.support import differential_programs, dotnet, processes, programs, tools
from tests.support.frontend import DEBUG_ENVIRONMENT, check_for_failures
from tests.support.frontends import LLDB19, LLDB22
from tests.support.hazards import crowd
from tests.support.lldb_frontend import SETTINGS
from tests.support.subjects import Launch


def breakpoint_with(function, *commands):
    return f"breakpoint set -n {function} " + " ".join(f"-C '{each}'" for each in commands)


def numbers_in(output):
    return re.findall(r"^\(int\) (?:\$?\w+ = )?(-?\d+)$", output, re.MULTILINE)


@pytest.mark.parametrize("lldb", [LLDB22, pytest.param(LLDB19, marks=pytest.mark.exhaustive)])
def test_they_act_on_the_stopped_thread_while_the_main_one_is_in_managed_code(lldb):
    library = programs.compile_library(differential_programs.WORK)
    assembly = dotnet.application(differential_programs.FOLDER / "Aside.cs", library, "-optimize-")
    before = [
        breakpoint_with("inner", "p round", "v round", "p round + counter + 1"),
        "target stop-hook add -n inner -o 'p round + 2' -o 'v round'",
    ]
    launch = Launch([tools.dotnet(dotnet.NEWEST), assembly], dotnet.ENVIRONMENT)
    transcript = lldb.transcript(launch, before=before)

    assert sorted(numbers_in(transcript.loading)) == ["4", "4", "4", "5", "6"]
    assert "error" not in transcript.loading


@pytest.mark.parametrize("lldb", [LLDB19, pytest.param(LLDB22, marks=pytest.mark.exhaustive)])
def test_a_breakpoints_commands_all_run(lldb):
    """The plugin answers each of the first three when it is typed."""
    commands = ("p class", "thread list", "up", "p 1234", "breakpoint disable 1", "continue")
    before = [breakpoint_with("Java_Rounds_inner", *commands)]
    transcript = lldb.transcript(differential_programs.launch("jni"), before=before)

    assert numbers_in(transcript.loading) == ["1234"]
    assert "failed" not in transcript.loading


def test_a_batch_goes_on_beside_a_runtimes_signal_and_ends_at_a_crash():
    steps = 20
    commands = [
        *SETTINGS,
        LLDB22.load_plugin,
        "b Java_Crowd_pause",
        *LLDB22.load_subject(crowd("crash", 0), "/dev/null"),
        *["thread step-inst --run-mode all-threads"] * steps,
        *("p 1", "continue", "p 2"),
    ]
    commands = [each.replace("/dev/null.err", "/dev/null") for each in commands]
    options = [word for each in commands for word in ("-o", each)]
    argv = tools.with_own_python([LLDB22.program, "-x", "--batch", *options, "-k", "p 3", "-k", "quit"])
    output = processes.run(argv, DEBUG_ENVIRONMENT).output

    check_for_failures(output)
    assert output.count("stop reason = instruction step into") == steps
    assert numbers_in(output) == ["1", "3"]
