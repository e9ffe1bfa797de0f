"""A benchmark's verdict follows from its figures, and a command that did not do its work gets none."""

import sys

import pytest

from benchmarks import harness
from benchmarks.harness import BenchmarkError, Command, Comparison, SelfTimed
from tests.support import processes

BURN = "import time\nwhile time.process_time() < 0.2: pass"


def taking(label, *seconds):
    return SelfTimed(label, iter(seconds).__next__)


@pytest.mark.parametrize(
    ("target", "cells"),
    [
        (harness.times_faster(2), "2.50x faster | 2x faster | met"),
        (harness.times_faster(3), "2.50x faster | 3x faster | **missed**"),
        (harness.at_most_times(0.25), "0.40x the time | at most 0.25x the time | **missed**"),
        (harness.at_most_ms_more(25), "-300 ms | at most +25 ms | met"),
        (harness.at_most_seconds(0.1), "200 ms | at most 0.1 s | **missed**"),
    ],
)
def test_the_median_after_a_warm_up_is_judged_against_the_fastest_peer(target, cells):
    peers = [taking("slow", 2, 2, 2, 2), taking("fast", 0.5, 0.5, 0.5, 0.5)]
    comparison = Comparison("case", taking("ours", 9, 0.1, 0.9, 0.2), peers, target, repeats=3)

    row = harness.table_row(harness.measure(comparison))

    assert row == f"| case | ours: 200 ms | slow: 2 s; fast: 500 ms | {cells} |"


def test_a_command_is_charged_for_its_children():
    child = f"block = b'x' * (64 << 20)\n{BURN}"

    cost = Command("shell", ["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", child]).measure()

    assert cost.cpu_seconds >= 0.2
    assert cost.peak_mib >= 64


def test_a_command_is_charged_for_its_helper(tmp_path):
    request, reply = tmp_path / "request", tmp_path / "reply"
    processes.run(["mkfifo", request, reply])
    server = f"print('ready', flush=True)\nopen('request').read()\n{BURN}\nopen('reply', 'w')\ninput()"

    with processes.running([sys.executable, "-c", server], cwd=tmp_path) as helper:
        client = ["sh", "-c", f"echo >{request}; cat {reply}"]
        cost = Command("client", client, helper_pid=helper.pid).measure()

    assert cost.cpu_seconds >= 0.1


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        (Command("it", ["false"]), "ended with status 1"),
        (Command("it", ["echo", "mixbt: internal error"]), "printed an error"),
        (Command("it", ["echo", "#0 #1"], expect="#", expect_count=3), "2 times, not 3"),
    ],
)
def test_a_command_that_did_not_do_its_work_is_not_timed(command, problem):
    with pytest.raises(BenchmarkError, match=problem):
        command.measure()
