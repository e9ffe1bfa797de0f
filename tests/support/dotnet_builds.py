"""Runs the .NET programs on other patch levels than the usual ones, and on ARM64 under qemu-user."""

import pytest

from tests.support import dotnet, qemu, tools

ARM64 = "10.0.9-arm64"
PATCH_LEVELS = [
    "8.0.0",
    *(pytest.param(build, marks=pytest.mark.exhaustive) for build in ("8.0.30", "9.0.3", "9.0.10", "10.0.0")),
]
# qemu writes all that is reserved into its cores, so reserve little.
ARM64_ENVIRONMENT = {"DOTNET_GCHeapHardLimit": "4000000", "MALLOC_ARENA_MAX": "1"}


def major(build):
    return int(build.partition(".")[0])


def launch(build, name, *arguments, env=None):
    """A build may have come with its launcher, as a single-file host, or inside a self-contained app."""
    if (tools.prefix(f"dotnet{build}") / "singlefilehost").exists():
        start = [dotnet.published(name, "single-file", build)]
    elif tools.dotnet(build).exists():
        start = [tools.dotnet(build), dotnet.assembly(name)]
    else:
        start = [dotnet.published(name, "self-contained", build)]
    return dotnet.command([*start, *arguments], env)


def arm64_core(name, *arguments, env=None):
    subject = launch(ARM64, name, *arguments, env=ARM64_ENVIRONMENT | (env or {}))
    return qemu.crash_core(subject.argv, subject.env, cpu=qemu.WITHOUT_SIGNING)


def arm64_behind_stub(name, *arguments):
    subject = launch(ARM64, name, *arguments, env=ARM64_ENVIRONMENT)
    return qemu.behind_stub(subject.argv, subject.env, cpu=qemu.WITHOUT_SIGNING)
