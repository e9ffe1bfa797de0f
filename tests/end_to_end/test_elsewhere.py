"""Managed frames of a process in a container, of its core on the host, and when its files have changed."""

import contextlib
import functools
import os
import shutil

import pytest

from mixbt.formats.elf.file import Elf
from tests.support import (
    ark,
    ark_model,
    containers,
    cores,
    j9_model,
    java,
    processes,
    programs,
    remote,
    scratch,
)
from tests.support.dotnet_checks import select_thread
from tests.support.frontends import CLI, GDB, GDB18, LLDB19, LLDB22
from tests.support.subjects import Core, Launch

IMAGES = {image.name: image for image in (containers.DOTNET, containers.JAVA)}
# Each runtime meets each kind of front end, and each release of a debugger meets a runtime.
READERS = {"clr": (CLI, GDB18, LLDB22), "hotspot": (CLI, GDB, LLDB19)}
in_turns = pytest.mark.parametrize(
    ("runtime", "frontend"), [(runtime, reader) for runtime in READERS for reader in READERS[runtime]]
)


@pytest.fixture(scope="module")
def started():
    """Containers by their runtime, and by a purpose for those that a test spoils."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda runtime, _="": stack.enter_context(containers.running(IMAGES[runtime])))


def gcore(container):
    def write(folder):
        quiet = ["-nx", "-batch", "-readnever", "-iex", "set auto-load off"]
        processes.run([GDB18.program, *quiet, "-p", container.subject.pid, "-ex", "gcore core"], cwd=folder)

    return Core(scratch.once("gcore", write, key=container.root) / "core", container.exe, container.root)


def native_pcs(stacks, tids):
    return {tid: {frame.pc for frame in stacks[tid].native} - {None} for tid in tids}


@in_turns
def test_a_process_in_a_container(started, runtime, frontend):
    container = started(runtime)

    stacks = frontend.stacks(container.subject)

    assert container.shown(stacks) == container.traces
    assert " is missing" not in stacks.text


@in_turns
def test_a_gcore_from_the_host_with_its_files_only_under_a_sysroot(started, runtime, frontend):
    container = started(runtime)

    stacks = frontend.stacks(gcore(container))

    assert container.shown(stacks) == container.traces
    assert " is missing" not in stacks.text


@pytest.mark.parametrize("runtime", IMAGES)
def test_threads_have_the_runtimes_names_under_the_hosts_ids(started, runtime):
    container = started(runtime)

    stacks = CLI.stacks(gcore(container))

    assert all(stack.native for stack in stacks.values())
    assert "callbacks" in [stacks[tid].name for tid in container.traces]


@in_turns
def test_without_the_sysroot_nothing_is_invented_and_the_files_are_named(started, runtime, frontend):
    container = started(runtime)
    core = gcore(container)

    stacks = frontend.stacks(Core(core.path))

    whole = native_pcs(CLI.stacks(core), container.traces)
    assert all(pcs <= whole[tid] for tid, pcs in native_pcs(stacks, container.traces).items())
    assert all(stacks[tid].managed for tid in container.traces)
    if runtime == "hotspot":
        assert container.shown(stacks) == container.traces
    library = {"clr": "libcoreclr.so", "hotspot": "libjvm.so"}[runtime]
    assert f"{library} is missing; put " in stacks.text
    assert "has no unwind data" not in stacks.text.replace("libnative.so has no unwind data", "")


@in_turns
def test_an_upgrade_under_a_running_process(started, runtime, frontend):
    """The runtime is removed, and the program's C library gives way to a file of the same name."""
    container = started(runtime, "upgraded")
    shutil.rmtree(container.files / "runtime", ignore_errors=True)
    (library,) = container.files.glob("app/libnative*.so")
    library.unlink()
    shutil.copy(programs.compile_library("target/library.c"), library)

    stacks = frontend.stacks(container.subject)

    assert container.shown(stacks) == container.traces
    waiting = {"clr": "park", "hotspot": "Java_Natives_block"}[runtime]
    assert any(waiting in stack.functions for stack in stacks.values())
    assert "library_call" not in stacks.text


