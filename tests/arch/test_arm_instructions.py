"""The A32 and Thumb decoders against objdump, on all the code of a static program."""

import re

from mixbt.arch.arm import a32, thumb
from mixbt.arch.instructions import BRANCH, CALL, COPY, JUMP
from mixbt.model.arch import ARM
from tests.support import processes, programs, qemu, tools

LINE = re.compile(r"^ +(\w+):\t(\w{8}|\w{4}(?: \w{4})?) +\t([a-z][\w.]*)\t([^@;\n]*)", re.MULTILINE)
CONDITIONS = "eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le"


def size_of(registers):
    if span := re.fullmatch(r"([ds])(\d+)(?:-[ds](\d+))?", registers):
        return (int(span[3] or span[2]) - int(span[2]) + 1) * (8 if span[1] == "d" else 4)
    return 4 * len(registers.split(","))


def expected_move(text):
    """How far the instruction moves the stack pointer, by its text. None if that is no constant."""
    if found := re.fullmatch(
        r"(v?push|v?pop|stmdb sp!,|ldm(?:ia)? sp!,|stmfd sp!,|ldmfd sp!,) \{(.*)\}", text
    ):
        return size_of(found[2]) * (1 if re.match("v?pop|ldm", found[1]) else -1)
    if found := re.fullmatch(r"(add|sub)w? sp, (?:sp, )?#(\d+)", text):
        return int(found[2]) * (1 if found[1] == "add" else -1)
    if found := re.fullmatch(r"(?:ldr|str)d? .*\[sp(?:, #(-?\d+)\]!|\], #(-?\d+))", text):
        return int(found[1] or found[2])
    return None if re.match(r"(?!cmp|st|ldm)\w+ sp[,!]|ldm.*\{.*sp|.*\[sp.*(!|\], .*)$", text) else 0


def test_stack_moves_and_branches_are_objdumps():
    # The C library is nearly all Thumb code.
    flags = ("-O2", "-static", "-marm")
    program = programs.compile_program("native/arm_steps.c", flags=flags, compiler=f"{qemu.ARM_CROSS}gcc")
    listing = processes.run([tools.program(f"{qemu.ARM_CROSS}objdump"), "-d", program]).output
    moves, wrong = 0, []

    for address, code, name, operands in LINE.findall(listing):
        data = b"".join(bytes.fromhex(part)[::-1] for part in code.split())
        instruction = (a32 if len(code) == 8 else thumb).decode(data + bytes(16))
        text = f"{name.removesuffix('.w').removesuffix('.n')} {operands.strip()}"
        if found := re.match(rf"(bl|b|b(?:{CONDITIONS})|cbn?z r\d,) ([0-9a-f]+)\b", text):
            is_right = instruction.flow in (BRANCH, JUMP, CALL)
            is_right &= int(address, 16) + (instruction.callee or instruction.target or 0) == int(
                found[2], 16
            )
        elif name.startswith("it") or re.search(f"({CONDITIONS})$", text.split(maxsplit=1)[0]):
            continue
        else:
            on_sp = [
                each for each in instruction.effects if each.register == ARM.sp and each.action != "store"
            ]
            is_constant = all(each.action == COPY and each.base == ARM.sp for each in on_sp)
            is_right = (sum(each.offset for each in on_sp) if is_constant else None) == expected_move(text)
            moves += bool(on_sp)
        if not is_right:
            wrong.append(text)

    assert moves > 2000
    assert wrong == []
