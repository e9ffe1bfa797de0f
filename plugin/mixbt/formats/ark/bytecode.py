"""As much of the instruction set as a debugger needs (runtime_core: isa/isa.yaml, 7.0)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mixbt.model.errors import TargetError

# The size of each instruction by its opcode, one hexadecimal digit each.
_SIZES = (
    "1111124442333333333333333333222222211333323453456445592343452234"
    "45452345544232323222222222223333225911123111111115646a2345522225"
    "3555345456335555565553425453533333333334444341111234344243445161"
    "1322223454566222565361226765556786"
)
_PREFIXED_SIZES = {
    0xFB: "2582684b43434346346333434334",  # callruntime
    0xFC: "224443333333456555a3334444444755457667776662434",  # deprecated
    0xFD: "654655556774664444447",  # wide
    0xFE: "2222334344",  # throw
}
_MOV_4, _MOV_8, _MOV_16 = 0x44, 0x45, 0x8F
_LOAD, _STORE = 0x60, 0x61  # lda, sta
# Each of these ends with the index of a name.
_PROPERTY_LOADS = (0x42, 0x90)  # ldobjbyname
_GLOBAL_LOADS = (0x3F, 0x8C)  # tryldglobalbyname
_NEW_NAMED_ENVIRONMENT = 0xB6  # newlexenvwithname
# newobjrange; callarg0 to callthisrange, and supercallthisrange; callrange; the `withname` forms.
_CALLS = frozenset((0x08, *range(0x29, 0x33), 0x73, *range(0xDD, 0xE2)))


class MethodCall(NamedTuple):
    """The offsets of the instructions of one `owner.method(...)`."""

    load: int
    call: int
    owner: int | None
    """Where the owner is loaded, if it is a global."""


def instructions(code: bytes) -> Iterator[tuple[int, bytes]]:
    """Each instruction with its offset."""
    offset = 0
    while offset < len(code):
        prefixed = _PREFIXED_SIZES.get(code[offset])
        try:
            size = int(prefixed[code[offset + 1]] if prefixed else _SIZES[code[offset]], 16)
        except IndexError:
            size = len(code) + 1
        if offset + size > len(code):
            raise TargetError(f"the instruction at bytecode offset {offset} is unknown")
        yield offset, code[offset : offset + size]
        offset += size


def call_offsets(code: bytes) -> Iterator[int]:
    """The offsets of the common calls. The wide and deprecated forms are left out."""
    return (offset for offset, instruction in instructions(code) if instruction[0] in _CALLS)


def method_calls(code: bytes) -> Iterator[MethodCall]:
    """Follows each loaded property through the registers, to the call that it is loaded for."""
    # A global is known by its offset, and a property by its own and its owner's.
    held: int | tuple[int, int | None] | None = None
    registers = {}
    for offset, instruction in instructions(code):
        opcode = instruction[0]
        if opcode == _STORE:
            registers[instruction[1]] = held
        elif opcode == _LOAD:
            held = registers.get(instruction[1])
        elif move := _move(instruction):
            registers[move[1]] = registers.get(move[0])
        elif opcode in _GLOBAL_LOADS:
            held = offset
        elif opcode in _PROPERTY_LOADS:
            held = offset, held if isinstance(held, int) else None
        else:
            if opcode in _CALLS and isinstance(held, tuple):
                yield MethodCall(held[0], offset, held[1])
            held = None


def name_index(code: bytes, offset: int) -> int:
    """The operand that names what the instruction at an offset loads."""
    return int.from_bytes(next(instructions(code[offset:]))[1][-2:], "little")


def argument_copies(prologue: bytes) -> dict[int, int]:
    """The register to which each argument's is copied. Debug info names only the copy."""
    moves = (_move(instruction) for _, instruction in reversed(list(instructions(prologue))))
    return dict(filter(None, moves))


def stores(code: bytes) -> Iterator[tuple[int, int]]:
    """The offset of each instruction that writes a register, with that register."""
    for offset, instruction in instructions(code):
        if instruction[0] == _STORE:
            yield offset, instruction[1]
        elif move := _move(instruction):
            yield offset, move[1]


def _move(instruction: bytes) -> tuple[int, int] | None:
    """The source and the destination of a `mov`."""
    opcode = instruction[0]
    if opcode == _MOV_4:
        return instruction[1] >> 4, instruction[1] & 0xF
    if opcode == _MOV_8:
        return instruction[2], instruction[1]
    if opcode == _MOV_16:
        return int.from_bytes(instruction[3:], "little"), int.from_bytes(instruction[1:3], "little")
    return None


def environment_size(code: bytes) -> int:
    """How many variables the environment has, for code that has `environment_names`."""
    return code[1]


def environment_names(code: bytes) -> int | None:
    """The index of the literal array that names the function's own captured variables, if it has one."""
    if len(code) < 4 or code[0] != _NEW_NAMED_ENVIRONMENT:
        return None
    return int.from_bytes(code[2:4], "little")
