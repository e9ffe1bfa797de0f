"""Random stops in test_programs/hotspot/Busy.java."""

from tests.support import java, random_stops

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


def as_stop(stack):
    """From what a debugger printed."""
    return random_stops.Stop(
        stack.frames[0].pc or 0, [random_stops.Shown(*frame.brief) for frame in stack.frames], stack.notes
    )
