"""Which file on this machine stands for a file of the target, for cores and live processes."""

import os
import shutil

import pytest

from mixbt.formats.elf.file import Elf
from mixbt.process.files import resolve_under
from mixbt.process.maps import parse_maps
from mixbt.process.source import Mapping, ObjectFile
from mixbt.process.sources.core.source import CoreSource
from mixbt.process.sources.live.source import ProcessSource
from mixbt.process.target import Target
from tests.support import cores, data, frontends, processes, subject, tools
from tests.support.subject import LIBRARY

AWKWARD_NAMES = ["two  words ", "größe-名前", "line\nbreak", os.fsdecode(b"latin\xe9")]


@pytest.fixture
def exe(tmp_path):
    return subject.install(folder=tmp_path / "app")


def replace(path, source):
    path.unlink()
    shutil.copy(source, path)


def move_under(root, folder):
    moved = root / folder.relative_to("/")
    moved.parent.mkdir(parents=True)
    return folder.rename(moved)


def test_files_that_exist_only_under_the_sysroot(exe, tmp_path):
    core = subject.crash(exe)
    move_under(tmp_path / "root", exe.parent)
    target = subject.open_core(core, roots=(str(tmp_path / "root"), ""))

    subject.check_modules(target, subject.facts(core.output))
    assert target.problems() == []
    assert target.map_file(str(exe))[:4] == b"\x7fELF"
    stack = frontends.CLI.stacks(core._replace(exe=None, sysroot=tmp_path / "root")).stopped
    assert stack.functions[:3] == ["innermost", "library_call", "worker"]


def test_links_stay_inside_the_sysroot(tmp_path):
    root = tmp_path / "root"
    (root / "usr/lib").mkdir(parents=True)
    (root / "lib").symlink_to("/usr/lib")
    (root / "usr/lib/up").symlink_to("../../../../outside")
    (root / "usr/lib/absolute").symlink_to(tmp_path / "outside")
    (root / "loop").symlink_to("/loop")

    assert resolve_under(str(root), "/lib/x.so") == f"{root}/usr/lib/x.so"
    assert resolve_under(str(root), "/lib/../x") == f"{root}/usr/x"
    assert resolve_under(str(root), "/lib/up") == f"{root}/outside"
    assert resolve_under(str(root), "/lib/absolute") == f"{root}{tmp_path}/outside"
    assert resolve_under(str(root), "/loop") is None


def test_a_missing_file_is_reported_only_once_it_is_needed(exe):
    core = subject.crash(exe)
    (exe.parent / LIBRARY).unlink()
    target, known = subject.open_core(core), subject.facts(core.output)
    module = target.module_at(known["library_call"])

    assert target.exported("library_call") == known["library_call"]
    assert not target.memory.readable(known["library_text"])
    assert target.problems() == []
    assert module.elf.section(".eh_frame") is None
    path, build_id = exe.parent / LIBRARY, Elf.open(str(subject.library())).build_id.hex()
    assert target.problems() == [
        f"{path} is missing; put the file with build ID {build_id} at DIR{path} and use DIR as the sysroot"
    ]


def make_debug_file(path):
    processes.run([tools.program("objcopy"), "--only-keep-debug", subject.library(), path])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: shutil.copy(subject.other_library(), path), "its build ID is "),
        (lambda path: shutil.copy(subject.library("-Wl,--build-id=none"), path), "it has no build ID"),
        (lambda path: shutil.copy(subject.library(compiler="aarch64-linux-gnu-gcc"), path), "architecture"),
        (lambda path: path.write_bytes(subject.library().read_bytes()[:9000]), "it is truncated"),
        (make_debug_file, "it holds no code"),
        (lambda path: path.write_text("INPUT(-lother)"), "is not an ELF file"),
        (os.mkfifo, "is missing"),
    ],
)
def test_a_wrong_file_is_never_used(exe, make, cause):
    core = subject.crash(exe)
    path = exe.parent / LIBRARY
    path.unlink()
    make(path)
    known = subject.facts(core.output)

    for loaded in ([], [ObjectFile(str(exe)), ObjectFile(str(path))]):
        target = subject.open_core(core, object_files=loaded)
        module = target.module_at(known["library_call"])
        assert module.file is None
        assert module.elf.section(".symtab") is None
        assert not target.memory.readable(known["library_text"])
        (problem,) = target.problems()
        assert problem.startswith(str(path))
        assert cause in problem


def test_without_build_ids_another_layout_is_refused(exe):
    core = subject.crash(exe, dump_filter=0x03)
    replace(exe.parent / LIBRARY, subject.library("-Dlibrary_text=a_name_that_is_longer"))
    target = subject.open_core(core)

    assert target.module_named(LIBRARY).elf is None
    assert "(its dynamic section differs)" in target.problems()[0]


@pytest.mark.parametrize("flags", [("-O1",), ("-no-pie",)])
def test_a_wrong_executable_gives_way_to_the_right_one(exe, flags):
    core = subject.crash(exe)
    wrong = subject.program(*flags)
    target = subject.open_core(core, wrong)

    subject.check_modules(target, subject.facts(core.output))
    (problem,) = target.problems()
    assert problem.startswith(f"{wrong} is not the file that the target loaded (its build ID is ")
    assert problem.endswith(f"{exe} is used instead")


