"""Optimised code with its unwind tables removed, against the same code with them."""

import pytest

from tests.support import cores, dotnet, frontends, native, programs, qemu
from tests.support.subjects import Launch

NO_TABLES = ("-R", ".eh_frame", "-R", ".eh_frame_hdr")
CHAIN = "leaf never_returns unlikely with_cold_part late_prologue large aligned growing through_table main"


def stack_of(flags, prefix, *changes):
    flags = ("-g0", "-no-pie", "-fno-omit-frame-pointer", *flags)
    built = programs.compile_program("native/shapes.c", flags=flags, compiler=f"{prefix}gcc")
    program = native.objcopy(built, *changes, prefix=prefix)
    core = qemu.crash_core([program]) if prefix else cores.kernel_core(Launch([program]))
    return frontends.CLI.stacks(core).stopped


def own_pcs(stack):
    return [frame.pc for frame in stack.frames if frame.module == "shapes"]


@pytest.mark.parametrize("symbols", [(), ("--strip-all",)], ids=["symbols", "stripped"])
@pytest.mark.parametrize(
    ("prefix", "flags"),
    [
        ("", ("-O2",)),
        ("", ("-Os", "-fstack-clash-protection", "-fcf-protection")),
        (qemu.CROSS, ("-O2",)),
        (qemu.CROSS, ("-O2", "-march=armv8.3-a", "-mbranch-protection=standard")),
    ],
)
def test_every_frame_is_found(prefix, flags, symbols):
    with_tables, without = stack_of(flags, prefix), stack_of(flags, prefix, *NO_TABLES, *symbols)

    assert [name.removesuffix(".cold") for name in with_tables.functions[:10]] == CHAIN.split()
    assert (own_pcs(without), without.notes) == (own_pcs(with_tables), [])


def test_a_function_with_no_frame_pointer_is_not_skipped():
    flags = ("-O2", "-fomit-frame-pointer")

    stack = stack_of(flags, "", *NO_TABLES)

    assert stack.functions == ["leaf", "never_returns"]
    pc = stack.frames[-1].pc
    why = f"shapes has no unwind data for {pc:#x}, and the code there does not prove its caller"
    assert stack.notes == [f"backtrace stopped: {why}"]


def test_between_managed_frames(frontend):
    flags = ("-g0", "-O2", "-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables")
    library = programs.compile_library(
        "native/fibers.c", flags=(*flags, "-fno-optimize-sibling-calls", "-fno-inline")
    )
    core = cores.kernel_core(dotnet.calling_back(library, env={"FIBER_KIND": "none", "FIBER_STACK": "low"}))

    stack = frontend.stacks(core).stopped

    shown = [frame.function for frame in stack.frames if frame.kind != "stub"]
    assert (shown[:5], stack.notes) == (["crash", "Foreign.Back", "on_fiber", "enter", "Foreign.Work"], [])
