"""Finds the runtime in a process, and settles where its structures and globals are."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from struct import Struct
from typing import Any, NamedTuple

from mixbt.formats.dotnet.descriptor import Described, read_descriptor
from mixbt.formats.elf.file import PF_W
from mixbt.model.arch import WORD, X86_64
from mixbt.model.errors import TargetError
from mixbt.model.log import dropped, dropping
from mixbt.process.memory import Memory
from mixbt.process.modules import Module
from mixbt.process.target import Target
from mixbt.runtimes.clr.layout import roots
from mixbt.runtimes.clr.layout.offsets import Offsets
from mixbt.runtimes.clr.layout.releases import RELEASES, Release
from mixbt.runtimes.clr.layout.type_proofs import TypeProofs
from mixbt.runtimes.common.fallbacks import on_error

LIBRARY = "libcoreclr.so"

_DAC_TABLE = "g_dacTable"
_DESCRIPTOR = "DotNetRuntimeContractDescriptor"
# contract-descriptor.md: magic, size and address of the JSON, pointers and their table.
_DESCRIPTOR_HEADER = Struct("<Q4xIQI4xQ")
_DESCRIPTOR_MAGIC = 0x0043414443434E44
_MAX_DESCRIPTOR = 1 << 20
_DESCRIPTOR_START = b'{"version"'
_VERSION_MARK = b"@(#)Version "
_MAX_DATA_SEGMENT = 4 << 20
_LEADING_DAC_GLOBALS = 18


class Layout(NamedTuple):
    module: Module
    version: str
    major: int
    offsets: Offsets
    code_range_map: int
    thread_store: int
    """The address of the pointer to it."""
    frame_kinds: dict[int, str]
    """By the first word of a Frame. Empty unless the runtime describes them."""
    gc_info_version: int
    origin: str
    release: Release
    dac_table: int


def loaded_runtimes(target: Target) -> list[Module]:
    """The modules that hold a runtime.

    A host can load several copies of CoreCLR, and a single-file app has one linked in.
    """
    libraries = [module for module in target.modules if module.name == LIBRARY]
    program = target.program
    return [program, *libraries] if program and program.exported(_DAC_TABLE) else libraries


def find_layouts(target: Target) -> list[Layout]:
    """The layouts of the runtimes that have started. TargetError only if none of them can be read."""
    layouts, refusals = [], []
    for module in loaded_runtimes(target):
        try:
            layouts.append(_layout_of(target, module))
        except TargetError as error:
            refusals.append(error)
    if refusals and not any(layouts):
        raise refusals[0]
    return [layout for layout in layouts if layout]


def _layout_of(target: Target, module: Module) -> Layout | None:
    table = module.exported(_DAC_TABLE)
    if table is None and module.file:
        raise TargetError(f"{module.path} is older than .NET 8, the oldest release that is supported")
    memory = target.memory
    major, version = _version(target, module)
    release = RELEASES.get(major)
    if release is None:
        raise TargetError(f".NET {version} is not supported; {', '.join(map(str, RELEASES))} are")
    table = table or _search_dac_table(target, module, release)
    try:
        if not all(memory.words(table, _LEADING_DAC_GLOBALS)):
            return None
    except TargetError:
        why = target.why_absent("dump anonymous memory too")
        raise TargetError(f"the core lacks the data of {module.name}", why) from None
    described = _described(target, module)
    if target.arch is not X86_64 and not (described.offsets and major >= 10):
        raise TargetError(f"on {target.arch.name}, only .NET 10 is supported, and its {LIBRARY} is needed")
    known = dict(release.offsets)
    # The bounds of the stack follow the link, wherever a descriptor puts that.
    link = known["Thread.LinkNext"]
    known["Thread.CachedStackBase"] += described.offsets.get("Thread.LinkNext", link) - link
    offsets = Offsets(target, version, known, described.offsets)

    def find_global(name: str, fits: Callable[[Memory, Offsets, int], bool]) -> int | None:
        search = partial(fits, memory, offsets)
        return described.addresses.get(name) or roots.nearest_global(
            memory, table, release.dac_globals[name], search
        )

    range_map = find_global("ExecutionManagerCodeRangeMapAddress", roots.is_range_map)
    if range_map is None:
        # Loading the first types makes the first ranges of code.
        if roots.string_type(memory, table) is None:
            return None
        raise TargetError(f"the map of code does not fit the known layout of .NET {version}, or is damaged")
    # Without threads, code still unwinds.
    thread_store = find_global("ThreadStore", roots.is_thread_store) or 0
    offsets.await_proofs(
        [*roots.thread_proofs(memory, offsets, thread_store), *TypeProofs(target, offsets, table)]
    )
    origin = f"the table for .NET {major}, checked against the target"
    if described.offsets:
        origin = f"the runtime's contract descriptor, and {origin}, for what that leaves out"
    kinds, gc_version = described.frame_kinds, release.gc_info_version
    return Layout(
        module, version, major, offsets, range_map, thread_store, kinds, gc_version, origin, release, table
    )


def _search_dac_table(target: Target, module: Module, release: Release) -> int:
    """The address of the runtime's table for debuggers, found by its shape.

    Without the library, a core has no symbols. The table is a long run of pointers into it.
    """
    memory = target.memory
    for start, data in _data_segments(target, module):
        run = 0
        for index, word in enumerate(memoryview(data).cast("Q")):
            run = run + 1 if module.start <= word < module.end else 0
            candidate = start + WORD * (index + 1 - _LEADING_DAC_GLOBALS)
            if run >= _LEADING_DAC_GLOBALS and _leads_to_a_thread(memory, candidate, release):
                return candidate
    raise TargetError(f"{module.path} is missing or is another build", "supply it under the sysroot")


@on_error(False)
def _leads_to_a_thread(memory: Memory, table: int, release: Release) -> bool:
    store_pointer = memory.u64(table + WORD * release.dac_globals["ThreadStore"])
    return roots.is_thread_store(memory, release.offsets, store_pointer)


def _version(target: Target, module: Module) -> tuple[int, str]:
    for _, data in _data_segments(target, module):
        if found := re.search(re.escape(_VERSION_MARK) + rb"(\d{1,4})\.(\d{1,4})\.(\d{1,6})", data):
            major, minor, build = map(int, found.groups())
            # The third number of a file version is the patch, followed by the year.
            return major, f"{major}.{minor}.{build // 100}"
    if named := re.search(r"/((\d{1,4})\.\d+\.[^/]+)/[^/]+$", module.path):
        return int(named[2]), named[1]
    raise TargetError(f"the version of {module.path} cannot be read", "supply the file under the sysroot")


def _data_segments(target: Target, module: Module) -> Iterator[tuple[int, bytes]]:
    """The address and bytes of each data segment, last first, since the version is in .data."""
    if module.file:
        for load in reversed(module.file.loads):
            if load.flags & PF_W:
                yield module.bias + load.address, module.file.data[load.offset : load.offset + load.file_size]
        return
    for mapping in reversed(target.mappings):
        size = min(mapping.end, module.end) - mapping.start & -WORD
        if module.covers(mapping.start) and size <= _MAX_DATA_SEGMENT:
            with dropping(TargetError):
                yield mapping.start, target.memory.read(mapping.start, size)


def _described(target: Target, module: Module) -> Described:
    """What the runtime's contract descriptor says, if it has one."""
    descriptor, pointers = _descriptor(target, module)
    return read_descriptor(descriptor, pointers) if descriptor else Described({}, {}, {})


def _descriptor(target: Target, module: Module) -> tuple[Any, tuple[int, ...]]:
    """The JSON and its pointers. Partial dumps lack the relocated header, and so give only the JSON."""
    address = module.exported(_DESCRIPTOR)
    if address is None:
        return None, ()
    memory = target.memory
    try:
        size = text_address = count = table = 0
        if memory.readable(address, _DESCRIPTOR_HEADER.size):
            magic, size, text_address, count, table = memory.unpack(_DESCRIPTOR_HEADER, address)
            if magic != _DESCRIPTOR_MAGIC or max(size, count) > _MAX_DESCRIPTOR:
                return None, ()
        if module.covers(text_address):
            text, pointers = memory.read(text_address, size), memory.words(table, count)
        elif module.file and (start := module.file.data.find(_DESCRIPTOR_START)) >= 0:
            text, pointers = module.file.data[start : start + _MAX_DESCRIPTOR].partition(b"\0")[0], ()
        else:
            return None, ()
    except TargetError as error:
        dropped(error)
        return None, ()
    import json

    try:
        return json.loads(text.rstrip(b"\0")), tuple(at if module.covers(at) else 0 for at in pointers)
    except (ValueError, RecursionError):
        return None, ()
