"""States, lock lines and findings on HotSpot, against planted waits and against jstack."""

import contextlib
import cProfile
import json
import pstats
import re
import signal

import pytest

import mixbt
from mixbt.model import locks
from tests.support import cores, frontends, java, java_arm64, planted, processes, qemu, scratch, tools
from tests.support.cli_frontend import MIXBT
from tests.support.planted import Step
from tests.support.subjects import Launch

EXHAUSTIVE = pytest.mark.exhaustive
STATES = {"RUNNABLE": "running", "BLOCKED": "blocked", "WAITING": "waiting", "TIMED_WAITING": "timed-waiting"}
WANTED = re.compile(
    r"- (?:waiting on|waiting to lock|waiting to re-lock in wait\(\)|parking to wait for) +<(0x\w+)>"
)
COMPILED_LIBRARY = (*planted.MODES["c2"], "-XX:CompileCommand=compileonly,java.util.concurrent.*::*")
IN_CI = [(8, "c2"), (11, "interpreted"), (17, "c1"), (21, "interpreted"), (25, "c2")]
SETTINGS = [
    *((vm, mode, "") for vm, mode in IN_CI),
    *(
        pytest.param(vm, mode, "", marks=EXHAUSTIVE)
        for vm in (*tools.JDK_VERSIONS, *tools.UNSTABLE_JDK_VERSIONS)
        for mode in planted.MODES
        if (vm, mode) not in IN_CI
    ),
    pytest.param(java.ZERO, "interpreted", "", marks=EXHAUSTIVE),
    pytest.param(8, "c1", "-XX:BiasedLockingStartupDelay=0", marks=EXHAUSTIVE),
    pytest.param(21, "c2", "-XX:+UnlockExperimentalVMOptions -XX:LockingMode=2", marks=EXHAUSTIVE),
    pytest.param(25, "c1", "-XX:+UseCompactObjectHeaders", marks=EXHAUSTIVE),
    pytest.param(25, "c1", "-XX:+UseZGC", marks=EXHAUSTIVE),
]


def number_of(thread):
    """A thread's number in the plan, also if it only carries that thread."""
    name = thread.activity.carries or thread.name or ""
    return int(name.rpartition(planted.NAME)[2]) if planted.NAME in name else None


def seen(process):
    """The owners and the cycles, by the threads' numbers."""
    survey = process.survey()
    numbers = {identity: number_of(thread) for thread in survey.threads for identity in thread.identities}
    owners = {
        number_of(thread): numbers[thread.waits_for.owners[0]]
        for thread in survey.threads
        if number_of(thread) is not None and thread.waits_for and thread.waits_for.owners
    }
    deadlocks = [finding for finding in survey.findings if finding.kind == "deadlock"]
    return owners, {frozenset(map(number_of, finding.shown)) for finding in deadlocks}


@contextlib.contextmanager
def settled(vm, plan, options=()):
    """The running program, once it shows the plan. No earlier stop may show another cycle.

    Afterwards its core must show the plan too.
    """
    expected = planted.planted_owners(plan), planted.planted_cycles(plan)

    def shows_plan(process):
        found = seen(process)
        assert found[1] <= expected[1]
        states = [thread.state for thread in process.threads() if number_of(thread) is not None]
        return found == expected and "running" not in states

    folder = scratch.new_folder("planted")
    argv = [*planted.ALLOW_CORES, *planted.java_argv(vm, "Planted", *plan, options=options)]
    with processes.running(argv, cwd=folder) as process:
        planted.wait_until(process.pid, shows_plan)
        yield process
        process.popen.send_signal(signal.SIGABRT)
        process.popen.wait(processes.TIME_LIMIT)
    (core,) = folder.glob("core*")
    with mixbt.open_core(core, debug_directories=[]) as dumped:
        assert seen(dumped) == expected
    core.unlink()


def address(spelled):
    return int(spelled.rpartition("@")[2], 16)


