"""OpenJ9's formats: real vectors, round trips, and damaged input."""

import contextlib
import random
import struct

import pytest

from mixbt.formats.j9.bytecodes import standard_code
from mixbt.formats.j9.ddr import Blob
from mixbt.formats.j9.debug_info import VariableRow, line_rows, variable_rows
from mixbt.formats.j9.jit_maps import Liveness, pinned_groups, split_place
from mixbt.formats.j9.preverify import preverify_slots
from mixbt.formats.j9.slot_types import spell
from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError
from tests.support import data
from tests.support.j9_samples import (
    JIT_MAPS,
    LINES,
    STACK_MAP,
    WIDE_CODE,
    blob,
    read_blob,
    read_jit_maps,
    read_stack_map,
)
from tests.support.mutations import damaged


def test_preverify_entries_print_as_the_original_dumper_printed_them():
    rows = [line.split("\t") for line in data.path("samples/j9-preverify.tsv").read_text().splitlines()[1:]]
    assert rows
    for order, entries, depth, printed in rows:
        slots = preverify_slots(bytes.fromhex(entries), "<" if order == "little" else ">")
        assert (len(slots), spell(slots)) == (int(depth), printed)


def test_a_line_below_zero_is_damage():
    with pytest.raises(TargetError, match="negative line"):
        list(line_rows(bytes.fromhex("e10300aadb"), 1))


def test_all_four_line_encodings():
    assert list(line_rows(LINES, 6)) == [(0, 18), (2, 19), (9, 320), (12, 9321), (15, 19), (24, 9323)]


@pytest.mark.parametrize(
    ("encoded", "slot", "start", "length"),
    [
        ("45", 1, 0, 5),
        ("a3 64", 1, 3, 100),
        ("d0 e82b", 1, 5, 1000),
        ("e8 3930 e803", 2, 1000, 12345),
        ("f0 2c010000 60ea0000 07000000", 300, 60000, 7),
    ],
)
def test_all_five_variable_encodings(encoded, slot, start, length):
    steps = bytes.fromhex(encoded)
    (row,) = variable_rows(ByteReader(steps + struct.pack("<ii", 100, -4)), 1)
    assert row == VariableRow(start, length, slot, len(steps) + 100, len(steps))


def test_stack_map_frames():
    assert read_stack_map(STACK_MAP) == [
        (0, " F", ""),
        (8, " F <J J> I", ""),
        (46, " F <J J> I", ""),
        (52, " F <J J>", ""),
        (54, " init [L(a.B) [[I", " new(made7) null"),
    ]


def test_a_jit_entry_with_only_a_place_keeps_the_liveness_before_it():
    full, short = read_jit_maps(JIT_MAPS)
    assert (split_place(full.place), split_place(short.place)) == ((-1, 2), (1, 5))
    assert full.liveness == short.liveness == Liveness(0, 2, 5, bytes.fromhex("01020103"), monitors=1)
    assert list(pinned_groups(ByteReader(full.liveness.pinned_registers))) == [(2, b"\3")]


def test_rom_bytecodes_become_standard_at_the_same_indexes():
    assert standard_code(WIDE_CODE) == bytes.fromhex(
        "c4 15 0102  c4 84 0102 0300  b9 00 b9 0700  aa 00000010 00000001 00000001 fffffff1  a7 fffd b1"
    )


def test_a_blob_gives_sizes_offsets_and_constants():
    assert read_blob(blob()) == (16, 8, {"MAX": 1 << 40})
    with pytest.raises(TargetError, match=r"does not describe Pair\.c"):
        Blob(blob()).offset("Pair", "c")
    with pytest.raises(TargetError, match="64-bit"):
        Blob(blob()[:5] + b"\4" + blob()[6:])


@pytest.mark.parametrize(
    ("read", "sound"),
    [
        (read_blob, blob()),
        (read_stack_map, STACK_MAP),
        (read_jit_maps, JIT_MAPS),
        (standard_code, WIDE_CODE),
        (lambda content: list(line_rows(content, 6)), LINES),
        (lambda content: list(variable_rows(ByteReader(content), 2)), LINES),
        (lambda content: spell(preverify_slots(content, "<")), STACK_MAP),
    ],
)
def test_damaged_input_raises_only_target_error(read, sound):
    generator, accepted = random.Random(9), 0
    for _ in range(1500):
        with contextlib.suppress(TargetError):
            read(damaged(sound, generator))
            accepted += 1
    assert 0 < accepted < 1500
