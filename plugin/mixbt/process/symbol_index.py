"""Lists the files in the user's folders and archives, with the build ID of each that has one."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterator
from typing import IO
from zipfile import ZipFile

from mixbt.formats.elf.file import MAGIC, Elf, open_regular
from mixbt.formats.stored_file import MAX_MEMBER_SIZE, StoredFile, open_member, read_at_most, reading_zip
from mixbt.model.errors import TargetError
from mixbt.model.log import dropping

MAX_FILES = 200_000
"""For each folder or archive that the user names."""
_MAX_NESTING = 2
"""An `.app` holds `.hap` files, which hold libraries."""
_ARCHIVES = (".zip", ".hap", ".hsp", ".hqf", ".app")
_KNOWN_BY_NAME = (".map", ".json", ".abc")
_ZIP_MAGIC = b"PK\3\4"
_HEAD_SIZE = 1 << 16

Listed = tuple[StoredFile, "bytes | None"]
Report = Callable[[str], None]


def list_files(place: str, report: Report) -> Iterator[Listed]:
    """Every file at or under a path, in a steady order. What cannot be read is reported and passed over."""
    files = _in_folder(place, report) if os.path.isdir(place) else _in_file(place, report, is_named=True)
    for count, listed in enumerate(files):
        if count == MAX_FILES:
            report(f"only the first {MAX_FILES:,} files in {place} were searched; name a smaller folder")
            return
        yield listed


def _in_folder(top: str, report: Report) -> Iterator[Listed]:
    def unreadable(error: OSError) -> None:
        report(f"cannot search {error.filename}: {error.strerror}")

    seen = set()
    for folder, below, names in os.walk(top, onerror=unreadable, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            below.clear()
            continue
        seen.add(real)
        below[:] = sorted(name for name in below if name != ".git")
        for path in filter(os.path.isfile, (os.path.join(folder, name) for name in sorted(names))):
            yield from _in_file(path, report, is_named=False)


def _in_file(path: str, report: Report, *, is_named: bool) -> Iterator[Listed]:
    """What a file holds for the index.

    `is_named` says that the user gave this very file, so that it ought to be of use.
    """
    file = StoredFile(path)
    try:
        with open_regular(path) as stream:
            start = stream.read(len(MAGIC))
            yield file, Elf.open(path).build_id if start == MAGIC else None
            if start == _ZIP_MAGIC and (is_named or path.endswith(_ARCHIVES)):
                yield from _in_archive(file, stream, report)
            elif is_named and start != MAGIC and not path.endswith(_KNOWN_BY_NAME):
                report(f"{path} is no ELF file, zip archive, source map or name cache, so it is not used")
    except (OSError, TargetError) as error:
        report(f"cannot search {path}: {error}")


def _in_archive(file: StoredFile, stream: IO[bytes], report: Report) -> Iterator[Listed]:
    with reading_zip():
        archive = ZipFile(stream)
    for entry in archive.infolist():
        # macOS adds a namesake of each file, which holds only its attributes.
        if not entry.filename or entry.is_dir() or entry.filename.startswith("__MACOSX/"):
            continue
        member = file.member(entry.filename)
        is_archive = entry.filename.endswith(_ARCHIVES) and len(member.members) < _MAX_NESTING
        try:
            with reading_zip(), open_member(archive, entry) as content:
                inner = read_at_most(content, MAX_MEMBER_SIZE) if is_archive else None
                build_id = _build_id(content)
            yield member, build_id
            if inner is not None:
                yield from _in_archive(member, io.BytesIO(inner), report)
        except TargetError as error:
            report(f"cannot search {member}: {error}")


def _build_id(member: IO[bytes]) -> bytes | None:
    """Linkers put the note near the start, so a member seldom has to be unpacked whole."""
    if member.read(len(MAGIC)) != MAGIC:
        return None
    head = MAGIC + member.read(_HEAD_SIZE)
    with dropping(TargetError):
        if found := Elf(head, "it").build_id:
            return found
    return Elf(head + read_at_most(member, MAX_MEMBER_SIZE), "it").build_id
