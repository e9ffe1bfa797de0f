"""Stops Busy.cs at random instructions, and judges each stack by the calls that its source makes."""

import itertools
import time

from mixbt.model.frames import ManagedFrame
from mixbt.process.sources.live.source import ProcessSource
from mixbt.process.target import Target
from mixbt.render.values import Limits, format_arguments
from mixbt.walk.session import Session
from mixbt.walk.walker import known_threads, walk
from tests.support import dotnet, random_stops

SOURCES = (dotnet.SOURCES / "Busy.cs", dotnet.SOURCES / "native.c")
MODES = {
    "tiered": {},
    "unoptimised": {"DOTNET_JITMinOpts": "1"},
    "optimised": {"DOTNET_TieredCompilation": "0"},
    "collecting": {"DOTNET_TieredCompilation": "0", "DOTNET_EnableWriteXorExecute": "0"},
}
WITH_HANDLERS = "Busy.Work.Guarded"
# These call only our own methods, so a frame of the class library above one means that a frame was dropped.
DISPATCHERS = ("Busy.Program.Main", "Busy.Work.Round", "Busy.Work.Recursive", "Busy.Work.Delegated")
RUNTIME_HELPERS = ("System.Runtime.", "System.Threading.Thread.", "System.Console", "System.IO.")
WARM_UP_SECONDS = 0.05

_follows_the_source = random_stops.calls_in_source("Busy.Program.Main", *SOURCES)


def is_possible(stop):
    frames = [frame._replace(function=dotnet.without_generics(frame.function or "")) for frame in stop.frames]
    # A catch or finally block is a frame of its own, above the thrower or its own method.
    handlers = [index for index, frame in enumerate(frames) if frame.function == WITH_HANDLERS]
    if len(handlers) > 1:
        del frames[handlers[0] + 1 : handlers[-1] + 1]
    for callee, caller in itertools.pairwise(frames):
        is_library = callee.function.startswith("System.") and not callee.function.startswith(RUNTIME_HELPERS)
        if is_library and caller.function in DISPATCHERS:
            return False
    return _follows_the_source(stop._replace(frames=frames))


def during_collections(pid, attempts=3000):
    """The busy thread's stack whenever the other is found inside GC.Collect. Its arguments are read too."""
    source = ProcessSource(pid)
    session = Session(Target(source), ())
    for _ in range(attempts):
        time.sleep(0.0005)
        with source.stopped():
            session.resumed()
            stacks = {
                thread.tid: [entry for entry in walk(session, thread) if isinstance(entry, ManagedFrame)]
                for thread in known_threads(session)
            }
            if any(stack and stack[0].site.function == "System.GC.Collect" for stack in stacks.values()):
                for frame in stacks[pid]:
                    format_arguments(frame.arguments(), Limits())
                sites = [frame.site for frame in stacks[pid]]
                shown = [random_stops.Shown(site.function, site.file, site.line) for site in sites]
                yield random_stops.Stop(stacks[pid][0].pc, shown, [])


def campaign(version, mode, count, steps=0):
    arguments = ["collect"] if mode == "collecting" else []
    with dotnet.running(dotnet.launch("Busy", *arguments, version=version, env=MODES[mode])) as process:
        time.sleep(WARM_UP_SECONDS)
        return random_stops.judge(
            random_stops.stops(process.pid, process.pid, count, steps=steps), is_possible
        )
