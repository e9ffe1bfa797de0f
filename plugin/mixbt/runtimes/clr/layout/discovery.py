"""Finds the runtime in a process, and settles where its structures and globals are."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from struct import Struct
from typing import Any, NamedTuple

from mixbt.formats.elf.file import PF_W
from mixbt.model.arch import WORD, WORD_MASK, X86_64
from mixbt.model.errors import TargetError
from mixbt.process.modules import Module
from mixbt.process.target import Target
from mixbt.runtimes.clr.layout.releases import RELEASES, Release

LIBRARY = "libcoreclr.so"

_DAC_TABLE = "g_dacTable"
_DESCRIPTOR = "DotNetRuntimeContractDescriptor"
_NATIVE_AOT_HEADER = "DotNetRuntimeDebugHeader"
# contract-descriptor.md: magic, size and address of the JSON, pointers and their table.
_DESCRIPTOR_HEADER = Struct("<Q4xIQI4xQ")
_DESCRIPTOR_MAGIC = 0x0043414443434E44
_MAX_DESCRIPTOR = 1 << 20
_DESCRIPTOR_START = b'{"version"'
_VERSION_MARK = b"@(#)Version "
_MAX_DATA_SEGMENT = 4 << 20
_LEADING_DAC_GLOBALS = 18
_FRAME_IDENTIFIER = "FrameIdentifier"


class Layout(NamedTuple):
    module: Module
    version: str
    major: int
    offsets: dict[str, int]
    """By "Type.Field"."""
    code_range_map: int
    thread_store: int
    """The address of the pointer to it."""
    frame_kinds: dict[int, str]
    """By the first word of a Frame."""
    gc_info_version: int
    origin: str
    dac_table: int


def find_layout(target: Target) -> Layout | None:
    """None until the runtime has started."""
    module = target.module_named(LIBRARY) or target.program
    table = module and module.exported(_DAC_TABLE)
    if module is None or not (table or (module.name == LIBRARY and module.file is None)):
        _explain_absence(module)
        return None
    memory = target.memory
    major, version = _version(target, module)
    release = RELEASES.get(major)
    if release is None:
        raise TargetError(f".NET {version} is not supported; {', '.join(map(str, RELEASES))} are")
    table = table or _search_dac_table(target, module, release)
    try:
        addresses = {name: memory.u64(table + WORD * index) for name, index in release.dac_globals.items()}
        if not all(addresses.values()):
            return None
        frame_kinds = _frame_kinds(target, release, table)
    except TargetError:
        why = target.why_absent("dump anonymous memory too")
        raise TargetError(f"the core lacks the data of {module.name}; {why}") from None
    offsets = dict(release.offsets)
    origin = f"the table for .NET {major}"
    descriptor, pointers = _descriptor(target, module)
    if descriptor:
        try:
            offsets.update(_described_offsets(descriptor))
            addresses.update(_described_addresses(descriptor, pointers))
            frame_kinds = dict(_described_frame_kinds(descriptor)) or frame_kinds
        except (AttributeError, LookupError, TypeError, ValueError):
            raise TargetError("the runtime's contract descriptor is damaged") from None
        origin = f"the runtime's contract descriptor, and {origin} for what that leaves out"
    if target.arch is not X86_64 and not (descriptor and major >= 10):
        raise TargetError(f"on {target.arch.name}, only .NET 10 is supported, and its {LIBRARY} is needed")
    range_map, thread_store = addresses["ExecutionManagerCodeRangeMapAddress"], addresses["ThreadStore"]
    gc_version = release.gc_info_version
    return Layout(
        module, version, major, offsets, range_map, thread_store, frame_kinds, gc_version, origin, table
    )


def _explain_absence(module: Module | None) -> None:
    if module and module.name == LIBRARY:
        raise TargetError(f"{module.path} is older than .NET 8, the oldest release that is supported")
    if module and module.exported(_NATIVE_AOT_HEADER):
        raise TargetError("this is a NativeAOT program, whose methods are native frames with DWARF symbols")


def _search_dac_table(target: Target, module: Module, release: Release) -> int:
    """Without the library, a core has no symbols. The table is a long run of pointers into it."""
    for start, data in _data_segments(target, module):
        run = 0
        for index, word in enumerate(memoryview(data).cast("Q")):
            run = run + 1 if module.start <= word < module.end else 0
            candidate = start + WORD * (index + 1 - _LEADING_DAC_GLOBALS)
            if run >= _LEADING_DAC_GLOBALS and _leads_to_a_thread(target, candidate, release):
                return candidate
    raise TargetError(f"{module.path} is missing or is another build; supply it under the sysroot")


def _leads_to_a_thread(target: Target, table: int, release: Release) -> bool:
    u64, offsets = target.memory.u64, release.offsets
    with suppress(TargetError):
        store = u64(u64(table + WORD * release.dac_globals["ThreadStore"]))
        thread = u64(store + offsets["ThreadStore.FirstThreadLink"]) - offsets["Thread.LinkNext"]
        limit, base = (u64(thread + offsets[f"Thread.CachedStack{end}"]) for end in ("Limit", "Base"))
        frame = u64(thread + offsets["Thread.Frame"])
        has_stack = 0 < limit < base and target.memory.readable(base - WORD)
        return has_stack and (limit <= frame < base or frame == WORD_MASK)
    return False


def _version(target: Target, module: Module) -> tuple[int, str]:
    for _, data in _data_segments(target, module):
        if found := re.search(re.escape(_VERSION_MARK) + rb"(\d{1,4})\.(\d{1,4})\.(\d{1,6})", data):
            major, minor, build = map(int, found.groups())
            # The third number of a file version is the patch, followed by the year.
            return major, f"{major}.{minor}.{build // 100}"
    if named := re.search(r"/((\d{1,4})\.\d+\.[^/]+)/[^/]+$", module.path):
        return int(named[2]), named[1]
    raise TargetError(f"the version of {module.path} cannot be read; supply the file under the sysroot")


def _data_segments(target: Target, module: Module) -> Iterator[tuple[int, bytes]]:
    """Last first: the version is in .data."""
    if module.file:
        for load in reversed(module.file.loads):
            if load.flags & PF_W:
                yield module.bias + load.address, module.file.data[load.offset : load.offset + load.file_size]
        return
    for mapping in reversed(target.mappings):
        size = min(mapping.end, module.end) - mapping.start & -WORD
        if module.covers(mapping.start) and size <= _MAX_DATA_SEGMENT:
            try:
                yield mapping.start, target.memory.read(mapping.start, size)
            except TargetError:
                continue


def _frame_kinds(target: Target, release: Release, table: int) -> dict[int, str]:
    if release.first_frame_vtable is None:
        return dict(enumerate(release.frame_kinds, 1))
    vtables = target.memory.words(table + WORD * release.first_frame_vtable, len(release.frame_kinds))
    return dict(zip(vtables, release.frame_kinds))


def _descriptor(target: Target, module: Module) -> tuple[Any, tuple[int, ...]]:
    """The JSON and its pointers. Partial dumps lack the relocated header, and so give only the JSON."""
    address = module.exported(_DESCRIPTOR)
    if address is None:
        return None, ()
    memory = target.memory
    try:
        magic, size, text_address, count, table = memory.unpack(_DESCRIPTOR_HEADER, address)
        if magic != _DESCRIPTOR_MAGIC or max(size, count) > _MAX_DESCRIPTOR:
            return None, ()
        if module.covers(text_address):
            text, pointers = memory.read(text_address, size), memory.words(table, count)
        elif module.file and (start := module.file.data.find(_DESCRIPTOR_START)) >= 0:
            text, pointers = module.file.data[start : start + size], ()
        else:
            return None, ()
    except TargetError:
        return None, ()
    import json

    try:
        return json.loads(text.rstrip(b"\0")), tuple(at if module.covers(at) else 0 for at in pointers)
    except (ValueError, RecursionError):
        return None, ()


def _first(entry: Any) -> Any:
    """An entry is a value, or a value and its type."""
    return entry[0] if isinstance(entry, list) else entry


def _described_offsets(descriptor: Any) -> Iterator[tuple[str, int]]:
    for name, fields in descriptor["types"].items():
        for field, entry in fields.items():
            yield f"{name}.{field}", int(_first(entry))


def _described_addresses(descriptor: Any, pointers: tuple[int, ...]) -> Iterator[tuple[str, int]]:
    for name, entry in descriptor["globals"].items():
        value = _first(entry)
        if isinstance(value, list) and value[0] < len(pointers) and pointers[value[0]]:
            yield name, pointers[value[0]]


def _described_frame_kinds(descriptor: Any) -> Iterator[tuple[int, str]]:
    for name, entry in descriptor["globals"].items():
        if name.endswith(_FRAME_IDENTIFIER):
            yield int(_first(entry), 0), name.removesuffix("Identifier")
