"""Makes core files. They are removed when the run ends."""

import os
import resource
import shutil
import signal
from pathlib import Path

import pytest

from tests.support import processes, scratch, tools
from tests.support.subjects import Core


def _require_kernel_cores():
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    if not pattern.startswith("core"):
        tools.unavailable(f"cores go to {pattern!r}, not to a file: run `sysctl kernel.core_pattern=core`")
    if resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
        tools.unavailable("the hard limit on the size of cores is not unlimited: see `ulimit -Hc`")


def kernel_core(launch, *, ready=None):
    """The kernel's core of a program that crashes, made once a run for each Launch.

    With `ready`, the program need not crash: it is sent SIGABRT once it has printed that line.
    """
    _require_kernel_cores()
    argv = ["sh", "-c", 'ulimit -c unlimited && exec "$@"', "sh", *launch.argv]

    def crash(folder):
        with processes.running(argv, launch.env, ready=ready, cwd=folder) as process:
            if ready is not None:
                os.kill(process.pid, signal.SIGABRT)
            status = process.popen.wait(processes.TIME_LIMIT)
        core = next(folder.glob("core*"), None)
        if core is None:
            pytest.fail(f"{launch.argv} ended with status {status} and left no core:\n{process.output}")
        core.rename(folder / "core")
        (folder / "output").write_text(process.output, encoding="utf-8")

    folder = scratch.once("crash", crash, key=(argv, launch.env, ready))
    exe = Path(shutil.which(launch.argv[0])).resolve()
    return Core(folder / "core", exe, output=(folder / "output").read_text(encoding="utf-8"))


def gcore(process):
    """GDB's core of a process from `processes.running`, which then goes on."""
    core = scratch.new_folder("gcore") / "core"
    quiet = ["-nx", "-batch", "-readnever", "-iex", "set auto-load off"]
    processes.run([tools.gdb(), *quiet, "-p", process.pid, "-ex", f"gcore {core}"])
    return Core(core, Path(f"/proc/{process.pid}/exe").resolve(), output=process.output)
