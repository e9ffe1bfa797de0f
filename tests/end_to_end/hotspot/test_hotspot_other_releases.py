"""Releases with no long-term support, whose tables or stubs differ from those of both neighbours."""

import pytest

from tests.support import cores, java, processes, scratch, tools
from tests.support.frontends import CLI
from tests.support.subjects import Launch

pytestmark = pytest.mark.exhaustive


def test_jdk_9():
    stacks = CLI.stacks(java.crash_core(9, "Scenes"))

    traces = java.traces(stacks.program_output)
    assert {"callbacks", "lambdas", "c1", "c2"} <= traces.keys()
    for label, (tid, frames) in traces.items():
        assert (java.briefs(stacks[tid]), stacks[tid].notes) == (frames, []), label


def test_the_preview_of_virtual_threads_in_jdk_20():
    folder, tool = scratch.new_folder("classes"), tools.jdk(20) / "bin"
    preview = ("--enable-preview", "--release", 20)
    source = java.SOURCES / "Virtual.java"
    processes.run([tool / "javac", "-g", *preview, "-sourcepath", java.SOURCES, "-d", folder, source])
    options = (*java.OPTIONS, *java.SHOW_HIDDEN_FRAMES, f"-Djava.library.path={java.native_library().parent}")
    launch = Launch([tool / "java", "--enable-preview", *options, "-cp", folder, "Virtual", "crash"])

    stacks = CLI.stacks(cores.kernel_core(launch))

    traces = java.traces(stacks.program_output)
    for label in ("interpreted", "two chunks", "compiled"):
        tid, frames = traces[label]
        assert (java.briefs(stacks[tid])[: len(frames)], stacks[tid].notes) == (frames, []), label
