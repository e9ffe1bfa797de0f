"""Builds, options and depths at which stack walkers commonly fail."""

import shutil

import pytest

from tests.support import ark, ark_model, cores, java, native, programs, scratch
from tests.support.frontends import GDB, LLDBS

DEPTH = 20_000
MUSL = "lib/ld-musl-x86_64.so.1"


def test_compiled_java_around_c_that_has_only_debug_frame(frontend):
    library = java.native_library(flags=("-fomit-frame-pointer", "-fno-asynchronous-unwind-tables"))
    options = ("-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,Scenes*::*")
    core = java.crash_core(21, "Scenes", library=library, options=options)

    stacks = frontend.stacks(core)

    trace = java.traces(core.output)["callbacks"]
    assert (java.briefs(stacks[trace.tid]), stacks[trace.tid].notes) == (trace.frames, [])
    assert stacks[trace.tid].functions.count("run_action") == 2


def test_a_core_of_a_stripped_musl_program_away_from_its_device(frontend):
    rows = ark_model.every_type("5.0")
    launch = ark.launch("5.0", *(row[0] for row in rows))
    root, device = scratch.new_folder("sysroot"), scratch.new_folder("device")
    built = native.objcopy(programs.compile_program("ark/frames.c", compiler="musl-gcc"), "--strip-all")
    files = [shutil.copy(path, device) for path in (built, launch.argv[2])]
    core = cores.kernel_core(launch._replace(argv=[files[0], launch.argv[1], files[1], *launch.argv[3:]]))
    moved = shutil.move(device, root / device.relative_to("/"))
    (root / MUSL).parent.mkdir()
    shutil.copy(f"/{MUSL}", root / MUSL)

    stack = frontend.stacks(core._replace(exe=moved / built.name, sysroot=root)).stopped

    wanted = [shown for row in rows for shown in row[1:] if isinstance(shown, tuple)]
    assert [shown for shown in ark_model.story(stack) if isinstance(shown, tuple)] == wanted


def test_threads_that_run_no_managed_code_keep_the_debuggers_frames(debugger):
    core = java.crash_core(17, "Scenes")

    ours, its = debugger.stacks(core), debugger.stacks(core, plugin=False)

    plain = [tid for tid, stack in ours.items() if stack.native == stack.frames]
    assert len(plain) > 5
    assert [ours[tid] for tid in plain] == [its[tid] for tid in plain]


@pytest.mark.parametrize("debugger", [GDB, *LLDBS])
def test_twenty_thousand_frames(debugger):
    core = java.crash_core(17, "Threads", "1", str(DEPTH), options=("-Xss8m",))

    stack = debugger.stacks(core).containing("Threads.descend")

    assert (len(stack.managed), stack.notes) == (DEPTH, [])
    assert stack.managed[-1].function == "Threads$1.run"
