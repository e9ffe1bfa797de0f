"""Reading a live process from a copy of its memory: one instant, and no walk while it is stopped."""

import itertools
import os
import signal

import pytest

import mixbt
from mixbt.commands.render_text import text_report
from mixbt.commands.report import name_native_frames, take_snapshots
from mixbt.model.gaps import Gap
from mixbt.process.sources.live.tasks import list_threads, thread_state
from tests.support import (
    dotnet,
    dotnet_stops,
    java,
    java_stops,
    processes,
    programs,
    python,
    random_stops,
    sampling,
)

MAGIC = 0x5EED
THREADS = 21


def moving(mode):
    return processes.running([programs.compile_program("target/moving.c"), mode])


def number_reader(process, attached):
    current = int(process.wait_for_line("ready").split()[1], 16)

    def word(address):
        return int.from_bytes(attached.read(address, 8), "little")

    return lambda: word(word(current))


def wait_until_asleep(pid):
    while any(thread_state(pid, tid) != "S" for tid in list_threads(pid)):
        os.sched_yield()


@pytest.mark.parametrize("mode", ["swap", "hop"])
@pytest.mark.parametrize("reader", ["the busy thread", "an idle thread"])
def test_two_instants_are_never_mixed(mode, reader):
    with moving(mode) as process:
        attached = mixbt.attach(process.pid, debug_directories=[])
        number = number_reader(process, attached)
        chosen = process.pid if reader == "the busy thread" else max(list_threads(process.pid))
        for _ in range(25):
            found = attached.read_threads(lambda thread: number() if thread.tid == chosen else MAGIC)
            assert found == [MAGIC] * THREADS


@pytest.mark.parametrize("mode", ["swap", "hop"])
def test_a_reading_of_the_whole_process_never_mixes_two_instants(mode):
    with moving(mode) as process:
        attached = mixbt.attach(process.pid, debug_directories=[])
        number = number_reader(process, attached)
        assert [attached.read_instant(lambda _: number()) for _ in range(25)] == [MAGIC] * 25


def test_a_process_runs_while_its_tasks_are_read():
    with python.running(12, "many_tasks.py", 30) as process:
        wait_until_asleep(process.pid)

        def read(attached):
            return thread_state(process.pid, process.pid) == "t", len(attached.tasks())

        assert mixbt.attach(process.pid, debug_directories=[]).read_with_tasks(read) == (False, 31)


def test_a_reading_of_the_whole_process_is_repeated_if_only_registers_have_changed():
    with moving("rest") as process:
        wait_until_asleep(process.pid)
        attached = mixbt.attach(process.pid, debug_directories=[])
        calls = itertools.count()
        assert attached.read_instant(lambda _: next(calls)) == 0

        attached._source.moved_since = lambda _: {max(list_threads(process.pid))}
        assert attached.read_instant(lambda _: next(calls)) == 2


def test_only_an_error_of_one_instant_is_raised():
    with moving("hop") as process:
        attached = mixbt.attach(process.pid, debug_directories=[])
        number = number_reader(process, attached)

        def look_up(table):
            return attached.read_threads(lambda _: table[number()], only=process.pid)

        assert [look_up({MAGIC: "found"}) for _ in range(25)] == [["found"]] * 25
        with pytest.raises(KeyError, match=str(MAGIC)):
            look_up({})


def test_a_resting_process_is_read_once_and_runs_meanwhile():
    with moving("rest") as process:
        wait_until_asleep(process.pid)
        attached = mixbt.attach(process.pid, debug_directories=[])
        states = []

        def read(thread):
            wait_until_asleep(process.pid)
            states.append(thread_state(process.pid, thread.tid))
            return thread.tid, thread.snapshot()

        found = attached.read_threads(read)

        assert [tid for tid, _ in found] == sorted(list_threads(process.pid))
        assert states == ["S"] * THREADS


