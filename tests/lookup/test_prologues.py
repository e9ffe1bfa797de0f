"""What following a function's code says of its frame, against the unwind tables of the C library."""

import random
import re

import pytest

from mixbt.lookup.prologues import layout_at
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.process.memory import Memory
from tests.support import native, processes, programs, qemu, tools

SAMPLES = 400


@pytest.mark.parametrize("prefix", ["", qemu.CROSS])
def test_layouts_equal_the_tables(prefix):
    program = programs.compile_program("native/scenes.c", flags=("-O2", "-static"), compiler=f"{prefix}gcc")
    lookup, target = native.open_file(program)
    arch = target.arch

    def read(address, size):
        try:
            return target.program.file.read(address, size)
        except TargetError:
            raise UnreadableMemoryError(address) from None

    target.memory = Memory(read, 4096)
    listing = processes.run(
        [tools.program(f"{prefix}objdump"), "-d", "--no-show-raw-insn", "-j.text", program]
    )
    addresses = re.findall(r"^ *([0-9a-f]+):\t(?!.*nop|xchg)", listing.output, re.MULTILINE)
    compared = 0
    for address in (int(each, 16) for each in random.Random(1).sample(addresses, SAMPLES)):
        symbol, rule = lookup.symbol(address), lookup.unwind_rule(address)
        if not symbol or not rule or not rule.return_address or ".cold" in symbol.name:
            continue
        layout = layout_at(target, symbol.start, address, range(symbol.start, symbol.start + symbol.size))
        offset = layout and {arch.sp: layout.sp, arch.fp: layout.fp}.get(rule.cfa.base)
        # The functions that throw exceptions replace their own return address.
        if offset is None or symbol.name.startswith("_Unwind_"):
            continue
        compared += 1
        places = {**dict(layout.saved), "return": layout.return_address}
        # A register that is both saved and unchanged may be taken from either place.
        stored = {key: place for key, place in [*rule.saved, ("return", rule.return_address)] if place.load}
        assert -offset == rule.cfa.offset, hex(address)
        assert {key: places.get(key, place) for key, place in stored.items()} == stored, hex(address)
    assert compared > SAMPLES // 2
