"""How DWARF encodes the values of attributes (DWARF 5, section 7.5.6), for 64-bit little-endian code."""

from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError

ADDRESS_SIZE = 8

# DW_FORM_*
ADDR, STRING, SDATA, STRP, REF_ADDR, REF4 = 0x01, 0x08, 0x0D, 0x0E, 0x10, 0x13
SEC_OFFSET, LINE_STRP, IMPLICIT_CONST, RNGLISTX = 0x17, 0x1F, 0x21, 0x23
STRING_INDEXES = (0x1A, 0x25, 0x26, 0x27, 0x28)
ADDRESS_INDEXES = (0x1B, 0x29, 0x2A, 0x2B, 0x2C, 0x1F01)
UNIT_REFERENCES = (0x11, 0x12, REF4, 0x14, 0x15)
SUPPLEMENT_REFERENCES = (0x1C, 0x24, 0x1F20)
SUPPLEMENT_STRINGS = (0x1D, 0x1F21)

# In place of a size: how to find the end of a value.
NUMBER, TEXT, BLOCK, BLOCK1, BLOCK2, BLOCK4 = range(-1, -7, -1)
_BLOCK_LENGTHS = {
    BLOCK: ByteReader.uleb,
    BLOCK1: ByteReader.u8,
    BLOCK2: ByteReader.u16,
    BLOCK4: ByteReader.u32,
}
_FORMS_BY_SIZE = {
    0: (0x19, IMPLICIT_CONST),
    1: (0x0B, 0x0C, 0x11, 0x25, 0x29),
    2: (0x05, 0x12, 0x26, 0x2A),
    3: (0x27, 0x2B),
    4: (0x06, REF4, 0x1C, 0x28, 0x2C),
    8: (ADDR, 0x07, 0x14, 0x20, 0x24),
    16: (0x1E,),
    NUMBER: (SDATA, 0x0F, 0x15, 0x1A, 0x1B, 0x22, RNGLISTX, 0x1F01, 0x1F02),
    TEXT: (STRING,),
    BLOCK: (0x09, 0x18),
    BLOCK1: (0x0A,),
    BLOCK2: (0x03,),
    BLOCK4: (0x04,),
}
_OFFSET_FORMS = (STRP, REF_ADDR, SEC_OFFSET, LINE_STRP, *SUPPLEMENT_STRINGS, 0x1F20)


class FormSizes(dict[int, int]):
    def __init__(self, version: int, offset_size: int) -> None:
        super().__init__((form, size) for size, forms in _FORMS_BY_SIZE.items() for form in forms)
        self.update(dict.fromkeys(_OFFSET_FORMS, offset_size))
        if version == 2:
            self[REF_ADDR] = ADDRESS_SIZE

    def __missing__(self, form: int) -> int:
        raise TargetError(f"DWARF form {form:#x} is not supported")


def read_value(reader: ByteReader, size: int) -> int:
    """A number; for a string or block, which is skipped, its position."""
    if size >= 0:
        return int.from_bytes(reader.take(size), "little")
    if size == NUMBER:
        return reader.uleb()
    position = reader.position
    if size == TEXT:
        reader.terminated()
    else:
        reader.skip(_BLOCK_LENGTHS[size](reader))
    return position
