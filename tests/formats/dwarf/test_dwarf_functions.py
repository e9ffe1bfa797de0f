"""Lines and inlined functions against GDB and LLVM, at every byte of programs built in many ways."""

import json
import random
import shutil

import pytest

from mixbt.formats.dwarf.functions import DebugInfo
from mixbt.formats.dwarf.split import split_unit
from mixbt.formats.dwarf.units import DebugFile
from mixbt.formats.elf.file import Elf
from tests.support import mutations, native, processes, programs, tools

BUILDS = {
    "dwarf-2": ("g++", "-gdwarf-2"),
    "dwarf-3-strict": ("g++", "-gdwarf-3", "-gstrict-dwarf"),
    "dwarf-4-type-units": ("g++", "-gdwarf-4", "-fdebug-types-section"),
    "dwarf-5-compressed": ("g++", "-gdwarf-5", "-gz"),
    "dwarf-64": ("g++", "-gdwarf-5", "-gdwarf64"),
    "unoptimised": ("g++", "-O0"),
    "link-time-optimised": ("g++", "-flto"),
    "discarded-sections": ("g++", "-ffunction-sections", "-Wl,--gc-sections"),
    "clang-4": ("clang++", "-gdwarf-4"),
    "clang-5": ("clang++", "-gdwarf-5"),
}


def build(name):
    compiler, *flags = BUILDS[name]
    return programs.compile_program("native/gallery.cpp", flags=("-O2", *flags), compiler=compiler)


def code_addresses(path):
    text = Elf.open(str(path)).section(".text")
    return range(text.address, text.address + text.size)


def all_sites(path):
    lookup, target = native.open_file(path)
    sites = [[site._replace(module=None) for site in lookup.native_sites(at)] for at in code_addresses(path)]
    assert target.problems() == []
    return sites


def llvm_lines(path, addresses):
    argv = [tools.llvm("llvm-symbolizer"), "--output-style=JSON", f"--obj={path}", *map(hex, addresses)]
    answers = json.loads(processes.run(argv).output)
    return [[scope["Line"] or None for scope in answer["Symbol"]] for answer in answers]


@pytest.mark.parametrize("name", BUILDS)
def test_every_byte_equals_gdb_and_llvm(name):
    """Inlining is as LLVM has it: GDB stretches inlined functions, each release in its own way.

    The innermost line is as GDB has it, unless GDB dropped the row or took one from another file.
    """
    path = build(name)
    code = code_addresses(path)
    places = native.ask_gdb(None, f"print_places({code.start}, {code.stop})", before=[f"file {path}"])
    lookup, _ = native.open_file(path)
    unlike_gdb = 0

    for (address, *place), lines in zip(places, llvm_lines(path, [at for at, *_ in places]), strict=True):
        innermost, *callers = sites = lookup.native_sites(address)
        assert [site.line for site in callers] == lines[1:], hex(address)
        assert all(site.function for site in sites)
        if [innermost.file, innermost.line] != place:
            assert innermost.line == lines[0], hex(address)
            unlike_gdb += innermost.file == place[0]

    assert len(places) > 500
    assert unlike_gdb < len(places) // 50


def problems_at_main(path):
    lookup, target = native.open_file(path)
    for address in code_addresses(path):
        lookup.native_sites(address)
    return lookup.native_sites(native.symbol_address(path, "main")), target.problems()


@pytest.mark.parametrize(("options", "link"), [((), ".gnu_debugaltlink"), (("-5",), ".debug_sup")])
def test_a_file_that_shares_its_entries_through_dwz(options, link):
    original = build("link-time-optimised")
    (first,), (second,) = native.copied(original), native.copied(original)
    shared = first.with_name("shared.dwz")
    processes.run([tools.program("dwz"), *options, "-m", shared, first, second])

    assert Elf.open(str(first)).section(link)
    assert all_sites(first) == all_sites(original)

    shutil.copy(second, shared)
    (problem,) = problems_at_main(first)[1]
    assert f"is partly in {shared}, which is missing or of another build" in problem


@pytest.mark.parametrize("method", ["zstd", "zlib-gnu"])
def test_compressed_sections(method):
    original = build("clang-5")
    assert all_sites(native.objcopy(original, f"--compress-debug-sections={method}")) == all_sites(original)


@pytest.mark.parametrize(
    ("compiler", "version"),
    [
        ("g++", 4),
        ("clang++", 5),
        pytest.param("g++", 5, marks=pytest.mark.exhaustive),
        pytest.param("clang++", 4, marks=pytest.mark.exhaustive),
    ],
)
def test_split_dwarf_in_its_files_in_a_package_and_missing(tmp_path, compiler, version):
    (tmp_path / "first.cpp").write_text("int first(int number) { return number + 1; }\n")
    sources = ("first.cpp", tools.TEST_PROGRAMS / "native/gallery.cpp")
    whole, split = tmp_path / "whole", tmp_path / "split"
    for path, flags in ((whole, ()), (split, ("-gsplit-dwarf",))):
        processes.run([compiler, "-O2", f"-gdwarf-{version}", *flags, "-c", *sources], cwd=tmp_path)
        processes.run([compiler, "first.o", "gallery.o", "-o", path], cwd=tmp_path)
    expected = all_sites(whole)
    assert any(len(sites) > 2 for sites in expected)
    assert all_sites(split) == expected

    processes.run([tools.llvm("llvm-dwp"), "first.dwo", "gallery.dwo", "-o", "split.dwp"], cwd=tmp_path)
    (tmp_path / "gallery.dwo").unlink()
    assert all_sites(split) == expected

    package, generator = Elf.open(f"{split}.dwp"), random.Random(4)
    sections = [section.name for section in package.sections if section.name.startswith(".debug_")]

    def read(damaged):
        info = DebugInfo(DebugFile(Elf.open(str(split))), lambda skeleton: split_unit(skeleton, damaged))
        return [info.scopes(address) for address in code_addresses(split)[::97]]

    inputs = (mutations.with_damaged_section(package, name, generator) for name in sections * 2)
    assert mutations.count_refusals(read, inputs) < 2 * len(sections)

    (tmp_path / "split.dwp").unlink()
    shutil.copy(tmp_path / "first.dwo", tmp_path / "gallery.dwo")
    (site,), (problem,) = problems_at_main(split)
    assert (site.function, site.line) == ("main", None)
    assert f"is partly in {tmp_path}/gallery.dwo, which is missing or of another build" in problem


@pytest.mark.parametrize("name", ["dwarf-2", "dwarf-5-compressed", "clang-5"])
def test_damage_gives_only_target_errors(name):
    path = build(name)
    elf, generator = Elf.open(str(path)), random.Random(6)
    sections = [section.name for section in elf.sections if section.name.startswith(".debug_")]

    def read(damaged):
        info = DebugInfo(DebugFile(damaged))
        return [info.scopes(address) for address in code_addresses(path)[::97]]

    inputs = (mutations.with_damaged_section(elf, generator.choice(sections), generator) for _ in range(40))
    assert mutations.count_refusals(read, inputs)
