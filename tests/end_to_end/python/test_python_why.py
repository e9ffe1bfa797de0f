"""`mixbt why` on Python programs."""

import json
import re
import time

import pytest

import mixbt
from tests.support import cores, processes, programs, python
from tests.support.cli_frontend import MIXBT


def findings(target):
    output = processes.run([*MIXBT, "why", target, "--json"], check=False).output
    return json.JSONDecoder().raw_decode(output, output.index("{"))[0]["findings"]


def deadlock(process):
    """The lines on the two waits, without their threads. The last one begins just after "ready"."""
    deadline = time.monotonic() + processes.TIME_LIMIT
    while not (found := [each for each in findings(process.pid) if each["kind"] == "deadlock"]):
        assert time.monotonic() < deadline, findings(process.pid)
    (finding,) = found
    assert len(finding["threads"]) == 2
    assert process.pid in finding["threads"]
    return sorted(line.partition(" waits for ")[2] for line in finding["details"] if " waits for " in line)


@pytest.mark.parametrize("minor", python.RELEASES)
def test_the_exception_being_raised_has_its_causes(minor):
    core = cores.kernel_core(python.launch(minor, "raising.py"))
    crash, exception = findings(core.path)

    def line(text):
        return programs.line_of(text, python.SOURCES / "raising.py")

    assert crash["kind"] == "crash"
    assert [(each["relation"], each["type"], each["message"]) for each in exception["causes"]] == [
        (None, "RuntimeError", "no total, 7"),
        ("cause", "ValueError", "invalid literal for int() with base 10: 'no number'"),
        ("context", "KeyError", "tea"),
    ]
    assert [[(at["function"], at["line"]) for at in each["frames"]] for each in exception["causes"]] == [
        [("total", line("raise Runtime")), ("<module>", line("    total()"))],
        [("price", line("no number")), ("total", line('"tea"'))],
        [("look_up", line("{}[key]")), ("price", line("    look_up(key)"))],
    ]


@pytest.mark.parametrize("minor", python.RELEASES)
def test_a_deadlock_with_a_pthread_mutex(minor):
    with python.running(minor, "deadlock.py") as process:
        gil, mutex = deadlock(process)
    assert gil == f"the GIL, which {process.pid} holds"
    assert "<ledger_lock>" in mutex


@pytest.mark.parametrize("minor", python.RELEASES)
def test_an_exception_that_c_has_set_from_a_message(minor):
    """Before 3.12 there is no instance yet."""
    _, exception = findings(cores.kernel_core(python.launch(minor, "raising.py", "text")).path)
    assert [(each["type"], each["message"]) for each in exception["causes"]] == [("RuntimeError", "text")]


def waits(pid):
    """By each thread's name: its state, what it waits for, and the owners' names."""
    with mixbt.attach(pid) as process:
        names = {thread.tid: "main" if thread.tid == pid else thread.name for thread in process.threads()}
        return {
            names[thread.tid]: (
                thread.state,
                re.sub(r"@\w+| \d+", "", wait.description),
                names.get(wait.owner),
            )
            for thread in process.threads()
            if (wait := thread.waits_for)
        }


@pytest.mark.parametrize("minor", python.RELEASES)
def test_the_waits_of_threading_and_import(minor):
    expected = {
        "first": ("blocked", "threading.RLock", "second"),
        "second": ("blocked", "threading.RLock", "first"),
        "patient": ("timed-waiting", "threading.RLock", "first"),
        "plain": ("blocked", "threading.Lock", None),
        "twice": ("blocked", "threading.Lock", None),
        "joiner": ("waiting", "the end of thread", "first"),
        "patient joiner": ("timed-waiting", "the end of thread", "first"),
        "late importer": ("blocked", "the import of slow", "importer"),
    }
    if minor >= 12:
        expected["late finder"] = ("blocked", "the import lock", "finder")
    with python.running(minor, "locks.py") as process:
        deadline = time.monotonic() + processes.TIME_LIMIT
        while True:
            found = waits(process.pid)
            # At its end the main thread joins the others, in any order.
            if found.pop("main", ())[:2] == ("waiting", "the end of thread") and found == expected:
                break
            assert time.monotonic() < deadline, found
        (cycle,) = (each for each in findings(process.pid) if each["kind"] == "deadlock")
    line = programs.line_of("with other", python.SOURCES / "locks.py")
    assert cycle["summary"] == "Deadlock: 2 threads wait for each other."
    assert [each.strip() for each in cycle["details"][1:4:2]] == [f"in take (locks.py:{line})"] * 2


