"""Runs the programs of test_programs/hotspot on Debian's arm64 JVM, under qemu-user."""

import contextlib
import time
from pathlib import Path

from tests.support import java, native, processes, scratch, tools
from tests.support.subjects import Core, Remote

# qemu writes all that is reserved into its cores, so reserve little.
OPTIONS = ("-XX:+UseSerialGC", "-Xshare:off", "-XX:CompressedClassSpaceSize=8m", "-XX:MaxMetaspaceSize=32m")
# qemu 7's stub does not tell GDB how return addresses are signed, so take a processor that does not sign.
QEMU_OPTIONS = ("-cpu", "cortex-a72")
ENVIRONMENT = {"MALLOC_ARENA_MAX": "1"}


def root():
    return tools.prefix("jdk-arm64")


def launcher():
    return next(root().glob("usr/lib/jvm/java-*-openjdk-arm64/bin/java")).resolve()


def sysroot():
    """GDB looks for files only in its sysroot, where qemu falls back on this machine's own."""

    def link(folder):
        for entry in (*root().iterdir(), *Path("/").iterdir()):
            if not (folder / entry.name).is_symlink():
                (folder / entry.name).symlink_to(entry)

    return scratch.once("arm64-sysroot", link)


def command(variant, program, *words, options=(), qemu_options=()):
    library = java.native_library(f"{native.CROSS}gcc")
    arguments = java.arguments(program, *words, options=(*OPTIONS, *options), library=library)
    return [
        tools.program("qemu-aarch64"),
        *QEMU_OPTIONS,
        "-L",
        root(),
        *qemu_options,
        launcher(),
        f"-{variant}",
        *arguments,
    ]


@contextlib.contextmanager
def behind_stub(variant, program, *words, options=()):
    """The Remote, which waits at its first instruction, and the process."""
    socket = scratch.new_folder("qemu") / "stub"
    argv = command(variant, program, *words, options=options, qemu_options=("-g", socket))
    with processes.running(argv, ENVIRONMENT, ready=None) as process:
        while not socket.exists() and process.popen.poll() is None:
            time.sleep(processes.POLL_INTERVAL)
        yield Remote(str(socket), launcher(), sysroot()), process


def crash_core(variant, program):
    # The filter keeps small the useless core that the kernel writes of qemu itself.
    script = 'ulimit -c unlimited && echo 0 > /proc/self/coredump_filter && exec "$@"'
    argv = [
        "sh",
        "-c",
        script,
        "sh",
        *command(variant, program, "crash", options=["-XX:-DumpPrivateMappingsInCore"]),
    ]

    def crash(folder):
        (folder / "output").write_text(processes.run(argv, ENVIRONMENT, cwd=folder, check=False).output)
        for host_core in folder.glob("core*"):
            host_core.unlink()

    folder = scratch.once("arm64", crash, key=argv)
    return Core(next(folder.glob("qemu_*.core")), launcher(), root(), output=(folder / "output").read_text())
