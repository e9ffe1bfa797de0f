"""Real cores from the kernel, gcore and qemu-user, against what the dumped program printed."""

import json
import os
import re
import shutil
import signal
import struct
import tracemalloc

import pytest

from mixbt.formats.elf.file import Elf
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.process.source import ObjectFile
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.target import Target
from tests.support import cores, data, frontends, processes, programs, subject


@pytest.fixture
def core():
    return subject.crash(subject.shared_copy())


def refusal(path):
    with pytest.raises(TargetError) as caught:
        CoreSource(str(path))
    return str(caught.value)


def copy_of(core, folder, size=None):
    path = folder / "core"
    path.write_bytes(core.path.read_bytes()[:size])
    return core._replace(path=path)


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", ()),
        ("gcc", ("-fuse-ld=lld",)),
        ("gcc", ("-fuse-ld=gold", "-Wl,--hash-style=sysv")),
        ("gcc", ("-Wl,--build-id=none", "-Wl,-z,noseparate-code,-z,max-page-size=0x200000")),
        ("musl-gcc", ()),
    ],
)
@pytest.mark.parametrize("dump_filter", [0x33, 0x03, 0x3F])
def test_kernel_core(compiler, flags, dump_filter):
    core = subject.crash(subject.install(*flags, compiler=compiler), dump_filter=dump_filter)
    target, known = subject.open_core(core), subject.facts(core.output)

    subject.check_modules(target, known)
    subject.check_threads(target, known)
    assert [module.name for module in target.modules].count(subject.LIBRARY) == 1
    assert all(module.elf for module in target.modules)
    unchecked = ["the core lacks build IDs"] if dump_filter == 0x03 else []
    assert [problem.partition(",")[0] for problem in target.problems()] == unchecked


def test_only_the_crashed_thread_has_the_signal_and_it_comes_first(core):
    target, known = subject.open_core(core), subject.facts(core.output)
    threads = [target.thread(tid) for tid in target.thread_ids()]

    assert threads[0].tid == known["crasher"]
    assert [thread.signal for thread in threads] == [signal.SIGSEGV, 0, 0]
    assert {thread.tid: thread.name for thread in threads if thread.name} == {known["pid"]: "subject"}
    assert target.thread(1) is None


def test_registers_equal_gdbs(core):
    target = subject.open_core(core)
    top = target.thread(target.thread_ids()[0]).top
    listing = frontends.GDB.run(core, "info registers", plugin=False)
    theirs = {name: int(value, 16) for name, value in re.findall(r"^(\w+) +(0x\w+)", listing, re.MULTILINE)}

    assert top.registers == {number: theirs[name] for number, name in enumerate(target.arch.register_names)}
    assert (top.pc, top.sp) == (theirs["rip"], theirs["rsp"])


def test_the_vdso_is_a_module(core):
    target = subject.open_core(core)
    vdso = target.module_at(subject.facts(core.output)["vdso"])

    assert vdso.name == "[vdso]"
    assert vdso.elf.section(".eh_frame")
    assert vdso.start < target.exported("__vdso_clock_gettime") < vdso.end


def test_memory_that_the_kernel_left_out(core):
    target, known = subject.open_core(core), subject.facts(core.output)

    # The kernel leaves out a page that was never written just as it does one marked MADV_DONTDUMP.
    assert not target.memory.readable(known["untouched"])
    assert not target.memory.readable(known["undumped"])
    assert target.memory.read(known["zeros"], 4096) == bytes(4096)
    assert target.memory.terminated(known["shared"]) == b"shared text"
    assert target.memory.read(known["data"], 4096) == b"file text".ljust(4096, b"\0")
    assert not target.memory.readable(known["data"] + 4096)
    assert target.module_at(known["data"]) is None
    assert target.mapping_at(known["data"]).permissions == "r"
    assert target.mapping_at(known["main"]).permissions == "rx"


def test_filtered_memory_is_absent_not_zero():
    no_shared = subject.crash(subject.shared_copy(), dump_filter=0x31)
    assert not subject.open_core(no_shared).memory.readable(subject.facts(no_shared.output)["shared"])

    target = subject.open_core(subject.crash(subject.shared_copy(), dump_filter=0x32))
    assert not target.memory.readable(target.thread(target.thread_ids()[0]).top.sp)
    assert "holds no stacks or heap; set bit 0" in target.problems()[0]


