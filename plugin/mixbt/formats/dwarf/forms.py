"""How DWARF encodes the values of attributes (DWARF 5, section 7.5.6), for little-endian code."""

from functools import cache

from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError


def _forms(names: str) -> tuple[str, ...]:
    """Under the names that pyelftools gives them."""
    return tuple(f"DW_FORM_{name}" for name in names.split())


STRING_INDEXES = _forms("strx strx1 strx2 strx3 strx4 GNU_str_index")
ADDRESS_INDEXES = _forms("addrx addrx1 addrx2 addrx3 addrx4 GNU_addr_index")
UNIT_REFERENCES = _forms("ref1 ref2 ref4 ref8 ref_udata")
SUPPLEMENT_REFERENCES = _forms("ref_sup4 ref_sup8 GNU_ref_alt")
SUPPLEMENT_STRINGS = _forms("strp_sup GNU_strp_alt")

# In place of a size: how to find the end of a value.
NUMBER, TEXT, BLOCK, BLOCK1, BLOCK2, BLOCK4 = range(-1, -7, -1)
_BLOCK_LENGTHS = {
    BLOCK: ByteReader.uleb,
    BLOCK1: ByteReader.u8,
    BLOCK2: ByteReader.u16,
    BLOCK4: ByteReader.u32,
}
_FORMS_BY_SIZE = {
    0: _forms("flag_present implicit_const"),
    1: _forms("data1 flag ref1 strx1 addrx1"),
    2: _forms("data2 ref2 strx2 addrx2"),
    3: _forms("strx3 addrx3"),
    4: _forms("data4 ref4 ref_sup4 strx4 addrx4"),
    8: _forms("data8 ref8 ref_sig8 ref_sup8"),
    16: _forms("data16"),
    NUMBER: _forms("sdata udata ref_udata strx addrx loclistx rnglistx GNU_addr_index GNU_str_index"),
    TEXT: _forms("string"),
    BLOCK: _forms("block exprloc"),
    BLOCK1: _forms("block1"),
    BLOCK2: _forms("block2"),
    BLOCK4: _forms("block4"),
}
_OFFSET_FORMS = (*_forms("strp ref_addr sec_offset line_strp GNU_ref_alt"), *SUPPLEMENT_STRINGS)


class FormSizes:
    """The size of each form's values in one kind of unit."""

    def __init__(self, version: int, offset_size: int, address_size: int) -> None:
        self._sizes = {form: size for size, forms in _FORMS_BY_SIZE.items() for form in forms}
        self._sizes.update(dict.fromkeys(_OFFSET_FORMS, offset_size))
        self._sizes["DW_FORM_addr"] = address_size
        if version == 2:
            self._sizes["DW_FORM_ref_addr"] = address_size

    def __getitem__(self, form: str) -> int:
        if form not in self._sizes:
            raise TargetError(f"the DWARF form {form} is not supported")
        return self._sizes[form]


form_sizes = cache(FormSizes)
"""Gives all units of one kind the same object."""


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
