"""Compiled methods: from a pc to its J9JITExceptionTable, its inlined methods and its GC map."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Optional

from mixbt.formats.j9.jit_maps import (
    HAS_MONITOR_MASK,
    MAX_ENTRY_OVERHEAD,
    Liveness,
    MapEntry,
    map_entries,
    pinned_groups,
    split_place,
)
from mixbt.formats.reader import ByteReader
from mixbt.model.arch import WORD, WORD_MASK, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.rules import Location, stored_at
from mixbt.model.search import bisect_right
from mixbt.model.stack_maps import Reference, StackMap
from mixbt.runtimes.common.caches import per_stop
from mixbt.runtimes.j9.code.methods import RUNTIME, Method, Methods, read_up_to
from mixbt.runtimes.j9.layout import constants
from mixbt.runtimes.j9.layout.linkage import LINKAGES

_BUCKET_SHIFT = 9  # DETERMINE_BUCKET in util/jitlook.c
_AVL_BALANCE = 3
_LONGEST_CALL = 8
_MAX_TREE_DEPTH = 64
_MAX_BUCKET_LENGTH = 512
_MAX_INLINE_DEPTH = 1024
_MAX_FRAME_SLOTS = 1 << 17
_MAX_MAPS_SIZE = 16 << 20
_MAX_PINNING_MAP_SIZE = 1024

Places = Sequence[tuple[Method, Optional[int]]]
"""Methods with their bytecode indexes: those that were inlined first, the compiled one last."""


class Body:
    """One compilation of a method. Offsets are from `bp`, the address of a frame's return address."""

    def __init__(self, jit: Jit, address: int) -> None:
        self._methods = jit.methods
        self._vm = jit.vm
        self.address = address
        (
            self._method,
            self.start,
            self._warm_end,
            self._cold_start,
            self._end,
            frame_slots,
            self.argument_slots,
            self._flags,
            self._atlas,
            self._inlined_calls,
        ) = jit.read_body(address)
        if frame_slots > _MAX_FRAME_SLOTS:
            raise TargetError(f"the JIT metadata at {address:#x} is damaged")
        self.frame_size = frame_slots * WORD
        self._places: dict[int, Places] = {}

    @property
    def method(self) -> Method:
        return self._methods.at(self._method)

    @property
    def has_inlined_calls(self) -> bool:
        return bool(self._inlined_calls)

    def holds(self, pc: int) -> bool:
        return self.start <= pc < self._warm_end or 0 < self._cold_start <= pc < self._end

    def entry(self, pc: int) -> MapEntry | None:
        """The map entry for the instruction that holds `pc`. Only calls and checks have their own."""
        index = bisect_right(self._entries, pc - self.start, key=attrgetter("code_offset"))
        return self._entries[index - 1] if index else None

    def places(self, pc: int) -> Places:
        if pc not in self._places:
            entry = self.entry(pc)
            self._places[pc] = (
                [row[:2] for row in self._unfold(entry.place)] if entry else [(self.method, None)]
            )
        return self._places[pc]

    def has_own_entry(self, pc: int, *, interrupted: bool) -> bool:
        """Whether the instruction at `pc`, or the call that returns there, has a map entry of its own."""
        entry = self.entry(pc if interrupted else pc - 1)
        return entry is not None and pc - self.start - entry.code_offset <= (
            0 if interrupted else _LONGEST_CALL
        )

    def places_between_entries(self, pc: int) -> Places:
        """The places of an instruction with no map entry: as much as those on both sides agree on."""
        following = bisect_right(self._entries, pc - self.start, key=attrgetter("code_offset"))
        if not 0 < following < len(self._entries):
            return [(self.method, None)]
        before, after = self.places(pc), self.places(self.start + self._entries[following].code_offset)
        agreed: list[tuple[Method, int | None]] = []
        for (method, bci), (other, other_bci) in zip(reversed(before), reversed(after)):
            if method is not other:
                break
            agreed.append(
                (method, bci if method.site("jit", bci).line == method.site("jit", other_bci).line else None)
            )
            if bci != other_bci:
                break
        return agreed[::-1]

    def stack_map(self, return_address: int) -> StackMap | None:
        entry = self.entry(return_address - 1)
        if entry is None or entry.liveness is None:
            return None
        registers = LINKAGES[self._vm.target.arch].registers
        saved = tuple(
            (registers[index], self._slot(offset)) for index, offset in self.saved_registers.items()
        )
        return StackMap(return_address, RUNTIME, tuple(self._references(entry.liveness)), saved=saved)

    @cached_property
    def saved_registers(self) -> dict[int, int]:
        """The offset of each saved register, by its place in the maps (jitAddSpilledRegisters)."""
        description, pushes, scalars, objects = self._vm.record(
            "J9JITExceptionTable",
            registerSaveDescription="Q",
            prologuePushes="H",
            scalarTempSlots="H",
            objectTempSlots="H",
        )(self.address)
        if self._vm.target.arch is X86_64:
            mask, first = description & 0xFFFF if pushes else 0, -WORD * (pushes + scalars + objects)
        else:
            mask, first = description & 0xFFFF0000, -(description & 0xFFFF)
        return {index: first + WORD * order for order, index in enumerate(_set_bits(mask))}

    def locked_slots(self, return_address: int) -> list[list[Location]]:
        """The slots of the objects that are locked, for each of the places of a call."""
        entry = self.entry(return_address - 1)
        if entry is None or entry.liveness is None or not entry.liveness.monitors:
            return []
        slots = []
        for _, _, mask in self._unfold(entry.place):
            own = int.from_bytes(self._vm.memory.read(mask, self._map_bytes), "little") if mask else 0
            slots.append(list(self._mapped(entry.liveness.monitors & own)))
        return slots

    def _mapped(self, bits: int) -> Iterator[Location]:
        first_argument, arguments, first_local = self._vm.record(
            "J9JITStackAtlas", parmBaseOffset="h", numberOfParmSlots="H", localBaseOffset="h"
        )(self._atlas)
        for bit in _set_bits(bits):
            if bit < arguments:
                yield self._slot(first_argument + bit * WORD)
            elif (offset := first_local + (bit - arguments) * WORD) < 0:
                yield self._slot(offset)

    def _references(self, liveness: Liveness) -> Iterator[Reference]:
        vm = self._vm
        embedded, pinning = vm.record("J9JITStackAtlas", stackAllocMap="Q", internalPointerMap="Q")(
            self._atlas
        )
        registers = LINKAGES[vm.target.arch].registers
        yield from map(Reference, self._mapped(liveness.slots))
        yield from (
            Reference(Location(registers[bit]))
            for bit in _set_bits(liveness.registers % (1 << len(registers)))
        )
        # The next two maps start with the address of the prologue's entry, to which they do not apply.
        entry_address = self._first_entry + liveness.position
        if embedded and vm.memory.u64(embedded) != entry_address:
            bits = int.from_bytes(vm.memory.read(embedded + WORD, self._map_bytes), "little")
            for slot in self._mapped(bits & ~liveness.slots):
                yield Reference(slot._replace(load=False), note="object in the frame")
        if pinning and vm.memory.u64(pinning) != entry_address:
            yield from self._internal_pointers(pinning + WORD, liveness.pinned_registers, registers)

    def _internal_pointers(
        self, address: int, in_registers: bytes, registers: Sequence[int]
    ) -> Iterator[Reference]:
        """The pointers into arrays, as walkJITFrameSlotsForInternalPointers finds them."""
        reader = read_up_to(self._vm.memory, address, _MAX_PINNING_MAP_SIZE)
        reader.skip(3)
        first = reader.i16()
        for array, slots in pinned_groups(reader):
            base = self._slot(first + array * WORD)
            yield Reference(base, note="pinning array")
            yield from (Reference(self._slot(first + slot * WORD), base, "interior") for slot in slots)
        for array, numbers in pinned_groups(ByteReader(in_registers)) if in_registers else ():
            base = self._slot(first + array * WORD)
            known = (number for number in numbers if 0 < number <= len(registers))
            yield from (Reference(Location(registers[number - 1]), base, "interior") for number in known)

    def _slot(self, offset: int) -> Location:
        return stored_at(LINKAGES[self._vm.target.arch].java_sp, self.frame_size + offset)

    def _unfold(self, place: int) -> Iterator[tuple[Method, int | None, int]]:
        """Each method at a place, its bytecode index, and the address of the mask of its monitors or 0."""
        vm = self._vm
        read_call = vm.record("TR_InlinedCallSite", _methodInfo="Q", _byteCodeInfo="I")
        call_size = vm.blob.size("TR_InlinedCallSite") + self._map_bytes
        for _ in range(_MAX_INLINE_DEPTH):
            call, bci = split_place(place)
            if call < 0 or not self._inlined_calls:
                yield self.method, bci if bci >= 0 else None, self._first_entry - self._map_bytes
                return
            site = self._inlined_calls + call * call_size
            method, place = read_call(site)
            mask = site + call_size - self._map_bytes if place & HAS_MONITOR_MASK else 0
            # All ones stands for a method whose class was unloaded.
            if method != WORD_MASK:
                yield self._methods.at(method), bci if bci >= 0 else None, mask
        raise TargetError(f"the inlined calls of {self.method.function} form a cycle")

    @property
    def _map_bytes(self) -> int:
        return self._vm.memory.u16(self._atlas + self._vm.blob.offset("J9JITStackAtlas", "numberOfMapBytes"))

    @property
    def _first_entry(self) -> int:
        return self._atlas + self._vm.blob.size("J9JITStackAtlas") + self._map_bytes

    @cached_property
    def _entries(self) -> Sequence[MapEntry]:
        if not self._atlas or self._flags & constants.IS_STUB:
            return ()
        vm = self._vm
        count, pinning = vm.record("J9JITStackAtlas", numberOfMaps="H", internalPointerMap="Q")(self._atlas)
        largest = 2 * self._map_bytes + (MAX_ENTRY_OVERHEAD if pinning else 16)
        reader = read_up_to(vm.memory, self._first_entry, min(count * largest, _MAX_MAPS_SIZE))
        wide = bool(self._flags & constants.WIDE_MAP_OFFSETS)
        entries = list(
            map_entries(reader, count, self._map_bytes, wide_offsets=wide, internal_pointers=bool(pinning))
        )
        # The blob does not describe the entries, so a wrong idea of their size must show here.
        offsets = [entry.code_offset for entry in entries]
        if offsets != sorted(offsets) or max(offsets, default=0) > self._end - self.start:
            raise TargetError(f"the JIT's maps of {self.method.function} do not fit its code")
        return entries


