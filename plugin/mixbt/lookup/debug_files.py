"""Finds a module's separate debug file, in the places where GDB looks, and checks that it belongs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from mixbt.formats.elf.file import Elf
from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError
from mixbt.process.target import Target

MAX_EMBEDDED_SIZE = 256 << 20


class DebugFiles:
    """With no directories, no file is looked for at all."""

    def __init__(self, target: Target, directories: Sequence[str]) -> None:
        self._target = target
        self._directories = [directory for directory in directories if directory]

    def separate(self, elf: Elf, module_path: str) -> Elf | None:
        if not self._directories:
            return None
        found = self._with_build_id(elf.build_id)
        link = elf.section_data(".gnu_debuglink")
        if found is not None or not link:
            return found
        reader = ByteReader(link, 0, elf.byte_order)
        name = os.path.basename(os.fsdecode(reader.terminated()))
        reader.skip(-reader.position % 4)
        checksum = reader.u32()
        folders = dict.fromkeys((os.path.dirname(os.path.abspath(elf.path)), os.path.dirname(module_path)))
        paths = [f"{folder}{below}/{name}" for folder in folders for below in ("", "/.debug")]
        paths += [f"{directory}{folder}/{name}" for directory in self._directories for folder in folders]
        for candidate in self._open(paths):
            if candidate.path == elf.path:
                continue
            if _belongs(candidate, elf, checksum):
                return candidate
            self._target.report(
                f"{candidate.path} is the debug file of another build; install the matching one"
            )
        return None

    def supplement(self, elf: Elf) -> Elf | None:
        """The file into which dwz has moved what several debug files share."""
        link = elf.section_data(".gnu_debugaltlink")
        if not link:
            return None
        path, _, build_id = bytes(link).partition(b"\0")
        beside = os.path.join(os.path.dirname(os.path.realpath(elf.path)), os.fsdecode(path))
        return self._with_build_id(build_id, beside)

    def _with_build_id(self, build_id: bytes | None, *other_paths: str) -> Elf | None:
        if not build_id:
            return None
        name = f".build-id/{build_id[:1].hex()}/{build_id[1:].hex()}.debug"
        paths = [*other_paths, *(os.path.join(directory, name) for directory in self._directories)]
        return next((candidate for candidate in self._open(paths) if candidate.build_id == build_id), None)

    def _open(self, paths: Sequence[str]) -> Iterator[Elf]:
        """Each path on this machine, then under the target's roots."""
        for path in paths:
            for local in dict.fromkeys((path, self._target.find_file(path))):
                if local is None or not os.path.isfile(local):
                    continue
                try:
                    yield Elf.open(local)
                except TargetError as error:
                    self._target.report(f"{error}; reinstall this debug file")


def _belongs(candidate: Elf, elf: Elf, checksum: int) -> bool:
    if candidate.build_id and elf.build_id:
        return candidate.build_id == elf.build_id
    from zlib import crc32

    return crc32(candidate.data) == checksum


def embedded_symbols(elf: Elf) -> Elf | None:
    """The compressed symbol table that Fedora and Android leave in stripped files."""
    data = elf.section_data(".gnu_debugdata")
    if not data:
        return None
    import lzma

    try:
        unpacked = lzma.LZMADecompressor(memlimit=MAX_EMBEDDED_SIZE).decompress(data, MAX_EMBEDDED_SIZE)
    except lzma.LZMAError:
        raise TargetError("it is not valid XZ data") from None
    return Elf(unpacked, elf.path)
