"""Call frame information against readelf, and DWARF expressions."""

import random
import re

import pytest

from mixbt.formats import tables
from mixbt.formats.dwarf.call_frame_rows import rows
from mixbt.formats.dwarf.expression import evaluate_expression
from mixbt.formats.elf.file import Elf
from mixbt.model.arch import AARCH64, WORD_MASK, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.rules import CFA, UNDEFINED, Location
from tests.support import data, mutations, native, processes, programs, qemu, scratch, tools

FDE_HEADING = re.compile(r"FDE cie=\w+ pc=(\w+)\.\.(\w+)\n +LOC +(.*)\n((?:[0-9a-f]{16} .*\n)+)")
RARE_OPERATIONS = """
f:  .cfi_startproc
    nop
    .cfi_escape 0x12, 7, 0x7c          # def_cfa_sf
    nop
    .cfi_escape 0x13, 0x7a, 0x2e, 16   # def_cfa_offset_sf, GNU_args_size
    .cfi_val_offset %rbx, -16
    .cfi_register %r12, %rax
    .skip 300
    .cfi_remember_state
    .cfi_same_value %rbx
    .cfi_undefined %r13
    .cfi_offset %r14, 24
    .skip 70000
    .cfi_restore_state
    nop
    .cfi_escape 0x0f, 3, 0x76, 0x78, 6 # def_cfa_expression
    nop
    .cfi_def_cfa_register %rsp
    nop
    .cfi_endproc
"""


def spelled(location, names):
    """As `readelf --debug-dump=frames-interp` has it."""
    if location is None or location.base == UNDEFINED:
        return "u"
    if location.base == CFA and location.expression is None:
        return f"{'c' if location.load else 'v'}{location.offset:+}"
    return "exp" if location.load or location.expression or location.offset else f"r{location.base}"


def compare_with_readelf(path, frames):
    """Returns the number of rows."""
    arch = AARCH64 if Elf.open(str(path)).machine == "EM_AARCH64" else X86_64
    names = arch.register_names
    argv = [tools.program("readelf"), "--debug-dump=frames-interp,no-follow-links", path]
    listing = processes.run(argv).output.split(f"Contents of the {frames.source} section")[1]
    count = 0
    for start, end, heading, body in FDE_HEADING.findall(listing.split("Contents of")[0]):
        fde = frames.find(int(start, 16))
        assert (fde.start, fde.end) == (int(start, 16), int(end, 16))
        assert frames.find(fde.end - 1) == fde != frames.find(fde.end)
        rules = dict(rows(fde, arch))
        expected = {line[:16]: re.sub(r" \(\w+\)", "", line).split()[1:] for line in body.splitlines()}
        assert [f"{address:016x}" for address in rules] == list(expected)
        for rule, (cfa, *cells) in zip(rules.values(), expected.values(), strict=True):
            plain = rule.cfa.expression is None and not rule.cfa.load
            assert (f"{names[rule.cfa.base]}{rule.cfa.offset:+}" if plain else "exp") == cfa, start
            saved = {names[number]: location for number, location in rule.saved} | {"ra": rule.return_address}
            assert saved.keys() <= {"ra", *heading.split()}
            for name, cell in zip(heading.split()[1:], cells, strict=True):
                if name == "ra" or name in names:
                    number = fde.cie.return_column if name == "ra" else names.index(name)
                    unchanged = saved.get(name) == Location(number) and cell in ("u", "s")
                    assert unchanged or spelled(saved.get(name), names) == cell.replace("vexp", "exp"), start
            count += 1
    return count


@pytest.mark.parametrize(
    ("compiler", "library"),
    [("gcc", "libc.so.6"), ("gcc", "libstdc++.so.6"), (f"{qemu.CROSS}gcc", "libc.so.6")],
)
def test_every_row_of_a_system_library(compiler, library):
    path = processes.run([tools.program(compiler), f"-print-file-name={library}"]).output.strip()

    assert compare_with_readelf(path, tables.open_eh_frame(Elf.open(path))) > 10_000


def test_eh_frame_without_its_index():
    path = programs.compile_program("native/scenes.c", flags=("-O2", "-static", "-Wl,--no-eh-frame-hdr"))
    elf = Elf.open(str(path))

    assert elf.section(".eh_frame_hdr") is None
    assert compare_with_readelf(path, tables.open_eh_frame(elf)) > 1000


