"""Our walker against GDB's own unwinder, on every thread of C and C++ programs."""

import json

import pytest

from tests.support import cores, dotnet, frontends, native, processes, programs
from tests.support.subjects import Launch

NO_EH_FRAME = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
BUILDS = {
    "c": ("scenes.c", "gcc", ()),
    "c-optimised": ("scenes.c", "gcc", ("-O2",)),
    "c-static": ("scenes.c", "gcc", ("-O2", "-static")),
    "c-debug-frame": ("scenes.c", "gcc", ("-O2", *NO_EH_FRAME)),
    "c-clang": ("scenes.c", "clang", ("-O2",)),
    "c++": ("gallery.cpp", "g++", ()),
    "c++-optimised": ("gallery.cpp", "g++", ("-O2",)),
    "c++-without-dwarf": ("gallery.cpp", "g++", ("-O2", "-g0")),
}


def build(name):
    source, compiler, flags = BUILDS[name]
    return programs.compile_program(f"native/{source}", flags=flags, compiler=compiler)


def walk(subject, *options):
    return native.walked_frames(frontends.CLI.run(subject, " ".join(["mixbt stacks --json", *options])))


@pytest.mark.parametrize("name", BUILDS)
def test_frames_names_and_lines_in_a_core_equal_gdbs(name):
    core = cores.kernel_core(Launch([build(name), "abort"]))

    ours = walk(core)

    assert len({frame[0] for frame in ours}) == (3 if "++" in name else 10)
    native.assert_same_frames(ours, native.ask_gdb(core, "print_frames()"))


@pytest.mark.parametrize("name", ["c-optimised", "c++-optimised"])
def test_frames_of_a_live_process_equal_gdbs(name):
    with processes.running([build(name)]) as process:
        native.assert_same_frames(walk(process.subject), native.ask_gdb(process.subject, "print_frames()"))


def test_names_and_lines_from_separate_debug_files_equal_gdbs():
    core = cores.kernel_core(Launch([build("c-optimised"), "abort"]))

    ours = walk(core, "--debug-file-directory /usr/lib/debug")

    expected = native.ask_gdb(core, "print_frames()", before=["set debug-file-directory /usr/lib/debug"])
    native.assert_same_frames(ours, expected)


def test_the_scenes_are_what_they_claim_to_be():
    stacks = frontends.CLI.stacks(cores.kernel_core(Launch([build("c-optimised"), "abort"])))

    def interrupted_in(scene):
        frames = stacks.containing(scene).frames
        return [frames[index + 1] for index, frame in enumerate(frames) if frame.kind == "signal"]

    assert [frame.function for frame in interrupted_in("in_leaf")] == ["leaf"]
    assert [frame.pc for frame in interrupted_in("through_null")] == [0]
    assert [frame.module for frame in interrupted_in("in_vdso")] == ["[vdso]"]
    assert len(interrupted_in("in_nested_handlers")) == 2
    functions = stacks.containing("in_callback").functions
    assert functions[functions.index("park") + 1 :][:3] == ["inner", "outer", "compare"]


@pytest.mark.parametrize("name", ["c-optimised", "c-debug-frame", "c++-optimised"])
def test_the_plugin_leaves_a_native_backtrace_unchanged(debugger, name):
    core = cores.kernel_core(Launch([build(name), "abort"]))
    commands = "bt", debugger.backtrace_all, "up", "up"

    with_plugin = debugger.run_each(core, *commands)

    assert with_plugin == debugger.run_each(core, *commands, plugin=False)
    assert "park" in with_plugin[1]


def test_machine_frames_of_a_dotnet_process_equal_gdbs():
    """GDB needs the plugin to pass managed frames, but unwinds all native ones itself."""
    with dotnet.running(dotnet.launch("Threads", "3", "5")) as process:
        core = dotnet.createdump(process, "heap", dotnet.NEWEST)
    ask = f"source {native.GDB_ORACLE}", "python print_frames()"

    ours, gdbs = walk(core), json.loads(frontends.GDB.run(core, *ask).splitlines()[-1])

    assert any(frame[4] and frame[4].endswith("Threads.cs") for frame in ours)
    assert list(dict.fromkeys(tuple(f[:3]) for f in ours)) == list(dict.fromkeys(tuple(f[:3]) for f in gdbs))
