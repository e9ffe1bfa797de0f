"""The scenes and crashes of the usual releases, on other patch levels and on the real runtime for ARM64."""

import re

import pytest

from tests.support import cores, dotnet, dotnet_builds, frontends
from tests.support.dotnet_checks import (
    assert_all_scenes,
    assert_reaches_root,
    assert_scene,
    expected,
    line_of,
    shown,
)
from tests.support.frontends import CLI

# The class library that comes with the ARM64 runtime is trimmed, and lacks what these need.
BEYOND_ARM64_LIBRARY = ("async", "proxy", "iterator", "dynamic", "bytes", "symbols")
ARM64_SCENE_COUNT = 15
patch_levels = pytest.mark.parametrize("build", dotnet_builds.PATCH_LEVELS)


def assert_overflow(core):
    found = CLI.stacks(core)

    depth = int(re.search(r"Repeat(?:ed)? (\d+) times", core.output)[1])
    recursion = [
        ("Crashes.Program.Recurse", "Crashes.cs", line_of("Recurse(depth + 1)", "Crashes.cs"))
    ] * depth
    stack = found.containing("Crashes.Program.Recurse")
    assert shown(stack) == recursion + expected(dotnet.traces(core.output)["crash"])
    assert "known layout" not in found.text


@patch_levels
def test_scenes(build):
    subject = dotnet_builds.launch(build, "Scenes", "crash", env=dotnet.plugin_environment())

    found = CLI.stacks(cores.kernel_core(subject))

    assert_all_scenes(found, dotnet_builds.major(build))
    assert f'"version": "{build}"' in found.text
    assert "known layout" not in found.text


@patch_levels
def test_stack_overflow(build):
    assert_overflow(cores.kernel_core(dotnet_builds.launch(build, "Crashes", "overflow")))


@pytest.mark.parametrize(
    "reader",
    [CLI, *(pytest.param(each, marks=pytest.mark.exhaustive) for each in frontends.AARCH64_DEBUGGERS)],
    ids=lambda each: each.name,
)
def test_scenes_on_arm64(reader):
    skipped = {"SKIPPED_SCENES": "".join(f"<{name}>" for name in BEYOND_ARM64_LIBRARY)}
    core = dotnet_builds.arm64_core("Scenes", "crash", env=skipped)

    found = reader.stacks(core)

    traces = dotnet.traces(core.output)
    assert len(traces) == ARM64_SCENE_COUNT
    for scene, trace in traces.items():
        assert_scene(scene, trace, found[trace.tid], 10)
        # On ARM64 the code without tables may be crossed, and then needs no note.
        if scene != "no tables":
            assert_reaches_root(scene, found[trace.tid])
    assert "known layout" not in found.text


@pytest.mark.exhaustive
def test_a_live_crash_on_arm64():
    # qemu 7 does not give a fault's address, without which the runtime's own cannot be told.
    before = ["handle SIGSEGV SIG34 nostop noprint pass", "break crash"]
    with dotnet_builds.arm64_behind_stub("Crashes", "a few faults") as (remote, process):
        before.append(f"set solib-search-path {remote.exe.parent}")
        found = frontends.GDB_MULTIARCH.stacks(remote, before=before, after=["continue"])

    assert found.stopped.functions[0] == "crash"
    assert shown(found.stopped) == expected(dotnet.traces(process.output)["crash"])


def test_stack_overflow_on_arm64():
    assert_overflow(dotnet_builds.arm64_core("Crashes", "overflow"))


@pytest.mark.exhaustive
@pytest.mark.parametrize("mode", ["null call", "smashed return", "a few faults"])
def test_crashes_on_arm64(mode):
    core = dotnet_builds.arm64_core("Crashes", mode)

    assert shown(CLI.stacks(core).stopped) == expected(dotnet.traces(core.output)["crash"])
