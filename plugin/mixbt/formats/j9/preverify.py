"""The pre-verify stack entries of J9 before it was open source, as its dumper `pvdump.c` read them."""

from mixbt.formats.j9 import slot_types
from mixbt.formats.j9.slot_types import SlotType
from mixbt.formats.reader import ByteReader, Bytes
from mixbt.model.errors import TargetError

_TYPE_OBJECT = 0x07
_TYPE_NEW_OBJECT = 0x09
_ONE_BYTE_TYPES = {
    0x02: slot_types.INT,
    0x03: slot_types.FLOAT,
    0x04: slot_types.LONG[0],
    0x05: slot_types.DOUBLE[0],
    0x08: slot_types.UNINITIALISED_THIS,
    0x0C: slot_types.LONG[1],
    0x0D: slot_types.DOUBLE[1],
    0xFF: slot_types.UNUSABLE,
}

_TAG_SPECIAL = 1
_TAG_BASE_ARRAY = 4
_ARITY_SHIFT = 24
_CLASS_INDEX_MASK = 0x00FFFFF0
_CLASS_INDEX_SHIFT = 4
_BASE_TYPES = {0x010: "I", 0x020: "F", 0x040: "J", 0x080: "D", 0x100: "S", 0x200: "B", 0x400: "C"}


def preverify_slots(data: Bytes, byte_order: str) -> list[SlotType]:
    reader = ByteReader(data, 0, byte_order)
    slots = []
    while not reader.at_end:
        tag = reader.u8()
        if tag not in (_TYPE_OBJECT, _TYPE_NEW_OBJECT):
            slots.append(_ONE_BYTE_TYPES.get(tag) or SlotType(slot_types.UNKNOWN, 0, tag))
        elif reader.position + 4 > len(data):
            raise TargetError(
                f"the entry at offset {reader.position - 1} takes 5 bytes; give a greater length"
            )
        else:
            slots.append(_object(tag, reader.u32()))
    return slots


def _object(tag: int, word: int) -> SlotType:
    index = (word & _CLASS_INDEX_MASK) >> _CLASS_INDEX_SHIFT
    arity = word >> _ARITY_SHIFT
    if tag == _TYPE_NEW_OBJECT:
        return SlotType(slot_types.NEW, 0, index)
    if word & _TAG_SPECIAL:
        return SlotType(slot_types.SPECIAL, 0, word)
    if arity and word & _TAG_BASE_ARRAY:
        return SlotType(_BASE_TYPES.get(word & _CLASS_INDEX_MASK, ""), arity)
    return SlotType(slot_types.CLASS, arity, index)
