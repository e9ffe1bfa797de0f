"""A short pass of the campaign that `make damage` runs in full."""

import functools
import os
from itertools import repeat

import pytest

from tests.support import damage, damage_commands, frontends

INPUTS = 20
ONE_OF_EACH = ("ark 7.0-aot-inlined", "clr Values 10", "j9 jit-mixed", "hotspot 17 Values")
OTHERS = ("ark 3.2.0-cpp-generators", "ark 3.2.0-asm-values-aarch64", "clr Values 8", "hotspot zero Values")
WITH_MORE_TO_READ = ("python 3.14 deadlock", "j9 lock-states")

specimen = functools.cache(damage.Specimen)


@pytest.mark.parametrize("name", [*ONE_OF_EACH, *OTHERS, *WITH_MORE_TO_READ])
def test_damage_changes_the_report_and_never_breaks_it(name):
    outcomes = [specimen(name).read_damaged(seed) for seed in range(INPUTS)]

    assert [outcome for outcome in outcomes if outcome.failure] == []
    assert {outcome.is_noticed for outcome in outcomes} == {True, False}
    assert {outcome.command for outcome in outcomes} >= {"stacks", "why", "--brief", "--html", "--json"}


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
        (lambda: any(map(damage_commands.Context(None, 0).warn, repeat("a" * 9000))), "has no end"),
        (lambda: damage_commands.Context(None, 0).show("\x1b[2J"), "could act on a terminal"),
    ],
    ids=["traceback", "memory", "hang", "endless", "control"],
)
def test_the_campaign_sees_each_kind_of_fault(monkeypatch, fault, verdict):
    subject = specimen("j9 jit-mixed")
    assert subject.read_damaged(0).failure is None
    monkeypatch.setattr(damage, "CPU_SECONDS", 1)
    monkeypatch.setattr(damage, "report", lambda *_: fault())

    assert verdict in subject.read_damaged(0).failure
