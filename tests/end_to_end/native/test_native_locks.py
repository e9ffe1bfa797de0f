"""`mixbt why` on C programs whose waits are known, since they were planted."""

import json
import re
import signal
from pathlib import Path

import pytest

from tests.support import containers, cores, planted, processes, programs, qemu, scratch
from tests.support.cli_frontend import MIXBT
from tests.support.planted import Step
from tests.support.subjects import Core

CROSSED = [Step("mutex", 1), Step("rwlock", 0), Step("mutex", 0)]
INHERITING = [Step("inheriting", target) for target in (1, 0, 3, 4, 2, 5, 0)]
"""Rings of two, three and one, and a thread behind. Linux refuses the lock that would close each ring."""


def why(*words):
    output = processes.run([*MIXBT, "why", "--debug-file-directory", "", *words]).output
    return parsed(output) if "--json" in words else output


def parsed(output):
    return json.JSONDecoder().raw_decode(output, output.index('{"format"'))[0]


def assert_as_planted(report, plan, numbers):
    waits = {numbers[each["tid"]]: each["waits_for"] for each in report["threads"] if each["tid"] in numbers}
    owners = {index: numbers[wait["owner"]] for index, wait in waits.items() if wait and wait["owner"]}
    assert owners == planted.planted_owners(plan)
    assert {index for index, wait in waits.items() if wait and wait["timed"]} == {
        index for index, step in enumerate(plan) if step.how == "timed"
    }
    deadlocks = [each["threads"] for each in report["findings"] if each["kind"] == "deadlock"]
    assert sorted(sorted(map(numbers.get, tids)) for tids in deadlocks) == sorted(
        map(sorted, planted.planted_cycles(plan))
    )


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(4, 50))]
)
def test_exactly_the_planted_cycles_are_found(seed):
    plan = planted.random_plan(seed, planted.C_KINDS)
    flags = ("-O2", "-static", "-s") if seed % 2 else ()
    with processes.running([planted.c_program(flags=flags), *plan]) as process:
        planted.wait_until_asleep(process.pid)
        assert_as_planted(why(process.pid, "--json"), plan, planted.c_numbers(process.output))


@pytest.mark.parametrize("flags", [(), ("-O2", "-static", "-s")])
def test_cycles_of_mutexes_that_inherit_priority(flags):
    with processes.running([planted.c_program(flags=flags), *INHERITING]) as process:
        planted.wait_until_asleep(process.pid)
        for target in (process.pid, cores.gcore(process).path):
            assert_as_planted(why(target, "--json"), INHERITING, planted.c_numbers(process.output))


def abort_core(argv, prefix=planted.ALLOW_CORES):
    """The folder in which a planted program has aborted once it had settled, and what it printed."""
    folder = scratch.new_folder("planted")
    with processes.running([*prefix, *argv], cwd=folder) as process:
        planted.wait_until_asleep(process.pid)
        process.popen.stdin.close()
        assert process.popen.wait(processes.TIME_LIMIT) == -signal.SIGABRT
    return folder, process.output


def test_each_front_end_finds_them_in_a_core_and_live(debugger):
    plan = planted.random_plan(1, planted.C_KINDS)
    argv = [planted.c_program(), *plan]
    folder, output = abort_core(argv)
    core = Core(next(folder.glob("core*")), argv[0])
    assert_as_planted(parsed(debugger.run(core, "mixbt why --json")), plan, planted.c_numbers(output))
    with processes.running(argv) as process:
        planted.wait_until_asleep(process.pid)
        report = parsed(debugger.run(process.subject, "mixbt why --json"))
        assert_as_planted(report, plan, planted.c_numbers(process.output))


def test_the_c_library_need_not_be_there():
    plan = planted.random_plan(2, planted.C_KINDS)
    libc = scratch.new_folder("libc") / "libc.so.6"
    libc.write_bytes(Path("/lib/x86_64-linux-gnu/libc.so.6").read_bytes())
    folder, output = abort_core(["env", f"LD_LIBRARY_PATH={libc.parent}", planted.c_program(), *plan])
    libc.unlink()

    report = why(next(folder.glob("core*")), "--json")

    assert any(str(libc) in problem for problem in report["problems"])
    assert_as_planted(report, plan, planted.c_numbers(output))


def test_from_outside_a_pid_namespace():
    plan = planted.random_plan(3, planted.C_KINDS)
    with containers.in_namespaces([planted.c_program(), *plan]) as process:
        planted.wait_until_asleep(process.pid)
        inner = planted.c_numbers(process.output)
        tasks = Path(f"/proc/{process.pid}/task").iterdir()
        ids = {int(task.name): containers.inner_id(task) for task in tasks}
        numbers = {outer: inner[own] for outer, own in ids.items() if own in inner}

        assert_as_planted(why(process.pid, "--json"), plan, numbers)
        assert_as_planted(why(cores.gcore(process).path, "--json"), plan, numbers)