def test_the_file_fills_only_the_gaps_in_a_partial_page(core, tmp_path):
    target = subject.open_core(core)
    library = target.module_named(subject.LIBRARY)
    slot = library.file.section(".init_array").address
    relocated = target.memory.read(library.bias + slot, 8)
    content = bytearray(core.path.read_bytes())
    for index, load in enumerate(Elf(bytes(content), "core").segments):
        if 0 <= (inside := library.bias + slot - load.address) < load.file_size:
            kept = (load.offset + inside, load.address + inside, 0, 8, 8)
            struct.pack_into("<5Q", content, 64 + 56 * index + 8, *kept)
    (tmp_path / "core").write_bytes(content)
    memory = subject.open_core(core._replace(path=tmp_path / "core")).memory

    assert relocated != library.file.read(slot, 8)
    assert memory.read(library.bias + slot, 16) == relocated + library.file.read(slot + 8, 8)


def test_a_file_with_no_build_id_that_is_newer_than_the_core_is_not_used():
    exe = subject.install("-Wl,--build-id=none")
    core = subject.crash(exe)
    later = core.path.stat().st_mtime + 1
    os.utime(exe, (later, later))
    target = subject.open_core(core)

    assert [module.path for module in target.modules if not (module.elf and module.file)] == [str(exe)]
    cause = f"{exe} has no build ID and is newer than the core, so it is not used"
    assert target.problems() == [f"{cause}; put the target's copy at DIR{exe} and use DIR as the sysroot"]


def test_gcore():
    with processes.running([subject.shared_copy(), "wait"]) as process:
        core = cores.gcore(process)
    target, known = subject.open_core(core), subject.facts(core.output)

    subject.check_modules(target, known)
    subject.check_threads(target, known)
    assert [target.thread(tid).signal for tid in target.thread_ids()] == [0, 0, 0]
    assert target.problems() == []


@pytest.mark.parametrize("flags", [("-pie",), ("-no-pie",)])
@pytest.mark.parametrize("name_the_program", [True, False])
def test_qemu_core_of_aarch64(flags, name_the_program):
    core = subject.qemu_core(*flags)
    target = subject.open_core(core, *[core.exe][:name_the_program], roots=(subject.AARCH64_ROOT, ""))
    known = subject.facts(core.output)

    subject.check_modules(target, known)
    assert target.arch.name == "aarch64"
    names = {"subject", subject.LIBRARY, "libc.so.6", "ld-linux-aarch64.so.1"}
    assert {module.name for module in target.modules if module.elf} - {"[vdso]"} == names
    assert sorted(target.thread_ids()) == sorted(subject.thread_pointers(known))
    crashed = target.thread(target.thread_ids()[0])
    assert (crashed.tid, crashed.signal) == (known["crasher"], signal.SIGSEGV)
    assert target.module_at(crashed.top.pc) is target.program


def test_qemu_core_without_its_files():
    core = subject.qemu_core("-pie")
    no_program = subject.open_core(core, roots=(subject.AARCH64_ROOT,))
    no_libc = subject.open_core(core)

    assert no_program.problems() == [
        f"the core lists no files, so its program ({core.exe}) is needed; name it with --exe"
    ]
    assert no_libc.module_named("libc.so.6").elf is None
    assert "libc.so.6 is missing" in no_libc.problems()[0]


def test_a_static_program():
    exe = programs.compile_program("target/subject.c", "target/library.c", flags=["-static"])
    core = subject.crash(exe)
    target, known = subject.open_core(core, exe), subject.facts(core.output)

    subject.check_threads(target, known)
    assert [module.name for module in target.modules] == ["subject", "[vdso]"]
    assert target.memory.terminated(known["library_text"]) == b"library text"


def test_a_debuggers_files_need_no_bias(core, tmp_path):
    exe = shutil.copy(core.exe, tmp_path / "renamed")
    library = shutil.copy(subject.library(), tmp_path / "renamed.so")
    target = subject.open_core(core, roots=(), object_files=[ObjectFile(str(exe)), ObjectFile(str(library))])

    subject.check_modules(target, subject.facts(core.output))
    assert target.program.file.path == str(exe)


def test_a_truncated_core_is_reported_and_read(core, tmp_path):
    size = core.path.stat().st_size
    target = subject.open_core(copy_of(core, tmp_path, 60_000))
    known = subject.facts(core.output)

    assert target.problems()[0] == f"{tmp_path}/core is truncated: it has 60,000 of {size:,} bytes"
    assert target.thread_ids()[0] == known["crasher"]
    assert target.memory.terminated(known["library_text"]) == b"library text"
    assert target.why_absent("advice") == "advice"
    with pytest.raises(UnreadableMemoryError, match=r"^cannot read memory at 0x\w+: the core is truncated$"):
        target.memory.u64(target.thread(known["pid"]).top.sp)
    assert target.why_absent("advice") == "it is truncated"
    # The file has these bytes too, but not as the loader left them.
    library = target.module_named(subject.LIBRARY)
    assert not target.memory.readable(library.bias + library.file.section(".got").address)


