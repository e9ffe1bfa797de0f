"""The words of Zero's frames on the real VM, and of Shark's as hotspot/shark.c lays them out."""

import re

import pytest

from tests.support import cores, java, programs
from tests.support.subjects import Launch

HEADER = ["frame_type", "next_frame"]
STATE_TAIL = "_stack _msg _result _result) _result) _prev_link _oop_temp"
STATE_TAIL += " _stack_base _stack_limit _monitor_base _self_link"


def state(middle):
    names = f"_thread _bcp _locals _constants _method {middle} {STATE_TAIL}".split()
    return [f"(istate->{name}" if name.endswith(")") else f"istate->{name}" for name in names]


def labels(frame):
    return [slot.label for slot in frame.slots]


@pytest.fixture
def shark():
    return cores.kernel_core(Launch([programs.compile_program("hotspot/shark.c", flags=["-rdynamic"])]))


def test_shark_frames_are_spliced_in(frontend, shark):
    stack = frontend.stacks(shark).stopped

    start = stack.functions.index("runtime_call")
    assert stack.functions[start : start + 7] == [
        "runtime_call",
        "Reef.gulp",
        "Reef.bite",
        "Reef.hunt",
        "Reef.main",
        "call_helper",
        "main",
    ]
    assert java.briefs(stack) == [
        ("Reef.gulp", "Reef.java", None),
        ("Reef.bite", "Reef.java", 20),
        ("Reef.hunt", "Reef.java", 11),
        ("Reef.main", "Reef.java", 3),
    ]


def test_every_word_of_each_kind_of_frame_in_a_vm_with_shark(debugger, shark):
    (frames,) = java.own_views(debugger.run(shark, "hotspot-frames --all-threads --slots")).values()

    header = ["oop_tmp", "method", "unextended_sp", "pc", *HEADER]
    operands = ["local[2]", "local[1]", "local[0]"]
    assert [frame.kind for frame in frames] == ["fake", "shark", "shark", "shark", "interpreted", "entry"]
    assert [labels(frame) for frame in frames] == [
        HEADER,
        ["monitor[0]->_lock", "monitor[0]->_obj", *header],
        [*operands, *header],
        [*operands, "monitor[0]->_lock", "monitor[0]->_obj", *header],
        [*operands[1:], *state("_mdx"), *HEADER],
        ["local[0]", "call_wrapper", *HEADER],
    ]
    values = {slot.label: slot.value for slot in frames[3].slots if slot.value}
    assert values == {
        "monitor[0]->_obj": "null",
        "oop_tmp": "null",
        "method": "Reef.hunt",
        "pc": "bci 5",
        "frame_type": "SHARK_FRAME",
    }


def test_every_word_of_real_zero_frames(debugger):
    core = java.crash_core(java.ZERO, "Values")

    frames = java.own_views(debugger.run(core, "hotspot-frames --all-threads --slots"))["interpreted"]

    native, inner, hold, *_, entry = frames
    fixed = [*state("_mirror"), *HEADER]
    assert labels(native) == [
        "parameter[0] (JNIEnv)",
        "parameter[1] (mirror)",
        "parameter[2]",
        *fixed,
    ]
    assert labels(inner) == ["local[0]", *fixed]
    assert labels(hold) == [
        *(f"local[{n}]" for n in reversed(range(6))),
        "monitor[0]->_lock",
        "monitor[0]->_obj",
        *fixed,
    ]
    assert labels(entry)[-4:] == ["local[0]", "call_wrapper", *HEADER]
    values = {slot.label: slot.value for slot in hold.slots}
    assert re.fullmatch(r"Values\$Point@0x\w+", values["monitor[0]->_obj"])
    assert values["istate->_method"].startswith("Values.hold(boolean, byte, char, short, int, long,")
    addresses = [int(slot.place, 16) for frame in frames for slot in frame.slots]
    assert addresses == list(range(addresses[0], addresses[-1] + 1, 8))
