"""Where HotSpot's compilers say that a frame's Java values are (code/debugInfo.cpp)."""

from typing import NamedTuple, Union

from mixbt.formats.hotspot.streams import Stream
from mixbt.model.errors import TargetError

_LOCATION, _INT, _OOP, _LONG, _DOUBLE, _OBJECT, _OBJECT_ID, _AUTO_BOX, _MARKER, _OBJECT_MERGE = range(10)
# code/location.hpp
_TYPE_MASK, _IN_REGISTER, _OFFSET_SHIFT = 0xF, 0x10, 5
_MAX_NESTING = 100
LOCATION_CONSTANTS = {
    "Location::TYPE_MASK": _TYPE_MASK,
    "Location::WHERE_MASK": _IN_REGISTER,
    "Location::OFFSET_SHIFT": _OFFSET_SHIFT,
}
"""What is assumed here, by the names that the VM's tables have for it."""


class Placed(NamedTuple):
    location_type: int
    in_register: bool
    number: int
    """A VMReg, or a four-byte slot above the stack pointer."""


class ConstantBits(NamedTuple):
    bits: int


class ConstantObject(NamedTuple):
    oop_index: int


class Eliminated(NamedTuple):
    """An object that escape analysis never allocated."""

    mirror: ConstantObject


ScopeValue = Union[Placed, ConstantBits, ConstantObject, Eliminated, None]


class ScopeValueReader:
    """Reads the values of one safepoint, whose eliminated objects may refer to each other."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._objects: dict[int, Eliminated] = {}

    def values_at(self, offset: int) -> list[ScopeValue]:
        """Read the safepoint's list of objects first."""
        self._stream.position = offset
        return self._list(0) if offset else []

    def monitors_at(self, offset: int) -> list[ScopeValue]:
        """The objects of a scope's monitors, oldest first, less those whose locks the compiler removed."""
        stream = self._stream
        stream.position = offset
        objects = []
        for _ in range(stream.count()):
            stream.unsigned()  # The place of the lock's own word
            locked = self._value(0)
            if not stream.u8():
                objects.append(locked)
        return objects

    def _list(self, depth: int) -> list[ScopeValue]:
        return [self._value(depth) for _ in range(self._stream.count())]

    def _value(self, depth: int) -> ScopeValue:
        if depth > _MAX_NESTING:
            raise TargetError(f"a compiled frame's objects nest more than {_MAX_NESTING} deep")
        stream = self._stream
        code = stream.unsigned()
        if code == _LOCATION:
            packed = stream.unsigned()
            placed = Placed(packed & _TYPE_MASK, bool(packed & _IN_REGISTER), packed >> _OFFSET_SHIFT)
            return placed if placed.location_type else None
        if code == _INT:
            return ConstantBits(stream.signed())
        if code == _OOP:
            return ConstantObject(stream.unsigned())
        if code == _LONG:
            return ConstantBits(stream.signed() & 0xFFFFFFFF | stream.signed() << 32)
        if code == _DOUBLE:
            return ConstantBits(_reversed(stream.unsigned()) << 32 | _reversed(stream.unsigned()))
        if code == _OBJECT_ID:
            return self._objects.get(stream.unsigned())
        if code in (_OBJECT, _AUTO_BOX):
            identifier = stream.unsigned()
            # JDK 22 and Microsoft's 21 put a boolean here. The code of the class's constant is never 0 or 1.
            if stream.u8() > 1:
                stream.position -= 1
            mirror = self._value(depth + 1)
            if not isinstance(mirror, ConstantObject):
                raise TargetError("a compiled frame has an object of no class")
            self._objects[identifier] = eliminated = Eliminated(mirror)
            self._list(depth + 1)
            return eliminated
        if code == _OBJECT_MERGE:
            stream.unsigned()
            for _ in ("selector", "pointer"):
                self._value(depth + 1)
            self._list(depth + 1)
        elif code != _MARKER:
            raise TargetError(f"a compiled frame has a value of unknown kind {code}")
        return None


def _reversed(word: int) -> int:
    return int(f"{word:032b}"[::-1], 2)
