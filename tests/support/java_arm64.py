"""Runs the programs of test_programs/hotspot on Debian's arm64 JVM, under qemu-user."""

import contextlib
from pathlib import Path

from tests.support import java, qemu, scratch, tools

# qemu writes all that is reserved into its cores, so reserve little.
OPTIONS = ("-XX:+UseSerialGC", "-Xshare:off", "-XX:CompressedClassSpaceSize=8m", "-XX:MaxMetaspaceSize=32m")
CPU = qemu.WITHOUT_SIGNING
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


def _argv(variant, program, *words, options=()):
    library = java.native_library(f"{qemu.CROSS}gcc", flags=[qemu.KEEP_VDSO])
    arguments = java.arguments(program, *words, options=(*OPTIONS, *options), library=library)
    return [launcher(), f"-{variant}", *arguments]


@contextlib.contextmanager
def behind_stub(variant, program, *words, options=()):
    argv = _argv(variant, program, *words, options=options)
    with qemu.behind_stub(argv, ENVIRONMENT, cpu=CPU, root=root()) as (remote, process):
        yield remote._replace(sysroot=sysroot()), process


def crash_core(variant, program):
    argv = _argv(variant, program, "crash", options=["-XX:-DumpPrivateMappingsInCore"])
    return qemu.crash_core(argv, ENVIRONMENT, cpu=CPU, root=root())
