""".NET's locks, tasks and thread pool, against what test_programs/clr/Waits.cs has planted."""

import contextlib
import json
import shutil
import socket
import time

import pytest

import mixbt
from mixbt.runtimes.clr.heap import search
from tests.support import cores, dotnet, processes, reports, scratch, tools
from tests.support.dotnet_checks import line_of
from tests.support.subjects import Attach

SERVER_GC = {"DOTNET_gcServer": "1", "DOTNET_GCHeapHardLimit": "10000000"}
OPTIMISED = {"DOTNET_TieredCompilation": "0", "DOTNET_ReadyToRun": "0"}


def waiting(version, *words, env=None, options=()):
    assembly = dotnet.assembly("Waits", *options, support=False)
    return dotnet.running(dotnet.command([tools.dotnet(version), assembly, *words], env))


def ids(output):
    """Each thread's kernel id and managed id, by its name."""
    return {name: (int(tid), int(own)) for name, tid, own in reports.rows(output, "thread")}


def deadlocks(findings):
    return sorted(sorted(finding["threads"]) for finding in findings if finding["kind"] == "deadlock")


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_every_kind_of_wait(version):
    expected = {
        "owner": ("waiting", None, None),
        "mutex": ("blocked", "mutex", "owner"),
        "waits": ("waiting", "notify", None),
        "takes over": ("blocked", "monitor", "waits"),
        "orphan": ("blocked", "monitor", None),
        "semaphore": ("waiting", "semaphore", None),
        "task": ("waiting", "task", None),
        "timed task": ("timed-waiting", "task", None),
        "token": ("waiting", "task", None),
        "timed token": ("timed-waiting", "task", None),
        "timed linked token": ("timed-waiting", "task", None),
        "timed semaphore": ("timed-waiting", "semaphore", None),
        "event": ("waiting", None, None),
        "names": ("waiting", None, None),
        "named": ("blocked", "mutex", "names"),
        "upgradeable": ("waiting", None, None),
        "writer": ("blocked", "rw-lock", "upgradeable"),
        "late reader": ("blocked", "rw-lock", None),
        "patient": ("waiting", "task", None),
        "result": ("waiting", "task", None),
        "join": ("waiting", "join", "owner"),
    }
    locks = {
        "monitor": "monitor",
        "write": "rw-lock",
        "read": "rw-lock",
        "reader": "rw-lock",
        "handle": "lock",
    } | ({"lock": "lock"} if version > 8 else {})
    for name, kind in locks.items():
        expected[name] = expected[f"timed {name}"] = ("blocked", kind, "owner")

    with waiting(version, "kinds") as subject, mixbt.attach(subject.pid) as process:
        known = ids(subject.output)
        names = {tid: name for name, (tid, _) in known.items()}
        threads = {names[thread.tid]: thread for thread in process.threads() if thread.tid in names}
        waits = {name: thread.waits_for for name, thread in threads.items()}
        findings = process.findings()
    # The runtime keeps a named Mutex in a file, which a killed process leaves behind.
    shutil.rmtree(f"/tmp/.dotnet/shm/session{subject.pid}", ignore_errors=True)

    assert expected == {
        name: (threads[name].state, wait and wait.kind, wait and names.get(wait.owner))
        for name, wait in waits.items()
    }
    assert {name: (thread.tid, thread.managed_id) for name, thread in threads.items()} == known
    assert {name for name, wait in waits.items() if wait and wait.timed} == {n for n in known if "timed" in n}
    assert waits["orphan"].owner_ended
    assert {name for name, wait in waits.items() if wait and wait.owners and wait.unless} == {"mutex"}
    assert {finding.kind for finding in findings} == {"contention"}
    by_runtime = "It is the runtime that takes this lock, in libcoreclr.so."
    assert [names[each.threads[-1]] for each in findings if by_runtime in each.details] == ["named"]
    start, shared, holder = "Contention: 1 thread waits for", waits["writer"].object, known["upgradeable"][0]
    assert sorted(finding.summary for finding in findings if shared in finding.summary) == [
        f"{start} read access to {shared}; a waiting writer goes first.",
        f"{start} write access to {shared}, which {holder} holds as the upgradeable reader.",
    ]


def planted_cycles(output):
    tids = {name: tid for name, (tid, _) in ids(output).items()}
    wants = {name: other for name, how, other, _ in reports.rows(output, "plan") if how == "wants"}
    found = set()
    for start in wants:
        path = [start]
        while path[-1] in wants and wants[path[-1]] not in path:
            path.append(wants[path[-1]])
        if wants.get(path[-1]) == start:
            found.add(tuple(sorted(tids[name] for name in path)))
    return sorted(map(list, found))


