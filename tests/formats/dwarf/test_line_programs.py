"""Line programs that are skimmed, and not run, give the same lines."""

import json
import random

import pytest

from mixbt.formats.dwarf import line_program
from mixbt.formats.dwarf.functions import DebugInfo
from mixbt.formats.dwarf.line_program import LineProgram
from mixbt.formats.dwarf.units import DebugFile
from mixbt.formats.elf.file import Elf
from tests.support import mutations, processes, python, tools
from tests.support.line_samples import ENCODING, LOOK_LIKE_OPCODES, opcode


@pytest.mark.parametrize("seed", range(10))
def test_operands_that_look_like_opcodes(monkeypatch, seed):
    generator = random.Random(seed)
    data, line, first_lines = b"", 1, {}
    for start in range(0x10000, 0x290000, 0x10000):
        data += b"\0\x09\2" + start.to_bytes(8, "little") + b"\1\x08"
        first_lines[start] = line
        for code, change in (opcode(generator) for _ in range(generator.randrange(120))):
            data, line = data + code, line + change
        if generator.random() < 0.1:
            data, line = data + b"\0\1\1", 1
    data += b"\0\1\1"
    addresses = [start + offset for start in first_lines for offset in (-1, 0, 20, 100)]
    generator.shuffle(addresses)

    def places(shortest):
        monkeypatch.setattr(line_program, "SHORTEST_SKIMMED", shortest)
        program = LineProgram(data, 0, ENCODING, 8, fills_gaps=False)
        return {address: program.place(address) for address in addresses}

    skimmed = places(shortest=1)
    assert skimmed == places(shortest=len(data))
    assert {start: skimmed[start][1] for start in first_lines} == first_lines


@pytest.mark.needs_runtime
def test_damage_gives_only_target_errors():
    generator = random.Random(3)

    def damaged():
        code = (opcode(generator)[0] for _ in range(300))
        data = bytearray(b"\0\x09\2" + (0x1000).to_bytes(8, "little") + b"".join(code) + b"\0\1\1") * 3
        for _ in range(20):
            data[generator.randrange(len(data))] = generator.choice((*LOOK_LIKE_OPCODES, 0xFF))
        return bytes(data)

    def read(data):
        return LineProgram(data, 0, ENCODING, 8, fills_gaps=True).place(1 << 40)

    assert mutations.count_refusals(read, (damaged() for _ in range(100)))


@pytest.mark.needs_runtime
def test_a_link_time_optimised_interpreter_equals_llvm():
    """Of several rows at one address LLVM takes the last, and we prefer a statement, as GDB does."""
    path = python.interpreter(12)
    elf = Elf.open(str(path))
    text, info = elf.section(".text"), DebugInfo(DebugFile(elf))
    addresses = random.Random(1).sample(range(text.address, text.address + text.size), 2000)
    argv = [tools.llvm("llvm-symbolizer"), "--output-style=JSON", f"--obj={path}", *map(hex, addresses)]
    expected = [
        [scope["Line"] for scope in each["Symbol"]] for each in json.loads(processes.run(argv).output)
    ]
    found = [[scope.line or 0 for scope in info.scopes(address)] or [0] for address in addresses]

    assert [lines[1:] for lines in found] == [lines[1:] for lines in expected]
    assert sum(ours == theirs for ours, theirs in zip(found, expected, strict=True)) > 1800
