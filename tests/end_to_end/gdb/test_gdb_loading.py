"""Loading the plugin into GDB, where there is no managed runtime."""

import shlex
import shutil

import pytest

from tests.support import cores, processes, programs, tools
from tests.support.subjects import Launch

LOADED = "python import sys; print(sorted(name for name in sys.modules if name.startswith({prefixes!r})))"


def crashing():
    return Launch([programs.compile_program("native/many_threads.c"), "2", "4"])


def copy_without_dependencies(folder):
    shutil.copytree(tools.CHECKOUT / "plugin", folder / "plugin")
    return shutil.copy(tools.CHECKOUT / "gdbinit.py", folder)


def test_loading_twice_by_a_relative_path_prints_nothing(gdb):
    argv = gdb.batch(["source ../gdbinit.py", "cd /", gdb.load_plugin, "mixbt status"])
    output = processes.run(argv, cwd=tools.CHECKOUT / "docs").output
    assert (
        output.removeprefix("Working directory /.\n")
        == "mixbt is on.\nNo runtime: there is no process or core.\n"
    )


def test_a_native_program_imports_no_walker_and_gets_no_hook(gdb):
    imported = LOADED.format(prefixes=("mixbt.walk", "mixbt.lookup", "elftools", "construct"))
    outputs = gdb.run_each(crashing(), "bt", imported, "show user", "info breakpoints")
    assert outputs[1] == "[]\n"
    assert "hook" not in outputs[2]
    assert outputs[3].startswith("No breakpoints")


def test_missing_dependencies_give_the_command_that_installs_them(gdb, tmp_path):
    checkout = tmp_path / "my checkout"
    script = copy_without_dependencies(checkout)
    no_site = "python import sys; sys.path[:] = [p for p in sys.path if not p.endswith('-packages')]"

    (line,) = processes.run(gdb.batch([no_site, f"source {script}"])).output.splitlines()

    assert shlex.split(line.partition("with: ")[2]) == [
        *(
            "python3",
            "-m",
            "pip",
            "install",
            "--target",
            str(checkout / ".deps"),
            "pyelftools<0.33",
            "construct",
        )
    ]


def test_dependencies_are_found_on_pythonpath(gdb, tmp_path):
    argv = gdb.batch([f"source {copy_without_dependencies(tmp_path)}", "mixbt on"])
    assert processes.run(argv, {"PYTHONPATH": tools.CHECKOUT / ".deps"}).output == ""


def test_help_completion_and_wrong_usage(gdb):
    help_text, commands, options, wrong, absent = gdb.run_each(
        cores.kernel_core(crashing()),
        *(
            "help mixbt stacks",
            "complete mixbt st",
            "complete mixbt stacks --f",
            "mixbt stacks --no",
            "clr-frames",
        ),
    )
    assert help_text.startswith("Print the mixed stacks of all threads.\nUsage: mixbt stacks [")
    assert commands.splitlines() == ["mixbt stacks", "mixbt status"]
    assert options.splitlines() == ["mixbt stacks --folded", "mixbt stacks --full"]
    assert wrong.startswith("mixbt: unrecognized arguments: --no\nusage: mixbt stacks")
    assert absent == "mixbt: the target has no clr runtime\n"


def test_stacks_leaves_the_selected_thread_and_frame_alone(gdb):
    place = "python print(gdb.selected_thread().num, gdb.selected_frame().level())"
    *_, report, after = gdb.run_each(crashing(), "thread 2", "frame 3", "mixbt stacks", place)
    assert report.count("Thread ") == 3
    assert after == "2 3\n"


def test_a_mapped_file_with_the_ending_of_ark_bytecode_is_no_runtime(gdb, tmp_path):
    scene = tmp_path / "scene.abc"
    scene.write_text("Ogawa\n")
    program = programs.compile_program("ark/maps_file.c")
    mappings, hooks, status = gdb.run_each(
        Launch([program, scene]), "info proc mappings", "show user", "mixbt status"
    )
    assert str(scene) in mappings
    assert ("hook" in hooks, "Ark" in status) == (False, False)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("release", "python"), [(8, "2.7"), (11, "3.10")])
def test_an_older_gdb_gets_one_line_that_points_to_the_command_line(release, python):
    argv = [tools.gdb(release), "-nx", "-batch", "-ex", f"source {tools.CHECKOUT / 'gdbinit.py'}"]
    (line,) = processes.run(tools.with_own_python(argv)).output.splitlines()
    assert f"this is GDB {release} with Python {python}. " in line
    assert "mixbt core CORE" in line