@pytest.mark.parametrize("size", [10, 100, 2500])
def test_a_core_cut_before_its_threads_is_called_truncated(core, tmp_path, size):
    assert "is truncated" in refusal(copy_of(core, tmp_path, size).path)


def test_what_is_not_a_core(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("hello")
    shutil.copy(subject.library(), tmp_path / "elf")

    assert refusal(tmp_path / "gone") == f"cannot open {tmp_path}/gone: No such file or directory"
    assert refusal(tmp_path) == f"{tmp_path} is a directory"
    assert refusal(tmp_path / "fifo") == f"{tmp_path}/fifo is not a regular file"
    assert refusal(tmp_path / "empty") == f"{tmp_path}/empty is empty"
    assert refusal(tmp_path / "text") == f"{tmp_path}/text is not a core file"
    assert refusal(tmp_path / "elf") == f"{tmp_path}/elf is a program, library or object file, not a core"


@pytest.mark.parametrize(
    ("identity", "order", "machine", "kind"),
    [
        (b"\1\1", "<", 3, "32-bit 386"),
        (b"\1\1", "<", 62, "32-bit X86_64"),
        (b"\2\2", ">", 183, "64-bit big-endian AARCH64"),
        (b"\2\1", "<", 243, "64-bit RISCV"),
    ],
)
def test_other_architectures(tmp_path, identity, order, machine, kind):
    path = tmp_path / "core"
    path.write_bytes(struct.pack(f"{order}4s12sHH44x", b"\x7fELF", identity, 4, machine))

    assert (
        refusal(path)
        == f"the core {path} is a {kind} process; only x86-64, AArch64 and 32-bit ARM are supported"
    )


def test_a_count_of_segments_too_large_for_the_header(core, tmp_path):
    """Real ones need vm.max_map_count raised, so this rewrites a small core as the kernel would."""
    content = bytearray(core.path.read_bytes())
    (count,) = struct.unpack_from("<H", content, 56)
    struct.pack_into("<Q", content, 40, len(content))
    struct.pack_into("<HHH", content, 56, 0xFFFF, 64, 1)
    (tmp_path / "whole").write_bytes(content + struct.pack("<44xI16x", count))
    (tmp_path / "cut").write_bytes(content)

    for name in ("whole", "cut"):
        assert CoreSource(str(tmp_path / name)).mappings() == CoreSource(str(core.path)).mappings()


def test_many_threads_and_segments():
    core = subject.crash(subject.shared_copy(), "2000", "40000", dump_filter=0x32)
    target, known = subject.open_core(core), subject.facts(core.output)

    assert len(target.mappings) > 44_000
    assert {tid: target.thread(tid).thread_pointer for tid in target.thread_ids()} == subject.thread_pointers(
        known
    )
    assert target.module_at(known["library_call"]).name == subject.LIBRARY


def test_the_size_of_the_heap_costs_nothing():
    core = subject.crash(subject.shared_copy(), "2", "0", "50")
    known = subject.facts(core.output)
    tracemalloc.start()
    target = subject.open_core(core)
    subject.check_threads(target, known)
    text = target.memory.terminated(known["heap_end"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert core.path.stat().st_size > 50 << 30
    assert text == b"heap text"
    assert peak < 2 << 20


@pytest.mark.parametrize("case", ["7.0-asm-nested", "3.2.0-asm-nested-aarch64"])
def test_captures_with_a_stand_in(case):
    folder = f"captures/ark/{case}"
    expected = json.loads(data.path(f"{folder}/case.json").read_text())
    standin = str(data.path(f"{folder}/standin.elf"))
    target = Target(CoreSource(str(data.unpacked(f"{folder}/core.xz")), standin, roots=()))
    top = target.thread(target.thread_ids()[0]).top
    first = expected["native_frames"][0]

    assert (top.pc, top.sp) == (int(first["pc"], 16), int(first["sp"], 16))
    assert target.program.name == "ark_js_vm"
    assert target.module_at(top.pc).path == standin
    assert target.module_named("libark_jsruntime.so").covers(top.pc)
    with pytest.raises(UnreadableMemoryError):
        target.memory.u8(top.pc)
