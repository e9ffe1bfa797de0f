"""A ROM method's stack map: the class file's StackMapTable (JVM specification, 4.7.4) with extra tags for
arrays of primitives (runtime/bcutil/ROMClassWriter.cpp)."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mixbt.formats.j9 import slot_types
from mixbt.formats.j9.slot_types import SlotType
from mixbt.formats.reader import ByteReader, Bytes
from mixbt.model.errors import TargetError

Entry = tuple[SlotType, ...]
"""The slots of one value."""

_SAME_LOCALS_1_STACK, _RESERVED, _SAME_LOCALS_1_STACK_EXTENDED, _SAME_EXTENDED, _FULL = 64, 128, 247, 251, 255
_PLAIN_TAGS: tuple[Entry, ...] = (
    (slot_types.UNUSABLE,),
    (slot_types.INT,),
    (slot_types.FLOAT,),
    slot_types.DOUBLE,
    slot_types.LONG,
    (slot_types.NULL,),
    (slot_types.UNINITIALISED_THIS,),
)
_OBJECT, _NEW_OBJECT = 7, 8
_ARRAY_TAGS = dict(enumerate("IFDJSBCZ", 9))  # CFR_STACKMAP_TYPE_INT_ARRAY and on
_MAX_DIMENSIONS = 255
_MAX_LOCALS = 0xFFFF


class MapFrame(NamedTuple):
    bci: int
    local: Sequence[Entry]
    stack: Sequence[Entry]


def map_frames(
    data: Bytes, arguments: Sequence[Entry], class_at: Callable[[int], str], created_at: Callable[[int], str]
) -> Iterator[MapFrame]:
    """The frame that the arguments imply, then those of the map, whose `data` starts at its frame count.

    `class_at` names a constant-pool entry; `created_at`, the class of the `new` at a bytecode index.
    """
    reader = ByteReader(data, 0, ">")

    def entry() -> Entry:
        tag = reader.u8()
        if tag < len(_PLAIN_TAGS):
            return _PLAIN_TAGS[tag]
        operand = reader.u16()
        if tag == _OBJECT:
            return slot_types.of_class(class_at(operand))
        if tag == _NEW_OBJECT:
            return (SlotType(slot_types.NEW, 0, created_at(operand)),)
        if tag not in _ARRAY_TAGS or operand >= _MAX_DIMENSIONS:
            raise TargetError(f"a stack map holds a damaged type, with tag {tag}")
        return (SlotType(_ARRAY_TAGS[tag], operand + 1),)

    local = list(arguments)
    yield MapFrame(0, local, ())
    bci = -1
    for _ in range(reader.u16() if data else 0):
        kind = reader.u8()
        if _RESERVED <= kind < _SAME_LOCALS_1_STACK_EXTENDED:
            raise TargetError(f"a stack map holds the reserved frame type {kind}")
        bci += 1 + (kind % _SAME_LOCALS_1_STACK if kind < _RESERVED else reader.u16())
        stack = []
        if kind == _FULL:
            local = [entry() for _ in range(reader.u16())]
            stack = [entry() for _ in range(reader.u16())]
        elif kind > _SAME_EXTENDED:
            local = local + [entry() for _ in range(kind - _SAME_EXTENDED)]
        elif _SAME_LOCALS_1_STACK_EXTENDED < kind < _SAME_EXTENDED:
            if _SAME_EXTENDED - kind > len(local):
                raise TargetError("a stack map removes more locals than there are")
            local = local[: kind - _SAME_EXTENDED]
        elif _SAME_LOCALS_1_STACK <= kind < _SAME_EXTENDED:
            stack = [entry()]
        if len(local) > _MAX_LOCALS:
            raise TargetError("a stack map has more locals than a method can")
        yield MapFrame(bci, local, stack)