@pytest.mark.parametrize(
    ("compiler", "flags"), [("gcc", ()), ("gcc", ("-gz", "-gdwarf64", "-fno-dwarf2-cfi-asm")), ("clang", ())]
)
def test_debug_frame(compiler, flags):
    flags = ("-O2", "-fno-asynchronous-unwind-tables", *flags)
    path = programs.compile_program("native/scenes.c", flags=flags, compiler=compiler)

    assert compare_with_readelf(path, tables.open_debug_frame(Elf.open(str(path)))) > 30


@pytest.mark.parametrize("case", data.cases("captures/*/*/standin.elf"))
def test_the_debug_frame_of_a_stand_in(case):
    path = data.path(case)

    assert compare_with_readelf(path, tables.open_debug_frame(Elf.open(str(path))))


def test_operations_that_compilers_seldom_write():
    source = scratch.new_folder("cfi") / "rare.s"
    source.write_text(RARE_OPERATIONS)
    path = programs.compile_library(source, flags=("-nostdlib",))

    assert compare_with_readelf(path, tables.open_eh_frame(Elf.open(str(path)))) == 7


def test_the_return_address_is_signed_only_between_signing_and_checking():
    flags = ("-O2", "-mbranch-protection=pac-ret")
    path = programs.compile_program("native/scenes.c", flags=flags, compiler=f"{qemu.CROSS}gcc")
    fde = tables.open_eh_frame(Elf.open(str(path))).find(native.symbol_address(path, "in_handler"))

    signed = [rule.signed_return_address for _, rule in rows(fde, AARCH64)]

    assert signed == [False, *[True] * (len(signed) - 2), False]


@pytest.mark.parametrize("section", [".eh_frame", ".eh_frame_hdr"])
def test_damage_gives_only_target_errors(section):
    elf = Elf.open(str(programs.compile_program("native/scenes.c", flags=("-O2",))))
    starts = [fde.start for _, fde in tables.open_eh_frame(elf).entries()]
    generator = random.Random(1)

    def read(damaged):
        frames = tables.open_eh_frame(damaged)
        return [rows(fde, X86_64) for fde in map(frames.find, starts) if fde]

    assert mutations.count_refusals(
        read, (mutations.with_damaged_section(elf, section, generator) for _ in range(200))
    )


def test_a_program_that_would_fill_the_memory_is_refused():
    fde = next(tables.open_eh_frame(Elf.open(str(programs.compile_program("native/scenes.c")))).entries())[1]
    lose_each_register = b"".join(bytes([0x07, number]) for number in range(16))

    with pytest.raises(TargetError, match="too large"):
        rows(fde._replace(program=lose_each_register + b"\x0a" * 100_000), X86_64)


def evaluate(code, pc=0):
    def read(address, size):
        return (address + 0x0100).to_bytes(8, "little")[:size]

    return evaluate_expression(bytes.fromhex(code), [], {7: 0x1000}, pc, read)


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("77 08 06", 0x1108),
        ("77 08 94 01", 0x08),
        ("92 07 78 23 01", 0xFF9),
        ("09 f9 32 1b", -3),
        ("37 34 1d", 3),
        ("09 f8 31 26", -4),
        ("09 f8 08 3e 25", 3),
        ("09 ff 30 2d", 1),
        ("09 fb 19", 5),
        ("31 32 16 1c", 1),
        ("31 32 33 17", 2),
        ("31 32 33 17 13 13", 3),
        ("31 32 33 15 02", 1),
        ("31 32 14", 1),
        ("35 31 28 0100 36", 5),
        ("35 30 28 0100 36", 6),
    ],
)
def test_expressions(code, value):
    assert evaluate(code) == value & WORD_MASK


@pytest.mark.parametrize(("pc", "cfa"), [(0x40A, 0x1008), (0x40B, 0x1010)])
def test_the_expression_that_linkers_write_for_the_plt(pc, cfa):
    assert evaluate("77 08 80 00 3f 1a 3b 2a 33 24 22", pc) == cfa


@pytest.mark.parametrize("code", ["", "22", "31 30 1b", "2f fdff", "73 00", "e0", "31 31 17"])
def test_a_bad_expression_is_refused(code):
    with pytest.raises(TargetError):
        evaluate(code)
