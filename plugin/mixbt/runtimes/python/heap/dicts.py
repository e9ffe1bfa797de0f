"""The entries of dicts and sets, and the attributes that an instance keeps in place of a dict."""

from __future__ import annotations

from collections.abc import Iterator

from mixbt.model.arch import WORD
from mixbt.model.errors import TargetError
from mixbt.runtimes.python.layout.releases import OB_SIZE
from mixbt.runtimes.python.vm import Vm

Pairs = Iterator[tuple[int, int]]
"""The addresses of keys and of their values, in the dict's order."""

MAX_ENTRIES = 1 << 28
_INLINE_VALUES, _MANAGED_DICT = 1 << 2, 1 << 4
_GENERAL_KEYS = 0
_NEVER_USED = -1
_MAX_PROBES = 10_000
_DUMMY_HASH = (1 << 64) - 1


def dict_pairs(vm: Vm, address: int) -> Pairs:
    keys, values = vm.field(address, "dict", "keys"), vm.field(address, "dict", "values")
    if values:
        yield from _split_pairs(vm, keys, values)
        return
    start, stride, count = _entries(vm, keys)
    for at in range(start, start + count * stride, stride):
        key, value = vm.memory.words(at, 2)
        if value:
            yield key, value


def pairs_with_hash(vm: Vm, address: int, hashed: int) -> Pairs:
    """The entries that a search for this hash passes (Objects/dictobject.c). A shared table gives none."""
    if vm.field(address, "dict", "values"):
        return
    keys = vm.field(address, "dict", "keys")
    start, stride, count = _entries(vm, keys)
    size = _index_bytes(vm, keys)
    width = next((each for each in (1, 2, 4) if size < each << 8 * each), WORD)
    slot = perturbation = hashed
    for _ in range(_MAX_PROBES):
        slot &= size // width - 1
        cell = vm.memory.read(keys + vm.offset("keys", "indices") + slot * width, width)
        index = int.from_bytes(cell, "little", signed=True)
        if index == _NEVER_USED:
            return
        if 0 <= index < count:
            key, value = vm.memory.words(start + index * stride, 2)
            if value:
                yield key, value
        perturbation >>= 5
        slot = 5 * slot + perturbation + 1
    raise TargetError(f"over {_MAX_PROBES:,} keys of the dict at {address:#x} collide")


def set_keys(vm: Vm, address: int) -> Iterator[int]:
    table, mask = vm.field(address, "set", "table"), vm.field(address, "set", "mask")
    if mask >= MAX_ENTRIES:
        raise TargetError(f"the set at {address:#x} is damaged")
    for index in range(mask + 1):
        key, hashed = vm.memory.words(table + index * 2 * WORD, 2)
        if key and hashed != _DUMMY_HASH:
            yield key


def has_attributes(vm: Vm, kind: int) -> bool:
    """Whether the instances of a type can have a dict."""
    is_managed = vm.minor > 10 and vm.field(kind, "type", "flags") & _MANAGED_DICT
    return bool(is_managed or vm.field(kind, "type", "dictoffset"))


def attribute_pairs(vm: Vm, address: int) -> Pairs:
    """What `vars()` would give of an object."""
    memory, kind = vm.memory, vm.type_of(address)
    flags, size = vm.field(kind, "type", "flags"), vm.field(kind, "type", "basicsize")
    values = 0
    if vm.minor > 10 and flags & _MANAGED_DICT:
        # These words lie before the object and its header for the collector.
        table = memory.u64(address - 3 * WORD)
        if vm.minor == 11:
            values = memory.u64(address - 4 * WORD)
        elif vm.minor == 12:
            values = table + 1 if table & 1 else 0
        elif flags & _INLINE_VALUES and not table:
            is_valid = memory.u8(address + size + 3)
            values = address + size if is_valid else 0
    else:
        offset = memory.i64(kind + vm.offset("type", "dictoffset"))
        if offset < 0:
            size += abs(memory.i64(address + OB_SIZE)) * vm.field(kind, "type", "itemsize")
            offset += size + -size % WORD
        table = memory.u64(address + offset) if offset else 0
    if values:
        return _split_pairs(vm, vm.field(kind, "type", "cached_keys"), values)
    return dict_pairs(vm, table) if table else iter(())


def _entries(vm: Vm, keys: int) -> tuple[int, int, int]:
    """The address of the first entry's key, which its value follows; the size of an entry; their number."""
    index_bytes = _index_bytes(vm, keys)
    has_hash = vm.minor == 10 or vm.memory.u8(keys + vm.offset("keys", "kind")) == _GENERAL_KEYS
    count = vm.field(keys, "keys", "nentries")
    if count > min(index_bytes, MAX_ENTRIES):
        raise TargetError(f"the keys of a dict at {keys:#x} are damaged")
    start = keys + vm.offset("keys", "indices") + index_bytes
    return (start + WORD, 3 * WORD, count) if has_hash else (start, 2 * WORD, count)


def _index_bytes(vm: Vm, keys: int) -> int:
    """The size of the hash table, which holds the entries' numbers in the narrowest cells that fit."""
    if vm.minor > 10:
        return 1 << vm.memory.u8(keys + vm.offset("keys", "log2_index_bytes"))
    slots = vm.field(keys, "keys", "size")
    return slots * next((width for width in (1, 2, 4) if slots < 1 << 8 * width), WORD)


def _split_pairs(vm: Vm, keys: int, values: int) -> Pairs:
    """The instances of a class share their keys. From 3.11 on, each records the order of its own values."""
    memory = vm.memory
    start, stride, count = _entries(vm, keys)
    order: range | bytes = range(count)
    if vm.minor >= 13:
        capacity, used = memory.read(values, 2)
        values += WORD
        order = memory.read(values + capacity * WORD, used)
    elif vm.minor > 10:
        used = memory.u8(values - 2)
        order = memory.read(values - 2 - used, used)[::-1]
    for index in order:
        if index >= count:
            raise TargetError(f"the values of a dict at {values:#x} are damaged")
        if value := memory.u64(values + index * WORD):
            yield memory.u64(start + index * stride), value
