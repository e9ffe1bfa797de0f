"""Lines and inlined functions against GDB and LLVM, at every byte of programs built in many ways."""

import json
import random

import pytest

from mixbt.formats.dwarf.functions import DebugInfo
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


def test_a_file_that_shares_its_entries_through_dwz():
    original = build("link-time-optimised")
    (first,), (second,) = native.copied(original), native.copied(original)
    processes.run([tools.program("dwz"), "-m", first.with_name("shared.dwz"), first, second])

    assert Elf.open(str(first)).section(".gnu_debugaltlink")
    assert all_sites(first) == all_sites(original)


def test_split_dwarf_gives_lines_under_the_symbols_names():
    path = programs.compile_program(
        "native/opaque_caller.c", "native/opaque_frames.S", flags=("-gsplit-dwarf",)
    )

    (site,) = native.open_file(path)[0].native_sites(native.symbol_address(path, "enter"))

    assert (site.function, site.line) == ("enter", 6)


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
