"""`mixbt core` on C programs, against eu-stack and batch GDB."""

from collections.abc import Iterator

from benchmarks.harness import Command, Comparison, times_faster
from tests.support import cores, frontends, programs, tools
from tests.support.subjects import Launch

DEBUG_DIRECTORY = "/usr/lib/debug"


def comparison(threads: int, depth: int, *, debug_files: bool = False) -> Comparison:
    program = programs.compile_program("native/many_threads.c", flags=("-O2",))
    core = cores.kernel_core(Launch([program, str(threads), str(depth)]))
    directory = DEBUG_DIRECTORY if debug_files else ""
    mixbt = frontends.CLI.command_line(core, f"mixbt stacks --debug-file-directory '{directory}'")
    # eu-stack prints no lines and no inlined functions unless it is asked, and is timed without them.
    eu_stack = [tools.program("eu-stack"), f"--core={core.path}", f"--executable={program}"]
    gdb = frontends.GDB.command_line(
        core, "thread apply all bt", plugin=False, before=[f"set debug-file-directory {directory}"]
    )
    ours, *peers = (
        Command(label, argv, expect=" work", expect_count=threads)
        for label, argv in (
            ("mixbt core", mixbt),
            ("eu-stack", [*eu_stack, f"--debuginfo-path={directory or '/nonexistent'}"]),
            ("gdb", gdb),
        )
    )
    title = f"C core, {threads} threads of {depth} frames{', with debug files' if debug_files else ''}"
    return Comparison(title, ours, peers, times_faster(2) if threads == 200 and not debug_files else None)


def comparisons() -> Iterator[Comparison]:
    yield comparison(200, 50)
    yield comparison(200, 50, debug_files=True)
    yield comparison(2, 10)
    yield comparison(1000, 50)._replace(repeats=1)
