"""Compares stacks with the traces that Java programs print."""

import re

from tests.support import java

SCENES = {
    *("callbacks", "initialiser", "lambdas", "reflection", "handle", "c1", "c2", "compiled callback"),
    *("deoptimised", "sleeping", "contended"),
}
OUR_C = {
    "wait_forever",
    "run_action",
    "store_through",
    "Java_Natives_block",
    "Java_Natives_callBack",
    "Java_Natives_crash",
}
CALLBACK = [
    "Scenes.callbacks",
    "Scenes.lambda$callbacks$0",
    "Scenes$$Lambda.run",
    "run_action",
    "Java_Natives_callBack",
    "Natives.callBack",
]


def assert_scenes_match(stacks, scenes=SCENES):
    traces = java.traces(stacks.program_output)
    assert traces.keys() >= scenes
    for label, trace in traces.items():
        assert java.briefs(stacks[trace.tid]) == trace.frames, label
        assert stacks[trace.tid].notes == [], label
    return {label: stacks[trace.tid] for label, trace in traces.items()}


def interleaving(stack):
    """The Java frames and those of natives.c, without the numbers in the names of lambdas."""
    names = [frame.function for frame in stack.frames if frame in stack.managed or frame.function in OUR_C]
    return [re.sub(r"(?<=\$\$Lambda)[$/][^.]*", "", name) for name in names]


def assert_interleaved(stack):
    blocked = ["wait_forever", "Java_Natives_block", "Natives.block"]
    assert interleaving(stack)[:16] == [*blocked, *CALLBACK, *CALLBACK, "Scenes.callbacks"]
