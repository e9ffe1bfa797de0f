"""Unmounted virtual threads, on the C model and on real cores that have none: no proof on the real VM."""

import re

import pytest

import mixbt
from mixbt.formats.j9.ddr import Blob
from mixbt.runtimes.j9.layout import constants
from mixbt.runtimes.j9.virtual.continuations import are_listed, shared_lists, thread_buffers
from mixbt.runtimes.j9.virtual.threads import unmounted_threads
from tests.support import j9_captures, processes, reports
from tests.support.cli_frontend import MIXBT
from tests.support.j9_model import build

ENTER, LOCK = "jdk.internal.vm.Continuation.enter:2", "java.util.concurrent.locks.ReentrantLock$NonfairSync"
COMPILED = ["demo.Model.fromCompiled:None", "demo.Model.tiny:60", "demo.Model.hot:50"]
# Each thread's state, its wait's kind, object and owners, its frames, and the monitors that they hold.
THREADS = {
    "teller": (
        "blocked",
        ("monitor", "demo.Till", ["model main"]),
        ["demo.Model.teller:70", ENTER],
        ["demo.Safe"],
    ),
    "waiter": ("waiting", ("notify", "demo.Till", []), ["demo.Model.waiter:71", ENTER], []),
    "left": ("waiting", ("lock", LOCK, ["right"]), ["demo.Model.left:72", ENTER], []),
    "right": ("waiting", ("lock", LOCK, ["left"]), ["demo.Model.right:73", ENTER], []),
    "sleeper": ("timed-waiting", None, [*COMPILED, "demo.Model.sleeper:74", ENTER], []),
    "queued": ("running", None, [], []),
}
MISSING, ALL = "unmounted virtual threads are missing", "OpenJ9's unmounted virtual threads"
MONITORS, LOCKS = ["model main", "teller"], ["left", "right"]


def scene(flaw=""):
    return processes.running(["env", f"FLAW={flaw}", build(), "unmounted"])


def described(thread):
    wait, snapshot = thread.waits_for, thread.snapshot()
    return (
        thread.state,
        wait and (wait.kind, wait.object.partition("@")[0], [each.name for each in wait.owners]),
        [f"{frame.function}:{frame.line}" for frame in snapshot.managed_frames()],
        [each.partition("@")[0] for held in thread.monitors(snapshot).values() for each in held],
    )


def read(flaw):
    """The virtual threads, the deadlocks, and what is said to be missing."""
    with scene(flaw) as running, mixbt.attach(running.pid, debug_directories=[]) as process:
        listed = [each for each in process.threads() if each.is_virtual]
        threads = {each.name: described(each) for each in listed}
        assert len(threads) == len(listed)
        cycles = [
            sorted(each.name for each in found.shown)
            for found in process.findings()
            if found.kind == "deadlock"
        ]
        process.tasks()
        said = [*process.problems(), *process.unlisted_threads()]
        said += filter(None, (each.activity.problem for each in listed))
    return threads, sorted(cycles), [re.sub("0x[0-9a-f]+", "X", each) for each in said]


@pytest.mark.parametrize("moment", ["", "handing over"])
def test_they_have_frames_waits_and_locks_and_close_cycles(moment):
    assert read(moment) == (THREADS, [LOCKS, MONITORS], [])


def test_tasks_lists_them(frontend):
    with scene() as running:
        groups = reports.report("tasks", running.subject, frontend)["tasks"]
    places = [[f"{each['function']}:{each.get('line')}" for each in group["frames"]] for group in groups]
    assert sorted(places) == sorted(frames for _, _, frames, _ in THREADS.values())


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ("no thread", "the continuation at X names no virtual thread"),
        ("other continuation", "the virtual thread at X has another continuation"),
        ("other record", "the VM's record of the virtual thread at X does not fit it"),
        ("bounds", "the VM's record of the virtual thread at X does not fit it"),
        ("in a call from C", "the VM's record of the virtual thread at X does not fit it"),
    ],
)
def test_a_thread_that_fails_a_check_is_left_out(flaw, reason):
    threads, cycles, said = read(flaw)
    assert (set(threads), cycles) == (set(THREADS) - {"left"}, [MONITORS])
    assert said == [f"{MISSING}: {reason}", f"some of {ALL}"]


@pytest.mark.parametrize(
    ("flaw", "reason"),
    [
        ("list", "the list of continuations at X does not point back"),
        ("buffer", "the buffer of continuations at X is not the collector's"),
        ("collecting", "a collection is under way, and rebuilds the lists of them"),
    ],
)
def test_lists_that_cannot_be_trusted_give_no_thread(flaw, reason):
    assert read(flaw) == ({}, [], [f"{MISSING}: {reason}", ALL])


def test_a_list_ends_at_an_object_of_another_class():
    threads, _, said = read("class")
    assert threads == THREADS
    assert said == [f"{MISSING}: a list of continuations leads to X, which is not one", f"some of {ALL}"]


def test_frames_that_do_not_lead_to_the_entry_are_withheld():
    threads, _, said = read("end of stack")
    assert threads == THREADS | {"left": (*THREADS["left"][:2], [], [])}
    reason = "the frames do not lead to the entry of the thread's continuation"
    assert said == [f"frames of a virtual thread are missing: {reason}"]


def test_a_wait_whose_records_differ_closes_no_cycle():
    assert read("blocker")[1:] == ([LOCKS], ["the VM's two records of a virtual thread's monitor differ"])


def test_a_refuted_constant_gives_no_thread(monkeypatch):
    wrong = constants.Assumption(constants.Part.VIRTUAL_THREADS, "J9JavaStack", "end", 8, Blob.fields)
    monkeypatch.setattr(constants, "ASSUMPTIONS", [wrong])
    warning = "unmounted virtual threads are left out: this build's end is X, and mixbt knows only X"
    assert read("") == ({}, [], [warning, ALL])


def test_why_and_tasks_say_so_if_the_vm_keeps_no_lists():
    with scene("no lists") as process:
        why, tasks = (processes.run([*MIXBT, each, process.pid]).output for each in ("why", "tasks"))

    assert "  OpenJ9's unmounted virtual threads: mixbt cannot list them\n" in why
    assert "No task was found, but OpenJ9's unmounted virtual threads could not be listed.\n" in tasks


@pytest.mark.parametrize("name", j9_captures.names())
def test_the_real_lists_and_buffers_hold_together_and_are_empty(name):
    """JDK 17 has no virtual threads, but its collector has the places for them."""
    capture = j9_captures.Capture(name)
    services = capture.runtime._services
    assert are_listed(services.vm)
    assert list(shared_lists(services.vm))
    assert len(list(thread_buffers(services))) == len(list(services.threads))
    assert list(unmounted_threads(services)) == []
    assert services.heap.collector.is_collecting() == (name == "gc")
    assert not any(each.is_virtual for each in capture.runtime.threads())
    assert capture.runtime.unlisted_threads() is None
