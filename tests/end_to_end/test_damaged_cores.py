"""A short pass of the campaign that `make damage` runs in full."""

import functools
import os

import pytest

from tests.support import damage, frontends

INPUTS = 20
ONE_OF_EACH = ("ark 7.0-aot-inlined", "clr Values 10", "j9 jit-mixed", "hotspot 17 Values")
OTHERS = ("ark 3.2.0-cpp-generators", "ark 3.2.0-asm-values-aarch64", "clr Values 8", "hotspot zero Values")

specimen = functools.cache(damage.Specimen)


@pytest.mark.parametrize("name", [*ONE_OF_EACH, *OTHERS])
def test_damage_changes_the_report_and_never_breaks_it(name):
    outcomes = [specimen(name).read_damaged(seed) for seed in range(INPUTS)]

    assert [outcome for outcome in outcomes if outcome.failure] == []
    assert {outcome.is_noticed for outcome in outcomes} == {True, False}


@pytest.mark.parametrize(("name", "debugger"), list(zip(ONE_OF_EACH, frontends.DEBUGGERS, strict=True)))
def test_a_debugger_survives_it(name, debugger):
    seed = next(seed for seed in range(INPUTS) if specimen(name).read_damaged(seed).is_noticed)

    assert specimen(name).debug_damaged(debugger, seed).failure is None


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        ([].pop, "IndexError"),
        (lambda: bytes(2 * damage.MEMORY_BYTES), "MemoryError"),
        (lambda: all(iter(os.getpid, 0)), "ended by signal"),
    ],
    ids=["traceback", "memory", "hang"],
)
def test_the_campaign_sees_each_kind_of_fault(monkeypatch, fault, verdict):
    subject = specimen("j9 jit-mixed")
    monkeypatch.setattr(damage, "CPU_SECONDS", 1)
    monkeypatch.setattr(damage, "report", lambda *_: fault())

    assert verdict in subject.read_damaged(0).failure
