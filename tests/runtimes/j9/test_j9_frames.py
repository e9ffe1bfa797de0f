"""What the frames of the real VM hold, against its own dump reader and the programs' sources."""

import re
from collections import defaultdict

import pytest

from mixbt.model.errors import TargetError
from mixbt.model.frames import MachineFrame
from mixbt.model.values import NULL, Character, Unavailable
from mixbt.render.values import Limits, format_value
from tests.support import j9_captures
from tests.support.j9_captures import Capture, is_shown

FRAME = re.compile(r"<(\w+)> [\w -]+ frame: bp = (0x\w+)")
REFERENCE = re.compile(r"(?:O-Slot|Push|JNI-Ref)[^\[]*\[(?:0x\w+ -> )?(0x\w+)")
SIGFPE, SIGSEGV, SIGILL = 8, 11, 4


def shown(variables):
    return {name: format_value(value, Limits()) for name, value in variables}


def references_by_frame(capture):
    found = defaultdict(set)
    for line in capture.stackslots.splitlines():
        if frame := FRAME.match(line):
            key = int(frame[1], 16), int(frame[2], 16)
            found[key] |= set()
        elif reference := REFERENCE.search(line):
            found[key].add(int(reference[1], 16))
    return found


def has_bytecodes(frame):
    """The captures keep those of the test programs alone."""
    return any(frame.services.memory.read(frame.method.code, frame.method.code_size))


@pytest.mark.parametrize("name", j9_captures.names())
def test_every_frame_internal_ones_too_is_where_it_was_recorded(name):
    capture = Capture(name)
    for thread in capture.java_threads:
        found = [(frame.fp, frame.bci, frame.site.internal) for frame in capture.frames_at(thread)]
        recorded = [(int(each["bp"], 16), each.get("bci"), not is_shown(each)) for each in thread["frames"]]
        if (name, thread["name"]) == ("jit-stack-check-push", "main"):
            # It was recorded without the resolve frame, which is pushed but not yet linked.
            assert found.pop(0)[1:] == (None, True)
        assert found == recorded


@pytest.mark.parametrize("name", j9_captures.names(having="ddr-stack.txt.xz"))
def test_roots_equal_those_of_stackslots(name):
    capture = Capture(name)
    expected = references_by_frame(capture)
    compared = 0
    for thread in capture.java_threads:
        for frame in capture.frames_at(thread):
            key = int(thread["j9vmthread"], 16), frame.fp
            if frame.site.kind == "interpreted" and not has_bytecodes(frame):
                with pytest.raises(TargetError, match="cannot be worked out"):
                    frame.roots()
            elif frame.site.kind != "inlined" and key in expected:
                roots = frame.roots()
                assert {root.place for root in roots} == expected[key], (key, frame.site)
                assert all(type(root.value) not in (type(None), Unavailable) for root in roots), frame.site
                compared += 1
    assert compared > 5


@pytest.mark.parametrize("name", ["jit-threads", "jni-callback", "old-fullrefs-nested"])
def test_slots_label_every_word_of_the_stack(name):
    capture = Capture(name)
    for thread in capture.java_threads:
        frames = capture.frames_at(thread)
        labelled = {slot.place for frame in frames for slot in frame.slots()}
        assert labelled == set(range(frames[0].sp, max(labelled) + 8, 8))


@pytest.mark.parametrize("name", ["nested", "nested-balanced-shift3", "old-fullrefs-nested"])
def test_values_of_every_kind(name):
    capture = Capture(name)
    prims, locked, outer = (capture.frame(f"Nested.{method}") for method in ("prims", "locked", "outer"))
    assert list(prims.arguments()[:-1]) == [
        *(("z", True), ("b", -7), ("c", Character(ord("Z"))), ("s", 300), ("i", -100000)),
        *(("j", 1234567890123), ("f", 1.5), ("d", -2.25)),
    ]
    half, caught = prims.local_variables()
    assert half == ("half", -1.125)
    assert caught.value.type.name == "java.lang.IllegalStateException"
    assert shown(caught.value.fields())["detailMessage"] == '"caught"'
    assert shown([*locked.arguments(), *locked.local_variables()]) == {
        "this": "Nested {id = 42}",
        "p": 'Nested$Point {x = 3, y = -4, tag = "pt"}',
        "squares": "int[4] {0, 1, 4, 9}",
        "names": 'java.lang.String[2] {"ada", "grace"}',
        "big": "1234567890123",
        "i": "3",
    }
    assert shown(outer.arguments()[1:3]) == {"latin": '"latin-é"', "wide": '"世界"'}
    assert outer.arguments()[3] == ("nothing", NULL)


def test_without_debug_information_variables_go_by_slot():
    frame = Capture("no-debug-info").frame("Nested.locked")
    assert list(shown(frame.arguments())) == ["this", "slot1", "slot2", "slot3"]
    assert list(frame.local_variables()) == [("slot4", 1234567890123), ("slot6", 3)]


def test_a_reference_that_the_collector_has_left_behind_is_not_followed():
    assert shown(Capture("gc").frame("Gc.churn").arguments()) == {
        "live": '"still used"',
        "dead": "<optimized out>",
    }


@pytest.mark.parametrize("name", ["interp-running", "old-fullrefs-interp-running"])
def test_the_variables_of_a_running_frame_fit_its_code(name):
    leaf = Capture(name).frame("Spin.leaf")
    values = dict([*leaf.arguments(), *leaf.local_variables()])
    assert (values["x"] * 31 + values["k"] - values["y"]) % (1 << 64) == 0


def test_compiled_frames_show_only_the_arguments_that_their_maps_vouch_for():
    assert shown(Capture("jit-mixed").frame("JitMixed.hotRecursive").arguments()) == dict.fromkeys(
        ("n", "tag"), "<optimized out>"
    )
    node = Capture("jit-null-check").frame("JitNull.hotOuter").arguments()[0].value
    assert node.type.name == "JitNull$Node"


def test_jit_maps_are_found_through_the_lookup_engine():
    capture = Capture("jit-mixed")
    frame = capture.frame("JitMixed.hotNative")
    recorded = next(
        each
        for thread in capture.java_threads
        for each in thread["frames"]
        if each.get("method") == "hotNative"
    )
    references = capture.session.lookup.stack_map(frame.pc).references
    assert [hex(frame.sp + each.location.offset) for each in references] == recorded["object_slots"]


def test_only_null_checks_and_divisions_in_compiled_code_are_expected_signals():
    capture = Capture("jit-null-check")
    target = capture.session.target
    in_compiled_code = target.thread(target.thread_ids()[0]).top
    in_c = MachineFrame(
        int(capture.expected["symbols"]["J9_CreateJavaVM"], 16), in_compiled_code.sp, {}, True
    )
    expects = capture.runtime.expects_signal
    assert expects(SIGSEGV, in_compiled_code, 8)
    assert expects(SIGFPE, in_compiled_code, None)
    assert not expects(SIGSEGV, in_compiled_code, 0xDEAD0000)
    assert not expects(SIGILL, in_compiled_code, None)
    assert not expects(SIGSEGV, in_c, 0)
