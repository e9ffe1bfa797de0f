"""Which file and which table the index takes its answers from."""

import lzma
import shutil

import pytest

from mixbt.formats.elf.file import Elf
from mixbt.lookup.demangle import bare_name, demangle
from tests.support import native, processes, programs, scratch, tools


def program(*flags):
    return programs.compile_program(
        "native/scenes.c", flags=("-O2", "-fno-asynchronous-unwind-tables", *flags)
    )


def split(path):
    """A stripped copy with a debug link, and its debug file, in separate folders."""
    debug_file = scratch.new_folder("debug") / "scenes.debug"
    shutil.copy(native.objcopy(path, "--only-keep-debug", "--compress-debug-sections"), debug_file)
    (stripped,) = native.copied(native.objcopy(path, "--strip-all", f"--add-gnu-debuglink={debug_file}"))
    return stripped, debug_file


def move(file, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    file.rename(destination)


def known_of_leaf(stripped, original, directories):
    lookup, target = native.open_file(stripped, directories)
    address = native.symbol_address(original, "leaf")
    (site,), rule = lookup.native_sites(address), lookup.unwind_rule(address)
    return site.function or None, site.line, rule and rule.source, target.problems()


EVERYTHING, NOTHING = ("leaf", 55, ".debug_frame", []), (None, None, None, [])


def test_a_debug_file_is_found_by_build_id_unless_that_is_turned_off(tmp_path):
    stripped, debug_file = split(program())
    build_id = Elf.open(str(stripped)).build_id.hex()
    move(debug_file, tmp_path / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug")

    assert known_of_leaf(stripped, program(), [tmp_path]) == EVERYTHING
    assert known_of_leaf(stripped, program(), []) == NOTHING


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)])
@pytest.mark.parametrize("place", ["{beside}", "{beside}/.debug", "{directory}{beside}"])
def test_a_debug_file_is_found_by_its_link(tmp_path, flags, place):
    stripped, debug_file = split(program(*flags))
    move(debug_file, tmp_path / place.format(beside=stripped.parent, directory=tmp_path) / debug_file.name)

    assert known_of_leaf(stripped, program(*flags), [tmp_path]) == EVERYTHING
    assert known_of_leaf(stripped, program(*flags), [""]) == NOTHING


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)])
def test_the_debug_file_of_another_build_is_refused(tmp_path, flags):
    stripped, _ = split(program(*flags))
    _, other = split(program(*flags, "-O1"))
    move(other, stripped.with_name(other.name))

    *known, (problem,) = known_of_leaf(stripped, program(*flags), [tmp_path])

    assert known == [None] * 3
    assert "another build" in problem


def test_embedded_symbols_name_a_stripped_file(tmp_path):
    symbols = native.objcopy(program(), "--only-keep-debug", "--strip-debug")
    (tmp_path / "symbols.xz").write_bytes(lzma.compress(symbols.read_bytes()))
    stripped = native.objcopy(program(), "--strip-all", f"--add-section=.gnu_debugdata={tmp_path}/symbols.xz")

    assert known_of_leaf(stripped, program(), []) == ("leaf", None, None, [])


def test_dwarf_wins_over_sframe():
    both = programs.compile_program("native/scenes.c", flags=("-O2", *native.sframe_flags(None)))
    sframe_only = native.objcopy(both, "-R", ".eh_frame", "-R", ".eh_frame_hdr")
    start = native.symbol_address(both, "leaf")

    for path, source in ((both, ".eh_frame"), (sframe_only, ".sframe")):
        lookup, target = native.open_file(path)
        assert lookup.unwind_source(start) == lookup.unwind_rule(start).source == source
        assert lookup.function_bounds(start + 1) == range(start, start + lookup.symbol(start).size)
        assert target.problems() == []


def test_a_damaged_table_is_reported_once_and_the_next_one_serves(tmp_path):
    both = programs.compile_program("native/scenes.c", flags=("-O2", *native.sframe_flags(None)))
    section, content = Elf.open(str(both)).section(".eh_frame"), bytearray(both.read_bytes())
    content[section.offset : section.offset + section.size] = b"\xf0" * section.size
    (tmp_path / "damaged").write_bytes(content)
    lookup, target = native.open_file(tmp_path / "damaged")

    sources = [lookup.unwind_source(native.symbol_address(both, name)) for name in ("leaf", "main")]

    assert sources == [".sframe"] * 2
    (problem,) = target.problems()
    assert ".eh_frame" in problem


def test_every_function_of_the_c_library_has_the_name_that_gdb_gives_it():
    path = processes.run([tools.program("gcc"), "-print-file-name=libc.so.6"]).output.strip()
    listing = processes.run([tools.program("nm"), "-D", path]).output.splitlines()
    addresses = sorted({int(line[:16], 16) + 1 for line in listing if line[17] in "TW"})
    lookup, _ = native.open_file(path)

    expected = native.ask_gdb(None, f"print_symbols({addresses})", before=[f"file {path}"])

    assert [(symbol := lookup.symbol(address)) and symbol.name for address in addresses] == expected


@pytest.mark.parametrize(
    ("symbol", "full", "bare"),
    [
        ("operator()", "operator()", "operator()"),
        ("_Zbroken", "_Zbroken", "_Zbroken"),
        ("_ZNK1a1bclEi", "a::b::operator()(int) const", "a::b::operator()"),
        ("_Z1fv.cold", "f() [clone .cold]", "f"),
        ("_Z1fIiEPKT_PFviE", "int const* f<int>(void (*)(int))", "f<int>"),
        ("_ZN1alsIlEET_S1_", "long a::operator<< <long>(long)", "a::operator<< <long>"),
        ("_ZN1agtIlEEbT_", "bool a::operator><long>(long)", "a::operator><long>"),
        ("_ZN1agtEi", "a::operator>(int)", "a::operator>"),
        ("_ZN1aIjEptEv", "a<unsigned int>::operator->()", "a<unsigned int>::operator->"),
        ("_ZN1acvjEv", "a::operator unsigned int()", "a::operator unsigned int"),
        (
            "_ZN12_GLOBAL__N_11fIiEEjv",
            "unsigned int (anonymous namespace)::f<int>()",
            "(anonymous namespace)::f<int>",
        ),
    ],
)
def test_cpp_names(symbol, full, bare):
    assert (demangle(symbol), bare_name(symbol)) == (full, bare)
