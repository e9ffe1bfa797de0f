"""32-bit ARM programs under qemu-user: from the cores that it writes, and live through its GDB stub."""

import json
import re

import pytest

from mixbt.formats import tables
from mixbt.formats.elf.file import Elf
from mixbt.formats.elf.symbols import SymbolTable, symbol_at
from mixbt.process.image import Image
from tests.support import frontends, native, processes, programs, qemu, tools

GDB, CLI = frontends.GDB_MULTIARCH, frontends.CLI
EMULATED = {"cpu": qemu.ARM_CPU, "root": qemu.ARM_ROOT}
GCC = f"{qemu.ARM_CROSS}gcc"
ONLY_EXIDX = ("-g0", "-funwind-tables")
CLANG = ("--target=armv7a-linux-gnueabihf", "-fuse-ld=lld")
SCENES = {
    "in_handler": ["parking_handler"],
    "in_nested_handlers": ["parking_handler", "nesting_handler"],
    "on_alternate_stack": ["parking_handler"],
    "in_leaf": ["parking_handler", "leaf"],
    "through_null": ["parking_handler"],
    "past_the_end": ["ends_in_call"],
    "in_realigned": ["realigned"],
    "in_callback": ["compare"],
}


def build(source, *flags):
    compiler = "clang" if CLANG[0] in flags else GCC
    return programs.compile_program(f"native/{source}", flags=flags, compiler=compiler)


def scenes_core(*flags):
    return qemu.crash_core([build("scenes.c", *flags), "abort"], **EMULATED)


def walked(core):
    """Each thread's frames, as [pc, sp, function, file, line]."""
    report = CLI.run(core, "mixbt stacks --json")
    threads = json.JSONDecoder().raw_decode(report, report.index("{"))[0]["threads"]
    return {
        thread["tid"]: [
            [int(frame["pc"], 16), int(frame["sp"], 16), frame["function"], frame["file"], frame["line"]]
            for frame in thread["frames"]
        ]
        for thread in threads
    }


@pytest.mark.parametrize(
    "flags", [("-O0",), ("-O2", "-marm"), ("-O2", "-gdwarf-4", "-gz"), ("-O2", *ONLY_EXIDX)]
)
def test_frames_in_a_core_equal_gdbs(flags):
    # GDB misreads the other kind of signal frame, as qemu writes it.
    core = scenes_core("-static", "-DMORE_FLAGS=SA_SIGINFO", *flags)

    ours, gdbs = walked(core), native.ask_gdb(core, "print_frames()", GDB)

    assert len(ours) == 10
    for tid, frames in ours.items():
        expected = [frame[1:] for frame in gdbs if frame[0] == tid]
        # GDB repeats the frame that starts a thread, and gives a trampoline no name.
        assert [frame[:2] + frame[3:] for frame in frames] == [
            frame[:2] + frame[3:] for frame in expected[: len(frames)]
        ]
        assert [frame[2] for frame in frames if frame[4]] == [frame[2] for frame in expected if frame[4]]
        assert re.fullmatch(r"_start|_*clone|None", str(frames[-1][2]))
    assert not any(stack.notes for stack in CLI.stacks(core).values())


@pytest.mark.parametrize("flags", [("-g0",), ONLY_EXIDX, (*CLANG, "-mthumb", *ONLY_EXIDX)])
def test_a_relocated_program_with_a_stripped_library(flags):
    stacks = CLI.stacks(scenes_core("-O2", "-fPIE", "-pie", *flags))

    known = {"park", *SCENES, *(name for names in SCENES.values() for name in names)}
    for scene, callees in SCENES.items():
        shown = [name.partition(".")[0] for name in stacks.containing(scene).functions if name]
        assert [name for name in shown if name in known] == ["park", *callees, scene]


def test_addresses_have_eight_digits():
    report = CLI.run(scenes_core("-O2", "-fPIE", "-pie", "-g0"), "mixbt stacks")

    assert {len(digits) for digits in re.findall(r"(?m)^#\d+ +0x(\w+) in ", report)} == {8}


