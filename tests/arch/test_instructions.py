"""The instruction decoders against binutils' disassembly of real code."""

import random
import re

import pytest

from mixbt.arch.aarch64 import instructions as aarch64_instructions
from mixbt.arch.instructions import BRANCH, CALL, COPY, HALT, INDIRECT, JUMP, NEXT, RETURN
from mixbt.arch.x86_64 import instructions as x86_64_instructions
from mixbt.model.arch import AARCH64, X86_64
from mixbt.model.errors import TargetError
from tests.support import processes, qemu, tools

ROW = re.compile(r"^ *([0-9a-f]+):\t([0-9a-f ]+?) *\t(.*)$", re.MULTILINE)
X86_64_FLOWS = (
    (r"(notrack )?jmp +\*", INDIRECT),
    ("jmp", JUMP),
    ("j|loop", BRANCH),
    ("call", CALL),
    ("(repz )?ret", RETURN),
    ("hlt|ud[012]|int3", HALT),
)
AARCH64_FLOWS = (
    (r"b\t", JUMP),
    (r"b\.|[ct]bn?z", BRANCH),
    (r"blr?\t", CALL),
    (r"br\t", INDIRECT),
    (r"ret\b", RETURN),
    ("brk|udf|hlt", HALT),
)


def disassembly(objdump, path):
    text = processes.run([tools.program(objdump), "-d", "-j", ".text", "--insn-width=15", path]).output
    rows = {(code, assembly): int(address, 16) for address, code, assembly in ROW.findall(text)}
    assert len(rows) > 50_000
    return [(address, code, assembly) for (code, assembly), address in rows.items()]


def flow_of(assembly, flows):
    return next((flow for pattern, flow in flows if re.match(pattern, assembly)), NEXT)


def assert_flow(instruction, address, assembly, flows):
    assert instruction.flow == flow_of(assembly, flows), assembly
    if instruction.flow in (JUMP, BRANCH):
        assert f"{address + instruction.target:x} <" in assembly


def sp_change(instruction, sp):
    return sum(effect.offset for effect in instruction.effects if effect[:3] == (COPY, sp, sp))


def test_x86_64_against_the_c_library():
    libc = processes.run([tools.program("gcc"), "-print-file-name=libc.so.6"]).output.strip()
    for address, code, assembly in disassembly("objdump", libc):
        data = bytes.fromhex(code)
        # objdump shows an x87 wait as a prefix of the next instruction.
        if data[0] == 0x9B or "(bad)" in assembly:
            continue
        instruction = x86_64_instructions.decode(data + bytes(8))

        assert instruction.size == len(data), assembly
        assert_flow(instruction, address, assembly, X86_64_FLOWS)
        if adjusted := re.fullmatch(r"(add|sub) +\$0x(\w+),%rsp", assembly):
            amount = int.from_bytes(int(adjusted[2], 16).to_bytes(8, "little"), "little", signed=True)
            assert sp_change(instruction, X86_64.sp) == (amount if adjusted[1] == "add" else -amount)
        elif pushed := re.match(r"(push|pop)f? ", assembly):
            assert sp_change(instruction, X86_64.sp) == (-8 if pushed[1] == "push" else 8)


def test_aarch64_against_the_c_library():
    for address, code, assembly in disassembly(f"{qemu.CROSS}objdump", qemu.CROSS_ROOT / "lib/libc.so.6"):
        instruction = aarch64_instructions.decode(bytes.fromhex(code)[::-1])

        assert_flow(instruction, address, assembly, AARCH64_FLOWS)
        expected = 0
        if indexed := re.search(r"\[sp, #(-?\d+)\]!|\[sp\], #(-?\d+)", assembly):
            expected = int(indexed[1] or indexed[2])
        elif adjusted := re.match(r"(add|sub)\tsp, sp, #(\w+)(, lsl #12)?", assembly):
            expected = (
                int(adjusted[2], 0) * (4096 if adjusted[3] else 1) * (1 if adjusted[1] == "add" else -1)
            )
        assert sp_change(instruction, AARCH64.sp) == expected, assembly


@pytest.mark.parametrize("decoder", [x86_64_instructions, aarch64_instructions])
def test_any_bytes_decode_or_are_refused(decoder):
    generator = random.Random(1)
    for _ in range(20_000):
        data = generator.randbytes(generator.randrange(decoder.MAX_SIZE + 1))
        try:
            assert 0 < decoder.decode(data).size <= len(data)
        except TargetError:
            continue
