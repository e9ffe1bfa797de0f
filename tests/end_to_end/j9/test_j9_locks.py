"""States, lock lines and findings on real OpenJ9 cores, against their javacores."""

import re

import pytest

import mixbt
from mixbt.runtimes.j9.layout.vm import Vm
from tests.support.j9_captures import Capture, names

STATES = {
    "R": ["running"],
    "B": ["blocked"],
    "CW": ["waiting", "timed-waiting"],
    "P": ["waiting", "timed-waiting"],
}
BLOCK = re.compile(
    r'\w+ on: (?:<unknown>|(\S+)@(0x\w+)) Owned by: (?:<\w+>|"(.*?)" .*?)(?: Initializing thread: "(.*)")?'
)


def address(spelled):
    return int(spelled.rpartition("@")[2], 16)


@pytest.mark.parametrize("name", ["lock-states", "jit-lock-monitors"])
def test_states_and_lock_lines_are_the_javacores(name):
    capture = Capture(name)
    expected = {thread["name"]: thread for thread in capture.java_threads if "javacore_state" in thread}
    with mixbt.open_core(capture.core) as process:
        threads = [thread for thread in process.threads() if thread.name in expected]
        assert len(threads) == len(expected) > 10
        for thread in threads:
            theirs, wait = expected[thread.name], thread.waits_for
            block = BLOCK.fullmatch(theirs["javacore_block"] or "")
            _, wanted, owner, initialiser = block.groups() if block else [None] * 4
            owners = [each.name for each in wait.owners] if wait else []
            if initialiser:
                assert (thread.state, wait.kind, owners) == ("blocked", "class-init", [initialiser])
                continue
            assert thread.state in STATES[theirs["javacore_state"]], thread
            assert (wait and address(wait.object)) == (wanted and int(wanted, 16)), thread
            if wait and wait.is_lock:
                assert (owners or [re.search('"(.*)"', wait.note)[1]]) == [owner]

            snapshot = thread.snapshot()
            frames = [frame for frame in snapshot.managed_frames() if "$$Lambda" not in frame.function]
            held = thread.monitors(snapshot)
            ours = [
                (index, address(each)) for index, frame in enumerate(frames) for each in held.get(frame, ())
            ]
            listed = [(each["frame"], address(each["object"])) for each in theirs["javacore_locks"]]
            # A javacore says that a thread has entered the synchronized method at which it is blocked.
            assert sorted(ours) == sorted(each for each in listed if each[1] != int(wanted or "0", 16)), (
                thread
            )


@pytest.mark.parametrize("name", names())
def test_every_wait_can_be_read(name):
    runtime = Capture(name).runtime
    assert {runtime.activity(thread).problem for thread in runtime.threads()} == {None}


def test_the_cycles_of_every_kind_of_lock():
    with mixbt.open_core(Capture("lock-states").core) as process:
        findings = process.findings()
        timed = {thread.name for thread in process.threads() if thread.state == "timed-waiting"}

    assert [{each.name for each in found.shown} for found in findings if found.kind == "deadlock"] == [
        {"juc-ab", "juc-ba"},
        {"monitor-then-juc", "juc-then-monitor"},
        {"egg", "hen"},
    ]
    assert timed == {"try-lock", "sleeper", "timed-waiter", "Common-Cleaner"}
    assert sum('its owner, "leaver", has ended' in finding.summary for finding in findings) == 1


def test_the_cycles_of_monitors_are_the_javacores():
    capture = Capture("jit-lock-monitors")
    sections = capture.javacore.split("Deadlock detected")[1:]
    theirs = [set(re.findall(r'2LKDEADLOCKTHR +Thread "(.*?)"', section)) for section in sections]
    with mixbt.open_core(capture.core) as process:
        ours = [
            {each.name for each in found.shown} for found in process.findings() if found.kind == "deadlock"
        ]

    assert len(theirs) == 4
    assert sorted(map(sorted, ours)) == sorted(map(sorted, theirs))


def test_a_carrier_is_known_by_its_second_thread_object(monkeypatch):
    """The captures are of JDK 17, so each thread is given a carrier's object, which for one is another."""
    with mixbt.open_core(Capture("lock-states").core) as process:
        rider = next(thread for thread in process.threads() if thread.name == "egg").identities[-1]
    optional = Vm.optional

    def with_carriers(vm, address, structure, name):
        if name != "carrierThreadObject":
            return optional(vm, address, structure, name)
        return vm.field(address, structure, "threadObject") + 8 * (address == rider.address)

    monkeypatch.setattr(Vm, "optional", with_carriers)
    with mixbt.open_core(Capture("lock-states").core) as process:
        assert [each.activity.carries for each in process.threads() if each.activity.carries] == ["egg"]
