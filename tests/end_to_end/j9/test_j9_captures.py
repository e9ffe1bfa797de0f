"""Cores of the real OpenJ9, against its own javacores and the C frames that were recorded with them."""

import json
import re
from signal import Signals

import pytest

from tests.support import j9_captures, minidumps, stacks
from tests.support.frontends import CLI, GDB
from tests.support.j9_captures import Capture, as_in_javacore, interleaved, java_frames, tid
from tests.support.subjects import Core

REPRESENTATIVE = [
    "jni-callback",
    "jit-threads",
    "jit-null-check",
    "old-fullrefs-interp-running",
    "vm-system-dump",
    "jit-stack-check-push",
]
ENTERING = "no line: the method is being entered or left"
LEFT_OUT = {
    "jit-prologue": ENTERING,
    "jit-stack-check": ENTERING,
    "jit-stack-check-push": ENTERING,
    "jit-running": "the line or inlined methods may be left out: the JIT records only calls and checks",
}
SIGNAL_FRAMES = ("<signal handler called>", "__restore_rt")


def check_interleaving(frontend, capture):
    found = frontend.stacks(capture.with_standin)
    for thread in capture.threads:
        if thread.get("native") and thread["lwp_in_core"]:
            stack = found[tid(thread)]
            functions = [SIGNAL_FRAMES[1] if name in SIGNAL_FRAMES else name for name in stack.functions]
            assert functions == interleaved(thread), found.text
            expected = java_frames(thread)
            assert as_in_javacore([frame.brief for frame in stack.managed], expected) == expected
            assert set(stack.notes) <= {LEFT_OUT.get(capture.folder.rpartition("/")[2])}


def check_java_frames(found, threads):
    for thread in threads:
        expected = java_frames(thread)
        frames = [frame.brief for frame in found[tid(thread)].managed]
        assert as_in_javacore(frames, expected) == expected, found.text


@pytest.mark.parametrize("name", j9_captures.names())
@pytest.mark.parametrize("reader", [CLI, GDB], ids=str)
def test_every_capture_interleaves_as_recorded(reader, name):
    check_interleaving(reader, Capture(name))


@pytest.mark.parametrize("name", REPRESENTATIVE)
def test_every_debugger_interleaves_as_recorded(debugger, name):
    check_interleaving(debugger, Capture(name))


@pytest.mark.parametrize("name", j9_captures.names())
def test_with_no_binary_every_java_thread_is_listed_by_name(name):
    capture = Capture(name)
    found = CLI.stacks(Core(capture.core))
    check_java_frames(found, capture.java_threads)
    assert [found[tid(each)].name for each in capture.java_threads] == [
        each["name"] for each in capture.java_threads
    ]


@pytest.mark.parametrize("name", ["jit-mixed", "interp-running"])
def test_with_no_binary_bt_still_has_the_java_frames(debugger, name):
    capture = Capture(name)
    check_java_frames(debugger.stacks(Core(capture.core)), capture.java_threads)


def test_a_minidump_has_the_java_frames():
    capture = Capture("jit-mixed")
    dump = minidumps.saved(Core(capture.core), "full")
    found = CLI.stacks(minidumps.with_maps(dump, minidumps.maps_text(Core(capture.core))))
    check_java_frames(found, capture.java_threads)


def test_j9_frames_lists_the_threads_that_a_dump_by_the_vm_has_no_registers_for(debugger):
    capture = Capture("vm-system-dump")
    text = debugger.run(Core(capture.core), "j9-frames --all-threads")
    listed = {
        header["name"]: re.findall(r"\[j9\] (\S+)", body)
        for header, body in stacks.split_threads(text, re.compile(r'^Thread .*?"(?P<name>.*)"', re.MULTILINE))
    }
    assert listed == {
        thread["name"]: [function for function, _, _ in java_frames(thread)]
        for thread in capture.java_threads
    }
    assert re.search(r"^#\d+ +call-in fp=0x", text, re.MULTILINE)


def test_status_names_openj9_alone(debugger):
    text = debugger.run(Core(Capture("old-fullrefs-nested").core), "mixbt status")
    assert "0.48.0" in text
    assert "full references" in text
    assert "hotspot" not in text.lower()


def test_j9_stackmap_shows_the_verifiers_types_for_the_selected_frame(debugger):
    capture = Capture("nested")
    main = next(thread for thread in capture.threads if thread.get("name") == "main")
    number = interleaved(main).index
    _, native, _, prims, _, locked, _, constructor = debugger.run_each(
        capture.with_standin,
        f"t {list(capture.session.target.thread_ids()).index(tid(main)) + 1}",
        "j9-stackmap",
        *(f"f {number('Nested.prims')}", "j9-stackmap"),
        *(f"f {number('Nested.locked')}", "j9-stackmap --all"),
        *(f"f {number('Nested.<init>')}", "j9-stackmap"),
    )
    assert "the selected frame is no OpenJ9 frame" in native
    assert prims.splitlines() == [
        "Nested.prims(ZBCSIJFDLjava/util/List;)I at bci 23",
        "Types at bci 18:",
        "  locals: I I I I I <J J> F <D D> L(java.util.List) <D D>",
        "  stack: L(java.lang.IllegalStateException)",
    ]
    assert "  locals: L(Nested) L(Nested$Point) [I [L(java.lang.String) <J J> I\n" in locked
    assert "  locals: init I\n" in constructor


def test_where_knows_the_pc_of_an_interpreted_frame(gdb):
    core = Capture("nested").with_standin
    frame = next(frame for stack in CLI.stacks(core).values() for frame in stack.managed if frame.line)
    lines = gdb.run(core, f"mixbt where {frame.pc:#x}").splitlines()
    assert lines[1] == f"  [j9] {frame.function} at {frame.file}:{frame.line}"


@pytest.mark.parametrize(("name", "signal"), [("vm-dump-sigfpe", "SIGFPE"), ("vm-system-dump", "SIGSEGV")])
def test_a_dump_by_the_vm_has_the_signal_of_its_crash(name, signal):
    core = Core(Capture(name).core)
    assert re.findall(r'^Thread \d+ "(.*)", (SIG\w+):', CLI.run(core, "mixbt stacks"), re.MULTILINE) == [
        ("main", signal)
    ]
    text = CLI.run(core, "mixbt stacks --json")
    report, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
    assert [each["signal"] for each in report["threads"] if each["signal"]] == [Signals[signal]]


@pytest.mark.parametrize("name", LEFT_OUT)
def test_a_note_under_the_frame_says_what_is_left_out(name):
    text = CLI.run(Capture(name).with_standin, "mixbt stacks")
    assert re.findall(r"\[j9\].*\n *mixbt: (.*)", text) == [LEFT_OUT[name]]