def test_every_entry_of_the_c_library_is_read_as_readelf_reads_it():
    path = qemu.ARM_ROOT / "lib/libc.so.6"
    listing = processes.run([tools.program(f"{qemu.ARM_CROSS}readelf"), "--unwind", path]).output
    index = tables.open_exidx(Elf.open(str(path)))
    entries = re.findall(r"^(0x\w+)\b(.*(?:\n .*)*)", listing, re.MULTILINE)

    assert len(entries) > 300
    for address, text in entries:
        rule = index.rule_at(int(address, 16))
        assert (rule is None) == ("cantunwind" in text)
        popped = re.findall(r"\br(\d+)", "".join(re.findall(r"pop \{.*", text)))
        if rule and "  0x" in text and not {"13", "15"} & set(popped):
            assert sorted(dict(rule.saved)) == sorted({int(number) for number in popped} - {14})
            if "vsp = r" not in text and "{D" not in text:
                moves = sum(int(sign + size) for sign, size in re.findall(r"vsp = vsp ([+-]) (\d+)", text))
                assert rule.cfa.offset == moves + 4 * len(popped)


@pytest.mark.parametrize("flags", [(), (*CLANG, "-mthumb")])
def test_tables_and_exported_names_are_read_from_memory_as_from_the_file(flags):
    file = Elf.open(str(build("arm_steps.c", "-O2", "-shared", "-fPIC", *ONLY_EXIDX, *flags)))

    rebuilt = Image(file.read, 0, "library").rebuilt_file()

    for name in ("returns_early", "keeps_floats", "large", "dynamic"):
        address = file.exported(name) + 8
        assert symbol_at(list(SymbolTable.all_of(rebuilt)), address).name == name
        from_memory, from_file = (tables.open_exidx(each).rule_at(address) for each in (rebuilt, file))
        assert from_memory == from_file
        assert from_file.return_address.load


@pytest.mark.parametrize(
    "flags",
    [
        ("-O2", *ONLY_EXIDX),
        (*CLANG, "-mthumb", "-O2"),
        ("-O0", *ONLY_EXIDX),
        ("-O2", "-g0"),
        ("-O2", "-marm", *ONLY_EXIDX),
        (*CLANG, "-marm", "-O2", *ONLY_EXIDX),
        (*CLANG, "-mthumb", "-O0", *ONLY_EXIDX),
    ],
    ids=" ".join,
)
def test_the_callers_at_every_instruction(flags):
    check_every_instruction("all", flags)


@pytest.mark.exhaustive
def test_the_callers_at_every_instruction_of_the_c_library():
    check_every_instruction("in_library", ("-O2", "-fno-builtin", *ONLY_EXIDX))


def check_every_instruction(function, flags):
    steps = f"source {native.GDB_ORACLE.with_name('gdb_steps.py')}", "python print_wrong_walks()"

    with qemu.behind_stub([build("arm_steps.c", "-static", *flags)], **EMULATED) as (remote, _):
        output = GDB.run_each(remote, f"tbreak *{function}", "continue", *steps)[-1]

    stops, wrong = json.loads(output.splitlines()[-1])
    assert stops > 150
    assert wrong == []


def test_debuggers_keep_their_own_backtrace(aarch64_debugger):
    core = scenes_core("-static", "-O0")

    ours, its = (aarch64_debugger.run(core, "bt", plugin=each) for each in (True, False))

    assert "main" in aarch64_debugger.parse_stack(its).functions
    assert ours == its


def test_debuggers_walk_as_the_shell_does(aarch64_debugger):
    core = scenes_core("-static", "-O0")

    reports = (each.run(core, "mixbt stacks --json") for each in (aarch64_debugger, CLI))

    assert native.walked_frames(next(reports)) == native.walked_frames(next(reports))


def test_other_runtimes_get_one_line(aarch64_frontend, tmp_path):
    source = tmp_path / "host.c"
    source.write_text("void *gHotSpotVMStructs; int main(void) { return *(volatile int *)0; }")
    program = programs.compile_program(source, flags=("-no-pie", "-rdynamic"), compiler=GCC)

    transcript = aarch64_frontend.transcript(
        qemu.crash_core([program], **EMULATED), aarch64_frontend.backtrace_all
    )

    text = transcript.loading + transcript.outputs[0]
    assert text.count("HotSpot frames cannot be shown: the target is a 32-bit process") == 1
    assert "main" in transcript.outputs[0]
