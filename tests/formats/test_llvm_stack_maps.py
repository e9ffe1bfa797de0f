"""LLVM stack maps against llvm-readobj."""

import random
import re

import pytest

from mixbt.formats import tables
from mixbt.formats.elf.file import Elf
from mixbt.model.rules import ABSOLUTE, Location
from tests.support import data, mutations, native, processes, programs, tools

RECORD = re.compile(r"Record ID: (\d+), instruction offset: (\d+)(.*?)live-outs: \[(.*?)\]", re.DOTALL)


def dumped_location(text):
    numbers = [int(number) for number in re.findall(r"-?\d+", text)]
    if text.startswith("ConstantIndex"):
        return Location(ABSOLUTE, numbers[1])
    if text.startswith("Constant"):
        return Location(ABSOLUTE, (numbers[0] + 2**31) % 2**32 - 2**31)
    return Location(*numbers, load=text.startswith("Indirect"))


def locations_in_file_order(stack_map):
    values = [location for _, location in stack_map.values]
    if stack_map.values and stack_map.values[0][0] == "calling convention":
        values.insert(2, Location(ABSOLUTE, len(values) - 2))
    return values + [
        each for found in stack_map.references for each in (found.base or found.location, found.location)
    ]


def check_against(dump, maps):
    """llvm-readobj shows the first table only."""
    sizes = [int(size) for size in re.findall(r"stack size: (\d+)", dump)]
    functions = maps.functions[: len(sizes)]
    ours = [
        (each.identifier, each.address - function.address, locations_in_file_order(each))
        for function in functions
        for each in function.maps
    ]
    expected = [
        (
            int(identifier),
            int(offset),
            [dumped_location(text) for text in re.findall(r"#\d+: (.*), size", body)]
            + [Location(int(number)) for number in re.findall(r"R#(\d+)", live_outs)],
        )
        for identifier, offset, body, live_outs in RECORD.findall(dump)
    ]
    assert expected
    assert ours == expected
    assert [function.frame_size for function in functions] == [None if n == 2**64 - 1 else n for n in sizes]


def open_maps(path):
    return tables.open_llvm_stack_maps(Elf.open(str(path)))


@pytest.mark.parametrize("dump", data.cases("samples/sframe/stackmaps-*.txt"))
def test_samples(dump):
    check_against(data.path(dump).read_text(), open_maps(data.path(dump.removesuffix(".txt"))))


@pytest.mark.parametrize("triple", ["x86_64-linux-gnu", "aarch64_be-linux-gnu"])
def test_what_llc_writes(triple):
    path = native.stack_map_object(triple)

    check_against(processes.run([tools.llvm("llvm-readobj"), "--stackmap", path]).output, open_maps(path))


def test_the_second_of_two_tables_is_read():
    path = data.path("samples/sframe/stackmaps-x86_64-concat.so")

    assert open_maps(path).functions[-1].address == native.symbol_address(path, "second")


@pytest.mark.parametrize("link", [None, (), ("-Wl,-Bsymbolic",)])
def test_functions_are_at_their_symbols(link):
    path = native.stack_map_object()
    if link is not None:
        path = programs.compile_library(path, flags=link)

    expected = [native.symbol_address(path, name) for name in ("record_values", "read_after_collecting")]
    assert [function.address for function in open_maps(path).functions] == expected


def test_a_statepoint_is_found_at_its_return_address_only():
    path = programs.compile_library(native.stack_map_object())
    listing = processes.run([tools.program("objdump"), "-d", path]).output
    return_address = int(re.search(r"call.*<collect@plt>\n *(\w+):", listing)[1], 16)
    lookup, _ = native.open_file(path)

    found = lookup.stack_map(return_address)

    assert (found.identifier, dict(found.values)["deopt 0"]) == (20, Location(ABSOLUTE, 42))
    (derived,) = [reference for reference in found.references if reference.base]
    assert derived.location != derived.base
    assert lookup.stack_map(return_address - 1) is None


def test_damage_gives_only_target_errors():
    elf, generator = Elf.open(str(native.stack_map_object())), random.Random(5)
    sections = (".llvm_stackmaps", ".rela.llvm_stackmaps")
    inputs = (mutations.with_damaged_section(elf, generator.choice(sections), generator) for _ in range(1000))

    assert mutations.count_refusals(tables.open_llvm_stack_maps, inputs) > 100