def test_a_warning_from_a_reading_that_did_not_count_is_dropped():
    with moving("rest") as process:
        wait_until_asleep(process.pid)
        attached = mixbt.attach(process.pid, debug_directories=[])
        current = int(process.wait_for_line("ready").split()[1], 16)

        def read(_thread):
            pointer = attached.read(current, 8)
            attached._session.target.report("true" if pointer == bytes(8) else "true only at first")
            with open(f"/proc/{process.pid}/mem", "wb", buffering=0) as memory:
                os.pwrite(memory.fileno(), bytes(8), current)
            return pointer

        assert attached.read_threads(read) == [bytes(8)] * THREADS
        assert attached.problems() == ["true"]


def test_a_process_that_is_killed_meanwhile():
    with moving("rest") as process:

        def kill(_thread):
            os.kill(process.pid, signal.SIGKILL)
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)

        with pytest.raises(mixbt.TargetError, match=f"process {process.pid} has ended"):
            mixbt.attach(process.pid).read_threads(kill)


def launches():
    return {"hotspot": java.launch(17, "Threads", "20", "12"), "clr": dotnet.launch("Threads", "20", "12")}


@pytest.mark.parametrize("runtime", ["hotspot", "clr"])
def test_the_report_is_that_of_a_stopped_process(runtime):
    launch = launches()[runtime]
    with processes.running(launch.argv, launch.env) as process:
        os.kill(process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOWAIT)
        copied = take_snapshots(mixbt.attach(process.pid, debug_directories=[]), None, None)
        with mixbt.attach(process.pid, debug_directories=[]) as stopped:
            held = take_snapshots(stopped, None, None)

    ours, theirs = (list(text_report(name_native_frames(each), group=False)) for each in (copied, held))
    assert ours == theirs
    assert sum(f"[{runtime}]" in line for line in ours) > 20


def busy_stacks(pid, tid, count):
    attached = mixbt.attach(pid, debug_directories=[])
    for _ in range(count):
        (snapshot,) = attached.read_threads(lambda thread: thread.snapshot(), only=tid)
        entries = snapshot.stack()
        frames = [entry for entry in entries if not isinstance(entry, Gap)]
        shown = [random_stops.Shown(frame.function, frame.file, frame.line) for frame in frames]
        yield random_stops.Stop(frames[0].pc, shown, [str(each) for each in entries if isinstance(each, Gap)])
    assert [each for each in attached.problems() if "a collection is moving objects" not in each] == []


COUNTS = [20, pytest.param(200, marks=pytest.mark.exhaustive)]


@pytest.mark.parametrize("count", COUNTS)
def test_a_busy_java_thread(count):
    warm_up, options = java_stops.busy_arguments(17, "tiered")
    with java.running(17, "Busy", warm_up, options=options) as process:
        tid = int(process.wait_for_line("ready").split()[1])
        tally = random_stops.judge(busy_stacks(process.pid, tid, count), java_stops.is_possible())
    assert tally.wrong == []
    assert tally.complete_share > 0.8


@pytest.mark.parametrize("count", COUNTS)
def test_a_busy_dotnet_thread_under_collections(count):
    with dotnet.running(dotnet.launch("Busy", "collect")) as process:
        tally = random_stops.judge(busy_stacks(process.pid, process.pid, count), dotnet_stops.is_possible)
    assert tally.wrong == []
    assert tally.complete_share > 0.8


@pytest.mark.parametrize("count", COUNTS)
def test_classes_that_are_unloaded_meanwhile(count):
    with sampling.java_program("sampling/Churn.java", options=["-XX:+UseSerialGC"]) as process:
        attached = mixbt.attach(process.pid, debug_directories=[])

        def read(thread):
            functions = [frame.function for frame in thread.snapshot().managed_frames()]
            jobs = [each for each in functions if each.startswith("Job")]
            return attached.static("Churn", "number") if jobs else None, jobs

        readings = (each for _ in range(50 * count) for each in attached.read_threads(read))
        in_jobs = (each for each in readings if each[1] and each[1][-1].endswith(".run"))
        seen = list(itertools.islice(in_jobs, count))

    assert len(seen) == count
    for number, functions in seen:
        assert functions == [f"Job{number}.descend"] * (len(functions) - 1) + [f"Job{number}.run"]
