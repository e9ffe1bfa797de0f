"""Our ELF reader against pyelftools, on files from real linkers."""

import sys

import pytest
from elftools.elf.elffile import ELFFile

from mixbt.formats.elf.file import Elf
from mixbt.model.errors import TargetError
from tests.support import processes, programs, subject, tools


def system_libc():
    return processes.run([tools.program("gcc"), "-print-file-name=libc.so.6"]).output.strip()


LINKINGS = {
    "gnu-hash": subject.library,
    "sysv-hash": lambda: subject.library("-Wl,--hash-style=sysv"),
    "lld": lambda: subject.library("-fuse-ld=lld"),
    "compressed": lambda: subject.library("-gz=zlib"),
    "aarch64": lambda: subject.library(compiler="aarch64-linux-gnu-gcc"),
    "32-bit": lambda: subject.library("-m32", "-nostdlib", "-gz=zlib"),
    "big-endian": lambda: subject.library("-mbig-endian", "-nostdlib", compiler="aarch64-linux-gnu-gcc"),
    "object": lambda: programs.compile_program("target/library.c", flags=["-c"]),
    "libc": system_libc,
}


@pytest.fixture(params=LINKINGS)
def both(request):
    path = str(LINKINGS[request.param]())
    with open(path, "rb") as file:
        yield Elf.open(path), ELFFile(file)


def test_headers_and_segments(both):
    ours, theirs = both
    fields = ("p_flags", "p_offset", "p_vaddr", "p_filesz", "p_memsz", "p_align")

    assert (ours.machine, ours.bits) == (theirs["e_machine"], theirs.elfclass)
    assert (ours.byte_order == "<") == theirs.little_endian
    assert ours.relocatable == (theirs["e_type"] == "ET_REL")
    assert [segment[1:] for segment in ours.segments] == [
        tuple(segment[field] for field in fields) for segment in theirs.iter_segments()
    ]


def test_sections(both):
    ours, theirs = both
    fields = ("sh_addr", "sh_offset", "sh_size", "sh_flags", "sh_link", "sh_info", "sh_entsize")

    for section, expected in zip(ours.sections, theirs.iter_sections(), strict=True):
        assert (section.name, *section[2:]) == (expected.name, *(expected[field] for field in fields))
        content = None if expected["sh_type"] == "SHT_NOBITS" else expected.data()
        assert ours.section_data(section.name) == content
    assert ours.section(".absent") is ours.section_data(".absent") is None


def test_build_id(both):
    ours, theirs = both
    section = theirs.get_section_by_name(".note.gnu.build-id")

    assert ours.build_id == (section and bytes.fromhex(next(section.iter_notes())["n_desc"]))


def test_exported_symbols_take_the_default_version(both):
    ours, theirs = both
    table, versions = theirs.get_section_by_name(".dynsym"), theirs.get_section_by_name(".gnu.version")
    expected = {"no_such_symbol": None}
    for index, symbol in enumerate(table.iter_symbols() if table else ()):
        version = versions.get_symbol(index)["ndx"] if versions else 0
        if symbol["st_shndx"] == "SHN_UNDEF" or not symbol.name:
            expected.setdefault(symbol.name, None)
        elif isinstance(version, int) and version & 0x8000:
            continue
        else:
            expected[symbol.name] = symbol["st_value"]

    assert {name: ours.exported(name) for name in expected} == expected
    assert (ours.dynamic.count() if ours.dynamic else None) == (table and table.num_symbols())


def test_more_sections_than_the_header_can_count(tmp_path):
    source = tmp_path / "many.s"
    source.write_text("".join(f".section s{index}\n.long {index}\n" for index in range(66_000)))
    elf = Elf.open(str(programs.compile_program(source, flags=["-c", "-g0"])))

    assert int.from_bytes(elf.section_data("s65999"), "little") == 65_999


def test_a_file_without_its_section_table_still_exports():
    whole = Elf.open(str(subject.library()))
    cut = Elf(whole.data[: whole.header.sections_offset], "cut")

    assert cut.sections == []
    assert cut.build_id == whole.build_id
    assert cut.exported("library_call") == whole.exported("library_call") is not None


def test_zstd_sections_are_read_or_the_lack_of_the_library_is_named(tmp_path, monkeypatch):
    path = tmp_path / "packed.so"
    processes.run([tools.program("objcopy"), "--compress-debug-sections=zstd", subject.program(), path])
    packed, plain = Elf.open(str(path)), Elf.open(str(subject.program()))

    assert packed.section(".debug_info").size < plain.section(".debug_info").size
    assert packed.section_data(".debug_info") == plain.section_data(".debug_info")
    monkeypatch.setitem(sys.modules, "zstandard", None)
    with pytest.raises(
        TargetError, match=r"compressed with zstd, and this Python 3\.\d+ cannot load the library"
    ):
        packed.section_data(".debug_str")
