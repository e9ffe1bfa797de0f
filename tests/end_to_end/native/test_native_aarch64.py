"""AArch64 programs under qemu-user: live through its GDB stub, and from the cores that it writes."""

import json
import re

import pytest

from tests.support import frontends, native, processes, programs, qemu, tools

GDB = frontends.GDB_MULTIARCH
CHAIN = ["crash", "opaque_inner", "opaque_outer", "enter", "main"]
SIGNING = "-mbranch-protection=pac-ret+leaf"


def scenes(*flags):
    # GDB cannot relocate a program in qemu's cores.
    flags = ("-no-pie", *flags)
    return programs.compile_program(
        "native/scenes.c", qemu.KEEP_VDSO, flags=flags, compiler=f"{qemu.CROSS}gcc"
    )


def walk(core):
    return native.walked_frames(frontends.CLI.run(core, "mixbt stacks --json"))


@pytest.mark.parametrize("flags", [("-O0",), ("-O2",), ("-O2", "-static")])
def test_frames_in_a_core_equal_gdbs(flags):
    core = qemu.crash_core([scenes(*flags), "abort"], cpu=qemu.WITHOUT_SIGNING)

    ours = walk(core)

    assert len({frame[0] for frame in ours}) == 10
    native.assert_same_frames(ours, native.ask_gdb(core, "print_frames()", GDB))


def test_a_core_with_no_vdso_says_so_at_a_signal_frame():
    program = programs.compile_program("native/scenes.c", flags=["-no-pie"], compiler=f"{qemu.CROSS}gcc")
    core = qemu.crash_core([program, "abort"])
    has_vdso = "SYSINFO_EHDR" in processes.run([tools.program("eu-readelf"), "--notes", core.path]).output

    stack = next(each for each in frontends.CLI.stacks(core).values() if "parking_handler" in each.functions)

    # Before version 8.2, qemu has no vDSO, and its trampoline is in a page that it dumps.
    assert ["is in the vDSO, which the core leaves out" in note for note in stack.notes] == [True] * has_vdso


def test_live_frames_equal_gdbs():
    run = "handle SIGSEGV SIGUSR1 SIGUSR2 nostop noprint pass", "continue"
    ask = "mixbt off", f"source {native.GDB_ORACLE}", "python print_frames()"

    with qemu.behind_stub([scenes("-O2"), "abort"]) as (remote, _):
        *_, report, _, _, frames = GDB.run_each(remote, *run, "mixbt stacks --json", *ask)

    assert "in_nested_handlers" in report
    native.assert_same_frames(native.walked_frames(report), json.loads(frames.splitlines()[-1]))


def test_signed_return_addresses_change_no_frame():
    def stacks(*flags):
        found = frontends.CLI.stacks(qemu.crash_core([scenes("-O2", *flags), "abort"])).values()
        assert not any(stack.notes for stack in found)
        return {str([frame.function for frame in stack.frames if frame.line]) for stack in found}

    assert stacks(SIGNING) == stacks()


def test_signatures_of_a_39_bit_address_space_are_stripped(tmp_path):
    core = qemu.crash_core([scenes("-O2", SIGNING), "abort"], {"QEMU_RESERVED_VA": "500G"})
    expected = frontends.CLI.stacks(core).stopped.frames
    # qemu signs bits 48 to 54, and is told to stay below 2**39. A phone signs from bit 39 on.
    data = core.path.read_bytes()
    signed = re.compile(
        b"(%s)\\0([\\x01-\\x7f]\\0)" % b"|".join(re.escape(f.pc.to_bytes(5, "little")) for f in expected)
    )
    data, count = signed.subn(lambda match: match[1] + b"\xa5" + match[2], data)
    (tmp_path / "core").write_bytes(data)

    assert count > 0
    assert frontends.CLI.stacks(core._replace(path=tmp_path / "core")).stopped.frames == expected


def test_sframe_with_signed_return_addresses_in_a_core():
    program = native.sframe_only_program(prefix=qemu.CROSS)

    stack = frontends.CLI.stacks(qemu.crash_core([program])).stopped

    assert (stack.functions[: len(CHAIN)], stack.notes) == (CHAIN, [])


def test_sframe_with_signed_return_addresses_live():
    program = native.sframe_only_program(prefix=qemu.CROSS)
    search = f"set solib-search-path {native.sframe_only_library(prefix=qemu.CROSS).parent}"

    with qemu.behind_stub([program]) as (remote, _):
        _, mixed, _, plain = GDB.run_each(remote, "continue", "bt", "mixbt off", "bt", before=[search])

    assert GDB.parse_stack(mixed).functions == CHAIN
    assert GDB.parse_stack(plain).functions[:3] != CHAIN[:3]


def test_every_instruction_of_the_plt():
    flags = ("-no-pie", "-Wl,-z,lazy")
    program = programs.compile_program("native/broken_stacks.c", flags=flags, compiler=f"{qemu.CROSS}gcc")
    # Four instructions of the entry, and then the five of the header, which calls the resolver.
    stops = ["mixbt stacks --json", "stepi"] * 9

    with qemu.behind_stub([program, "intact"]) as (remote, _):
        reports = GDB.run_each(remote, "break *'strcmp@plt'", "continue", *stops)[2::2]

    callers = [[frame[3] for frame in native.walked_frames(report)[1:5]] for report in reports]
    assert callers == [["damage", "inner", "outer", "main"]] * 9


@pytest.mark.parametrize("bytes_in_vector", [16, 64, 256])
def test_frames_with_sve_vectors_and_the_opcode_of_pac_ret_with_pc(bytes_in_vector):
    flags = ("-O2", "-static", "-march=armv8.2-a+sve")
    program = programs.compile_program("native/vectors.c", flags=flags, compiler=f"{qemu.CROSS}gcc")
    core = qemu.crash_core([program], cpu=f"max,sve-default-vector-length={bytes_in_vector}")

    stack = frontends.CLI.stacks(core).stopped

    chain = ["crash", "one_vector", "two_vectors", "signs_with_pc", "main"]
    assert (stack.functions[:5], stack.notes) == (chain, [])
