"""Random DWARF line programs, for tests and fuzzing."""

from mixbt.formats.dwarf.line_program import read_encoding
from mixbt.formats.reader import ByteReader

HEADER = bytes([1, 1, 1, 251, 14, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1])
ENCODING = read_encoding(ByteReader(HEADER), 5)
LOOK_LIKE_OPCODES = (0, 0, 1, 2, 3, 4, 5, 6, 9)


def number(generator):
    more = [generator.randrange(0x80, 0x100) for _ in range(generator.choice((0, 0, 0, 1, 2)))]
    return bytes([*more, generator.choice((*LOOK_LIKE_OPCODES, generator.randrange(0x80)))])


def opcode(generator):
    """One opcode with its operands, and the change of line that it makes."""
    operand, special = number(generator), generator.randrange(13, 0x100)
    choices = [
        (bytes([special]), (special - 13) % 14 - 5),
        (b"\3" + operand, ByteReader(operand).sleb()),
        (bytes([generator.choice((4, 5, 12))]) + operand, 0),
        (bytes([generator.choice((1, 6, 7, 8, 10))]), 0),
        (bytes([0, len(operand) + 1, 4]) + operand, 0),
        (b"\5\0\1\1", 0),
        (b"\5\0\x09\2\0", 0),
    ]
    return generator.choices(choices, (60, 60, 60, 30, 20, 1, 1))[0]