@pytest.mark.parametrize("has_libc", [True, False])
def test_aarch64(has_libc):
    # qemu keeps no list of robust mutexes.
    plan = planted.random_plan(5, tuple(kind for kind in planted.C_KINDS if kind != "robust"))
    plan += [step._replace(target=step.target + len(plan)) for step in INHERITING]
    program = planted.c_program(compiler=f"{qemu.CROSS}gcc")
    emulator = ["qemu-aarch64", "-cpu", qemu.WITHOUT_SIGNING, "-L", qemu.CROSS_ROOT]
    folder, output = abort_core([*emulator, program, *plan], ("sh", "-c", qemu.ALLOW_CORES, "sh"))
    sysroot = ("--sysroot", qemu.CROSS_ROOT) if has_libc else ()

    report = why(next(folder.glob("qemu_*.core")), "--exe", program, *sysroot, "--json")

    assert_as_planted(report, plan, planted.c_numbers(output))


def test_the_text_of_a_deadlock():
    with processes.running([planted.c_program(), *CROSSED]) as process:
        planted.wait_until_asleep(process.pid)
        first, second, _ = sorted(numbers := planted.c_numbers(process.output), key=numbers.get)
        waits = {each["tid"]: each["waits_for"] for each in why(process.pid, "--json")["threads"]}
        text = why(process.pid)
    rwlock, mutex = waits[first]["object"], waits[second]["object"]
    header = planted.SOURCES / "pthread_kinds.h"
    lines = [programs.line_of(call, header) for call in ("pthread_rwlock_timedwrlock", "mutex_timedlock")]

    assert (rwlock.split()[1], mutex.split()[1]) == ("<rwlocks+56>", "<mutexes>")
    assert text.partition("\n\n")[0].splitlines() == [
        "Deadlock: 2 threads wait for each other.",
        f'  {first} "planted" waits for the pthread rwlock {rwlock}, which {second} holds',
        f"      in want (pthread_kinds.h:{lines[0]})",
        f'  {second} "planted" waits for the pthread mutex {mutex}, which {first} holds',
        f"      in want (pthread_kinds.h:{lines[1]})",
        "  1 more thread waits behind them.",
        "  This lasts unless a thread releases a lock that it did not take.",
    ]
    assert (
        f"pthread_kinds.h:{lines[1]}\n      waits for the pthread mutex {mutex}, which {first} holds\n"
        in text
    )


@pytest.mark.parametrize(
    ("plan", "kind", "members", "words"),
    [
        ([Step("mutex", 0)], "deadlock", [0], "1 thread waits for itself, unless a thread releases a lock"),
        ([Step("robust", 0)], "deadlock", [0], "Deadlock: 1 thread waits for itself."),
        ([Step("mutex", 0, "ends"), Step("mutex", 0)], "contention", [1], "has ended"),
        ([Step("read-held", 0, "idle"), Step("mutex", 0)], "contention", [1], "readers are not recorded"),
        ([Step("inheriting", 0, "idle"), Step("mutex", 0)], "contention", [0, 1], "pthread mutex"),
        ([Step("inheriting", 0)], "deadlock", [0], "Deadlock: 1 thread waits for itself."),
    ],
)
def test_single_findings(plan, kind, members, words):
    with processes.running([planted.c_program(), *plan]) as process:
        planted.wait_until_asleep(process.pid)
        (finding,) = why(process.pid, "--json")["findings"]
        numbers = planted.c_numbers(process.output)

    assert (finding["kind"], [numbers[tid] for tid in finding["threads"]]) == (kind, members)
    assert words in finding["summary"]


@pytest.mark.parametrize(
    ("scene", "kind", "summary", "certain"),
    [
        ("semaphore", "deadlock", r"Deadlock: 1 thread waits for itself, unless a thread releases .*", False),
        ("alone", "deadlock", r"Deadlock: 1 thread waits for itself\.", True),
        ("joined", "deadlock", r"Deadlock: 1 thread waits for itself\.", True),
        ("shared", "deadlock", r"Deadlock: 1 thread waits for itself, unless .* PID namespace\.", False),
        ("inconsistent", "deadlock", r"Deadlock: 1 thread waits for itself\.", True),
        ("orphan", "contention", r".* refused it for good\); \d+ locked it, and has ended .*", None),
        ("forked", "contention", r".*; \d+ locked it, .* the process that forked this one\.", None),
    ],
)
def test_a_finding_claims_only_what_a_mutex_proves(scene, kind, summary, certain):
    with processes.running([programs.compile_program("locks/relocks.c"), scene]) as process:
        pid = int(re.search(r"pid (\d+)", process.output)[1])
        planted.wait_until_asleep(pid)
        (finding,) = why(pid, "--json")["findings"]

    assert (finding["kind"], finding.get("certain")) == (kind, certain)
    assert re.fullmatch(summary, finding["summary"])


def test_with_no_finding_it_says_what_it_looked_for():
    with processes.running([planted.c_program(), Step("mutex", 0, "idle")]) as process:
        planted.wait_until_asleep(process.pid)
        text = why(process.pid)

    assert text.startswith("No cause was found in 2 threads.")
    assert "deadlocks" in text
    assert "who is to wake 1 thread" in text


@pytest.mark.parametrize("stops", [40, pytest.param(1000, marks=pytest.mark.exhaustive)])
def test_a_busy_program_has_no_deadlock(stops):
    with processes.running([programs.compile_program("locks/crowded.c", flags=["-O2"])]) as program:
        findings = planted.findings_of_stops(program.pid, stops)

    assert {finding.kind for finding in findings} == {"contention"}
