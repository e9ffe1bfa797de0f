"""Slot kinds and liveness. The OpenJ9 tests also check them against javac's stack maps and the VM's roots."""

import contextlib
import random

import pytest

from mixbt.formats.java.bytecode import Flow, kinds_of
from mixbt.model.errors import TargetError
from tests.support.bytecode_samples import GUARDED, HANDLERS, descriptor_in
from tests.support.mutations import damaged


def test_a_local_that_only_a_handler_reads_is_live():
    assert Flow(GUARDED, HANDLERS).live_locals(3) == {1: "J", 2: "-", 3: "L"}
    assert Flow(GUARDED).live_locals(3) == {1: "J", 2: "-"}
    assert Flow(GUARDED, HANDLERS).live_locals(0) == {0: "L", 1: "J", 2: "-"}


def test_the_arguments_of_a_call_are_on_the_stack_anywhere_in_its_instruction():
    flow = Flow(GUARDED, HANDLERS)
    arguments = kinds_of(["Ljava/lang/Object;", "J"])
    assert flow.kinds(4, arguments, 5, descriptor_in(GUARDED)) == ("LJ-LX", "J-")
    assert flow.kinds(13, arguments, 5, descriptor_in(GUARDED)) == ("LJ-LX", "L")


@pytest.mark.parametrize(
    ("code", "local", "stack"),
    [
        ("09 3f 03 3c", "XI", ""),  # an int over the second half of a long
        ("09 3f 01 4b", "LX", ""),
        ("03 990008 03 3b a70005 01 4b", "XX", ""),  # an int on one path, a reference on the other
        ("01 09 5d", "XX", "J-LJ-"),  # dup2_x1
        ("0b 01 5f", "XX", "LF"),  # swap
        ("01 c43a0001", "XL", ""),  # wide astore
        ("01 4b a80006 a70006 4c a901", "LX", ""),  # jsr and ret
    ],
)
def test_kinds_at_the_end_of(code, local, stack):
    code = bytes.fromhex(code + "b1")
    assert Flow(code).kinds(len(code) - 1, "", 2, descriptor_in(code)) == (local, stack)


def test_damaged_code_raises_only_target_error():
    generator, accepted = random.Random(3), 0
    for _ in range(3000):
        code = damaged(GUARDED, generator)
        with contextlib.suppress(TargetError):
            flow = Flow(code, HANDLERS)
            flow.live_locals(3)
            flow.kinds(3, "LJ-", 5, descriptor_in(code))
            accepted += 1
    assert 0 < accepted < 3000
