"""SFrame against readelf's dumps, against .eh_frame, and through seeded round trips."""

import random
import re

import pytest

from mixbt.formats import tables
from mixbt.formats.dwarf.call_frame_rows import rows as dwarf_rows
from mixbt.formats.elf.file import Elf
from mixbt.formats.sframe import SFrame, function_rows
from mixbt.model.arch import AARCH64, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.rules import CFA, Location, UnwindRule, stored_at
from tests.support import data, mutations, native, programs, qemu
from tests.support.sframe_samples import random_table

DUMPED_FUNCTION = re.compile(
    r"pc = 0x(\w+), size = (\d+) bytes(.*)\n +STARTPC(\[m\])?.*\n((?: +[0-9a-f]{16} .*\n)*)"
)
DUMPED_PLACE = re.compile(r"(\()?(c|sp|fp|r\d+)([-+]\d+)?\)?")


def dumped_location(cell, abi):
    load, base, offset = DUMPED_PLACE.fullmatch(cell).groups()
    number = {"c": CFA, "sp": abi.sp, "fp": abi.fp}.get(base) or int(base[1:])
    return Location(number, int(offset or 0), bool(load) or base == "c")


def dumped_rule(cells, abi, signal_frame):
    if cells == ["RA", "undefined"]:
        return UnwindRule(Location(abi.sp), None, (), ".sframe")
    cfa, fp, marked = cells
    cell = marked.removesuffix("[s]")
    if cell in ("u", "U", "f"):
        return_address = stored_at(CFA, -8) if abi.name == "x86-64" else Location(abi.return_column)
    else:
        return_address = dumped_location(cell, abi)
    saved = [] if fp == "u" else [(abi.fp, dumped_location(fp, abi))]
    saved += [(abi.sp, Location(CFA, -160))] if abi.name == "s390x" else []
    return UnwindRule(
        dumped_location(cfa, abi), return_address, tuple(saved), ".sframe", signal_frame, cell != marked
    )


@pytest.mark.parametrize("dump", data.cases("samples/sframe/*-v[123]*.txt"))
def test_every_row_and_every_byte_of_a_sample(dump):
    dumped = DUMPED_FUNCTION.findall(data.path(dump).read_text())
    sframe = tables.open_sframe(Elf.open(str(data.path(dump.removesuffix(".txt")))))
    abi = sframe.tables[0].abi
    # readelf shows the first table only, and misplaces the functions of this one.
    functions = [function for function in sframe.functions if function.table is sframe.tables[0]]
    misplaced = dump.endswith("v2-concat.so.txt")
    by_address = {}

    assert dumped
    for function, (start, size, marks, repeats, body) in zip(functions, dumped, strict=True):
        origin = 0 if repeats else int(start, 16)
        lines = [line.split() for line in body.splitlines()]
        expected = [(int(at, 16) - origin, dumped_rule(cells, abi, '"S"' in marks)) for at, *cells in lines]
        rows = function_rows(function)
        assert misplaced or function.start == int(start, 16)
        assert (function.size, rows.repeat) == (int(size), 16 if repeats else 0)
        assert (rows.signal_frame, rows.flexible, rows.key_b) == (
            '"S"' in marks,
            '"F"' in marks,
            "B key" in marks,
        )
        assert list(zip(rows.offsets, rows.rules, strict=True)) == expected
        for offset in range(function.size):
            within = offset % 16 if repeats else offset
            by_address[function.start + offset] = next(
                (r for at, r in reversed(expected) if at <= within), None
            )
    for address in range(min(by_address) - 2, max(by_address) + (2 if len(sframe.tables) == 1 else 1)):
        assert sframe.rule_at(address) == by_address.get(address), hex(address)


@pytest.mark.parametrize("name", ["x86_64-v2-concat.so", "x86_64-v2-pcrel-concat.so"])
def test_concatenated_tables_agree_with_the_symbols(name):
    path = data.path(f"samples/sframe/{name}")
    sframe = tables.open_sframe(Elf.open(str(path)))

    assert len(sframe.tables) == 2
    for start in (native.symbol_address(path, symbol) for symbol in ("leaf", "with_fp", "second")):
        assert sframe.function_at(start).start == start


@pytest.mark.parametrize(
    ("side", "text", "table"), [("below", 0x4038B0, 0x4B5620), ("above", 0x4B5620, 0x4038B0)]
)
def test_lookups_in_a_table_that_libsframe_encoded(side, text, table):
    sframe = SFrame(data.path(f"samples/sframe/findfunc-text-{side}.sframe").read_bytes(), table)
    misses = [-0x15, -1, 0x40, 0x41, 0xB0, 0xB3, 0x100, 0x110]
    inside = {0x09: 0x02, 0x61: 0x12, 0xD0: 0x18}
    edges = {0x00: 0x01, 0x3F: 0x08, 0x50: 0x10, 0xAF: 0x15, 0xC0: 0x16, 0xFF: 0x19}

    assert [sframe.rule_at(text + offset) for offset in misses] == [None] * len(misses)
    assert {offset: sframe.rule_at(text + offset).cfa.offset for offset in inside | edges} == inside | edges


@pytest.mark.parametrize(
    ("compiler", "source", "version", "flags"),
    [
        ("g++", "gallery.cpp", None, ("-O2",)),
        ("g++", "gallery.cpp", 3, ("-O0",)),
        ("gcc", "scenes.c", 3, ("-O2",)),
        (f"{qemu.CROSS}gcc", "scenes.c", None, ("-O2", "-mbranch-protection=pac-ret")),
    ],
)
def test_the_assemblers_sframe_agrees_with_its_eh_frame(compiler, source, version, flags):
    flags = (*flags, *native.sframe_flags(version))
    elf = Elf.open(str(programs.compile_program(f"native/{source}", flags=flags, compiler=compiler)))
    arch = AARCH64 if elf.machine == "EM_AARCH64" else X86_64
    sframe, text = tables.open_sframe(elf), elf.section(".text")

    def essentials(rule):
        return rule.cfa, rule.return_address, dict(rule.saved).get(arch.fp), rule.signed_return_address

    pairs = [
        (essentials(sframe.rule_at(address)), essentials(rule))
        for _, fde in tables.open_eh_frame(elf).entries()
        for address, rule in dwarf_rows(fde, arch)
        if text.address <= address < fde.end and sframe.function_at(address)
    ]
    assert len(pairs) > 40
    assert [ours for ours, _ in pairs] == [dwarf for _, dwarf in pairs]


def test_round_trips():
    generator = random.Random(3)
    for _ in range(300):
        encoded, rules, lowest = random_table(generator, 0x8000)
        sframe = SFrame(encoded, 0x8000)
        addresses = generator.sample(range(lowest - 2, lowest + 280), 282)

        assert [sframe.rule_at(address) for address in addresses] == [rules.get(a) for a in addresses]


def test_damage_gives_only_target_errors():
    generator = random.Random(4)

    def read(encoded):
        sframe = SFrame(encoded, 0x8000)
        return [sframe.rule_at(each.start + at) for each in sframe.functions for at in (0, each.size - 1)]

    inputs = (mutations.damaged(random_table(generator, 0x8000)[0], generator) for _ in range(2000))
    assert mutations.count_refusals(read, inputs) > 200


def test_an_unknown_version_is_named():
    with pytest.raises(TargetError, match="version 4 is not supported"):
        SFrame(b"\xe2\xde\x04".ljust(28, b"\0"), 0)
