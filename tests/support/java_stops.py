"""Random stops in test_programs/hotspot/Busy.java."""

import re

from tests.support import frontends, java, java_arm64, random_stops, stacks

COMMANDS = ("quiet", "dontinline,Busy::outOfLine*", "exclude,Busy::interpreted*")
MODES = {"tiered": (), "C1": ("-XX:TieredStopAtLevel=3",), "interpreted": ("-Xint",)}
WARM_UP = 200_000


def busy_arguments(vm, mode):
    compiles = vm != java.ZERO and mode != "interpreted"
    commands = [f"-XX:CompileCommand={command}" for command in COMMANDS] if compiles else []
    return WARM_UP if compiles else 1000, (*commands, *MODES[mode])


def is_possible():
    sources = (java.SOURCES / name for name in ("Busy.java", "Natives.java", "natives.c"))
    return random_stops.calls_in_source("Busy.main", *sources)


def campaign(vm, mode, count, steps=0, options=()):
    warm_up, mode_options = busy_arguments(vm, mode)
    with java.running(vm, "Busy", warm_up, options=(*mode_options, *options)) as process:
        tid = int(process.wait_for_line("ready").split()[1])
        return random_stops.judge(random_stops.stops(process.pid, tid, count, steps=steps), is_possible())


def campaign_on_a_carrier(vm, mode, count, steps=0):
    """Between two mounts the carrier has none of the program's frames."""
    in_source = random_stops.calls_in_source("Yielding.run", java.SOURCES / "Yielding.java")

    def is_possible_here(stop):
        functions = [str(frame.function) for frame in stop.frames]
        is_mounted = any(function.startswith("Yielding.") for function in functions)
        reaches_carrier = "java.util.concurrent.ForkJoinWorkerThread.run" in functions or bool(stop.notes)
        return reaches_carrier and (in_source(stop) or not is_mounted)

    warm_up, options = busy_arguments(vm, mode)
    options = [option.replace("Busy::", "Yielding::") for option in options if "exclude" not in option]
    with java.running(vm, "Yielding", warm_up // 10, options=options) as process:
        tid = int(process.wait_for_line("ready").split()[1])
        return random_stops.judge(random_stops.stops(process.pid, tid, count, steps=steps), is_possible_here)


def as_stop(stack):
    """From what a debugger printed. A note on one frame's place does not make a stack partial."""
    frames = [random_stops.Shown(*frame.brief) for frame in stack.frames]
    notes = [
        note for note in stack.notes if not re.search(r"so (its line|the line|any methods).* left out$", note)
    ]
    return random_stops.Stop(stack.frames[0].pc or 0, frames, notes)


def campaign_on_arm64(mode, steps, extra_options=()):
    """qemu's stub cannot be traced from here, so GDB does the stepping."""
    options = (*busy_arguments(17, mode)[1], *extra_options)
    warm_up = 1 if mode == "interpreted" else WARM_UP // 5
    # Where a source file is missing, a captured step can leave its line unfinished.
    step = "gdb.execute('stepi', to_string=True); print(); gdb.execute('bt'); print('---')"
    script = f"python for _ in range({steps}): {step}"
    before = [
        *(f"handle {name} nostop noprint pass" for name in java.OWN_SIGNALS),
        "break Java_Natives_threadId",
    ]
    commands = (
        "continue",
        "delete",
        "break Java_Natives_twice",
        "continue",
        "delete",
        "set scheduler-locking on",
    )
    with java_arm64.behind_stub("server", "Busy", warm_up, options=options) as (remote, _):
        text = frontends.GDB_MULTIARCH.run_each(remote, *commands, script, before=before, timeout=600)[-1]
    return random_stops.judge(
        (as_stop(stacks.parse_stack(part)) for part in text.split("---\n")[:-1]), is_possible()
    )
