"""What the plugin costs in LLDB, against the same LLDB without it."""

from collections.abc import Iterator

from benchmarks.harness import Command, Comparison, Target, at_most_ms_more, at_most_times
from tests.support import album, cores, programs, sizes
from tests.support.frontend import Debugger
from tests.support.frontends import LLDBS
from tests.support.subjects import Launch

THREADS, FRAMES = 200, 50
STEPS = 100
"""A step among 200 threads takes LLDB itself so long that 1,000 would pass the time limit."""
PLAIN_STOPS = 2000


def comparisons() -> Iterator[Comparison]:
    yield from _no_runtime()
    yield from _many_threads()
    yield from _stepping()


def _compare(
    title: str,
    lldb: Debugger,
    subject: object,
    commands: list[str],
    target: Target | None,
    **expected: object,
) -> Comparison:
    ours = Command(str(lldb), lldb.command_line(subject, *commands), **expected)
    alone = Command("without the plugin", lldb.command_line(subject, *commands, plugin=False))
    return Comparison(f"{title}, {lldb}", ours, [alone], target)


def _no_runtime() -> Iterator[Comparison]:
    core = cores.kernel_core(Launch([programs.compile_program("debugging/plain.c")]))
    for lldb in LLDBS:
        yield _compare("LLDB, loading", lldb, None, [], at_most_ms_more(25))
        yield _compare("LLDB, no runtime, bt", lldb, core, ["bt"], None, expect="main")
        yield from _running_with_no_runtime(lldb)


def _running_with_no_runtime(lldb: Debugger) -> Iterator[Comparison]:
    launch = Launch([programs.compile_program("debugging/ticks.c")])
    cases = {
        "steps": (["breakpoint delete", *["stepi"] * PLAIN_STOPS], "instruction step into"),
        "stops": (["continue"] * PLAIN_STOPS, "stop reason = breakpoint"),
    }
    for name, (commands, mark) in cases.items():
        ours, alone = (
            Command(
                label,
                lldb.command_line(launch, *commands, plugin=plugin, before=["b tick"]),
                expect=mark,
                expect_count=PLAIN_STOPS,
            )
            for label, plugin in ((str(lldb), True), ("without the plugin", False))
        )
        yield Comparison(
            f"LLDB, no runtime, {PLAIN_STOPS:,} {name}, {lldb}", ours, [alone], at_most_times(1.05)
        )


def _many_threads() -> Iterator[Comparison]:
    for runtime, (name, core) in sizes.crowded_cores(THREADS, FRAMES).items():
        tag = f"[{name}] "
        title = f"LLDB, {runtime} core, {THREADS} threads of {FRAMES} frames"
        whole = {"expect": tag, "expect_count": THREADS * (FRAMES - 2)}
        for lldb in LLDBS:
            yield _compare(f"{title}, bt all", lldb, core, ["bt all"], at_most_times(1.5), **whole)
            one = [f"thread select {THREADS // 2}", "bt"]
            yield _compare(f"{title}, first bt", lldb, core, one, at_most_ms_more(150), expect=tag)
        yield _compare(
            f"{title}, thread backtrace all", LLDBS[0], core, ["thread backtrace all"], None, **whole
        )


def _stepping() -> Iterator[Comparison]:
    launch = album.launch(f"-Didlers={THREADS}", f"-Dcounts={STEPS}")._replace(passed_signals=["SIGSEGV"])
    commands = ["bt", "breakpoint delete", *["stepi"] * STEPS, "bt 2"]
    for lldb in LLDBS:
        ours, alone = (
            Command(
                label,
                lldb.command_line(launch, *commands, plugin=plugin, before=["b count_once"]),
                expect="instruction step into",
                expect_count=STEPS,
            )
            for label, plugin in ((str(lldb), True), ("without the plugin", False))
        )
        title = f"LLDB, {STEPS:,} stepi in C, HotSpot, {THREADS} threads, {lldb}"
        yield Comparison(title, ours, [alone], at_most_times(1.5), repeats=3)
