"""A live process is read at an instant when its objects stand still."""

import os
import signal
from contextlib import suppress
from types import SimpleNamespace

import pytest

import mixbt
from mixbt.api import between_collections
from mixbt.process.sources.live.tasks import thread_state
from mixbt.walk.session import Session
from tests.support import dotnet, java, processes, python, sampling
from tests.support.cli_frontend import MIXBT


@pytest.fixture
def collecting_jvm():
    with java.running(21, "Collecting") as process:
        yield process


def stop_in_a_collection(pid):
    attached = mixbt.attach(pid, debug_directories=[])
    while True:
        os.kill(pid, signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED)
        with attached:
            if attached.is_collecting():
                return
        os.kill(pid, signal.SIGCONT)


def read_from_a_collection_on(pid, read, monkeypatch):
    """The process stays in a collection until mixbt begins to wait for its end. No time passes for mixbt."""
    stop_in_a_collection(pid)
    clock = SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: os.kill(pid, signal.SIGCONT))
    monkeypatch.setattr(between_collections, "time", clock)
    return mixbt.attach(pid, debug_directories=[]).read_with_tasks(read)


def test_a_deadlock_virtual_threads_and_a_static_are_read_after_the_collection(collecting_jvm, monkeypatch):
    def read(process):
        deadlocks = [each.summary for each in process.findings() if each.kind == "deadlock"]
        return deadlocks, len(process.tasks()), process.evaluate("Collecting.ANSWER[0]")

    found = read_from_a_collection_on(collecting_jvm.pid, read, monkeypatch)

    assert found == (["Deadlock: 2 threads wait for each other."], 3, 42)


def test_dotnet_tasks_are_read_after_the_collection(monkeypatch):
    with dotnet.running(dotnet.launch("Collecting")) as process:
        assert read_from_a_collection_on(process.pid, lambda each: len(each.tasks()), monkeypatch) == 3


@pytest.mark.parametrize("count", [40, pytest.param(1000, marks=pytest.mark.exhaustive)])
def test_dotnet_tasks_are_all_found_in_every_phase_of_the_collector(count):
    """Objects can be read while they are being marked, so some readings fall in that phase."""
    with dotnet.running(dotnet.launch("Collecting")) as process:
        attached = mixbt.attach(process.pid, debug_directories=[])
        found = []
        for _ in range(count):
            attached.search_ahead()
            with attached, suppress(mixbt.TargetError):
                found.append(len(attached.tasks()))

    assert set(found) == {3}


def test_a_dotnet_task_that_fills_a_gap_after_the_search_is_found():
    counts, found = range(2, 10), []
    with dotnet.running(dotnet.launch("Promoting")) as process:
        attached = mixbt.attach(process.pid, debug_directories=[])
        for count in counts:
            attached.search_ahead()
            sampling.send(process, "")
            process.wait_for_line(f"waiting {count}.")
            with attached:
                found.append(len(attached.tasks()))

    assert found == list(counts)


def test_a_collection_that_does_not_end_is_named_and_nothing_is_denied(collecting_jvm):
    stop_in_a_collection(collecting_jvm.pid)

    tasks, why = (processes.run([*MIXBT, name, collecting_jvm.pid]).output for name in ("tasks", "why"))

    assert "No task was found, but unmounted virtual threads could not be listed." in tasks.splitlines()
    assert "A collection is moving objects, which may hide a deadlock. Look again after it.\n" in why
    assert "unmounted virtual threads are missing: a collection is moving objects" in tasks
    assert "The process has been stopped by SIGSTOP. `kill -CONT` lets it run on.\n" in why


def test_a_wrong_name_is_reported_without_a_long_stop():
    with python.running(12, "many_tasks.py", 1) as process:
        states = set()

        def read(attached):
            states.add(thread_state(process.pid, process.pid))
            return attached.evaluate("sys.nothing")

        with pytest.raises(mixbt.TargetError, match="nothing"):
            mixbt.attach(process.pid, debug_directories=[]).read_instant(read)

    assert "t" not in states


def test_a_runtime_that_fails_its_checks_only_while_it_runs_is_read(monkeypatch):
    attach_one, failures = Session._attach_one, [mixbt.TargetError("a thread has just ended")]

    def fail_at_first(session, name):
        if failures:
            raise failures.pop()
        return attach_one(session, name)

    monkeypatch.setattr(Session, "_attach_one", fail_at_first)
    with python.running(12, "many_tasks.py", 1) as process:
        attached = mixbt.attach(process.pid, debug_directories=[])

        (stack,) = attached.read_threads(lambda thread: thread.snapshot().managed_frames())

    assert (failures, stack[-1].function, attached.problems()) == ([], "<module>", [])
