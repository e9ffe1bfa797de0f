"""Cores of the real VM, through the front ends, against the VM's own traces."""

import re

import pytest

from tests.support import ark, cli_frontend, data, frontends, processes
from tests.support.ark import Capture, JsFrame

# One of each mode and release.
REPRESENTATIVE = (
    "3.2.0-cpp-generators",
    "3.2.0-asm-throws",
    "5.0.3-asm-callbacks",
    "5.0.3-asm-spin",
    "5.0.3-baseline-warm",
    "5.0.3-jit-warm",
    "7.0-aot-inlined",
)
OTHER_DEBUGGERS = (frontends.GDB18, *frontends.LLDBS)


def is_js(frame):
    """Builtins have no place. Nor have the inlined frames that 5.0 cannot name."""
    return frame.runtime == "ark" and (frame.file is not None or frame.function == "unknown")


def brief(frame):
    return frame[:3] if isinstance(frame, JsFrame) else frame


def check_interleaving(frontend, capture):
    stack = frontend.stacks(capture.core()).stopped
    frames = stack.frames[: stack.functions.index("main", len(stack.frames) - 4) + 1]
    shown = [
        frame.brief if is_js(frame) else frame.pc for frame in frames if is_js(frame) or frame in stack.native
    ]
    expected = [brief(frame) for frame in capture.mixed()]
    if shown[0] is None:
        shown[0] = expected[0]  # GDB leaves out the pc of a frame that is at the start of a line.
    assert shown == expected
    assert [frame.number for frame in frames] == list(range(len(frames)))
    assert [
        note for note in stack.notes if capture.name not in ark.WRONG_LINES or "no line" not in note
    ] == []


def check_without_binaries(frontend, capture):
    stack = frontend.stacks(capture.core(standin=False)).stopped
    assert [frame.brief for frame in stack.frames if is_js(frame)] == [
        brief(each) for each in capture.js_frames()
    ]


@pytest.mark.parametrize("case", ark.all_captures())
def test_command_line_interleaves(case):
    check_interleaving(frontends.CLI, Capture(case))


@pytest.mark.parametrize("case", ark.all_captures())
def test_gdb_interleaves(case):
    capture = Capture(case)
    check_interleaving(frontends.GDB_MULTIARCH if capture.is_aarch64 else frontends.GDB, capture)


@pytest.mark.parametrize("case", REPRESENTATIVE)
@pytest.mark.parametrize("debugger", OTHER_DEBUGGERS)
def test_other_debuggers_interleave(debugger, case):
    check_interleaving(debugger, Capture(case))


@pytest.mark.parametrize("case", data.cases(f"{ark.ARM_CAPTURES}/*-arm"))
def test_32_bit_arm(aarch64_frontend, case):
    check_interleaving(aarch64_frontend, Capture(case))


def test_32_bit_arm_with_every_binary_absent(aarch64_frontend):
    check_without_binaries(aarch64_frontend, Capture("5.0.3-cpp-callbacks-arm"))


def test_32_bit_arm_has_the_values_and_frame_types_of_the_vm(aarch64_debugger):
    capture = Capture("5.0.3-cpp-nested-arm")
    listing, value = aarch64_debugger.run_each(capture.core(), "ark-frames", "bt")
    listed = re.findall(r"^#\d+ +(\w+) fp=(0x\w+)", listing, re.MULTILINE)
    assert listed == [(ark.type_name(frame), frame["fp"]) for frame in capture.case["ark_frames"]]
    leaf = next(frame for frame in aarch64_debugger.parse_stack(value).frames if frame.function == "leaf")
    assert re.findall(r'=(42|"hello")', leaf.arguments) == ["42", '"hello"']


def test_32_bit_arm_frames_can_be_selected(aarch64_debugger):
    is_lldb = aarch64_debugger in frontends.LLDBS
    select, arguments = ("frame select", "frame variable") if is_lldb else ("frame", "info args")
    commands = (f"{select} 5", arguments, "up", arguments, f"{select} 4", f"{select} 9")

    leaf, its, middle, callers, builtin, loop = aarch64_debugger.run_each(
        Capture("5.0.3-cpp-nested-arm").core(), *commands
    )

    assert re.search(r"\[ark\] leaf .* at \S*nested.js:3\b", leaf)
    assert its.splitlines()[:3] == ["arg0 = 42", 'arg1 = "hello"', "arg2 = 1.5"]
    assert re.search(r"\[ark\] middle .* at \S*nested.js:9\b", middle)
    assert callers.splitlines()[1] == "arg1 = false"
    assert "[ark] Error" in builtin
    assert "RunInternal" in loop


def test_aarch64(aarch64_frontend):
    check_interleaving(aarch64_frontend, Capture("3.2.0-asm-generators-aarch64"))


@pytest.mark.parametrize("case", ["3.2.0-cpp-callbacks", "7.0-asm-callbacks"])
def test_every_binary_absent(frontend, case):
    check_without_binaries(frontend, Capture(case))


def test_ark_frames_needs_no_binary(debugger):
    capture = Capture("5.0.3-asm-generators")
    text = debugger.run(capture.core(standin=False), "ark-frames")
    listed = re.findall(r"^#\d+ +(\w+) fp=(0x\w+)", text, re.MULTILINE)
    assert listed == [(ark.type_name(frame), frame["fp"]) for frame in capture.case["ark_frames"]]


def test_bt_shows_arguments_of_every_kind(debugger):
    stack = debugger.stacks(Capture("7.0-asm-values").core()).stopped
    arguments = next(frame.arguments for frame in stack.frames if frame.function == "größe")
    assert re.sub("@0x[0-9a-f]+", "", arguments) == (
        'this=Object, i=-5, d=2.25, s="text", wide="日本語😀", '
        'rope="left-part-of-rope-0123456789-0123456789", slice="defghijklmnopqrstuvwxyz0123", '
        "u=undefined, n=null, t=true, arr=Array(3) {1, 2, 3}, fn=[Function 计算], big=10n, sym=Symbol(s)"
    )


def test_where_and_status(debugger):
    capture = Capture("7.0-aot-inlined")
    address = capture.case["ark_frames"][1]["return_address"]
    where, status = debugger.run_each(capture.core(), f"mixbt where {address}", "mixbt status")
    assert re.findall(r"\[ark\] (\w+) at inlined.js:(\d+)", where) == [
        (frame.function, str(frame.line)) for frame in capture.vm_trace()[:4]
    ]
    assert "ark AOT code" in where
    assert "deopt bytecode offset at depth 3" in where
    assert "objects: as in 7.0" in status


def test_tables_lists_every_function():
    capture = Capture("7.0-aot-hot")
    text = processes.run([*cli_frontend.MIXBT, "tables", capture.folder / "hot.an"]).output
    names = re.findall(r"^function \S+ <(?:#\*#)?(\w+)@hot.js", text, re.MULTILINE)
    assert sorted(names) == sorted(frame.function for frame in capture.vm_trace())
