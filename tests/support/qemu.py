"""Runs AArch64 and ARM programs under qemu-user: behind its GDB stub, or until it writes their core."""

import contextlib
import time
from pathlib import Path

from tests.support import processes, scratch, tools
from tests.support.subjects import Core, Remote

CROSS = "aarch64-linux-gnu-"
CROSS_ROOT = Path("/usr/aarch64-linux-gnu")
ARM_CROSS = "arm-linux-gnueabihf-"
ARM_ROOT = Path("/usr/arm-linux-gnueabihf")
ARM_CPU = "cortex-a15"
# SVE's signal frames send GDB 13 into an endless loop.
WITHOUT_SVE = "max,sve=off"
# Neither qemu's cores nor qemu 7's stub tell GDB how return addresses are signed.
WITHOUT_SIGNING = "cortex-a72"
# Linked into a program whose core is to be walked through the signal trampoline, which is in the vDSO.
KEEP_VDSO = tools.TEST_PROGRAMS / "native/keep_vdso.c"
# The filter keeps small the useless core that the kernel writes of qemu itself.
ALLOW_CORES = 'ulimit -c unlimited && echo 0 > /proc/self/coredump_filter && exec "$@"'


def _emulator(cpu, root):
    return [tools.program("qemu-arm" if cpu == ARM_CPU else "qemu-aarch64"), "-cpu", cpu, "-L", root]


def dumping_command(argv, *, cpu=WITHOUT_SVE, root=CROSS_ROOT):
    """A command under which a program that crashes leaves its core in the current folder."""
    return ["sh", "-c", ALLOW_CORES, "sh", *_emulator(cpu, root), *argv]


def crash_in(folder, argv, env=None, *, cpu=WITHOUT_SVE, root=CROSS_ROOT):
    """Leaves in `folder` what `core_in` reads."""
    command = dumping_command(argv, cpu=cpu, root=root)
    (folder / "output").write_text(processes.run(command, env, cwd=folder, check=False).output)
    for host_core in folder.glob("core*"):
        host_core.unlink()


def core_in(folder, exe, sysroot=None):
    return Core(next(folder.glob("qemu_*.core")), exe, sysroot, output=(folder / "output").read_text())


def crash_core(argv, env=None, *, cpu=WITHOUT_SVE, root=CROSS_ROOT):
    """Made once a run."""
    folder = scratch.once(
        "qemu", lambda folder: crash_in(folder, argv, env, cpu=cpu, root=root), key=(argv, env, cpu, root)
    )
    return core_in(folder, argv[0], root)


@contextlib.contextmanager
def behind_stub(argv, env=None, *, cpu=WITHOUT_SVE, root=CROSS_ROOT):
    """The Remote, which waits at its first instruction, and the process."""
    socket = scratch.new_folder("qemu") / "stub"
    with processes.running([*_emulator(cpu, root), "-g", socket, *argv], env, ready=None) as process:
        while not socket.exists():
            assert process.popen.poll() is None, process.output
            time.sleep(processes.POLL_INTERVAL)
        yield Remote(str(socket), argv[0], root), process
