"""In optimised .NET code, during collections and after throws, a line or value is right or is left out."""

import functools
import json
import re

import pytest

from tests.support import cores, dotnet, dotnet_ledger
from tests.support.frontends import CLI

SOURCE = (dotnet.SOURCES / "Faults.cs").read_text().split("\n")
FAULTING = ("Separate", "Chained", "Substituted", "Hoisted", "Shared")


def core_of(version, mode="crash"):
    return cores.kernel_core(dotnet.launch("Faults", mode, version=version))


@functools.cache
def report(version, mode="crash"):
    text = CLI.run(core_of(version, mode), "mixbt stacks --full --json")
    return json.loads(text[text.index("{") :])


def frame_in(thread, method):
    return next(frame for frame in thread["frames"] if frame["function"] == f"Faults.Program.{method}")


def frame_of(version, scene, method):
    tid = dotnet.traces(core_of(version).output)[scene].tid
    return frame_in(next(thread for thread in report(version)["threads"] if thread["tid"] == tid), method)


def faulting_line(method, pointer):
    start = next(index for index, text in enumerate(SOURCE) if f"static int {method}(" in text)
    return next(index for index in range(start, len(SOURCE)) if SOURCE[index].endswith(f"// {pointer}")) + 1


@pytest.mark.parametrize("version", dotnet.VERSIONS)
@pytest.mark.parametrize("method", FAULTING)
def test_a_fault_has_its_own_line_or_none(version, method):
    for pointer in "abc":
        frame, line = frame_of(version, f"{method} {pointer}", method), faulting_line(method, pointer)

        assert frame["file"] == "Faults.cs"
        if frame["line"] or method == "Separate":
            assert (frame["line"], frame["uncertain"]) == (line, None), pointer
        elif bounds := re.search(r"lines (\d+) to (\d+)", frame["uncertain"]):
            assert int(bounds[1]) <= line <= int(bounds[2]), pointer


def test_every_front_end_says_why_a_line_is_left_out(frontend):
    core = core_of(dotnet.NEWEST)

    text = frontend.run(core, frontend.backtrace_all)

    first = faulting_line("Chained", "a")
    note = f"no line: the JIT's debug info does not tell lines {first} to {first + 3} apart here"
    assert len(re.findall(rf"Program\.Chained.* at Faults\.cs\n *mixbt: {note}\n", text)) == 3


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_a_throwers_references_last_until_a_catch_block_runs(version):
    account, count = {"name": "account", "value": '"aaaaa"'}, {"name": "count", "value": "3"}
    stale = {"name": "account", "value": None, "reason": "may be stale after a throw"}

    assert frame_of(version, "filter", "Between")["arguments"] == [account, count]
    assert frame_of(version, "catch", "Between")["arguments"] == [stale, count]
    assert frame_in(report(version, "unhandled")["threads"][0], "Between")["arguments"] == [account, count]
    assert (
        frame_in(report(version, "unhandled after catch")["threads"][0], "Between")["arguments"][0] == stale
    )
    # .NET 8 runs no finally blocks for an unhandled exception.
    after_finally = frame_in(report(version, "unhandled with finally")["threads"][0], "Between")
    assert after_finally["arguments"][0] == (account if version == 8 else stale)


@pytest.mark.parametrize("version", dotnet.VERSIONS)
@pytest.mark.parametrize(
    ("method", "value"),
    [
        ("Changed", None),
        ("Unchanged", "Faults.Price {Cents = 1, Tax = 2, Total = 3}"),
        ("Unoptimised", "Faults.Price {Cents = 101, Tax = 2, Total = 3}"),
    ],
)
def test_a_struct_is_shown_only_if_its_home_is_up_to_date(version, method, value):
    (price,) = frame_of(version, method.lower(), method)["arguments"]

    assert price["value"] == value


@pytest.mark.parametrize(("version", "mode"), [(8, "optimised"), (9, "unoptimised"), (10, "server")])
def test_values_at_random_stops(version, mode):
    verdicts = dotnet_ledger.campaign(version, mode, count=200)

    assert verdicts.wrong == []
    assert verdicts.counts["right"] > 200


def test_lines_and_values_at_single_steps():
    verdicts = dotnet_ledger.campaign(dotnet.NEWEST, "optimised", count=20, steps=100)

    assert verdicts.wrong == []
    assert verdicts.counts["lines shown"] > 100
