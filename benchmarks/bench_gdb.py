"""What the plugin costs a GDB user who is not asking for a managed frame."""

from collections.abc import Iterator, Sequence

from benchmarks.harness import Command, Comparison, at_most_ms_more, at_most_times
from tests.support import album, frontends, programs, scratch
from tests.support.gdb_frontend import Gdb
from tests.support.subjects import Launch

STEPS = 1000
NATIVE_STOPS = 5000
THREADS = 200


def comparisons() -> Iterator[Comparison]:
    native = Launch([programs.compile_program("native/many_threads.c"), "1", "10"])
    java = album.launch(f"-Didlers={THREADS}", f"-Dcounts={STEPS}")._replace(passed_signals=["SIGSEGV"])
    script = scratch.new_folder("steps") / "steps"
    script.write_text("delete\n" + "stepi\n" * STEPS)
    counter = Launch([programs.compile_program("native/counts.c")])
    stops = {name: scratch.new_folder("stops") / name for name in ("stepi", "next", "continue")}
    for name, path in stops.items():
        path.write_text(("" if name == "continue" else "delete\n") + f"{name}\n" * NATIVE_STOPS)
    for gdb in frontends.GDBS:
        for name, path in stops.items():
            ours, alone = _with_and_without(gdb, counter, [f"source {path}", "bt"], "main (", ["break count"])
            title = f"No runtime: {NATIVE_STOPS:,} stops after {name}, {gdb}"
            yield Comparison(title, ours, [alone], at_most_times(1.05))
        ours, alone = _with_and_without(gdb, native, ["bt"], "in main")
        yield Comparison(f"No runtime: load, run and bt, {gdb}", ours, [alone], at_most_ms_more(25), 15)
        for others, locking in (("running", "replay"), ("held", "on")):
            commands = [f"set scheduler-locking {locking}", f"source {script}", "bt 2"]
            ours, alone = _with_and_without(gdb, java, commands, "#1 ", ["break count_once"])
            title = f"{STEPS:,} stepi in C, HotSpot, {THREADS} threads {others}, {gdb}"
            yield Comparison(title, ours, [alone], at_most_times(1.5), 1)


def _with_and_without(
    gdb: Gdb, subject: Launch, commands: Sequence[str], expect: str, before: Sequence[str] = ()
) -> list[Command]:
    return [
        Command(label, gdb.command_line(subject, *commands, plugin=plugin, before=before), expect=expect)
        for label, plugin in ((str(gdb), True), ("without the plugin", False))
    ]
