"""Libraries that a loader has mapped straight from an application's package, which is a zip archive.

Their mappings name the package. Here they get the path that a device's logs use, `x.hap!/libs/liby.so`,
and offsets within the library, so that they are modules like any other.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mixbt.formats.elf.dynamic import DT_SONAME, DT_STRTAB
from mixbt.formats.elf.file import MAGIC, Elf, map_regular, open_regular
from mixbt.formats.reader import ByteReader
from mixbt.formats.stored_file import open_member, reading_zip
from mixbt.model.arch import PAGE
from mixbt.model.errors import TargetError
from mixbt.model.log import dropped, dropping
from mixbt.process.files import SANDBOX, local_copies, under_roots
from mixbt.process.image import MAX_IMAGE_SIZE, Image, Read
from mixbt.process.maps import file_name, path_text
from mixbt.process.source import Mapping

INSIDE = "!/"
ENDINGS = (".hap", ".hsp", ".apk")
_NAME_SIZES_OFFSET, _LOCAL_HEADER_SIZE = 26, 30  # in a local file header, PKWARE's APPNOTE 4.3.7
_MAX_NAME = 256


class _Member(NamedTuple):
    name: str
    offset: int
    size: int


class Packages:
    """Finds libraries that are mapped from packages. It lives as long as the process."""

    def __init__(self, roots: Sequence[str], read: Read) -> None:
        self._roots = roots
        self._read = read
        self._members: dict[str, list[_Member]] = {}

    def with_libraries(self, mappings: Sequence[Mapping]) -> Sequence[Mapping]:
        """The same mappings, with those of such libraries renamed."""
        if not any(mapping.path.endswith(ENDINGS) and mapping.may_be("x") for mapping in mappings):
            return mappings
        renamed = list(mappings)
        latest: dict[str, _Member] = {}
        for index, mapping in enumerate(mappings):
            if not mapping.path.endswith(ENDINGS):
                continue
            member = latest.get(mapping.path)
            # Small segments may all come from the library's first page, and only the first is its start.
            if member is None or not 0 <= mapping.offset - member.offset < member.size:
                member = self._starting_at(mapping)
            if member is not None:
                latest[mapping.path] = member
                path = mapping.path + INSIDE + member.name
                renamed[index] = mapping._replace(path=path, offset=mapping.offset - member.offset)
        return renamed

    def _starting_at(self, mapping: Mapping) -> _Member | None:
        if mapping.path not in self._members:
            local = next(local_copies(self._roots, mapping), None)
            self._members[mapping.path] = _stored_libraries(local) if local else []
        listed = next((each for each in self._members[mapping.path] if each.offset == mapping.offset), None)
        return listed or self._loaded_at(mapping)

    def _loaded_at(self, mapping: Mapping) -> _Member | None:
        """The library of a package that a mapping holds.

        Without the package, the target's memory still tells a library and its name.
        """
        try:
            image = Image(self._read, mapping.start, mapping.path)
        except TargetError as error:
            dropped(error)
            return None
        name = f"{mapping.offset:#x}.so"
        with dropping(TargetError, KeyError):
            tags = image.symbols.tags if image.symbols else {}
            text = self._read(image.bias + tags[DT_STRTAB] + tags[DT_SONAME], _MAX_NAME)
            name = path_text(text.partition(b"\0")[0])
        return _Member(name, mapping.offset, max(load.offset + load.file_size for load in image.loads))


def packed_copies(roots: Sequence[str], path: str, mappings: Sequence[Mapping]) -> Iterator[Elf]:
    """What may be a library that is mapped from a package, or that the installer has taken out of one."""
    package, inside, name = path.partition(INSIDE)
    if inside:
        packages = [package]
    elif path.startswith(f"{SANDBOX}libs/"):
        paths = (mapping.path.partition(INSIDE)[0] for mapping in mappings)
        packages = list(dict.fromkeys(each for each in paths if each.endswith(ENDINGS)))
    else:
        return
    for package in packages:
        for local in under_roots(roots, package):
            yield from _libraries_named(local, file_name(name or path))


def _libraries_named(package: str, name: str) -> Iterator[Elf]:
    """There is one for each processor."""
    from zipfile import ZipFile

    with dropping(TargetError), reading_zip(), open_regular(package) as file, ZipFile(file) as archive:
        for entry in archive.infolist():
            if file_name(entry.filename) == name and entry.file_size <= MAX_IMAGE_SIZE:
                with open_member(archive, entry) as member:
                    yield Elf(member.read(entry.file_size), package + INSIDE + entry.filename)


def _stored_libraries(package: str) -> list[_Member]:
    """The libraries that can be mapped: they are not compressed, and start on a page."""
    from zipfile import ZIP_STORED, ZipFile

    members = []
    with dropping(TargetError), reading_zip():
        with open_regular(package) as file:
            entries = ZipFile(file).infolist()
        data = map_regular(package)
        for entry in (each for each in entries if each.compress_type == ZIP_STORED):
            sizes = ByteReader(data, entry.header_offset + _NAME_SIZES_OFFSET)
            offset = entry.header_offset + _LOCAL_HEADER_SIZE + sizes.u16() + sizes.u16()
            if offset % PAGE == 0 and data[offset : offset + len(MAGIC)] == MAGIC:
                members.append(_Member(entry.filename, offset, entry.file_size))
    return members
