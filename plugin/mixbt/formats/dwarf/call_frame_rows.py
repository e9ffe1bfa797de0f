"""Turns one entry of call frame information into unwind rules. pyelftools runs its program."""

from io import BytesIO
from struct import pack
from typing import Any

from mixbt.formats.dwarf.call_frames import Fde
from mixbt.formats.dwarf.expression import expression_location
from mixbt.formats.lean_import import lean_import
from mixbt.formats.reader import ByteReader
from mixbt.model.arch import WORD, Arch
from mixbt.model.errors import TargetError
from mixbt.model.rules import ABSOLUTE, CFA, UNDEFINED, Location, UnwindRule

with lean_import():
    from elftools.dwarf import constants as dw
    from elftools.dwarf.callframe import CallFrameInfo, CallFrameInstruction, RegisterRule
    from elftools.dwarf.structs import DWARFStructs

_RA_SIGN_STATE = 34  # DWARF for the Arm 64-bit Architecture, section 4.1
_MAX_CELLS = 1 << 20
_REGISTER_RULES = {
    *(
        dw.DW_CFA_offset,
        dw.DW_CFA_offset_extended,
        dw.DW_CFA_offset_extended_sf,
        dw.DW_CFA_val_offset,
        dw.DW_CFA_val_offset_sf,
    ),
    *(
        dw.DW_CFA_expression,
        dw.DW_CFA_val_expression,
        dw.DW_CFA_register,
        dw.DW_CFA_same_value,
        dw.DW_CFA_undefined,
    ),
}
_CIE_HEADER = pack("<IBxBBB", 0xFFFFFFFF, 1, 1, 1, 0)
_NEGATE_RA_STATE_WITH_PC = 0x2C
# By opcode (DWARF 5, section 7.24): a digit is so many bytes, "n" a LEB128 number and "b" a block.
_OPERANDS = {
    0x01: "8",
    0x02: "1",
    0x03: "2",
    0x04: "4",
    0x0F: "b",
    0x10: "nb",
    0x16: "nb",
    **dict.fromkeys((0x06, 0x07, 0x08, 0x0D, 0x0E, 0x13, 0x2E, *range(0x80, 0xC0)), "n"),
    **dict.fromkeys((0x05, 0x09, 0x0C, 0x11, 0x12, 0x14, 0x15, 0x2F), "nn"),
}


def rows(fde: Fde, arch: Arch) -> list[tuple[int, UnwindRule]]:
    """The rule from each address on, in rising order."""
    try:
        table = _run(fde)
    except Exception:
        raise TargetError(f"the {fde.source} program for {fde.start:#x} is damaged or too large") from None
    return [(row["pc"], _rule(row, fde, arch)) for row in table]


def _run(fde: Fde) -> list[dict[Any, Any]]:
    # pyelftools reads whole sections only, so it is given a section of this one entry.
    common, own = map(_with_known_opcodes, (fde.cie.program, fde.program))
    bodies = (_CIE_HEADER + common, pack("<IQQ", 0, fde.start, 0) + own)
    section = b"".join(pack("<I", len(body)) + body for body in bodies)
    structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=WORD)
    entries: Any = CallFrameInfo(BytesIO(section), len(section), 0, structs).get_entries()
    cie, entry = entries
    cie.header["code_alignment_factor"] = fde.cie.code_alignment
    cie.header["data_alignment_factor"] = fde.cie.data_alignment
    instructions = [*cie.instructions, *entry.instructions]
    _check_size(instructions)
    _mend(instructions, fde.cie.data_alignment)
    table: list[dict[Any, Any]] = entry.get_decoded().table
    return table


