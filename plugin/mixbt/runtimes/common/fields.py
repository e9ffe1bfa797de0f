"""Reads the fields of a runtime's structures by name, wherever their offsets come from."""

from collections.abc import Callable
from operator import itemgetter
from struct import Struct, calcsize

from mixbt.model.errors import TargetError
from mixbt.process.memory import Memory
from mixbt.runtimes.common.caches import per_object


class Fields:
    """Each reader takes a structure's address, its name and the name of a field."""

    def __init__(self, memory: Memory, offset: Callable[[str, str], int]) -> None:
        """`offset` takes the two names, and raises TargetError if the field's place is not known."""
        self.memory, self._offset = memory, offset

    def field(self, address: int, structure: str, name: str) -> int:
        """A pointer or another word."""
        return self.memory.u64(address + self._offset(structure, name))

    def u32(self, address: int, structure: str, name: str) -> int:
        return self.memory.u32(address + self._offset(structure, name))

    @per_object
    def record(self, /, structure: str, **codes: str) -> Callable[[int], tuple[int, ...]]:
        """A fast function from an address to two or more fields, given with their `struct` codes."""
        placed = sorted((self._offset(structure, name), name) for name in codes)
        text = "<"
        for offset, name in placed:
            if offset < calcsize(text):
                raise TargetError(f"the runtime's layout makes the fields of {structure} overlap")
            text += f"{offset - calcsize(text)}x{codes[name]}"
        by_offset = [name for _, name in placed]
        layout, unpack, reorder = Struct(text), self.memory.unpack, itemgetter(*map(by_offset.index, codes))
        return lambda address: reorder(unpack(layout, address))
