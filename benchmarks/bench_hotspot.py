"""HotSpot against the JDK's own tools, and against GDB without the plugin."""

import os
import signal
import time
from collections.abc import Iterator

from benchmarks.harness import Command, Comparison, at_most_ms_more, at_most_times, times_faster
from tests.support import frontends, java, processes, scratch, tools
from tests.support.frontends import CLI, GDB
from tests.support.subjects import Attach

THREADS, DEPTH = 200, 50
JDK = 17
FRAMES = THREADS * (DEPTH - 4)
SIZE = f"{THREADS} threads x {DEPTH}"
CLASSES_TO_COMPILE, METHODS_IN_EACH = 400, 60
COMPILER_CPU_SECONDS = 4


def comparisons() -> Iterator[Comparison]:
    yield from _on_a_core()
    yield from _live()
    yield from _in_the_compiler()


def _ours(label: str, argv: list[object]) -> Command:
    return Command(label, argv, expect="[hotspot] Threads.", expect_count=FRAMES)


def _on_a_core() -> Iterator[Comparison]:
    core = java.crash_core(JDK, "Threads", THREADS, DEPTH)
    argv = [tools.jdk(JDK) / "bin/jhsdb", "jstack", "--exe", core.exe, "--core", core.path]
    jhsdb = [Command("jhsdb jstack", argv, expect=" - Threads.", expect_count=FRAMES)]
    # The text report would fold the recursion, and so print less than the peer does.
    report = Command(
        "mixbt core",
        CLI.command_line(core, "mixbt stacks --json"),
        expect='"Threads.java"',
        expect_count=FRAMES,
    )
    yield Comparison(f"HotSpot core, {SIZE}", report, jhsdb, times_faster(30), repeats=3)
    for debugger in frontends.DEBUGGERS:
        ours = _ours(
            f"{debugger} {debugger.backtrace_all}", debugger.command_line(core, debugger.backtrace_all)
        )
        target = times_faster(7 if debugger in frontends.GDBS else 2)
        yield Comparison(f"HotSpot core, {SIZE}, {debugger}", ours, jhsdb, target, repeats=3)


def _live() -> Iterator[Comparison]:
    for vm in (JDK, java.ZERO):
        with java.running(vm, "Threads", THREADS, DEPTH, options=["-XX:+UsePerfData"]) as process:
            argv = CLI.command_line(process.subject, "mixbt stacks --json")
            ours = Command("mixbt pid", argv, expect='"Threads.java"', expect_count=FRAMES)
            argv = [java.home(vm) / "bin/jstack", process.pid]
            jstack = Command(
                "jstack", argv, expect="at Threads.", expect_count=FRAMES, helper_pid=process.pid
            )
            yield Comparison(f"HotSpot {vm} live, {SIZE}", ours, [jstack], times_faster(2))
    with java.running(JDK, "Threads", THREADS, DEPTH, "spin") as process:
        steps = (java.select_main_thread(process.pid), "set scheduler-locking on", "stepi 1000", "frame")
        ours, alone = (
            Command(label, GDB.command_line(process.subject, *steps, plugin=plugin), expect="spin_forever")
            for label, plugin in (("gdb with mixbt", True), ("gdb alone", False))
        )
        yield Comparison(
            f"HotSpot, 1,000 stepi in C, {THREADS} threads", ours, [alone], at_most_times(1.5), repeats=3
        )


def _in_the_compiler() -> Iterator[Comparison]:
    folder = scratch.new_folder("javac")
    for index in range(CLASSES_TO_COMPILE):
        methods = "".join(
            f"long m{number}(java.util.List<String> all) {{ return all.stream().map(s -> s + {number})"
            f".filter(s -> new C{(index + 1) % CLASSES_TO_COMPILE}().m{number}(all) > s.length())"
            ".count(); }\n"
            for number in range(METHODS_IN_EACH)
        )
        (folder / f"C{index}.java").write_text(f"class C{index} {{\n{methods}}}\n")
    with processes.running(
        [tools.jdk(JDK) / "bin/javac", *folder.iterdir()], ready=None, cwd=folder
    ) as process:
        while process.popen.poll() is None and process.cpu_seconds < COMPILER_CPU_SECONDS:
            time.sleep(processes.POLL_INTERVAL)
        os.kill(process.pid, signal.SIGSTOP)
        for gdb in frontends.GDBS:
            ours, alone = (
                Command(
                    label,
                    gdb.command_line(
                        Attach(process.pid), java.select_main_thread(process.pid), "bt", plugin=plugin
                    ),
                    expect=expect,
                )
                for label, plugin, expect in (
                    (f"{gdb} with mixbt", True, "com.sun.tools.javac.Main.main"),
                    (f"{gdb} alone", False, "#0"),
                )
            )
            yield Comparison(f"javac in mid-build, first bt, {gdb}", ours, [alone], at_most_ms_more(150))
