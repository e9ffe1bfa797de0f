"""`mixbt pid --samples`."""

import json
import math
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

import mixbt
from tests.support import dotnet, processes, programs, sampling, tools
from tests.support.cli_frontend import MIXBT

IDLE = 5
# A correct sampler is this many standard errors off in fewer than one run of 100,000.
ERRORS = 4.5


@pytest.fixture(scope="module")
def started():
    with sampling.split(IDLE) as process:
        yield process


@pytest.fixture
def split(started):
    """The program, which spins only while a test uses it."""
    started.popen.send_signal(signal.SIGCONT)
    yield started
    started.popen.send_signal(signal.SIGSTOP)


def command(process, *options):
    return [*MIXBT, "pid", process.pid, "--debug-file-directory", "", *options]


def switches(process, name):
    """How often the threads whose names begin so have been taken off a CPU to wait."""
    statuses = [path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/status")]
    named = [status for status in statuses if status.startswith(f"Name:\t{name}")]
    assert named
    return sum(int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", status)[1]) for status in named)


def test_the_split_between_java_and_c_is_found_and_idle_threads_are_left_alone(split):
    before = switches(split, "idle-"), switches(split, "busy")
    output = processes.run(command(split, "--samples", 600, "--interval", 4, "--running", "--folded")).output

    counts = {stack: int(count) for stack, count in re.findall(r"(?m)^(.*Split\.work.*) (\d+)$", output)}
    total = sum(counts.values())
    assert total > 550
    for functions, share in (("[hotspot] Split.inJava", 0.7), ("[hotspot] Split.inC;Java_Split_inC", 0.3)):
        found = sum(count for stack, count in counts.items() if f"Split.work;{functions}" in stack) / total
        assert found == pytest.approx(share, abs=ERRORS * math.sqrt(share * (1 - share) / total))
    assert "Split.idle" not in output
    assert switches(split, "idle-") == before[0]
    assert switches(split, "busy") >= before[1] + total


def test_json_counts_waiting_threads_too(split):
    report = json.loads(processes.run(command(split, "--samples", 4, "--interval", 1, "--json")).output)

    (idle,) = (each for each in report["stacks"] if "Split.idle" in [f["function"] for f in each["frames"]])
    assert (report["format"], report["samples"], report["running"], idle["count"]) == (1, 4, False, 4 * IDLE)
    assert {(each["name"], each["count"]) for each in idle["threads"]} == {
        (f"idle-{n}", 4) for n in range(IDLE)
    }
    assert 0 < report["stopped_seconds"] < report["seconds"]


@pytest.mark.parametrize("end", ["interrupt", "exit"])
def test_an_early_end_prints_what_there_is(end):
    program = programs.compile_program("sampling/plugins.c")
    with processes.running([program]) as process:
        sampling.send(process, plugin("first"))
        process.wait_for_line("round 0")
        wanted = switches(process, "plugins") + 3
        with processes.running(command(process, "--samples", 10**6, "--running"), ready=None) as sampler:
            while switches(process, "plugins") < wanted:
                assert sampler.popen.poll() is None, sampler.output
                time.sleep(processes.POLL_INTERVAL)
            if end == "exit":
                process.popen.kill()
            else:
                sampler.popen.send_signal(signal.SIGINT)
            assert sampler.popen.wait(processes.TIME_LIMIT) == 0

    assert re.match(r"mixbt: warning: (interrupted after|only) \d+ of 1000000 samples", sampler.output)
    assert re.search(r'%.*, in thread \d+ "plugins":\n(.*\n)*?#\d +first \(\)', sampler.output)


def plugin(name):
    return programs.compile_library("sampling/plugins.c", name=f"lib{name}.so", flags=[f"-DNAME={name}"])


def test_a_library_that_takes_anothers_place_has_its_own_names(tmp_path):
    reused = tmp_path / "libreused.so"
    steps = [("first", plugin("first")), ("other", plugin("other")), ("first", reused), ("other", reused)]
    with processes.running([programs.compile_program("sampling/plugins.c")]) as process:
        attached = mixbt.attach(process.pid, debug_directories=[])
        for index, (name, path) in enumerate(steps):
            sampling.send(process, tmp_path / "nothing")
            process.wait_for_line(f"round {2 * index}")
            shutil.copyfile(plugin(name), reused)
            sampling.send(process, path)
            process.wait_for_line(f"round {2 * index + 1}")
            functions = []
            while not {"first", "other"} & set(functions):
                functions = [frame.function for _, taken in attached.sample() for frame in taken.stack()]
            assert functions[functions.index("run") - 1] == name


def test_jit_code_that_takes_unloaded_codes_place_has_its_own_name():
    library = programs.compile_library("clr/native.c")
    program = dotnet.application(tools.TEST_PROGRAMS / "sampling/Unloads.cs", library)
    with dotnet.running(dotnet.command([tools.dotnet(dotnet.NEWEST), program])) as process:
        attached = mixbt.attach(process.pid, debug_directories=[])
        places = []
        for index in range(8):
            sampling.send(process, f"Job{index}")
            process.wait_for_line(f"in Job{index}")
            frames = [entry for _, taken in attached.sample(only=process.pid) for entry in taken.stack()]
            (job,) = (frame for frame in frames if "Job" in (frame.function or ""))
            assert job.function.endswith(f"Job{index}")
            places.append(job.pc)

    assert len(set(places)) < len(places), "no address was used twice"


def test_a_process_that_only_waits():
    with processes.running(["sh", "-c", "echo ready; read line"]) as process:
        while ") S " not in Path(f"/proc/{process.pid}/stat").read_text():
            time.sleep(processes.POLL_INTERVAL)
        output = processes.run(command(process, "--samples", 2, "--interval", 0, "--running")).output

    assert output.startswith("No thread was on a CPU in 2 samples.")


@pytest.mark.parametrize(
    "options", ["--running", "--samples 0", "--samples 1 --interval nan", "--samples 1 --full"]
)
def test_wrong_usage(options):
    assert processes.run([*MIXBT, "pid", 2**30, *options.split()], check=False).status == 2
