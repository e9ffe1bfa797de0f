"""Where unwind tables are absent or the stack is damaged, the walk keeps what it found and says why."""

import json

import pytest

from mixbt.formats.elf.file import Elf
from tests.support import cores, frontends, native, programs
from tests.support.subjects import Launch

WHOLE = ["crash", "damage", "inner", "outer", "main"]
NO_TABLES = ("-R", ".eh_frame", "-R", ".eh_frame_hdr")


def program():
    return programs.compile_program("native/broken_stacks.c")


def stack_of(*argv):
    return frontends.CLI.stacks(cores.kernel_core(Launch(argv))).stopped


def test_frame_pointer_code_needs_no_tables_and_ends_cleanly_at_the_entry_point():
    with_tables, without = (
        stack_of(program(), "intact"),
        stack_of(native.objcopy(program(), *NO_TABLES), "intact"),
    )

    assert with_tables.functions[:5] == WHOLE
    assert (without.functions, without.notes) == (with_tables.functions, [])
    assert without.functions[-1] == "_start"


@pytest.mark.parametrize(
    ("how", "functions", "why"),
    [
        ("smashed", WHOLE[:3], "the return address 0x4141414141414141 is not in any code"),
        ("cycle", WHOLE[:4], "the next frame would repeat an earlier one"),
        ("downwards", WHOLE[:4], "the next frame would lie below this one on the stack"),
    ],
)
def test_a_damaged_stack(how, functions, why):
    stack = stack_of(program(), how)

    assert (stack.functions, stack.notes) == (functions, [f"backtrace stopped: {why}"])


def test_code_with_neither_tables_nor_frame_pointers():
    flags = ("-g0", "-Wl,--no-eh-frame-hdr")
    built = programs.compile_program("native/opaque_caller.c", "native/opaque_frames.S", flags=flags)

    stack = stack_of(native.objcopy(built, "-R", ".eh_frame"))

    assert stack.functions == ["crash", "opaque_inner"]
    assert "opaque_caller has no unwind data for" in stack.notes[0]


def test_a_missing_library_is_named():
    (library,) = native.copied(
        programs.compile_library("native/opaque_frames.S", flags=("-Wl,-z,separate-code",))
    )
    built = programs.compile_program("native/opaque_caller.c", flags=(library,))
    core = cores.kernel_core(Launch([built]))
    library.unlink()

    stacks = frontends.CLI.stacks(core)

    assert [frame.module for frame in stacks.stopped.frames] == [built.name, library.name]
    assert stacks.stopped.notes[0].startswith("backtrace stopped: ")
    assert f"{library} is missing" in stacks.text


@pytest.mark.parametrize("flags", [(), ("-Wl,-z,ibtplt",)])
def test_every_instruction_of_a_plt_without_tables(flags):
    flags = ("-no-pie", "-Wl,-z,lazy,--no-ld-generated-unwind-info", *flags)
    built = programs.compile_program("native/broken_stacks.c", flags=flags)
    plts = [range(s.address, s.address + s.size) for s in Elf.open(str(built)).sections if ".plt" in s.name]
    stops = ["stepi", "mixbt stacks --json"] * 8

    outputs = frontends.GDB.run_each(
        Launch([built, "intact"]), *stops, before=[f"file {built}", "break 'strcmp@plt'"]
    )

    stacks = [json.loads(report)["threads"][0]["frames"] for report in outputs[1::2]]
    in_plt = [frames for frames in stacks if any(int(frames[0]["pc"], 16) in plt for plt in plts)]
    assert len(in_plt) >= 4
    assert [[frame["function"] for frame in frames[1:5]] for frames in in_plt] == [WHOLE[1:]] * len(in_plt)