def test_a_library_of_another_build_gives_no_names(frontend):
    folder = scratch.new_folder("rebuilt")
    library = shutil.copy(java.native_library(), folder)
    core = java.crash_core(17, "Scenes", library=folder / "libnatives.so")
    renamed = ("-Dstore_through=impostor", "-DJava_Natives_crash=another_impostor")
    shutil.copy(java.native_library(flags=renamed), library)

    stacks = frontend.stacks(core)

    assert java.briefs(stacks.stopped) == java.traces(core.output)["crashed"].frames
    assert "impostor" not in stacks.text
    assert "libnatives.so is not the file that the target loaded" in stacks.text


def cut_short(core, kept):
    def copy(folder):
        processes.run(["cp", "--sparse=always", core.path, folder / "core"])
        os.truncate(folder / "core", kept)

    return core._replace(path=scratch.once("cut", copy, key=(core.path, kept)) / "core")


def test_a_truncated_core_says_so_once_and_keeps_the_threads_that_it_holds(frontend):
    """The dynamic linker's data and the first thread's stack come last, so a debugger finds no library."""
    whole = java.crash_core(17, "Scenes")
    last_loads = [load for load in Elf.open(str(whole.path)).loads if load.file_size][-8:]

    stacks = frontend.stacks(cut_short(whole, last_loads[0].offset))

    traces = java.traces(whole.output).values()
    assert [java.briefs(stacks[tid]) for tid, _ in traces] == [frames for _, frames in traces]
    assert "Java_Natives_crash" in stacks.stopped.functions
    assert stacks.text.count("core is truncated: it has") == 1 + (frontend is CLI)


def test_a_core_that_has_lost_the_runtime_itself(frontend):
    whole = java.crash_core(17, "Scenes")

    stacks = frontend.stacks(cut_short(whole, whole.path.stat().st_size // 2))

    assert not any(stack.managed for stack in stacks.values())
    assert "core is truncated: it has" in stacks.text


def test_ark_in_another_pid_namespace(frontend):
    rows = ark_model.SIDE_STACK
    launch = ark.launch("5.0", *(row[0] for row in rows))
    lingering = ["env", f"LD_PRELOAD={programs.compile_library('target/linger.c')}", *launch.argv]

    with containers.in_namespaces(lingering) as subject:
        story = ark_model.story(frontend.stacks(subject).stopped)

    assert story == ["main", *(shown for row in rows for shown in row[1:]), "native_call"]


def test_openj9_in_another_pid_namespace(frontend):
    with containers.in_namespaces([j9_model.build(), "waiting"]) as subject:
        functions = j9_model.up_to_main(frontend.stacks(subject).containing("demo.Model.main"))

    assert functions[functions.index("innermost") :] == j9_model.SCENES["interpreted"]


def test_a_32_bit_runtime_gets_one_line_and_the_debuggers_own_stack(debugger):
    source = scratch.new_folder("32-bit") / "host.c"
    source.write_text(
        "void *gHotSpotVMStructs; void inner(void) { *(volatile int *)0 = 0; } void _start(void) { inner(); }"
    )
    flags = ["-m32", "-nostdlib", "-static-pie", "-fPIE", "-Wl,--export-dynamic"]
    program = programs.compile_program(source, flags=flags)
    try:
        processes.run([program], check=False)
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")

    for subject in (Launch([program]), cores.kernel_core(Launch([program]))):
        ours, its = (debugger.transcript(subject, "bt", "up", "bt", plugin=each) for each in (True, False))

        lines = (ours.loading + "".join(ours.outputs)).splitlines(keepends=True)
        said = [line for line in lines if line.startswith("mixbt: ")]
        assert len(said) == 1, said
        (line,) = said
        assert "32-bit" in line or "i386" in line
        assert [output.replace(line, "") for output in ours.outputs] == its.outputs
        assert debugger.parse_stack(its.outputs[0]).functions[:2] == ["inner", "_start"]


@pytest.mark.parametrize("runtime", IMAGES)
def test_over_a_slow_link(started, runtime):
    container = started(runtime)
    tid = max(container.traces, key=lambda tid: len(container.traces[tid]))
    session = functools.partial(remote.traffic, GDB, container.subject.pid, select_thread(tid))
    files = {"exe": container.exe, "sysroot": container.root}

    alone, first = session("bt", plugin=False, **files), session("bt", **files)
    with_the_targets_files = session("bt")

    for traffic in (first, with_the_targets_files):
        assert container.image.shown(GDB.parse_stack(traffic.output)) == container.traces[tid]
    assert 0 < first.round_trips - alone.round_trips < 450
    assert first.size - alone.size < 1 << 20