@pytest.mark.parametrize(
    ("version", "seed", "env"),
    [
        *((version, version, None) for version in dotnet.VERSIONS),
        *(
            pytest.param(version, seed, env, marks=pytest.mark.exhaustive)
            for version in dotnet.VERSIONS
            for seed, env in enumerate((OPTIMISED, SERVER_GC, None))
        ),
    ],
)
def test_planted_cycles_are_found_exactly(version, seed, env):
    with waiting(version, "planted", seed, 48, env=env) as process:
        subjects = [Attach(process.pid), dotnet.createdump(process, "heap", version)]
        found = [deadlocks(reports.report("why", subject)["findings"]) for subject in subjects]

    planted = planted_cycles(process.output)
    assert planted
    assert found == [planted, planted]


@pytest.mark.parametrize("version", dotnet.VERSIONS)
@pytest.mark.parametrize("stops", [20, pytest.param(1000, marks=pytest.mark.exhaustive)])
def test_a_busy_program_has_no_deadlock(stops, version):
    kinds = set()
    with waiting(version, "busy") as subject:
        process = mixbt.attach(subject.pid, debug_directories=[])
        for _ in range(stops):
            with process:
                kinds.update(finding.kind for finding in process.findings())
            time.sleep(0.002)

    assert kinds == {"contention"}


def chain(*places):
    return [(f"<{method}>", line_of(f"// {mark}", "Waits.cs")) for method, mark in places]


def chains(report):
    """Each group's count and number of blocked threads, and each frame's method and line."""
    return [
        (
            group["count"],
            len(group["blocked_threads"]),
            [(each["function"].split(".")[2].partition("d__")[0], each["line"]) for each in group["frames"]],
        )
        for group in report["tasks"]
    ]


def assert_await_chains(report):
    assert sorted(chains(report)) == [
        (1, 0, chain(("Receive", "receive"), ("Both", "both"))),
        (1, 1, chain(("CallsRunning", "calls running"))),
        (1, 1, chain(("Lost", "lost"))),
        (30, 0, chain(("Reserve", "reserve"), ("Order", "order"))),
    ]
    (orders,) = (group for group in report["tasks"] if group["count"] == 30)
    inner, outer = ({each["name"]: each["value"] for each in frame["locals"]} for frame in orders["frames"])
    assert orders["awaits"] == "SemaphoreSlim.TaskNode"
    assert inner == {"item": '"tea"', "amount": outer["number"], "doubled": str(2 * int(outer["number"]))}


@pytest.mark.parametrize(
    ("version", "env", "options"),
    [(8, SERVER_GC, ()), (9, None, ()), (10, SERVER_GC, ()), (10, None, ("-optimize-",))],
)
def test_await_chains_live_and_from_a_core(version, env, options):
    with waiting(version, "tasks", env=env, options=options) as process:
        subjects = [Attach(process.pid), dotnet.createdump(process, "heap", version)]
        listed = [reports.report("tasks", subject) for subject in subjects]
        why = reports.report("why", subjects[0])

    for report in listed:
        assert_await_chains(report)
    (runner,) = (group["running_on"] for group in listed[0]["tasks"] if group["running_on"])
    assert deadlocks(why["findings"]) == [sorted([runner, ids(process.output)["holder"][0]])]


@pytest.mark.parametrize(
    ("count", "problems"), [(1000, []), (1500, ["an await chain is cut after its innermost 1,000 tasks"])]
)
def test_a_long_await_chain_is_listed_once_and_says_where_it_is_cut(count, problems):
    argv = [tools.dotnet(dotnet.NEWEST), dotnet.assembly("Nested", support=False), count]
    with dotnet.running(dotnet.command(argv)) as process:
        report = reports.report("tasks", Attach(process.pid))

    assert [(group["count"], len(group["frames"])) for group in report["tasks"]] == [(1, 1000)]
    assert report["problems"] == problems


@pytest.mark.parametrize(("version", "options"), [(8, ()), (10, ()), (10, ("-optimize-",))])
def test_an_async_iterator_is_joined_to_its_consumer(version, options):
    with waiting(version, "iterators", options=options) as process:
        listed, why = (reports.report(command, Attach(process.pid)) for command in ("tasks", "why"))

    assert sorted(chains(listed)) == [
        (1, 0, chain(("Dwell", "dwell"))),
        (1, 0, chain(("Step", "step"))),
        (1, 1, chain(("Closing", "closing"), ("First", "first"))),
        (1, 1, chain(("Rows", "rows"))),
        (1, 1, chain(("Sum", "sum"))),
        (3, 0, chain(("Rows", "rows"), ("Relay", "relay"), ("Sum", "sum"))),
    ]
    (step,) = (group for group in listed["tasks"] if "<Step>" in group["frames"][0]["function"])
    assert step["awaits"] == "a thread to resume on"
    (runner,) = (group["running_on"] for group in listed["tasks"] if group["running_on"])
    assert deadlocks(why["findings"]) == [sorted([runner, ids(process.output)["holder"][0]])]


