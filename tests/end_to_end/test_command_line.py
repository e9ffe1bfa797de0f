"""The shell command's options, streams and exit statuses."""

import json
import re
import subprocess

import pytest

from tests.support import cores, processes, programs
from tests.support.cli_frontend import MIXBT
from tests.support.frontends import CLI
from tests.support.subjects import Launch

DEPTH = 60


@pytest.fixture
def core():
    return cores.kernel_core(Launch([programs.compile_program("native/many_threads.c"), "3", str(DEPTH)]))


def mixbt(*words):
    return subprocess.run(
        [*MIXBT, *words], capture_output=True, text=True, timeout=processes.TIME_LIMIT, check=False
    )


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["dance"],
        ["core"],
        ["pid", "x"],
        ["pid", "1", "--sysroot", "/no/such"],
        ["core", "x", "--json", "--folded"],
    ],
)
def test_wrong_usage_is_status_2(words):
    result = mixbt(*words)
    assert (result.returncode, result.stdout) == (2, "")
    assert "\nusage: mixbt" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["core", "/no/such\nfile"], r"cannot open /no/such\nfile: No such file or directory"),
        (["core", __file__], "is not"),
        (["pid", "4194305"], "there is no process 4194305"),
    ],
)
def test_no_report_is_status_1_and_one_line(words, message):
    result = mixbt(*words)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr


def test_json_lists_every_frame_and_the_crashed_thread_first(core):
    report = json.loads(CLI.run(core, "mixbt stacks --json"))

    assert (report["format"], report["runtimes"]) == (1, [])
    assert [thread["signal"] for thread in report["threads"]] == [6, None, None, None]
    assert [thread["incomplete"] for thread in report["threads"]] == [None] * 4
    ours = [frame for frame in report["threads"][1]["frames"] if frame["module"] == "many_threads"]
    assert [frame["function"] for frame in ours] == ["even", *["odd", "even"] * (DEPTH // 2), "work"]


def test_text_folds_and_groups(core):
    text = CLI.run(core, "mixbt stacks --group")
    headings = [line for line in text.splitlines() if line.endswith(":")]
    assert [heading.split()[0] for heading in headings] == ["Thread", "3"]
    # How many frames `pause` takes depends on the C library.
    last = int(re.search(r"#(\d+) .* in pause ", text)[1]) + DEPTH + 1
    assert f"    ... the 2 frames above repeat {DEPTH // 2 - 1} more times, to frame {last}\n" in text


def test_thread_picks_one_and_folded_counts_them(core):
    tid = list(CLI.stacks(core))[2]
    one, every = CLI.run_each(core, f"mixbt stacks --folded --thread {tid}", "mixbt stacks --folded")
    assert re.search(r";odd;even;pause(;\?\?)* 1\n\Z", one)
    assert every.splitlines()[1] == one.replace(" 1\n", " 3")
    assert mixbt("core", core.path, "--thread", "1").stderr == "mixbt: there is no thread 1\n"
