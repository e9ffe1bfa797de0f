"""The scenes and crashes of the usual releases, on other patch levels and on the real runtime for ARM64."""

import functools
import re

import pytest

from mixbt.model.arch import AARCH64, WORD
from mixbt.model.frames import MachineFrame
from mixbt.runtimes.clr.code import machine_arm64
from mixbt.walk.walker import known_threads, links
from tests.support import cores, dotnet, dotnet_builds, frontends
from tests.support.damage import AlteredCore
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
HIJACK_FRAME_SIZE, HIJACKED = 192, 0x80
patch_levels = pytest.mark.parametrize("build", dotnet_builds.PATCH_LEVELS)


@functools.cache
def arm64_scenes():
    skipped = {"SKIPPED_SCENES": "".join(f"<{name}>" for name in BEYOND_ARM64_LIBRARY)}
    return dotnet_builds.arm64_core("Scenes", "crash", env=skipped)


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
    core = arm64_scenes()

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


@pytest.mark.parametrize("is_on_record", [True, False])
@pytest.mark.parametrize("steps", [0, 1])
def test_a_thread_that_enters_the_hijack_stub_on_arm64(steps, is_on_record):
    """A callee of a real frame has returned to the collector's stub, which has run so many instructions."""
    core = arm64_scenes()._replace(sysroot=None)
    session = AlteredCore(core).session()
    (runtime,), target = session.runtimes, session.target
    thread = known_threads(session)[0].native
    chain = list(links(session, thread))
    at = next(index for index, link in enumerate(chain) if methods_in([link]))
    caller, wanted = chain[at - 1].caller, methods_in(chain[at:])
    library = runtime.layout.module
    prologue = target.map_file(library.path).find(machine_arm64._HIJACK_PROLOGUE)
    mapping = next(
        each
        for each in target.mappings
        if each.path == library.path and 0 <= prologue - each.offset < each.end - each.start
    )
    stub = mapping.start + prologue - mapping.offset
    sp = caller.sp - steps * HIJACK_FRAME_SIZE
    words = {sp: caller.registers[AARCH64.fp], sp + WORD: stub} if steps else {}
    if is_on_record:
        record = next(each.address for each in runtime.threads() if each.tid == thread.tid)
        state = record + runtime.layout.offsets["Thread.State"]
        spare = record + target.memory.read(record, 1024).rindex(bytes(4 * WORD)) + WORD & -WORD
        words |= {
            state: target.memory.u64(state) | HIJACKED,
            spare: caller.pc,
            spare + WORD: caller.sp - WORD,
        }
    registers = {**caller.registers, AARCH64.sp: sp, AARCH64.return_column: stub}
    top = MachineFrame(stub + 4 * steps, sp, registers, interrupted=True)

    found = list(links(AlteredCore(core, words).session(), thread._replace(top=top)))

    notes = notes_in(found)
    if is_on_record:
        assert (methods_in(found), notes) == (wanted, notes_in(chain[at:]))
    else:
        assert "the collector has replaced the return address" in notes[0]
        assert set(methods_in(found)) <= set(wanted)


def methods_in(chain):
    sites = (each.site for link in chain for each in link.frames)
    return [(site.function, site.offset) for site in sites if site.kind != "stub"]


def notes_in(chain):
    return [str(gap) for link in chain for gap in (link.gap_before, link.gap) if gap]