def jstack_locks(vm, pid):
    """Each thread's state, wanted object and held monitors. jstack also lists those given up in `wait`."""
    home = java.home(25 if vm in tools.UNSTABLE_JDK_VERSIONS else vm)
    output = processes.run([home / "bin/jstack", "-J-Xint", pid]).output.partition("\nFound ")[0]
    threads = {}
    for name, body in re.findall(r'^"(planted .*?)"(.*?)\n\n', output, re.MULTILINE | re.DOTALL):
        wanted = next((int(found, 16) for found in WANTED.findall(body)), None)
        holds = [
            (function, int(found, 16))
            for function, lines in re.findall(r"\tat (.*?)\(.*((?:\n\t- .*)*)", body)
            for found in re.findall(r"- locked <(0x\w+)>", lines)
        ]
        threads[name] = STATES[re.search(r"State: (\w+)", body)[1]], wanted, holds
    return threads


@pytest.mark.parametrize(("vm", "mode", "options"), SETTINGS)
def test_planted_waits_and_jstacks_lines(vm, mode, options):
    plan = planted.random_plan(f"{vm} {mode}", planted.JAVA_KINDS)
    with settled(vm, plan, (*planted.MODES[mode], *options.split())) as process:
        theirs = jstack_locks(vm, process.pid)
        text = frontends.CLI.run(process.subject, "mixbt stacks --json")
    threads = {
        each["name"]: each for each in json.JSONDecoder().raw_decode(text, text.index("{"))[0]["threads"]
    }

    assert len(theirs) == len(plan)
    for index, step in enumerate(plan):
        thread, (state, wanted, holds) = threads[f"{planted.NAME}{index}"], theirs[f"{planted.NAME}{index}"]
        wait = thread["waits_for"]
        if wait and wait["kind"] in ("mutex", "rwlock", "class-init"):
            assert (state, thread["state"]) == (
                "running",
                "timed-waiting" if step.how == "timed" else "blocked",
            )
        else:
            assert thread["state"] == state
            # jstack gives the condition, though the thread has moved on to its lock.
            if wanted and step.how != "signalled":
                assert address(wait["object"]) == wanted
            wanted = wanted or (wait and address(wait["object"]))
        ours = [(frame["function"], address(each)) for frame in thread["frames"] for each in frame["holds"]]
        assert ours == [hold for hold in holds if hold[1] != wanted], step


@pytest.mark.parametrize(
    ("vm", "mode", "seed"),
    [
        (21, "c1", 0),
        (25, "interpreted", 1),
        *(
            pytest.param(vm, mode, seed, marks=EXHAUSTIVE)
            for vm in (21, 25, *tools.UNSTABLE_JDK_VERSIONS)
            for seed, mode in zip((0, 2, 4), planted.MODES, strict=True)
        ),
    ],
)
def test_virtual_threads_live_and_in_a_core(vm, mode, seed):
    plan = planted.random_plan(seed, planted.JAVA_KINDS, virtual=True)
    with settled(vm, plan, planted.MODES[mode]) as program, mixbt.attach(program.pid) as process:
        planned = [thread for thread in process.threads() if number_of(thread) is not None]
        virtual = {number_of(thread) for thread in planned if thread.tid is None or thread.activity.carries}

    assert virtual == {index for index, step in enumerate(plan) if step.virtual}
    assert {thread.tid is None for thread in planned if number_of(thread) in virtual} == {True, False}


@EXHAUSTIVE
@pytest.mark.parametrize(
    ("variant", "mode"), [*(("server", mode) for mode in planted.MODES), ("zero", "interpreted")]
)
def test_planted_waits_on_aarch64(variant, mode):
    plan = planted.random_plan(f"arm64 {mode}", planted.JAVA_KINDS)
    options = (*java_arm64.OPTIONS, *planted.MODES[mode], "-Xss384k")
    arguments = planted.java_arguments("Planted", *plan, options=options, compiler=f"{qemu.CROSS}gcc")
    argv = [java_arm64.launcher(), f"-{variant}", *arguments]
    folder = scratch.new_folder("planted")
    command = qemu.dumping_command(argv, cpu=java_arm64.CPU, root=java_arm64.root())
    with processes.running(command, java_arm64.ENVIRONMENT, cwd=folder) as process:
        planted.wait_until_asleep(process.pid)
        process.popen.send_signal(signal.SIGABRT)
        process.popen.wait(processes.TIME_LIMIT)
    (core,) = folder.glob("qemu_*.core")

    with mixbt.open_core(core, exe=argv[0], sysroot=str(java_arm64.root()), debug_directories=[]) as dumped:
        found = seen(dumped)
    core.unlink()

    assert found == (planted.planted_owners(plan), planted.planted_cycles(plan))


