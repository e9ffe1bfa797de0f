"""What the target can tell of whether an assembly's file is the one that it loaded."""

from __future__ import annotations

from struct import iter_unpack, pack

from mixbt.formats.dotnet.debug_info import DebugInfo
from mixbt.formats.dotnet.il import instructions
from mixbt.formats.dotnet.metadata import STAND_ALONE_SIG, Metadata
from mixbt.model.arch import PAGE
from mixbt.model.errors import TargetError, UnreadableMemoryError
from mixbt.model.log import dropping
from mixbt.process.memory import MAX_READ
from mixbt.process.target import Target

IMPORTER_SIZE = 2048  # MDInternalRO is smaller.


def importer_agrees(noted: bytes, metadata: Metadata, is_mapped: bool) -> bool:
    """Whether the metadata has the row counts and the places of heaps that the runtime's reader has noted."""
    counts = metadata.counts[: STAND_ALONE_SIG + 1]
    if pack(f"<{len(counts)}I", *counts) not in noted:
        return False
    # It may have read a precompiled assembly through another view, where only distances are the same.
    pointers = {word for (word,) in iter_unpack("<Q", noted)}
    starts = [metadata.streams[name][0] for name in ("#Strings", "#Blob") if name in metadata.streams]
    shifts = {pointer - start for pointer in pointers for start in starts} if is_mapped else {0}
    return any(all(start + shift in pointers for start in starts) for shift in shifts)


def marks_fit(compiled: DebugInfo, il: bytes) -> bool:
    """Whether each IL offset that the JIT has noted for a method begins an instruction of this IL."""
    starts = {len(il), *(each.offset for each in instructions(il))}
    return all(il_offset < 0 or il_offset in starts for _, il_offset in compiled.bounds())


def is_dumped(target: Target, part: range) -> bool:
    """Whether the core itself holds all of this memory."""
    return all(_dumped(target, start, end) is not None for start, end in _pages(part))


def dumped_bytes_agree(target: Target, part: range) -> bool | None:
    """Whether what the core holds of read-only memory equals the mapped file. None if that cannot be told."""
    agrees = None
    for start, end in _pages(part):
        dumped = _dumped(target, start, end)
        mapping = target.mapping_at(start) if dumped else None
        data = target.map_file(mapping.path) if mapping and mapping.path.startswith("/") else None
        if dumped and mapping and data is not None:
            offset = mapping.offset + start - mapping.start
            if data[offset : offset + len(dumped)] != dumped:
                return False
            agrees = True
    return agrees


def _pages(part: range) -> list[tuple[int, int]]:
    if len(part) > MAX_READ:
        raise TargetError(f"implausible length {len(part)} at {part.start:#x}")
    pages = range(part.start & -PAGE, part.stop, PAGE)
    return [(max(page, part.start), min(page + PAGE, part.stop)) for page in pages]


def _dumped(target: Target, start: int, end: int) -> bytes | None:
    with dropping(UnreadableMemoryError):
        return target.source.read(start, end - start)
    return None