@pytest.mark.parametrize("minor", python.RELEASES)
def test_with_blocks_and_running_futures_name_owners(minor):
    expected = {
        "first": ("blocked", "threading.Lock", "second"),
        "second": ("blocked", "threading.Lock", "first"),
        "twice": ("blocked", "threading.Lock", "twice"),
        "leaver": ("blocked", "threading.Lock", None),
        "borrower": ("blocked", "threading.Lock", None),
        "awaiter": ("waiting", "Future, which runs", "poster_0"),
        "poster_0": ("blocked", "threading.RLock", "awaiter"),
        "starved_0": ("waiting", "Future, which is queued in a full executor", "starved_0"),
    }
    line = programs.line_of("starved.submit(print)", python.SOURCES / "holders.py")
    with python.running(minor, "holders.py") as process:
        deadline = time.monotonic() + processes.TIME_LIMIT
        while (found := waits(process.pid)) != expected:
            assert time.monotonic() < deadline, found
        report = findings(process.pid)
    deadlocks = [(len(each["threads"]), each["certain"]) for each in report if each["kind"] == "deadlock"]
    assert sorted(deadlocks) == [(1, False), (1, False), (2, False), (2, True)]
    assert [(each["queued"], each["details"]) for each in report if each["kind"] == "starvation"] == [
        (1, [f"1 is blocked in await_own_pool (holders.py:{line})"])
    ]


@pytest.mark.parametrize("minor", python.RELEASES)
@pytest.mark.parametrize(("words", "message"), [((), "the ledger is broken"), (("computed",), None)])
def test_a_fatal_error(minor, words, message):
    (finding,) = findings(cores.kernel_core(python.launch(minor, "fatal.py", *words)).path)
    assert finding["summary"].startswith("Fatal error")
    assert finding["message"] == message


@pytest.mark.exhaustive
@pytest.mark.parametrize("minor", python.ALL)
def test_busy_threads_that_cannot_deadlock_are_never_said_to(minor):
    kinds, owned = set(), 0
    with python.running(minor, "contended.py") as running:
        live, deadline = mixbt.attach(running.pid), time.monotonic() + processes.TIME_LIMIT
        while owned < 100:
            assert time.monotonic() < deadline
            with live as process:
                kinds |= {finding.kind for finding in process.findings()}
                waiting = filter(None, (thread.waits_for for thread in process.threads()))
                owned += any(wait.kind == "plain-lock" and wait.owner for wait in waiting)
    assert "deadlock" not in kinds


def test_a_deadlock_with_a_java_monitor():
    with python.with_java("deadlock") as process:
        gil, monitor = deadlock(process)
    assert gil == f"the GIL, which {process.pid} holds"
    assert monitor.startswith("the monitor of java.util.Vector@")


def test_a_deadlock_with_a_dotnet_lock():
    with python.with_dotnet("deadlock") as process:
        gil, lock = deadlock(process)
    assert gil == f"the GIL, which {process.pid} holds"
    assert "System.Object@" in lock


def test_the_holder_of_the_gil_is_named_though_no_thread_waits():
    core = cores.kernel_core(python.launch(14, "raising.py"))
    assert processes.run([*MIXBT, "why", core.path], check=False).output.count("holds the GIL") == 1