def test_a_cycle_through_java_and_c_in_a_debugger(debugger):
    with settled(17, [Step("method", 1), Step("mutex", 0)]) as process:
        listing = "thread list" if "lldb" in debugger.name else "info threads"
        text, threads = debugger.run_each(process.subject, "mixbt why", listing)

    assert re.match(
        r"Deadlock: 2 threads wait for each other\.\n"
        r'  (\d+) "planted thread number 0" waits for the pthread mutex \w+ <mutexes\+40>, '
        r"which (\d+) holds\n"
        r"      in want \(pthread_kinds\.h:\d+\)\n"
        r'  \2 "planted thread number 1" waits for the monitor of Planted@\w+, which \1 holds '
        r"in Planted\.inMethod \(Planted\.java:\d+\)\n",
        text,
    )
    assert sorted(re.findall(rf"{planted.NAME}(\d)", threads)) == ["0", "1"]


def test_a_core_has_full_thread_names_and_the_users_own_stay(debugger):
    core = cores.kernel_core(
        Launch(planted.java_argv(17, "Planted", Step("block", 0, "idle"))), ready="ready"
    )
    if "lldb" in debugger.name:
        named, _, plain = debugger.run_each(core, "thread list", "mixbt off", "thread list")
    else:
        first, *_ = debugger.run_each(core, "info threads")
        number = re.search(r'^[* ] (\d+) .*"Finalizer"', first, re.MULTILINE)[1]
        naming = (f"thread {number}", "thread name mine")
        *_, named, _, plain = debugger.run_each(core, *naming, "info threads", "mixbt off", "info threads")
        assert ['"mine"' in text and "Finalizer" not in text for text in (named, plain)] == [True, True]

    assert [f"{planted.NAME}0" in text for text in (named, plain)] == [True, False]
    assert len(re.findall("LWP|tid = ", named)) == len(re.findall("LWP|tid = ", plain)) > 10


@pytest.mark.parametrize(
    ("vm", "options"),
    [
        (8, ()),
        (25, ()),
        *(pytest.param(vm, (), marks=EXHAUSTIVE) for vm in (11, 17, 21)),
        pytest.param(21, COMPILED_LIBRARY, marks=EXHAUSTIVE),
    ],
)
def test_futures_and_the_ways_in_which_a_cycle_could_end(vm, options):
    of_a_future = f"{locks.INTERRUPT}, or {locks.CANCELLATION}."
    expected = {
        ("single",): of_a_future,
        ("scheduled",): of_a_future,
        ("bounded",): of_a_future,
        ("future getter", "future runner"): of_a_future,
        ("lock plain", "lock polite"): f"{locks.INTERRUPT}.",
        ("first reader", "second reader"): "",
        ("cache reader", "cache writer"): "",
        ("pair", "pair"): of_a_future,
        ("own stage",): f"{locks.COMPLETION}.",
        ("get", "get runner"): f"{locks.INTERRUPT}, or {locks.COMPLETION}.",
        **{(name, f"{name} runner"): f"{locks.COMPLETION}." for name in ("join", "all", "composed", "later")},
        # Before JDK 17, a ForkJoinTask is awaited with Object.wait.
        **({("forked", "forked runner"): f"{locks.CANCELLATION}."} if vm >= 17 else {}),
        ("gate",): f"{locks.FOREIGN_UNLOCK}.",
    }

    def shows_them(process):
        found = {}
        for each in process.findings():
            if each.kind == "deadlock":
                names = tuple(sorted(thread.name for thread in each.shown))
                found[names] = (each.details[-1] if names[1:] else each.summary).partition(" unless ")[2]
        free = [each for each in process.threads() if re.match("free|growing|unqueued|trio", each.name or "")]
        # One of the trio sleeps.
        return found == expected and sum(bool(thread.waits_for) for thread in free) == 14

    with processes.running(planted.java_argv(vm, "Breakable", options=options)) as program:
        planted.wait_until(program.pid, shows_them)
        page = processes.run([*MIXBT, "why", program.pid, "--html"]).output

    # In the page's graph, the workers that wait for their pool are one box.
    boxes = re.findall(r'"title": ?"[^{}]*?(pair|trio)\W*?( and 1 more)?", ?"text"', page)
    assert sorted(boxes) == [("pair", " and 1 more"), ("trio", ""), ("trio", " and 1 more")]


