""".NET stacks against createdump, and what the first `bt` adds in a large real program."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.harness import Command, Comparison, at_most_ms_more, times_faster
from tests.support import dotnet, frontends, processes, scratch, tools

THREADS, FRAMES = 200, 50
COMPILED_CLASSES = 6000
COMPILER_CPU_SECONDS = 2.0


def comparisons() -> Iterator[Comparison]:
    yield from _many_threads()
    yield from _compiler()


def _createdump(pid: int) -> Command:
    report = scratch.new_folder("report") / "dump"
    argv = [tools.dotnet_runtime(dotnet.NEWEST) / "createdump", "--crashreportonly", "-f", report, pid]
    return Command("createdump --crashreportonly", argv, expect="Crash report successfully written")


def _many_threads() -> Iterator[Comparison]:
    with dotnet.running(dotnet.launch("Threads", str(THREADS), str(FRAMES))) as process:
        peers = [_createdump(process.pid)]
        title = f".NET, {THREADS} threads of {FRAMES} frames"
        # A report folds repeats, but not as JSON.
        argv = frontends.CLI.command_line(process.subject)
        yield Comparison(title, Command("mixbt pid", argv, expect="Program.Main"), peers, times_faster(8))
        whole = {"expect": "Crowd.Worker.", "expect_count": THREADS * (FRAMES - 2)}
        yield Comparison(f"{title}, as JSON", Command("mixbt pid --json", [*argv, "--json"], **whole), peers)
        for debugger in frontends.DEBUGGERS:
            argv = debugger.command_line(process.subject, debugger.backtrace_all)
            ours = Command(f"{debugger} {debugger.backtrace_all}", argv, **whole)
            target = times_faster(2) if debugger in frontends.GDBS else None
            yield Comparison(f"{title}, {debugger}", ours, peers, target)


@contextmanager
def stopped_compiler() -> Iterator[processes.Process]:
    """The C# compiler on one thread, some way into a large build."""
    folder = scratch.new_folder("build")
    body = "public int F(int[] a) => a.Where(x => x > 1).Select(x => new { x }).Sum(x => x.x);"
    classes = (f"class C{index} {{ {body} }}\n" for index in range(COMPILED_CLASSES))
    (folder / "large.cs").write_text("using System.Linq;\n" + "".join(classes))
    argv = dotnet.compiler_command(
        folder / "large.dll", [folder / "large.cs"], "-target:library", "-parallel-"
    )
    with processes.running(argv, dotnet.ENVIRONMENT, ready=None) as process:
        while process.cpu_seconds < COMPILER_CPU_SECONDS:
            assert process.popen.poll() is None, process.output
            time.sleep(processes.POLL_INTERVAL)
        os.kill(process.pid, signal.SIGSTOP)
        yield process


def _compiler() -> Iterator[Comparison]:
    with stopped_compiler() as process:
        title = ".NET, the C# compiler in mid-build"
        mark = "Microsoft.CodeAnalysis"
        ours = Command("mixbt pid", frontends.CLI.command_line(process.subject), expect=mark)
        yield Comparison(title, ours, [_createdump(process.pid)])
        for debugger in frontends.DEBUGGERS:
            ours = Command(f"{debugger} bt", debugger.command_line(process.subject, "bt"), expect=mark)
            alone = Command("without the plugin", debugger.command_line(process.subject, "bt", plugin=False))
            target = at_most_ms_more(150 if debugger in frontends.GDBS else 135)
            yield Comparison(f"{title}, first bt, {debugger}", ours, [alone], target)
