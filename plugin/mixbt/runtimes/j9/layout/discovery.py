"""Finds the J9RAS block, which leads to the VM and to its DDR blob, with no symbol and no library file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from struct import iter_unpack
from typing import NamedTuple

from mixbt.formats.j9.ddr import HEADER, Blob, blob_size
from mixbt.model.arch import PAGE, WORD
from mixbt.model.errors import TargetError
from mixbt.model.log import dropped
from mixbt.process.maps import DELETED
from mixbt.process.memory import Memory
from mixbt.process.source import Mapping
from mixbt.process.target import Target
from mixbt.runtimes.j9.layout import constants

LIBRARY = "/libj9vm29.so"

_BLOB_FILE = "/j9ddr.dat"
# The start of J9RAS is fixed (oti/j9nonbuilder.h), so that dump readers can get to the blob.
_EYECATCHER = b"J9VMRAS\0" + bytes.fromhex("55aa55aa55aa55aa")
_RAS_VM = 88
_RAS_SERVICE_LEVEL = 864  # set once Java code has run, well after the blob is loaded
_VM_SELF_POINTER = 8  # J9JavaVM.javaVM, by which the VM passes for a JavaVM

_LOWEST_ADDRESS = 0x10000
_LOW_MEMORY = 1 << 32
_LOW_MAPPING_HEAD = 64 << 10
_MAX_LIBRARY_DATA = 256 << 10
_MAX_VM_SIZE = 64 << 10
_MAX_MAPPINGS = 256


class Found(NamedTuple):
    ras: int
    vm: int
    blob: Blob
    blob_origin: str


def find_vm(target: Target) -> Found | None:
    """The VM and its layouts. None while a live VM is starting, and after it has ended."""
    memory = target.memory
    mappings = target.mappings or _likely_mappings(target)
    library = [each for each in mappings if each.path.removesuffix(DELETED).endswith(LIBRARY)]
    if not library:
        return None
    problem = None
    started = False
    for ras in _candidates(target, mappings, library):
        try:
            vm = memory.u64(ras + _RAS_VM)
            if not memory.u64(vm + memory.u64(ras + constants.RAS_MAIN_THREAD_OFFSET)):
                continue
        except TargetError as error:
            dropped(error)
            continue
        for load in (_blob_in_target, _blob_in_file):
            try:
                blob, origin = load(target, ras, library[0].path)
                if memory.u64(vm + blob.offset("J9JavaVM", "j9ras")) == ras:
                    return Found(ras, vm, blob, origin)
                problem = TargetError(
                    f"the DDR blob {origin} does not fit this VM", "supply that of its build"
                )
            except TargetError as error:
                problem = error
        started = started or bool(memory.u64(ras + _RAS_SERVICE_LEVEL))
    if target.live and not started:
        return None
    why = target.why_absent("dump with coredump_filter 0x7f")
    raise problem or TargetError("the VM had not started, or the core lacks its memory", why)


def _likely_mappings(target: Target) -> list[Mapping]:
    """Where to look if a debug server lists no mappings: the lowest address that Linux maps, and the end of
    the library.
    """
    module = target.module_named(LIBRARY[1:])
    if module is None:
        return []
    data = max(module.start, module.end - _MAX_LIBRARY_DATA)
    return [Mapping(_LOWEST_ADDRESS, _LOW_MEMORY, None), Mapping(data, module.end, None, module.path)]


def _blob_in_target(target: Target, ras: int, _library: str) -> tuple[Blob, str]:
    address = target.memory.u64(ras + constants.RAS_DDR_DATA)
    size = blob_size(target.memory.read(address, HEADER.size))
    return Blob(target.memory.read(address, size)), f"in the target at {address:#x}"


def _blob_in_file(target: Target, _ras: int, library: str) -> tuple[Blob, str]:
    path = library.rpartition("/")[0] + _BLOB_FILE
    data = target.map_file(path)
    if data is None:
        raise TargetError(
            f"the target holds no usable DDR blob and {path} is missing", "supply it under the sysroot"
        )
    return Blob(data), f"in {path}"


def _candidates(target: Target, mappings: Sequence[Mapping], library: list[Mapping]) -> Iterator[int]:
    """The addresses that may be the J9RAS, the VM's record for debuggers.

    The VM puts J9RAS as low as it can (vm/rasdump.c), or else leaves it in its library's data.
    """
    memory = target.memory
    writable = [each for each in mappings if each.may_be("w")]
    low = [each for each in writable if each.start < _LOW_MEMORY]
    for mapping in low[:_MAX_MAPPINGS]:
        yield from _eyecatchers(memory, mapping.start, min(mapping.end, mapping.start + _LOW_MAPPING_HEAD))
    # Zero-filled data lies in the mapping after the file's own. Its `vmList` points at the VM.
    data = [each for each in writable if each.start == library[-1].end or each in library[-2:]]
    for mapping in data:
        end = min(mapping.end, mapping.start + _MAX_LIBRARY_DATA)
        yield from _eyecatchers(memory, mapping.start, end)
        for vm in _pointers(memory, mapping.start, end, target):
            if memory.u64(vm + _VM_SELF_POINTER) == vm:
                pointers = _pointers(memory, vm, vm + _MAX_VM_SIZE, target)
                yield from (ras for ras in pointers if memory.read(ras, len(_EYECATCHER)) == _EYECATCHER)


def _pages(memory: Memory, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    for page in range(start - start % PAGE, end, PAGE):
        # A core that was cut down may hold only the zero-filled end of a library's last page.
        sizes = range(PAGE, 0, -WORD) if memory.readable(page + PAGE - WORD, WORD) else ()
        size = next((size for size in sizes if memory.readable(page + PAGE - size, size)), 0)
        if size:
            yield page + PAGE - size, memory.read(page + PAGE - size, size)


def _eyecatchers(memory: Memory, start: int, end: int) -> Iterator[int]:
    for page, data in _pages(memory, start, end):
        at = -1
        while (at := data.find(_EYECATCHER[:WORD], at + 1)) >= 0:
            if memory.readable(page + at, len(_EYECATCHER)) and memory.read(page + at, 16) == _EYECATCHER:
                yield page + at


def _pointers(memory: Memory, start: int, end: int, target: Target) -> Iterator[int]:
    """The distinct words that point into writable memory."""
    words = {word for _, data in _pages(memory, start, end) for (word,) in iter_unpack("<Q", data)}
    for word in sorted(words):
        mapping = target.mapping_at(word)
        writable = mapping.may_be("w") if mapping else not target.mappings
        if writable and word % WORD == 0 and memory.readable(word, len(_EYECATCHER)):
            yield word