@pytest.mark.parametrize("vm", [11, *(pytest.param(vm, marks=EXHAUSTIVE) for vm in (8, 21, 25))])
@pytest.mark.parametrize(
    ("scene", "function"), [("join", "ObjectMonitor::exit"), ("interrupt", "pthread_cond_signal")]
)
def test_a_cycle_that_is_about_to_end_is_no_deadlock(vm, scene, function):
    launch = Launch(planted.java_argv(vm, "Fleeting", scene, options=["-Xint"]))
    before = [
        *(f"handle {name} nostop noprint pass" for name in java.OWN_SIGNALS),
        "set breakpoint pending on",
    ]
    commands = [f'eval "tbreak {function} thread %d", $_thread', "continue", "info symbol $pc", "mixbt why"]

    *_, place, text = frontends.GDB.run_each(launch, *commands, before=[*before, "tbreak JVM_Yield"])

    assert function in place
    assert "Deadlock" not in text


def test_a_lock_whose_owner_has_ended():
    argv = planted.java_argv(17, "Planted", Step("lock", 0, "ends"), Step("block", 0))
    with processes.running(argv) as program:
        ending = f'its owner, "{planted.NAME}0", has ended.'
        planted.wait_until(
            program.pid,
            lambda process: [each.summary.endswith(ending) for each in process.findings()] == [True],
        )


@pytest.mark.parametrize("vm", [17, *(pytest.param(vm, marks=EXHAUSTIVE) for vm in (8, 11, 21, 25))])
def test_a_collection_that_waits_for_a_thread(vm):
    def late(process):
        return [[each.name for each in found.shown] for found in process.findings() if found.kind == "stall"]

    options = ("-XX:+UseSerialGC", "-XX:-TieredCompilation", "-XX:+UnlockDiagnosticVMOptions")
    options += ("-XX:GuaranteedSafepointInterval=0", "-XX:CompileCommand=dontinline,Stalled::spin")
    with processes.running(planted.java_argv(vm, "Stalled", options=options)) as program:
        planted.wait_until(
            program.pid, lambda process: "Stalled.spin" in places(process) and not late(process)
        )
        program.popen.stdin.close()
        planted.wait_until(program.pid, lambda process: late(process) == [["spinner"]])
        if vm == 25:
            assert held_vm_locks(program.pid) >= {"Threads_lock", "Heap_lock"}


def held_vm_locks(pid):
    """The names of the VM's locks in which glibc records one of the process's threads as the owner."""
    with mixbt.attach(pid, debug_directories=[]) as process:
        runtime = process._session.runtime("hotspot")
        structs, memory = runtime._vm.structs, runtime._vm.memory
        locks = memory.words(structs.static("Mutex", "_mutex_array"), structs.static("Mutex", "_num_mutex"))
        places = [place for lock in locks for place in range(lock, lock + 64, 8)]
        tids = {thread.tid for thread in process.threads()}
        return {runtime.lock_name(place) for place in places if memory.u32(place + 8) in tids}


def places(process):
    return [frame.function for thread in process.threads() for frame in thread.snapshot().managed_frames()]


@pytest.mark.parametrize(
    ("vm", "stops"), [(25, 15), *(pytest.param(vm, 250, marks=EXHAUSTIVE) for vm in (8, 17, 21, 25))]
)
def test_a_busy_program_has_no_deadlock(vm, stops):
    with processes.running(planted.java_argv(vm, "Crowded", *["virtual"] * (vm > 21))) as program:
        findings = planted.findings_of_stops(program.pid, stops)

    assert [finding.details for finding in findings if finding.kind == "deadlock"] == []
    assert any(finding.kind == "contention" for finding in findings)


def test_the_work_of_why_grows_no_faster_than_the_locks_and_workers():
    def function_calls(count):
        with processes.running(planted.java_argv(17, "Tangled", count)) as program:
            process = mixbt.attach(program.pid, debug_directories=[])
            with process:
                process.findings()  # This leaves the imports out of the count.
            with process, cProfile.Profile() as profile:
                deadlock, *others = process.findings()
        assert (deadlock.kind, len(deadlock.threads)) == ("deadlock", count)
        assert sum(" in Tangled.hold (Tangled.java:" in each.summary for each in others) == count
        return pstats.Stats(profile).total_calls

    assert function_calls(200) < 10 * function_calls(20)
