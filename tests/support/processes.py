"""Runs programs under a time limit, and leaves none of them behind."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support import scratch
from tests.support.subjects import Attach

TIME_LIMIT = 120
POLL_INTERVAL = 0.01
# These would make a debugger or a runtime behave differently from one developer's machine to the next.
UNINHERITED = (
    "PYTHON",
    "DEBUGINFOD_",
    "LC_",
    "LANG",
    "DOTNET_",
    "COMPlus_",
    "JAVA_TOOL_OPTIONS",
    "MIXBT_SYMBOLS",
)


class Finished(NamedTuple):
    status: int
    output: str


class Process(NamedTuple):
    """A started program. Its standard output and error both go to `log`."""

    popen: subprocess.Popen
    log: Path

    @property
    def pid(self):
        return self.popen.pid

    @property
    def output(self):
        return self.log.read_text(encoding="utf-8", errors="backslashreplace")

    @property
    def subject(self):
        return Attach(self.pid, self.output)

    @property
    def cpu_seconds(self):
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def wait_for_line(self, start, timeout=TIME_LIMIT):
        """Return the first whole line of output that begins with `start`."""
        deadline = time.monotonic() + timeout
        while True:
            has_exited = self.popen.poll() is not None
            for line in self.output.split("\n")[:-1]:
                if line.startswith(start):
                    return line
            if has_exited or time.monotonic() > deadline:
                pytest.fail(f"{self.popen.args} never printed {start!r}:\n{self.output}")
            time.sleep(POLL_INTERVAL)


def environment(extra=None):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(UNINHERITED)}
    added = {name: str(value) for name, value in (extra or {}).items()}
    empty_cache = {"DEBUGINFOD_CACHE_PATH": str(scratch.root() / "debuginfod")}
    return inherited | {"LANG": "C.UTF-8", "SHELL": "/bin/sh"} | empty_cache | added


@contextlib.contextmanager
def running(argv, env=None, *, ready="ready", cwd=None, stdin=subprocess.PIPE, timeout=TIME_LIMIT):
    """Start a program, wait for a line that begins with `ready` (None: do not wait), and kill it afterwards.

    `env` adds to the environment. Unless `cwd` is given, the program runs in a new, empty folder.
    """
    folder = scratch.new_folder("process")
    log = folder.with_name(f"{folder.name}.log")
    with log.open("ab") as output:
        popen = subprocess.Popen(
            [str(word) for word in argv],
            env=environment(env),
            cwd=cwd or folder,
            stdin=stdin,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    with popen:
        try:
            process = Process(popen, log)
            if ready is not None:
                process.wait_for_line(ready, timeout)
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(popen.pid, signal.SIGKILL)


def run(argv, env=None, *, cwd=None, check=True, timeout=TIME_LIMIT):
    """Run a program to its end. With `check`, any status but 0 fails the test."""
    with running(argv, env, ready=None, cwd=cwd, stdin=subprocess.DEVNULL) as process:
        try:
            status = process.popen.wait(timeout)
        except subprocess.TimeoutExpired:
            pytest.fail(f"{process.popen.args} was still running after {timeout} s:\n{process.output}")
    if check and status != 0:
        pytest.fail(f"{process.popen.args} ended with status {status}:\n{process.output}")
    return Finished(status, process.output)


def fork():
    """As `os.fork`, but Ctrl-C is held back meanwhile, since Python drops what its fork hooks raise."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        return os.fork()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