def _with_known_opcodes(program: bytes) -> bytes:
    """pyelftools cannot parse the opcode of `pac-ret+pc`. The older one serves to strip a signature."""
    if _NEGATE_RA_STATE_WITH_PC not in program:
        return program
    mended, reader = bytearray(program), ByteReader(program)
    while not reader.at_end:
        opcode = reader.u8()
        if opcode == _NEGATE_RA_STATE_WITH_PC:
            mended[reader.position - 1] = dw.DW_CFA_AARCH64_negate_ra_state
        for operand in _OPERANDS.get(opcode, ""):
            if operand == "n":
                reader.uleb()
            else:
                reader.skip(reader.uleb() if operand == "b" else int(operand))
    return bytes(mended)


def _check_size(instructions: list[CallFrameInstruction]) -> None:
    """Each row holds a copy of every register's rule, so the work is the product of the two counts."""
    registers = {each.args[0] for each in instructions if each.opcode in _REGISTER_RULES}
    if len(instructions) * len(registers) > _MAX_CELLS:
        raise TargetError("the table is too large")


def _mend(instructions: list[CallFrameInstruction], data_alignment: int) -> None:
    """Rewrites what pyelftools 0.32 rejects, misreads or ignores."""
    signed, cfa_offset, remembered = False, 0, []
    for instruction in instructions:
        opcode = instruction.opcode
        if opcode == dw.DW_CFA_GNU_args_size:
            instruction.opcode = dw.DW_CFA_nop
        elif opcode == dw.DW_CFA_def_cfa_sf:
            instruction.opcode = dw.DW_CFA_def_cfa
            cfa_offset = instruction.args[1] = instruction.args[1] * data_alignment
        elif opcode in (dw.DW_CFA_def_cfa, dw.DW_CFA_def_cfa_offset):
            cfa_offset = instruction.args[-1]
        elif opcode == dw.DW_CFA_def_cfa_offset_sf:
            cfa_offset = instruction.args[0] * data_alignment
        elif opcode == dw.DW_CFA_def_cfa_register:
            # Hand-written code comes back from a CFA expression by naming a register alone.
            instruction.opcode, instruction.args = dw.DW_CFA_def_cfa, [instruction.args[0], cfa_offset]
        elif opcode == dw.DW_CFA_AARCH64_negate_ra_state:
            signed = not signed
            instruction.opcode, instruction.args = dw.DW_CFA_register, [_RA_SIGN_STATE, signed]
        elif opcode == dw.DW_CFA_remember_state:
            remembered.append((signed, cfa_offset))
        elif opcode == dw.DW_CFA_restore_state:
            signed, cfa_offset = remembered.pop()


def _rule(row: dict[Any, Any], fde: Fde, arch: Arch) -> UnwindRule:
    cfa = row["cfa"]
    if cfa.expr is not None:
        cfa_location = expression_location(bytes(cfa.expr), ABSOLUTE, False)
    elif cfa.reg is None or cfa.offset is None:
        cfa_location = Location(UNDEFINED)
    else:
        cfa_location = Location(cfa.reg, cfa.offset)
    column = fde.cie.return_column
    return_address = _location(column, row[column]) if column in row else Location(column)
    saved = tuple(
        (number, _location(number, row[number]))
        for number in range(len(arch.register_names))
        if number in row and number != column
    )
    return UnwindRule(
        cfa_location,
        None if return_address.base == UNDEFINED else return_address,
        saved,
        fde.source,
        fde.cie.signal_frame,
        _RA_SIGN_STATE in row and row[_RA_SIGN_STATE].arg is True,
    )


def _location(number: int, rule: Any) -> Location:
    if rule.type in (RegisterRule.OFFSET, RegisterRule.VAL_OFFSET):
        return Location(CFA, rule.arg, rule.type == RegisterRule.OFFSET)
    if rule.type in (RegisterRule.EXPRESSION, RegisterRule.VAL_EXPRESSION):
        return expression_location(bytes(rule.arg), CFA, rule.type == RegisterRule.EXPRESSION)
    if rule.type == RegisterRule.REGISTER:
        return Location(rule.arg)
    return Location(number if rule.type == RegisterRule.SAME_VALUE else UNDEFINED)