@pytest.mark.parametrize(("version", "env"), [(8, None), (9, OPTIMISED), (10, None)])
def test_cycles_through_combined_tasks(version, env):
    def read():
        return reports.report("why", Attach(process.pid))

    with waiting(version, "combined", env=env) as process:
        tids = {name: tid for name, (tid, _) in ids(process.output).items()}
        stuck = [name for name in tids if not name.startswith("free") and not name.endswith(" task")]
        expected = sorted(sorted([tids[name], tids[f"{name} task"]]) for name in stuck)
        # The pool may not have started the delegate of `Task.Run` yet.
        report = eventually(read, lambda report: deadlocks(report["findings"]) == expected)

    assert len(expected) == 5
    (remark,) = (line for line in report["remarks"] if "<Resumed>" in line)
    assert remark.startswith("  1 task awaits a thread to resume on in ")


@pytest.mark.parametrize("env", [None, SERVER_GC])
def test_a_wrong_layout_of_regions_is_refused_or_does_no_harm(env, monkeypatch):
    def count():
        with mixbt.attach(subject.pid, debug_directories=[]) as process:
            try:
                return len(process.tasks())
            except mixbt.TargetError:
                return "refused"

    counts = {}
    argv = [tools.dotnet(dotnet.OLDEST), dotnet.assembly("Hoard", support=False), 400_000]
    with dotnet.running(dotnet.command(argv, {"DOTNET_GCgen0size": "100000", **(env or {})})) as subject:
        assert count() == 40
        for name in ("_END", "_START", "_NEXT", "_FIRST_REGION", "_ALLOCATED", "_ALLOCATED_IN_HEAP"):
            for shift in (-1, 1):
                with monkeypatch.context() as patch:
                    patch.setattr(search, name, getattr(search, name) + shift)
                    counts[name, shift] = count()

    assert set(counts.values()) == {40, "refused"}, counts


@pytest.mark.exhaustive
def test_await_chains_in_a_debugger(debugger):
    with waiting(dotnet.NEWEST, "tasks") as process:
        assert_await_chains(reports.report("tasks", cores.gcore(process), debugger))


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_a_starved_pool(version):
    with waiting(version, "starved") as process:
        (finding,) = reports.report("why", Attach(process.pid))["findings"]

    assert (finding["kind"], finding["queued"], len(finding["threads"])) == ("starvation", 5, 2)
    assert finding["details"][0].endswith(f"(Waits.cs:{line_of('// starves', 'Waits.cs')})")


def eventually(read, holds):
    deadline = time.monotonic() + processes.TIME_LIMIT
    while not holds(result := read()):
        assert time.monotonic() < deadline, result
    return result


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("paths", "start", "guilty"),
    [
        (["buy", "restock"], "Deadlock", ["lock (stock) return", "lock (orders) return"]),
        (["block"] * 12, "Starvation", ["Ask().Result", "await reply.Task"]),
        (["ask"] * 3, "Waiting without a thread", ["await reply.Task"]),
    ],
)
def test_a_hung_kestrel_service(paths, start, guilty):
    root = tools.prefix("aspnetcore") / "lib/dotnet"
    (framework,) = root.glob("shared/Microsoft.AspNetCore.App/*")

    def build(folder):
        references = [f"-r:{path}" for path in framework.glob("Microsoft.*.dll")]
        sources = [dotnet.SOURCES / "Service.cs"]
        argv = dotnet.compiler_command(folder / "Service.dll", sources, *references, version=dotnet.NEWEST)
        processes.run(argv, dotnet.ENVIRONMENT)
        options = {"framework": {"name": framework.parent.name, "version": framework.name}}
        configuration = {"runtimeOptions": options | {"configProperties": dotnet.SETTINGS}}
        (folder / "Service.runtimeconfig.json").write_text(json.dumps(configuration))

    folder = scratch.once("kestrel", build, key=framework)
    lines = [f"Service.cs:{line_of(text, 'Service.cs')}" for text in guilty]
    argv = [root / "dotnet", folder / "Service.dll"]
    with (
        processes.running(argv, dotnet.ENVIRONMENT, cwd=folder) as service,
        contextlib.ExitStack() as clients,
    ):
        ((address,),) = reports.rows(service.output, "address")
        for path in paths:
            client = clients.enter_context(
                socket.create_connection(("127.0.0.1", address.rpartition(":")[2]))
            )
            client.sendall(f"GET /{path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())

        eventually(
            lambda: "\n".join(reports.text("why", Attach(service.pid)).splitlines()[:20]),
            lambda head: head.startswith(start) and all(line in head for line in lines),
        )
