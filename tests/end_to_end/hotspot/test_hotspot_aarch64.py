"""Debian's arm64 server VM and Zero under qemu-user: live through its GDB stub, and from its cores."""

import pytest

from tests.support import frontends, java, java_arm64, java_stops
from tests.support.java_checks import assert_interleaved, assert_scenes_match
from tests.support.java_values import PRIMITIVES, REFERENCES, SCENES, variables

VARIANTS = ("server", "zero")
PASS_SIGNALS = [f"handle {name} nostop noprint pass" for name in java.OWN_SIGNALS]


@pytest.mark.parametrize("variant", VARIANTS)
def test_live(variant):
    with java_arm64.behind_stub(variant, "Scenes", "crash") as (remote, process):
        stacks = frontends.GDB_MULTIARCH.stacks(
            remote, before=[*PASS_SIGNALS, "break store_through"], after=["continue"]
        )
        stacks.program_output = process.output

    scenes = assert_scenes_match(stacks)
    assert_interleaved(scenes["callbacks"])
    assert stacks.stopped is scenes["crashed"]


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_core_on_another_architecture(variant):
    stacks = frontends.CLI.stacks(java_arm64.crash_core(variant, "Scenes"))

    scenes = assert_scenes_match(stacks)
    assert_interleaved(scenes["callbacks"])
    assert {frame.kind for frame in scenes["c2"].managed} >= (
        {"inlined", "jit"} if variant == "server" else set()
    )


@pytest.mark.parametrize("mode", ["tiered", "interpreted"])
def test_single_steps(mode):
    tally = java_stops.campaign_on_arm64(mode, steps=200)

    assert [str(stop) for stop in tally.wrong] == []
    assert tally.complete_share >= 0.8, str(tally.incomplete[0])
    assert tally.places > 100


@pytest.mark.exhaustive
def test_single_steps_into_a_safepoint():
    """The VM asks for one all the time, so the first return leads into the stub that saves every register."""
    options = ("-XX:+SafepointALot", "-XX:GuaranteedSafepointInterval=5")

    tally = java_stops.campaign_on_arm64("tiered", steps=400, extra_options=options)

    assert [str(stop) for stop in (*tally.wrong, *tally.incomplete)] == []


def test_values():
    core = java_arm64.crash_core("server", "Values")

    assert variables(core, "Values.hold") == dict.fromkeys(SCENES, PRIMITIVES | REFERENCES)
