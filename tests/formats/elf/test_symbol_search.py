"""The scans that spare a large symbol table its sorting find what a plain search finds."""

import random
from struct import pack

import pytest

from mixbt.formats.elf.symbols import SymbolTable, symbol_at

GLOBAL_FUNCTION, TEXT_SECTION = 0x12, 1


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("seed", range(3))
def test_the_first_searches_and_the_later_ones_find_the_covering_symbol(seed, byte_order):
    chance = random.Random(seed)
    # Addresses that are 16 MiB apart look alike to a scan, and those from 0xd80000 would be surrogates.
    spans = []
    for first in (0, 0xD80000, 0x1D80000, 0x7F00_0000_0000):
        start = first
        for _ in range(1000):
            spans.append(range(start, start + chance.choice((1, 16, 200, 3000))))
            start = spans[-1].stop + chance.choice((0, 0, 40))
    chance.shuffle(spans)
    names = b"".join(b"f%04d\0" % index for index in range(len(spans)))
    symbols = b"".join(
        pack(byte_order + "IBxHQQ", 6 * index, GLOBAL_FUNCTION, TEXT_SECTION, span.start, len(span))
        for index, span in enumerate(spans)
    )
    table = SymbolTable(symbols, names, byte_order)

    for near in chance.sample(spans, 150):
        address = chance.choice((near.start, near[-1], near.stop))
        expected = [f"f{index:04}" for index, span in enumerate(spans) if address in span]
        found = symbol_at([table], address)
        assert ([found.name] if found else []) == expected
