"""Loading the plugin into LLDB at any moment, and leaving native debugging alone."""

import re
import time

import pytest

from tests.support import cores, dotnet, frontends, java, processes, programs, terminals
from tests.support.frontend import DEBUG_ENVIRONMENT, check_for_failures
from tests.support.lldb_frontend import completing
from tests.support.subjects import Launch

THREADS, DEPTH = 200, 10
IMPORTS = 4


@pytest.fixture(scope="module")
def crowd():
    with java.running(17, "Threads", str(THREADS), str(DEPTH)) as process:
        yield process


def count_workers(listing):
    threads = re.findall(r"name = '(worker-\d+)'.*\n((?:.*frame #.*\n)+)", listing)
    return len({name for name, frames in threads if frames.count("[hotspot] Threads") >= DEPTH - 1})


def test_with_no_runtime_the_output_is_unchanged(lldb):
    launch = Launch([programs.compile_program("debugging/plain.c")])
    commands = (
        "bt",
        "bt 2",
        "bt all",
        "bt nonsense",
        "up 2",
        "frame variable",
        "p depth",
        "thread backtrace",
    )
    for subject in (launch, cores.kernel_core(launch)):
        with_plugin, without = (lldb.transcript(subject, *commands, plugin=each) for each in (True, False))
        assert with_plugin.outputs == without.outputs
        assert "descend(depth=2" in with_plugin.outputs[0]
        assert re.sub(r"Process \d+|lldb-\w+", "", with_plugin.loading) == re.sub(
            r"Process \d+|lldb-\w+", "", without.loading
        )


def test_the_users_own_stop_hook_is_left_alone(lldb):
    launch = Launch([programs.compile_program("debugging/plain.c")])
    before = ["b main", "target stop-hook add -n main -G true -o 'p 6 * 7'"]
    loading = lldb.transcript(launch, before=before).loading
    assert "- Hook" not in loading
    assert "42" in loading
    assert "stop reason = signal SIGSEGV" in loading


def test_loading_prints_nothing_imports_little_and_may_be_repeated(lldb):
    modules = "script import sys; print(sorted(m for m in sys.modules if m.count('.') == 1 and 'mixbt' in m))"
    first, second, loaded, status, usage, manual = lldb.run_each(
        None,
        lldb.load_plugin,
        lldb.load_plugin,
        modules,
        "mixbt status",
        "mixbt stacks --help",
        "help mixbt",
        plugin=False,
    )
    assert (first, second) == ("", "")
    assert loaded == "['mixbt.adapters', 'mixbt.commands', 'mixbt.runtimes']\n"
    assert status == "mixbt is on.\nNo runtime: there is no process or core.\n"
    assert "merge threads whose stacks are equal" in usage
    assert re.findall(r"^ +([\w-]+) +-- ", manual, re.MULTILINE) == [
        *("off", "on", "pass-signals", "print", "stacks", "status", "tables", "tasks", "where", "why")
    ]


def test_an_old_lldb_gets_one_line():
    lldb = frontends.LLDB18
    pretend = "script lldb.SBDebugger.GetVersionString = staticmethod(lambda: 'lldb version 14.0.6')"
    _, loading, status = lldb.run_each(None, pretend, lldb.load_plugin, "mixbt status", plugin=False)

    assert re.fullmatch(r"mixbt: not loaded: .* this is LLDB 14 .*`mixbt core CORE`.*\n", loading)
    assert "not a valid command" in status


@pytest.mark.parametrize("lldb", frontends.LLDBS)
def test_commands_and_options_complete(lldb):
    outputs = lldb.run_each(
        None, *map(completing, ("mixbt st", "mixbt stacks --f", "clr-f", "ark-frames --all"))
    )
    assert outputs == ["stacks status\n", "--folded --full\n", "clr-frames\n", "--all-threads\n"]


@pytest.mark.parametrize("command", ["bt all", "thread backtrace all"])
def test_importing_on_a_stopped_crowd_and_listing_it_at_once_never_hangs(crowd, command):
    lldb = frontends.LLDB22
    for _ in range(IMPORTS):
        # With nothing in between, and with LLDB's event thread still busy with the attach.
        steps = [*lldb.load_subject(crowd.subject, None), lldb.load_plugin, command, "detach"]
        argv = lldb.command_line(None, "script lldb.debugger.SetAsync(False)", *steps, plugin=False)
        output = processes.run(argv, DEBUG_ENVIRONMENT, timeout=40).output
        check_for_failures(output)
        assert count_workers(output) == THREADS


def test_nothing_is_left_on_disk(lldb, crowd, tmp_path):
    text = lldb.run(crowd.subject, "t 100", "up 8", "frame variable", "bt", env={"TMPDIR": tmp_path})
    assert "[hotspot]" in text
    assert list(tmp_path.glob("mixbt*")) == []


@pytest.fixture
def terminal(lldb):
    argv = [lldb.program, "-x", "-O", "settings set symbols.enable-external-lookup false"]
    with terminals.running(argv, prompt=r"false\n[^$]*\(lldb\) ") as started:
        yield started


DONE = "script print(6 * 7000)\n"


def test_typed_ahead_in_a_terminal(lldb, terminal, crowd):
    terminal.type(f"process attach -p {crowd.pid}\n{DONE}", "42000")
    text = terminal.type(f"{lldb.load_plugin}\nt 100\nup 3\nthread backtrace all\nbt all\n{DONE}", "42000")
    terminal.type("detach\n", "detached")
    assert count_workers(text) == THREADS
    assert len(re.findall(r"thread #150\b", text)) == 2


def test_ctrl_c_stops_a_walk(lldb, terminal):
    core = cores.kernel_core(dotnet.launch("Crashes", "overflow of the main thread"))
    loading = f"{lldb.load_plugin}\ntarget create -c {core.path} {core.exe}\nbt 20\n"
    terminal.type(loading, r"frame #19: .*Recurse")
    for command in ("bt", "mixbt stacks"):
        terminal.type(f"{command}\n", "")
        time.sleep(0.7)
        assert "Recurse" not in terminal.type("\x03", "mixbt: interrupted")
    terminal.type("bt 20\n", r"frame #19: .*Recurse")
