"""Finds a module's separate debug file, where GDB looks and among the symbols, and checks that it belongs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from mixbt.formats.elf.file import Elf
from mixbt.formats.reader import ByteReader
from mixbt.model.errors import TargetError
from mixbt.process.debuginfod import DEBUG_INFO
from mixbt.process.maps import path_text
from mixbt.process.target import Target

if TYPE_CHECKING:
    from mixbt.formats.dwarf.units import Unit

_SUPPLEMENT_HEADER_SIZE = 3
MAX_EMBEDDED_SIZE = 256 << 20


class DebugFiles:
    """Finds separate debug files.

    With no directories, files are sought only by build ID, among the target's symbols.
    """

    def __init__(self, target: Target, directories: Sequence[str]) -> None:
        self._target = target
        self._directories = [directory for directory in directories if directory]
        self._lacking_split_files: set[Elf] = set()

    def separate(self, elf: Elf, module_path: str) -> Elf | None:
        name = os.path.basename(module_path)
        found = self.fullest(elf.build_id, name, may_download=False) or self._linked(elf, module_path)
        if not (found and has_debug_info(found)):
            return self.fullest(elf.build_id, name) or found
        return found

    def fullest(self, build_id: bytes | None, name: str, *, may_download: bool = True) -> Elf | None:
        """The file of a build that has debug information, or else one that has a full symbol table."""
        with_symbols = None
        for candidate in self._with_build_id(build_id):
            if has_debug_info(candidate):
                return candidate
            if with_symbols is None and (candidate.section(".symtab") or candidate.has_lost_sections):
                with_symbols = candidate
        downloaded = self._target.symbols.download(build_id, DEBUG_INFO, name) if may_download else None
        return downloaded or with_symbols

    def _linked(self, elf: Elf, module_path: str) -> Elf | None:
        link = elf.section_data(".gnu_debuglink") if self._directories else None
        if not link:
            return None
        reader = ByteReader(link, 0, elf.byte_order)
        name = os.path.basename(path_text(reader.terminated()))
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
        path, identity = _supplement_link(elf)
        beside = os.path.join(os.path.dirname(os.path.realpath(elf.path)), path)
        moved = [os.path.join(each, ".dwz", path.rpartition("/.dwz/")[2]) for each in self._directories]
        for candidate in self._open([beside, *self._build_id_paths(identity), *moved]):
            if _is_supplement(candidate, identity):
                return candidate
        symbols = self._target.symbols
        name = os.path.basename(path)
        if shared := next(symbols.with_build_id(identity), None) or symbols.download(
            identity, DEBUG_INFO, name
        ):
            return shared
        self._target.report(
            f"the debug information of {elf.path} is partly in {path or 'another file'}, which is missing "
            "or of another build, so some inlined functions have no names"
        )
        return None

    def completed(self, unit: Unit, elf: Elf) -> Unit | None:
        """The unit with a skeleton's entries, from a package or a `.dwo` file. Any other unit is its own."""
        from mixbt.formats.dwarf.split import split_file_name, split_unit

        name = split_file_name(unit)
        if name is None:
            return unit
        built = os.path.join(unit.root.string("DW_AT_comp_dir") or "", name)
        folders = [os.path.dirname(elf.path), *self._directories]
        paths = [f"{elf.path}.dwp", f"{unit.file.elf.path}.dwp", built]
        paths += [os.path.join(each, tail) for each in folders for tail in (name, os.path.basename(name))]
        for candidate in self._open(paths):
            if found := split_unit(unit, candidate):
                return found
        if elf not in self._lacking_split_files:
            self._lacking_split_files.add(elf)
            self._target.report(
                f"the debug information of {elf.path} is partly in {built}, which is missing or of another "
                "build, so lines and inlined functions are left out"
            )
        return None

    def _with_build_id(self, build_id: bytes | None) -> Iterator[Elf]:
        installed = (each for each in self._open(self._build_id_paths(build_id)) if each.build_id == build_id)
        return chain(installed, self._target.symbols.with_build_id(build_id))

    def _build_id_paths(self, build_id: bytes | None) -> list[str]:
        if not build_id:
            return []
        name = f".build-id/{build_id[:1].hex()}/{build_id[1:].hex()}.debug"
        return [os.path.join(directory, name) for directory in self._directories]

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


def has_debug_info(elf: Elf) -> bool:
    return bool(elf.section(".debug_info") or elf.section(".zdebug_info"))


def _supplement_link(elf: Elf) -> tuple[str, bytes]:
    """A path and an identity, from GNU's section or from DWARF 5's (section 7.3.6)."""
    if link := elf.section_data(".gnu_debugaltlink"):
        path, _, build_id = bytes(link).partition(b"\0")
        return path_text(path), build_id
    if link := elf.section_data(".debug_sup"):
        reader = ByteReader(link, _SUPPLEMENT_HEADER_SIZE)
        return path_text(reader.terminated()), bytes(reader.take(reader.uleb()))
    return "", b""


def _is_supplement(candidate: Elf, identity: bytes) -> bool:
    """One of DWARF 5 has the checksum too, and names no further file."""
    return bool(identity) and (
        candidate.build_id == identity or _supplement_link(candidate) == ("", identity)
    )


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
