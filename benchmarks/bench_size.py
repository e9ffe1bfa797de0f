"""How the cost grows with the number of threads, the depth of a stack and the size of a core."""

from collections.abc import Iterator

from benchmarks.harness import Command, Comparison, at_most_ms_more, at_most_seconds, at_most_times
from tests.support import dotnet, frontends, java, processes, sizes
from tests.support.subjects import Launch

FEW, MANY, FRAMES = 200, 2000, 50
READERS = (frontends.CLI, frontends.GDB, frontends.LLDB22)


def comparisons() -> Iterator[Comparison]:
    yield from _overflow()
    yield from _large_core(".NET", dotnet.launch("Values", "crash"), "[clr]")
    yield from _large_core("HotSpot", java.launch(17, "Values", "crash"), "[hotspot]")
    counts = [(str(count), str(FRAMES)) for count in (FEW, MANY)]
    yield from _threads(".NET", *(dotnet.launch("Threads", *each) for each in counts), "Worker.Descend")
    yield from _threads("HotSpot", *(java.launch(17, "Threads", *each) for each in counts), "Threads.descend")


def _overflow() -> Iterator[Comparison]:
    core, title = sizes.overflow_core(), ".NET, an overflow of 8 MiB"
    ours = Command("mixbt core", frontends.CLI.command_line(core), expect="Crashes.Program.Main")
    yield Comparison(title, ours, target=at_most_seconds(5), repeats=3)
    for debugger in frontends.DEBUGGERS:
        ours = Command(f"{debugger} bt 20", debugger.command_line(core, "bt 20"), expect="Program.Recurse")
        alone = Command("without the plugin", debugger.command_line(core, "bt 20", plugin=False))
        yield Comparison(f"{title}, bt 20, {debugger}", ours, [alone], at_most_ms_more(150))


def _large_core(runtime: str, launch: Launch, mark: str) -> Iterator[Comparison]:
    small, large = sizes.small_and_large_cores(launch)
    for reader in READERS:
        ours, peer = (
            Command(label, reader.command_line(core, reader.backtrace_all), expect=mark)
            for label, core in (("50 GiB more", large), ("small", small))
        )
        yield Comparison(f"{runtime}, a large core, {reader}", ours, [peer], at_most_times(1.2), repeats=3)


def _threads(runtime: str, few: Launch, many: Launch, mark: str) -> Iterator[Comparison]:
    with processes.running(few.argv, few.env) as small, processes.running(many.argv, many.env) as large:
        for reader in READERS:
            ours, peer = (
                Command(
                    f"{count:,}",
                    reader.command_line(process.subject, reader.backtrace_all),
                    None,
                    mark,
                    count,
                )
                for count, process in ((MANY, large), (FEW, small))
            )
            yield Comparison(f"{runtime}, threads, {reader}", ours, [peer], at_most_times(11), repeats=1)
