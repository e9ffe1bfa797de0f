"""What little is asked of a method's IL (ECMA-335, partition III)."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.formats.reader import ByteReader

_TWO_BYTES = 0xFE
_SWITCH, _LOAD_FIELD = 0x45, 0x7B
_THROWS = (0x7A, 0xFE1A)
_ARGUMENT_ADDRESS, _STORE_ARGUMENT = (0x0F, 0xFE0A), (0x10, 0xFE0B)
_STORE_LOCAL_0_TO_3, _STORE_LOCAL_SHORT, _STORE_LOCAL = range(0x0A, 0x0E), b"\x13", b"\xfe\x0e"
# fmt: off
_OPCODES_BY_OPERAND_SIZE = {
    1: (*range(0x0E, 0x14), 0x1F, *range(0x2B, 0x38), 0xDE, 0xFE12, 0xFE19),
    2: tuple(range(0xFE09, 0xFE0F)),
    4: (
        0x20, 0x22, 0x27, 0x28, 0x29, *range(0x38, 0x46), *range(0x6F, 0x76), 0x79, *range(0x7B, 0x82), 0x8C,
        0x8D, 0x8F, 0xA3, 0xA4, 0xA5, 0xC2, 0xC6, 0xD0, 0xDD, 0xFE06, 0xFE07, 0xFE15, 0xFE16, 0xFE1C,
    ),
    8: (0x21, 0x23),
}
# fmt: on
_OPERAND_SIZES = {opcode: size for size, opcodes in _OPCODES_BY_OPERAND_SIZE.items() for opcode in opcodes}


def instructions(code: bytes) -> Iterator[tuple[int, int]]:
    """Each opcode, with its operand as an unsigned number."""
    reader = ByteReader(code)
    while not reader.at_end:
        opcode = reader.u8()
        if opcode == _TWO_BYTES:
            opcode = opcode << 8 | reader.u8()
        operand = int.from_bytes(reader.take(_OPERAND_SIZES.get(opcode, 0)), "little")
        if opcode == _SWITCH:
            reader.take(4 * operand)
        yield opcode, operand


def changeable_arguments(code: bytes) -> set[int]:
    """Those that are assigned to, or whose address is taken for more than reading a field."""
    found = set()
    addressed = None
    for opcode, operand in instructions(code):
        if addressed is not None and opcode != _LOAD_FIELD:
            found.add(addressed)
        addressed = operand if opcode in _ARGUMENT_ADDRESS else None
        if opcode in _STORE_ARGUMENT:
            found.add(operand)
    return found


def has_throw(code: bytes) -> bool:
    return any(opcode in _THROWS for opcode, _ in instructions(code))


def may_end_in_store_to_local(code: bytes) -> bool:
    """It looks only at the last bytes, so an operand may pass for such an instruction."""
    return bool(code) and (
        code[-1] in _STORE_LOCAL_0_TO_3 or code[-2:-1] == _STORE_LOCAL_SHORT or code[-4:-2] == _STORE_LOCAL
    )
