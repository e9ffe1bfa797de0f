"""One VM: its structures, as its DDR blob lays them out."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from mixbt.formats.java.names import modified_utf8
from mixbt.model.errors import TargetError
from mixbt.process.target import Target
from mixbt.runtimes.common.fields import Fields
from mixbt.runtimes.common.lists import follow
from mixbt.runtimes.j9.layout.constants import Part, prove
from mixbt.runtimes.j9.layout.discovery import Found

_MAX_PROPERTIES = 4096
_MAX_PUDDLE = 1 << 20


class Vm(Fields):
    """The structures of one VM. It lives as long as the process."""

    def __init__(self, target: Target, found: Found) -> None:
        self.target = target
        self.ras, self.address, self.blob, self.blob_origin = found
        self.proof = prove(self.blob)
        super().__init__(target.memory, self.blob.offset)

    def can_read(self, part: Part) -> bool:
        """Whether this build has the numbers that the part rests on. If not, a warning says so."""
        contradiction = self.proof.contradictions.get(part)
        if contradiction:
            self.target.report(f"{part.value} are left out: {contradiction}")
        return not contradiction

    def optional(self, address: int, structure: str, name: str) -> int:
        """A word-sized field, or zero where this build has no such field."""
        return self.field(address, structure, name) if name in self.blob.fields(structure) else 0

    def own(self, name: str) -> int:
        return self.field(self.address, "J9JavaVM", name)

    def follow(self, address: int) -> int:
        """A self-relative pointer (J9SRP). Zero stays zero."""
        distance = self.memory.i32(address)
        return distance and address + distance

    def pointee(self, address: int, structure: str, name: str) -> int:
        return self.follow(address + self.blob.offset(structure, name))

    def utf8(self, address: int) -> str:
        """A J9UTF8."""
        return modified_utf8(self.memory.read(address + 2, self.memory.u16(address)))

    def name_and_signature(self, address: int) -> tuple[str, str]:
        name, signature = (
            self.pointee(address, "J9ROMNameAndSignature", each) for each in ("name", "signature")
        )
        return self.utf8(name), self.utf8(signature)

    @cached_property
    def compressed_references(self) -> bool:
        """Whether references take 32 bits. Builds that have both kinds choose as they start."""
        if "compressObjectReferences" in self.blob.fields("J9VMThread"):
            return bool(self.field(self.own("mainThread"), "J9VMThread", "compressObjectReferences"))
        flags = self.blob.constants("J9BuildFlags")
        return bool(flags.get("J9VM_GC_COMPRESSED_POINTERS") or flags.get("gc_compressedPointers"))

    def system_property(self, name: str) -> str | None:
        read_property = self.record("J9VMSystemProperty", name="Q", value="Q")
        wanted = name.encode() + b"\0"
        for element, is_in_use in islice(self.pool_elements(self.own("systemProperties")), _MAX_PROPERTIES):
            key, value = read_property(element) if is_in_use else (0, 0)
            if self.memory.readable(key, len(wanted)) and self.memory.read(key, len(wanted)) == wanted:
                return self.memory.terminated(value).decode(errors="replace")
        return None

    def pool_elements(self, pool: int) -> Iterator[tuple[int, bool]]:
        """The address of each element of a J9Pool, and whether it is in use (omr/util/pool/pool.c)."""
        size, count = self.record("J9Pool", elementSize="Q", elementsPerPuddle="Q")(pool)
        if count > _MAX_PUDDLE or not size:
            raise TargetError(f"the pool at {pool:#x} is damaged")
        for puddle in self._puddles(pool):
            elements = self.pointee(puddle, "J9PoolPuddle", "firstElementAddress")
            free_bits = puddle + self.blob.size("J9PoolPuddle")
            for index in range(count):
                is_free = self.memory.u32(free_bits + index // 32 * 4) >> 31 - index % 32 & 1
                yield elements + index * size, not is_free

    def _puddles(self, pool: int) -> Iterator[int]:
        """The blocks in which a J9Pool keeps its elements."""
        puddles = self._follow_wide(pool + self.blob.offset("J9Pool", "puddleList"))
        first = self._follow_wide(puddles + self.blob.offset("J9PoolPuddleList", "nextPuddle"))
        link = self.blob.offset("J9PoolPuddle", "nextPuddle")
        return follow(first, lambda puddle: self._follow_wide(puddle + link), "a pool of the VM")

    def _follow_wide(self, address: int) -> int:
        distance = self.memory.i64(address)
        return distance and address + distance
