"""ZGC moves objects while the program runs, and repairs each reference only when it is next used.

This does what its load barriers do (gc/z/zBarrier.inline.hpp), for both of its designs.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.model.values import Unavailable
from mixbt.process.target import Target
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.hotspot.heap.moved import MovedError
from mixbt.runtimes.hotspot.heap.watermarks import Stretch, Watermarks
from mixbt.runtimes.hotspot.layout.structs import VmStructs
from mixbt.runtimes.hotspot.layout.threads import JavaThread, Threads

# ZForwardingEntry: whether it is in use, the object's new offset in the heap, and its index in its old page.
_TO_SHIFT, _INDEX_SHIFT = 1, 46
_MAX_PROBES = 1 << 16
_SAMPLED_ENTRIES = 128
_MAX_STRUCTURE = 1 << 16
_YOUNG, _OLD = 0, 1


def _unsure(why: str) -> MovedError:
    return MovedError(why, Unavailable("may have been moved by ZGC"))


def zgc_of(target: Target, structs: VmStructs, threads: Threads) -> Zgc:
    """JDK 21 to 23 have both designs, and begin the older one's names with X."""
    if structs.has("XGlobalsForVMStructs", "_instance_p") and not structs.flag("ZGenerational"):
        return Zgc(target, structs, "X")
    if structs.has("ZGlobalsForVMStructs", "_ZAddressBadMask"):
        return Zgc(target, structs, "Z")
    return GenerationalZgc(target, structs, threads)


class Zgc:
    """ZGC with one generation. Every reference, on a stack too, has a colour in its high bits."""

    def __init__(self, target: Target, structs: VmStructs, prefix: str) -> None:
        self._target = target
        self._memory, self._structs, self._z = target.memory, structs, prefix

    def field(self, pointer: int) -> int:
        """Where the object is now that a field, an array element or a handle refers to."""
        good = self._global("AddressGoodMask")
        offset = pointer & _lowest_bit(good | self._global("AddressBadMask")) - 1
        if pointer & self._global("AddressWeakBadMask"):
            if not self._structs.has(f"{self._z}Heap", "_forwarding_table"):
                raise _unsure("this release's ZGC does not describe where it has moved objects")
            table = self._heap + self._structs.offset(f"{self._z}Heap", "_forwarding_table")
            offset = self._relocated(table, offset)
        return offset | good

    def root(self, word: int, frame: int | None) -> int:
        """The same for a reference in compiled code, or in the frame that has this stack pointer."""
        return self.field(word)

    def _global(self, name: str) -> int:
        structs, holder = self._structs, f"{self._z}GlobalsForVMStructs"
        instance = structs.static(holder, "_instance_p")
        return self._memory.u64(structs.read(instance, holder, f"_{self._z}{name}"))

    @cached_property
    def _heap(self) -> int:
        structs = self._structs
        return structs.static("Universe", "_collectedHeap") + structs.offset(
            f"{self._z}CollectedHeap", "_heap"
        )

    def _granule(self, table: int, kind: str, offset: int) -> int:
        """What a table has for the part of the heap that holds an offset."""
        structs, z = self._structs, self._z
        entries = structs.read(table, f"{z}GranuleMapFor{kind}", "_map")
        cell = entries + WORD * (offset >> (structs.constant(f"{z}GranuleSizeShift") & 0x3F))
        # The kernel leaves out a table that has never been written, as before a generation's first move.
        if not self._memory.readable(cell) and self._target.is_blank(cell):
            return 0
        return self._memory.u64(cell)

    def _relocated(self, table: int, offset: int) -> int:
        """The new place of an offset that dates from before the table's relocation."""
        forwarding = self._granule(table, "Forwarding", offset)
        moved = self._entry(forwarding, offset) if forwarding else offset
        if moved is None:
            raise MovedError("ZGC is moving the object")
        return moved

    def _entry(self, forwarding: int, offset: int) -> int | None:
        structs, memory, kind = self._structs, self._memory, f"{self._z}Forwarding"
        start, count, shift = (
            memory.u64(forwarding + structs.offset(kind, name))
            for name in ("_virtual", "_entries", "_object_alignment_shift")
        )
        index = (offset - start) >> (shift & 0x3F)
        entries, first = forwarding + structs.size(kind), _hash(index)
        for probe in range(first, first + min(count, _MAX_PROBES)):
            entry = memory.u64(entries + WORD * (probe % count))
            if not entry & 1:
                break
            if entry >> _INDEX_SHIFT == index:
                # Objects are aligned. A wrong shift may give one aligned offset, but not a table of them.
                sample = (entry, *memory.words(entries, min(count, _SAMPLED_ENTRIES)))
                if any(_new_offset(each) % WORD for each in sample):
                    raise _unsure("this release's ZGC records its moves in an unknown way")
                return _new_offset(entry)
        return None


class _Colours(NamedTuple):
    """The masks of a generational pointer's low bits (gc/z/zAddress.hpp)."""

    remapped: int
    good: int
    remembered: int

    def era(self, pointer: int) -> int:
        """Which of the four eras a pointer was made in.

        Bit 0 flips with young relocations, and bit 1 with old.
        """
        bits = pointer & self.remapped
        if self.are_inverted:
            bits ^= self.remapped
        if not bits or bits & bits - 1:
            raise TargetError(f"{pointer:#x} is not a reference of ZGC's")
        return bits.bit_length() - _lowest_bit(self.remapped).bit_length()

    def address_shift(self, pointer: int) -> int:
        """How many bits lie below a pointer's address.

        On x86-64 the address starts right after the bit that is set.
        """
        return (self.remapped if self.are_inverted else pointer & self.remapped).bit_length()

    @property
    def are_inverted(self) -> bool:
        return self.good != _lowest_bit(self.good)


