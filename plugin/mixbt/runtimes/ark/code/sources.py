"""Leads from an application's intermediate code to what its developer wrote."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from mixbt.formats.stored_file import StoredFile
from mixbt.model.errors import TargetError
from mixbt.model.log import dropped
from mixbt.process.files import sysroot_remedy
from mixbt.process.symbol_store import PACKAGE_SUFFIXES
from mixbt.process.target import Target
from mixbt.runtimes.ark.code.origins import (
    MAPS_IN_PACKAGE,
    MAPS_NAME,
    NAME_CACHE,
    SYMBOLS_ARCHIVE,
    MapFiles,
    Origin,
    maps_in,
    module_of,
)

if TYPE_CHECKING:
    from mixbt.formats.ark.name_cache import NameCache
    from mixbt.formats.ark.source_map import SourceMap

Calls = Callable[[], Iterable[tuple[int, int]]]
"""Gives the line and column of each call in one intermediate file, as its bytecode has them."""


class Sources:
    """Finds the maps for a process: in or beside its packages, and then among the user's symbols."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._files = MapFiles(target.report)
        self._in_use: dict[str, None] = {}
        self._refused: set[str] = set()

    def status(self) -> Iterable[str]:
        return self._in_use

    def origin(self, image_path: str | None, file: str, calls: Calls) -> Origin | None:
        """The true source of a file, from the maps of the file that fit its calls.

        One in the package was built with them.
        """
        holders = self._holders(image_path)
        packages = {each: self._target.find_file(each) for each in holders if each.endswith(PACKAGE_SUFFIXES)}
        inside = [StoredFile(local, (MAPS_IN_PACKAGE,)) for local in packages.values() if local]
        for place in (*inside, *self._beside(holders, packages, file)):
            if source_map := self._fitting(place, file, None if place in inside else calls):
                return Origin([source_map], self._names_for(holders))
        stored = [self._fitting(place, file, calls) for place in maps_in(self._target.symbols, file)]
        if any(stored):
            return Origin([each for each in stored if each], self._names_for(holders))
        for package in (package for package, local in packages.items() if not local):
            self._target.report(
                f"{package} is missing, so its source maps are not applied; {sysroot_remedy(package)}"
            )
        if "|" in file and file not in self._refused:
            self._target.report(
                f"no source map was found for the module {module_of(file)}, so its positions are raw; put "
                f"{module_of(file)}-{MAPS_NAME} or {SYMBOLS_ARCHIVE} beside its package, or among the symbols"
            )
        return None

    def _fitting(self, place: StoredFile, file: str, calls: Calls | None) -> SourceMap | None:
        source_map = self._files.source_map(place, file)
        if place in self._files.damaged:
            self._refused.add(file)
        if source_map is None:
            return None
        try:
            fits = calls is None or source_map.fits(calls())
        except TargetError as error:
            dropped(error)
            fits = None
        if fits is False:
            self._target.report(
                f"the source map {place} does not fit the bytecode of {file}, so it is not applied; "
                "supply the map of that build"
            )
            self._refused.add(file)
            return None
        doubt = "" if fits else ", with no way to prove that it is this build's"
        self._in_use[f"source map: {place}{doubt}"] = None
        return source_map

    def _holders(self, image_path: str | None) -> list[str]:
        if image_path is not None:
            return [image_path]
        # An image in a buffer was copied from one of the packages.
        mapped = (mapping.path for mapping in self._target.mappings)
        return list(dict.fromkeys(path for path in mapped if path.endswith(PACKAGE_SUFFIXES)))

    def _beside(self, holders: Sequence[str], packages: Iterable[str], file: str) -> Iterator[StoredFile]:
        """Release builds leave the maps out of the package, and hvigor names them after their module."""
        stems = (posixpath.splitext(posixpath.basename(package))[0] for package in packages)
        modules = [each for each in dict.fromkeys((module_of(file), *stems)) if each.strip(".")]
        members = [f"{module}/{module}-{MAPS_NAME}" for module in modules]
        yield from self._local_files(holders, [*map(posixpath.basename, members), *members])
        for archive in self._local_files(holders, [SYMBOLS_ARCHIVE]):
            yield from map(archive.member, members)
        yield from self._local_files(holders, [MAPS_NAME, f"{posixpath.basename(file)}.map"])

    def _local_files(self, holders: Sequence[str], names: Sequence[str]) -> Iterator[StoredFile]:
        """The files of these names that lie beside a holder."""
        for folder in dict.fromkeys(map(posixpath.dirname, holders)):
            paths = (self._target.find_file(posixpath.join(folder, name)) for name in names)
            yield from map(StoredFile, filter(None, paths))

    def _names_for(self, holders: Sequence[str]) -> list[NameCache]:
        caches = []
        for place in (*self._local_files(holders, [NAME_CACHE]), *self._target.symbols.named(NAME_CACHE)):
            if cache := self._files.name_cache(place):
                self._in_use[f"obfuscated names: {place}"] = None
                caches.append(cache)
        return caches
