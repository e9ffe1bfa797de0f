"""In optimised .NET code, during collections and after throws, a line or value is right or is left out."""

import functools
import itertools
import json
import re

import pytest
from elftools.elf.elffile import ELFFile

from mixbt.model.frames import ManagedFrame
from mixbt.model.values import Unavailable
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.target import Target
from mixbt.walk.session import Session
from tests.support import cores, dotnet, dotnet_ledger, dotnet_twins, processes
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


def thread_of(version, scene):
    tid = dotnet.traces(core_of(version).output)[scene].tid
    return next(thread for thread in report(version)["threads"] if thread["tid"] == tid)


def frame_of(version, scene, method):
    return frame_in(thread_of(version, scene), method)


def faulting_line(method, pointer):
    start = next(index for index, text in enumerate(SOURCE) if re.search(rf"static \w+ {method}\(", text))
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


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_a_failed_check_of_bounds_is_not_put_at_the_methods_start(version):
    one, two = (frame_of(version, method, method) for method in ("OneCheck", "TwoChecks"))

    assert (one["line"], one["uncertain"]) == (faulting_line("OneCheck", "index"), None)
    last = faulting_line("TwoChecks", "index")
    assert two["line"] is None
    assert two["uncertain"].endswith(f"does not tell lines {last - 1} to {last} apart here")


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


def resumptions():
    quick = ((8, "native"), (9, "leaf"), (10, "null"))
    for case in itertools.product(dotnet.VERSIONS, ("null", "leaf", "native", "lock", "throw")):
        yield pytest.param(*case, marks=() if case in quick else pytest.mark.exhaustive)


@pytest.mark.parametrize(("version", "how"), list(resumptions()))
def test_nothing_stale_shows_while_the_runtime_leaves_a_catch_block(version, how):
    lines, accounts = set(), set()
    for stack in dotnet_ledger.leaving_a_catch_block(version, how, stride=29):
        for frame in (each for each in stack if isinstance(each, ManagedFrame)):
            accounts.update(value for name, value in frame.arguments() if name == "account" and value)
            if frame.site.function == "Resuming.Fail" and not frame.site.uncertain:
                lines.add(frame.site.line)

    assert accounts == {Unavailable("may be stale after a throw")}
    # The first stop is still in the catch block, where the runtime has its records.
    assert len(lines) == 1


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_calls_that_the_jit_has_merged_have_the_line_of_the_runtimes_own_trace(version):
    traces = dotnet.traces(core_of(version).output)
    for scene in ("merged 1", "merged 2"):
        (own,) = (each for each in traces[scene].frames if each.function == "Faults.Program.Merged")

        assert frame_of(version, scene, "Merged")["line"] == own.line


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


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_an_assignment_that_the_jit_has_put_off_shows_no_old_value(version):
    doubled, halved, raised, kept = frame_of(version, "reassigned", "Reassigned")["arguments"]

    assert doubled["value"] in ("6", None)
    assert halved["value"] in ("2.5", None)
    assert raised["value"] in ("15", None)
    assert kept["value"] == "7"


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_methods_with_more_values_than_registers(version):
    """The JIT's debug info misplaces a variable in each of these, or keeps it past a lost assignment."""
    verdicts = dotnet_twins.campaign(version, "optimised", seeds=(70, 83, 86, 92, 148, 153, 173, 208, 227))

    assert verdicts.wrong == []
    assert verdicts.counts["right"] > 100


@pytest.mark.parametrize(
    ("version", "seeds"), [(8, (480, 482, 1045, 1071)), (9, (608, 621, 660)), (10, (0, 6, 13, 93, 98))]
)
def test_faults_in_statements_whose_marks_the_jit_has_lost_or_moved(version, seeds):
    """They begin handlers or unrolled loops, follow finally blocks, or are merged into the next statement."""
    verdicts = dotnet_twins.campaign(version, "optimised", seeds, faults=True)

    assert verdicts.wrong == []
    assert verdicts.counts["stops"] - verdicts.counts["lines withheld"] > 5


def test_a_hoisted_variable_never_shows_the_value_of_one_that_shares_its_field():
    with dotnet.running(dotnet.launch("Sharing", env=dotnet_ledger.OPTIMISED)) as process:
        text = CLI.run(process.subject, "mixbt stacks --full")

    assert "<first>5__3 = 22}" in text
    assert re.findall(r"(?m)^ +((?:lasting|first) = .*)", text) == ["lasting = 5"]


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_a_frame_that_has_called_its_finally_block_is_not_put_at_the_methods_start(version):
    frames = thread_of(version, "leaving")["frames"]

    block, caller = (frame for frame in frames if frame["function"] == "Faults.Program.Leaving")
    assert SOURCE[block["line"] - 1].endswith("// finally")
    assert (caller["file"], caller["line"], caller["offset"]) == ("Faults.cs", None, None)
    assert caller["uncertain"].endswith("does not say where the try block was left")


@pytest.mark.parametrize("version", dotnet.VERSIONS)
def test_lines_at_every_instruction(version):
    """Random stops seldom reach a rare branch, such as a case that goes to another."""
    verdicts = dotnet_ledger.every_instruction(version, {"Ledger.Work.Apart", "Ledger.Work.Branches"})

    assert verdicts.wrong == []
    assert verdicts.counts["lines judged"] >= 15


@pytest.mark.parametrize(("version", "mode"), [(8, "optimised"), (9, "unoptimised"), (10, "server")])
def test_values_at_random_stops(version, mode):
    verdicts = dotnet_ledger.campaign(version, mode, count=200)

    assert verdicts.wrong == []
    assert verdicts.counts["right"] > 200


def test_lines_and_values_at_single_steps():
    verdicts = dotnet_ledger.campaign(dotnet.NEWEST, "optimised", count=20, steps=100)

    assert verdicts.wrong == []
    assert verdicts.counts["lines shown"] > 100


def test_a_cut_core_is_not_taken_for_another_build_of_the_runtime(tmp_path):
    """The cut falls after the stacks, and before the runtime's map of code."""
    core = core_of(dotnet.NEWEST)
    session = Session(Target(CoreSource(str(core.path))), ())
    code_map = session.runtimes[0].layout.code_range_map
    with open(core.path, "rb") as file:
        end = next(ELFFile(file).address_offsets(code_map))
    cut = tmp_path / "core"
    processes.run(
        ["dd", f"if={core.path}", f"of={cut}", "conv=sparse", "iflag=count_bytes", f"count={end}", "bs=1M"]
    )

    text = CLI.run(cores.Core(cut), "mixbt stacks")

    assert "clr: cannot read memory" in text
    assert "known layout" not in text
