"""What every front end says of a process that has ended, and of a core that is cut short."""

import os
import re
import signal

import pytest

from mixbt import Process
from mixbt.adapters.common.faults import explain
from mixbt.commands.report import take_snapshots
from mixbt.model.errors import TargetError
from mixbt.process.sources.live.source import ProcessSource
from mixbt.process.target import Target
from mixbt.walk.session import Session
from tests.support import java, processes, subject


def test_a_process_that_is_killed_while_the_shell_holds_it():
    with processes.running([subject.shared_copy(), "wait"]) as process:
        source = ProcessSource(process.pid)
        session = Session(Target(source))
        with source.stopped():
            os.kill(process.pid, signal.SIGKILL)
            while not session.target.ending():
                os.sched_yield()
            with pytest.raises(TargetError, match=f"^process {process.pid} ended while it was being read$"):
                take_snapshots(Process(lambda: session), None, None)


def test_a_process_that_is_killed_under_gdb(gdb):
    with processes.running([subject.shared_copy(), "wait"]) as process:
        tasks = f"/proc/{process.pid}/task"
        kill = (
            f"shell kill -KILL {process.pid}; while ls -L {tasks}/*/exe 2>/dev/null | grep -q .; do :; done"
        )
        _, _, report = gdb.run_each(process.subject, "mixbt stacks", kill, "mixbt stacks")
    assert report == f"mixbt: process {process.pid} ended while it was being read\n"


def test_a_cut_core_is_blamed_for_what_it_lacks(frontend, tmp_path):
    core = java.crash_core(17, "Scenes")
    with core.path.open("rb") as whole:
        (tmp_path / "core").write_bytes(whole.read(8 << 20))
    report = frontend.transcript(core._replace(path=tmp_path / "core"), "mixbt stacks")
    messages = re.findall("mixbt: .*", report.loading + report.outputs[0])
    assert any(f"{tmp_path}/core is truncated: it has 8,388,608 of" in message for message in messages)
    assert [each for each in messages if not re.search("truncated|lacks build IDs", each)] == []


def test_a_temporary_file_that_cannot_be_written_is_no_internal_error():
    with pytest.raises(OSError, match="No space") as caught, open("/dev/full", "wb", buffering=0) as full:
        full.write(b"symbols")
    assert explain(caught.value) == (
        "mixbt: cannot write a temporary file: No space left on device; set TMPDIR to a folder with room"
    )
