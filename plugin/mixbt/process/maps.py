"""Mappings: the text of /proc/PID/maps, and finding one by address."""

from __future__ import annotations

import os
import sys
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from operator import attrgetter

from mixbt.process.source import Mapping

DELETED = " (deleted)"
"""What the kernel appends to the path of a file that has been unlinked or replaced."""
VDSO = "[vdso]"


def path_text(path: bytes) -> str:
    """As `os.fsdecode`, which on Windows fails on bytes that are not UTF-8."""
    return path.decode(sys.getfilesystemencoding(), "surrogateescape")


def decode_path(path: bytes) -> str:
    """The kernel's maps, and the dumpers that copy them, spell a newline in octal."""
    return path_text(path.replace(b"\\012", b"\n"))


def parse_maps(text: bytes | str) -> list[Mapping]:
    """Skips lines that are not mappings, and those that a change between two reads made overlap."""
    mappings: list[Mapping] = []
    previous_end = 0
    data = text if isinstance(text, bytes) else os.fsencode(text)
    for line in data.split(b"\n"):
        try:
            span, permissions, offset, _, _, *path = line.split(None, 5)
            start, end = span.split(b"-")
            mapping = Mapping(
                int(start, 16),
                int(end, 16),
                permissions[:3].replace(b"-", b"").decode(),
                decode_path(path[0]) if path else "",
                int(offset, 16),
            )
        except ValueError:
            continue
        if previous_end <= mapping.start < mapping.end:
            mappings.append(mapping)
            previous_end = mapping.end
    return mappings


def without_overlaps(mappings: Iterable[Mapping]) -> list[Mapping]:
    kept: list[Mapping] = []
    for mapping in sorted(mappings, key=attrgetter("start")):
        if (kept[-1].end if kept else 0) <= mapping.start < mapping.end:
            kept.append(mapping)
    return kept


def find_mapping(mappings: Sequence[Mapping], address: int) -> Mapping | None:
    index = bisect_right(mappings, (address + 1,)) - 1
    return mappings[index] if index >= 0 and address < mappings[index].end else None


def is_file(mapping: Mapping) -> bool:
    return bool(mapping.path) and not mapping.path.startswith(("[", "anon_inode:"))


def file_name(path: str) -> str:
    return os.path.basename(path.removesuffix(DELETED))