def test_tables_come_from_a_full_core_when_the_files_are_gone(exe):
    core = subject.crash(exe, dump_filter=0x3F)
    expected = frontends.CLI.stacks(core).stopped
    shutil.rmtree(exe.parent)
    rebuilt, original = subject.open_core(core).module_named(LIBRARY).elf, Elf.open(str(subject.library()))

    for name in (".eh_frame_hdr", ".eh_frame", ".dynsym", ".dynstr"):
        assert rebuilt.section(name).address == original.section(name).address
        assert rebuilt.section_data(name) == original.section_data(name)
    assert rebuilt.exported("library_call") == original.exported("library_call")
    assert rebuilt.build_id == original.build_id
    stack = frontends.CLI.stacks(core._replace(exe=None)).stopped
    assert [frame.pc for frame in stack.frames] == [frame.pc for frame in expected.frames]
    assert stack.functions[1] == "library_call"


@pytest.mark.parametrize("name", AWKWARD_NAMES, ids=ascii)
def test_awkward_paths(tmp_path, name):
    exe = subject.install(folder=tmp_path / name)
    with processes.running([exe, "wait"]) as process:
        subject.check_modules(Target(ProcessSource(process.pid)), subject.facts(process.output))
        dumped = cores.gcore(process)
    for core in (dumped, subject.crash(exe)):
        target = subject.open_core(core)
        subject.check_modules(target, subject.facts(core.output))
        assert target.program.path == str(exe)

    without_files = subject.open_core(dumped, roots=())
    assert without_files.program.elf is not target.program.elf
    assert without_files.problems()[0].isprintable()


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)])
def test_files_replaced_under_a_live_process(tmp_path, flags):
    exe = subject.install(*flags, folder=tmp_path)
    with processes.running([exe, "wait"], cwd=tmp_path) as process:
        replace(tmp_path / LIBRARY, subject.other_library(*flags))
        replace(exe, subject.program("-O1"))
        replace(tmp_path / "data file", exe)
        target, known = Target(ProcessSource(process.pid)), subject.facts(process.output)
        subject.check_modules(target, known)
        # Only a privileged user can open the deleted file; anyone else gets the tables in memory.
        library, content = target.module_named(LIBRARY), target.map_file(str(tmp_path / "data file"))
        assert library.elf.section(".eh_frame")
        assert library.file is None or b"library text" in library.file.data
        assert content == (library.file and b"file text")
        core = cores.gcore(process)

    target = subject.open_core(core)
    assert target.module_named(LIBRARY).file is None
    assert target.find_file(str(tmp_path / "data file")) is None
    replace(tmp_path / LIBRARY, subject.library(*flags))
    assert bool(subject.open_core(core).module_named(LIBRARY).file) == (not flags)


def test_a_source_that_lists_no_mappings(exe, monkeypatch):
    with processes.running([exe, "wait"]) as process:
        source, known = ProcessSource(process.pid), subject.facts(process.output)
        biases = {module.name: module.bias for module in Target(source).modules}
        wrong = str(subject.other_library())
        loaded = [ObjectFile(str(exe), biases["subject"]), ObjectFile(wrong, biases[LIBRARY])]
        monkeypatch.setattr(source, "mappings", list)
        monkeypatch.setattr(source, "object_files", lambda: loaded)
        target = Target(source)

        subject.check_modules(target, known)
        assert target.module_named(LIBRARY).file is None
        assert target.module_named(LIBRARY).elf.section(".eh_frame")
        assert target.problems()[0].startswith(f"{wrong} is not the file that the target loaded")


def test_a_process_in_another_mount_namespace(exe, tmp_path):
    unshare = [tools.program("unshare"), "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if processes.run([*unshare, "true"], check=False).status:
        tools.unavailable("mount namespaces cannot be made here")
    inside = tmp_path / "inside"
    inside.mkdir()
    shutil.copy(subject.other_library(), inside)
    (inside / "only outside").touch()
    script = 'mount --bind "$0" "$1" && exec "$1/subject" wait'
    with processes.running([*unshare, "sh", "-c", script, exe.parent, inside]) as process:
        target = Target(ProcessSource(process.pid))

        subject.check_modules(target, subject.facts(process.output))
        assert target.module_named(LIBRARY).file.path == f"/proc/{process.pid}/root{inside}/{LIBRARY}"
        assert target.find_file(str(inside / "only outside")) is None


def test_a_file_with_a_padded_code_segment(tmp_path):
    folder = "captures/ark/7.0-aot-hot"
    source = CoreSource(str(data.unpacked(f"{folder}/core.xz")), roots=(str(tmp_path),))
    copy = tmp_path / "srv/ark/7.0-aot-hot/hot.an"
    copy.parent.mkdir(parents=True)
    shutil.copy(data.path(f"{folder}/hot.an"), copy)
    target = Target(source)

    assert target.memory.read(target.module_named("hot.an").start, 0x4000) == copy.read_bytes()[:0x4000]


def test_only_regular_files_are_found(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    target = subject.open_core(subject.crash(subject.shared_copy()))

    for path in (str(tmp_path / "fifo"), str(tmp_path), "", "a\0b", "/x" * 5000, "\ud800"):
        assert target.find_file(path) is None
        assert target.map_file(path) is None


def test_maps_text():
    text = (
        "1000-2000 r-xp 00003000 08:01 12   /a b/c\\012d (deleted)\n"
        "warning: not a mapping\n"
        "1800-2800 rw-p 00000000 00:00 0\n"
        "3000-4000 ---p 00000000 00:00 0 \n"
    )
    assert parse_maps(text) == [
        Mapping(0x1000, 0x2000, "rx", "/a b/c\nd (deleted)", 0x3000),
        Mapping(0x3000, 0x4000, ""),
    ]
