"""Minidumps that LLDB has written, against the process or the core that it wrote them from."""

import gzip
import random
import re
import shutil
import struct

import pytest

from mixbt.model.errors import NotInCoreError, TargetError
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.target import Target
from mixbt.walk.session import Session
from mixbt.walk.walker import known_threads, walk
from tests.support import (
    album,
    cli_frontend,
    frontends,
    minidumps,
    native,
    processes,
    programs,
    qemu,
    symbols,
)
from tests.support.subjects import Launch

CLI = frontends.CLI
STYLES = ("stack", "full")
CHAIN = ["crash", "opaque_inner", "opaque_outer", "enter", "main"]


def scenes(*flags):
    program = programs.compile_program("native/scenes.c", flags=("-O2", *flags))
    return Launch([program, "abort"], passed_signals=("SIGSEGV", "SIGUSR1", "SIGUSR2"))


def own_frames(stacks):
    """The frames that have lines, of each thread but the one that is in the vDSO."""
    kept = (stack for stack in stacks.values() if "in_vdso" not in stack.functions and not stack.notes)
    return sorted([frame.brief for frame in stack.frames if frame.line] for stack in kept)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("lldb", frontends.LLDBS)
def test_native_frames_equal_those_in_a_core(lldb, style):
    stacks = CLI.stacks(minidumps.saved(scenes(), style, lldb))

    assert len(stacks) == 10
    assert "abort" in stacks.stopped.functions
    # LLDB saves one stack of each thread, so the one under a signal stack may be lost.
    ours, expected = own_frames(stacks), own_frames(CLI.stacks(scenes()))
    assert [
        frames for frames in expected if frames in ours or "on_alternate_stack" not in str(frames)
    ] == ours


def test_the_fault_is_that_in_a_core():
    def first_line(dump):
        return symbols.mixbt("why", dump).output.partition(", in thread")[0]

    expected = first_line(symbols.core())

    assert "SIGSEGV (SEGV_MAPERR) at address 0x" in expected
    assert first_line(minidumps.saved(symbols.launch(), "stack").path) == expected


def test_print_says_that_it_reads_no_c_variables():
    result = symbols.mixbt("print", minidumps.saved(symbols.launch(), "stack").path, "row")

    assert (result.status, result.warnings[-1].endswith("C variables need a debugger")) == (1, True)


def test_the_modules_alone_serve_in_place_of_the_mappings():
    # lld puts code at another offset in the file than in memory.
    dump = minidumps.saved(scenes("-fuse-ld=lld"), "stack")

    without_maps = CLI.stacks(minidumps.with_maps(dump, b""))

    assert len(own_frames(without_maps)) >= 8
    assert own_frames(without_maps) == own_frames(CLI.stacks(dump))


@pytest.mark.parametrize("style", STYLES)
def test_aarch64_frames_equal_those_in_the_core(style):
    program = programs.compile_program(
        "native/scenes.c", flags=("-O2", "-static"), compiler=f"{qemu.CROSS}gcc"
    )
    core = qemu.crash_core([program, "abort"], cpu=qemu.WITHOUT_SIGNING)

    ours, expected = (CLI.stacks(each) for each in (minidumps.saved(core, style), core))

    assert ours.keys() == expected.keys()
    for function in ("main", "in_callback", "in_realigned", "past_the_end"):
        assert ours.containing(function) == expected.containing(function)._replace(name=None)


@pytest.mark.parametrize("frontend", [*frontends.LLDBS, CLI])
def test_a_full_dump_has_the_managed_frames(frontend):
    dump = minidumps.saved(album.launch("-Xint", "-Xshare:off", "-XX:+UseSerialGC"), "full")

    stacks = frontend.stacks(dump)

    assert "warning" not in stacks.text
    stack = stacks.containing("Album.main")
    assert [frame.brief for frame in stack.managed if frame.file] == album.AT_THE_CRASH


def test_stacks_alone_say_why_a_runtime_cannot_be_read():
    stacks = CLI.stacks(minidumps.saved(album.launch("-Xint"), "stack"))

    assert re.search(r"HotSpot frames cannot be shown: .*: the minidump leaves it out", stacks.text)
    assert stacks.stopped.functions[0] == "Java_Album_crash"


def test_lldb_goes_through_code_that_only_the_plugin_can_unwind(lldb):
    dump = minidumps.saved(Launch([native.sframe_only_program()]), "full")

    assert lldb.stacks(dump).stopped.functions[: len(CHAIN)] == CHAIN


def test_variables_that_were_left_out_are_not_read_from_the_file():
    dump = minidumps.saved(scenes(), "stack")
    for each in (dump, minidumps.with_maps(dump, b"")):
        target = Target(CoreSource(str(each.path)))

        assert target.memory.readable(target.exported("abort"))
        with pytest.raises(NotInCoreError):
            target.memory.u64(target.exported("_IO_2_1_stdout_"))


def test_another_build_is_refused_by_the_listed_build_id(tmp_path):
    dump = minidumps.saved(scenes(), "stack")
    other = shutil.copy(scenes("-Wl,--build-id=0x0123456789abcdef").argv[0], tmp_path)

    text = CLI.run(dump._replace(exe=other), "mixbt stacks")

    assert f"{other} is not the file that the target loaded (its build ID is 0123456789abcdef)" in text


def test_compressed(tmp_path):
    dump = minidumps.saved(scenes(), "stack")
    (tmp_path / "dump.gz").write_bytes(gzip.compress(dump.path.read_bytes()))

    assert CLI.stacks(dump._replace(path=tmp_path / "dump.gz")) == CLI.stacks(dump)


@pytest.mark.parametrize(
    ("processor", "system", "message"),
    [
        (9, 2, "from Windows; only Linux targets are supported"),
        (0, 0x8201, "from 32-bit x86; only those of x86-64 and AArch64 are supported"),
    ],
)
def test_other_systems(tmp_path, processor, system, message):
    path = tmp_path / "dump"
    path.write_bytes(
        struct.pack("<4sIII16xIIIH18xI32x", b"MDMP", 0xA793, 1, 32, 7, 56, 44, processor, system)
    )

    result = processes.run([*cli_frontend.MIXBT, "core", path], check=False)

    assert result.output == f"mixbt: {path} is a minidump {message}\n"


def test_damage_gives_frames_or_one_line(tmp_path):
    data, chance, outcomes = minidumps.saved(scenes(), "stack").path.read_bytes(), random.Random(1), set()
    for attempt in range(30):
        damaged = bytearray(data[: chance.randrange(4, len(data)) // (attempt + 1)] if attempt % 2 else data)
        for _ in range(20):
            damaged[chance.randrange(4, min(len(damaged), 4000))] = chance.randrange(256)
        (tmp_path / "dump").write_bytes(damaged)
        try:
            session = Session(Target(CoreSource(str(tmp_path / "dump"))), ())
        except TargetError as error:
            outcomes.add("refused" if str(error).isprintable() else error)
        else:
            assert list(walk(session, known_threads(session)[0]))
            outcomes.add("read")
    assert outcomes == {"refused", "read"}