class Jit:
    """The JIT's index of its code, and the source of its stack maps for the lookup engine."""

    def __init__(self, methods: Methods) -> None:
        self.methods = methods
        self.vm, self._target = methods.vm, methods.vm.target
        self._returns: frozenset[int] = frozenset()

    @per_stop
    def body_at(self, pc: int) -> Body | None:
        return next((body for body in self._bucket(pc) if body.holds(pc)), None)

    @per_stop
    def _body(self, address: int) -> Body:
        return Body(self, address)

    def stack_map_at(self, address: int) -> StackMap | None:
        body = self.body_at(address - 1)
        return body.stack_map(address) if body else None

    def in_code_cache(self, pc: int) -> bool:
        """Whether the address is in any of the JIT's code: a method, a trampoline or a thunk."""
        return self._table(pc) is not None

    def returns_to_interpreter(self, pc: int) -> bool:
        if not self._returns:
            table = self.vm.field(self.vm.own("jitConfig"), "J9JITConfig", "i2jReturnTable")
            self._returns = frozenset(self.vm.memory.words(table, constants.RETURN_TABLE_SIZE))
        return pc in self._returns

    def read_body(self, address: int) -> tuple[int, ...]:
        return self.vm.record(
            "J9JITExceptionTable",
            ramMethod="Q",
            startPC="Q",
            endWarmPC="Q",
            startColdPC="Q",
            endPC="Q",
            totalFrameSize="Q",
            slots="h",
            flags="Q",
            gcStackAtlas="Q",
            inlinedCalls="Q",
        )(address)

    def _bucket(self, pc: int) -> Iterator[Body]:
        table = self._table(pc)
        if table is None:
            return
        memory = self.vm.memory
        buckets, start = table
        at = buckets + (pc - start >> _BUCKET_SHIFT) * WORD
        entry = memory.u64(at)
        if not entry:
            return
        # An odd entry is the last of its bucket; the only one needs no array.
        at = at if entry & 1 else entry
        for index in range(_MAX_BUCKET_LENGTH):
            entry = memory.u64(at + index * WORD)
            yield self._body(entry & ~1)
            if entry & 1:
                return

    def _table(self, pc: int) -> tuple[int, int] | None:
        """The buckets and the start of the code cache that holds `pc` (codert_vm/jitavl.c)."""
        vm = self.vm
        config = vm.optional(vm.address, "J9JavaVM", "jitConfig")
        tree = config and vm.field(config, "J9JITConfig", "translationArtifacts")
        node = tree and vm.field(tree, "J9AVLTree", "rootNode") & ~_AVL_BALANCE
        for _ in range(_MAX_TREE_DEPTH):
            if not node:
                return None
            buckets, start, end = vm.record("J9JITHashTable", buckets="Q", start="Q", end="Q")(node)
            if start <= pc < end:
                return buckets, start
            # The tree is ordered by falling address.
            link = node + vm.blob.offset("J9AVLTreeNode", "leftChild" if pc >= end else "rightChild")
            distance = vm.memory.i64(link) & ~_AVL_BALANCE
            node = distance and link + distance
        raise TargetError("the JIT's index of its code caches is damaged")


def _set_bits(bits: int) -> Iterator[int]:
    return (index for index, digit in enumerate(reversed(f"{bits:b}")) if digit == "1")
