"""Live processes, AArch64 and virtual threads, on a C model of OpenJ9's data: no proof on the real VM."""

import shutil

import pytest

from tests.support import cores, processes, qemu, scratch
from tests.support.frontends import CLI, GDB, GDB_MULTIARCH
from tests.support.j9_model import SCENES, build, up_to_main
from tests.support.subjects import Launch


@pytest.mark.parametrize("scene", SCENES)
def test_a_crash_shows_java_and_c_in_order(frontend, scene):
    assert up_to_main(frontend.stacks(Launch([build(), scene])).stopped) == SCENES[scene]


def test_a_running_process_can_be_attached(frontend):
    with processes.running([build(), "waiting"]) as process:
        functions = up_to_main(frontend.stacks(process.subject).containing("demo.Model.main"))
    assert functions[functions.index("innermost") :] == SCENES["interpreted"]


def test_the_blob_is_read_from_beside_the_library_or_else_asked_for():
    folder = shutil.copytree(build().parent, scratch.new_folder("own-blob") / "lib")
    core = cores.kernel_core(Launch([folder / "model_scenes", "interpreted", folder / "j9ddr.dat"]))
    assert up_to_main(CLI.stacks(core).stopped) == SCENES["interpreted"]
    (folder / "j9ddr.dat").unlink()
    report = CLI.run(core, "mixbt stacks")
    assert "[j9]" not in report
    assert f"{folder}/j9ddr.dat is missing; supply it under the sysroot" in report


def test_bt_shows_the_arguments_of_interpreted_and_native_methods():
    stack = GDB.stacks(Launch([build(), "interpreted"])).stopped
    assert [frame.arguments for frame in stack.managed] == ["slot0=5", "slot0=3", "slot0=-2", "slot0=1"]


def test_j9_stackmap_decodes_preverify_entries_in_either_byte_order(debugger):
    big, little, cut = debugger.run_each(
        Launch([build(), "interpreted"]),
        "j9-stackmap --preverify &preverify_entries 9 --byte-order big",
        "j9-stackmap --preverify &preverify_entries 7",
        "j9-stackmap --preverify &preverify_entries 5",
    )
    assert big == "depth 5:\n <J J> [[I init X\n"
    assert little == "depth 3:\n <J J> " + "[" * 20 + "L(0)\n"
    assert "the entry at offset 2 takes 5 bytes" in cut


@pytest.mark.parametrize("scene", SCENES)
def test_aarch64(scene):
    """Live, because qemu's cores do not list the mapped files."""
    with qemu.behind_stub([build(f"{qemu.CROSS}gcc"), scene]) as (remote, _):
        stack = GDB_MULTIARCH.stacks(
            remote, before=[f"set solib-search-path {remote.exe.parent}"], after=["continue"]
        ).stopped
    assert up_to_main(stack) == SCENES[scene]