class GenerationalZgc(Zgc):
    """References in the heap have a colour in their low bits. Those on a stack share their frame's."""

    def __init__(self, target: Target, structs: VmStructs, threads: Threads) -> None:
        super().__init__(target, structs, "Z")
        self._threads = threads
        self._watermarks = Watermarks(target.memory, structs)

    def field(self, pointer: int) -> int:
        colours = self._colours()
        if not pointer >> colours.remapped.bit_length():
            return 0
        return self._current(pointer >> colours.address_shift(pointer), pointer)

    def root(self, word: int, frame: int | None) -> int:
        # Once a collection has seen a virtual thread's frames in the heap, they are coloured like fields.
        if word < self._offset_mask or word >> self._base_shift > 1:
            return self.field(word)
        colour = None if frame is None else self._colour_of_frame(frame)
        return self._of_unknown_age(word) if colour is None else self._current(word, colour)

    def _current(self, address: int, colour: int) -> int:
        colours, offset = self._colours(), address & self._offset_mask
        missed = colours.era(colour) ^ colours.era(colours.good)
        if not missed:
            return address
        is_young = missed == 1
        if missed == 3 and colour & colours.remembered != colours.remembered:
            is_young = bool(self._granule(self._tables[_YOUNG], "Forwarding", offset))
        return address - offset + self._relocated(self._tables[_YOUNG if is_young else _OLD], offset)

    def _of_unknown_age(self, address: int) -> int:
        """Where the object of a reference with no known colour is now.

        It is certain if no object has left its page, or if no page has been put in that one's place.
        """
        offset = address & self._offset_mask
        left = [table for table in self._tables if self._granule(table, "Forwarding", offset)]
        if not left:
            return address
        pages = self._heap + self._structs.offset("ZHeap", "_page_table")
        if len(left) > 1 or self._granule(pages, "PageTable", offset):
            raise _unsure("ZGC has reused the place of an object, and may not have updated this reference")
        return address - offset + self._relocated(left[0], offset)

    def _colour_of_frame(self, frame: int) -> int | None:
        thread = self._threads.owning(frame)
        if thread is None:
            return None
        return next((colour for colour, end in self._stretches(thread) if not end or frame <= end), None)

    @per_stop
    def _stretches(self, thread: JavaThread) -> list[Stretch]:
        return self._watermarks.stretches(thread, self._is_colour)

    def _is_colour(self, word: int) -> bool:
        """Whether it can be one that a new reference was given at some time."""
        colours, now = self._colours(), self._global("PointerStoreGoodMask")
        masks = (-1, colours.remapped, colours.remembered)
        is_short = word.bit_length() <= colours.remapped.bit_length()
        return is_short and all(bin(word & mask).count("1") == bin(now & mask).count("1") for mask in masks)

    @per_stop
    def _colours(self) -> _Colours:
        good, mask = self._global("PointerLoadGoodMask"), self._global
        stored = mask("PointerStoreGoodMask") | mask("PointerStoreBadMask")
        marked = mask("PointerMarkGoodMask") | mask("PointerMarkBadMask")
        colours = _Colours(good | mask("PointerLoadBadMask"), good, stored & ~marked)
        if colours.address_shift(good) != mask("PointerLoadShift"):
            raise _unsure("this release's ZGC colours its references in an unknown way")
        return colours

    @cached_property
    def _offset_mask(self) -> int:
        return self._global("AddressOffsetMask")

    @cached_property
    def _base_shift(self) -> int:
        """An address is an offset and the one bit above it."""
        return self._offset_mask.bit_length()

    @cached_property
    def _tables(self) -> list[int]:
        """The generations are not described. Each has its id, two pointers into ZHeap, then its table."""
        structs, heap = self._structs, self._heap
        words = self._memory.words(heap, min(structs.size("ZHeap"), _MAX_STRUCTURE) // WORD)
        pair = tuple(heap + structs.offset("ZHeap", name) for name in ("_page_allocator", "_page_table"))
        found = [index for index in range(1, len(words)) if words[index : index + 2] == pair]
        found.sort(key=lambda index: words[index - 1] & 0xFF)
        if [words[index - 1] & 0xFF for index in found] != [_YOUNG, _OLD]:
            raise _unsure("the generations of this release's ZGC cannot be found")
        return [heap + WORD * (index + 2) for index in found]


def _new_offset(entry: int) -> int:
    return (entry & (1 << _INDEX_SHIFT) - 1) >> _TO_SHIFT


def _lowest_bit(mask: int) -> int:
    return mask & -mask


def _hash(key: int) -> int:
    """ZHash::uint32_to_uint32, which is Thomas Wang's."""
    key = (~key + (key << 15)) & 0xFFFFFFFF
    key = (key ^ key >> 12) * 5 & 0xFFFFFFFF
    key = (key ^ key >> 4) * 2057 & 0xFFFFFFFF
    return key ^ key >> 16
