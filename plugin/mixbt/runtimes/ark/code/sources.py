"""Leads from an application's intermediate code to what its developer wrote."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from mixbt.model.errors import TargetError
from mixbt.process.files import sysroot_remedy
from mixbt.process.target import Target

if TYPE_CHECKING:
    from mixbt.formats.ark.name_cache import NameCache
    from mixbt.formats.ark.source_map import SourceMap, SourceMaps

PACKAGE_SUFFIXES = (".hap", ".hsp", ".hqf")
_MAPS_NAME = "sourceMaps.map"
_MAPS_IN_PACKAGE = f"ets/{_MAPS_NAME}"
_SYMBOLS_ARCHIVE = "app-symbol.zip"
_NAME_CACHE = "nameCache.json"

Calls = Callable[[], Iterable[tuple[int, int]]]
"""Gives the line and column of each call in one intermediate file, as its bytecode has them."""


class _Place(NamedTuple):
    """A local file, or a member of a local archive."""

    path: str
    member: str | None = None

    def __str__(self) -> str:
        return self.path if self.member is None else f"{self.member} in {self.path}"


class Origin(NamedTuple):
    """What is known of the source of one intermediate file."""

    source_map: SourceMap
    name_caches: Sequence[NameCache]


class Sources:
    """The source maps of a process, each file of which is read once.

    `extra_places` are local folders and zip archives, which are searched after the package's own folder.
    """

    def __init__(self, target: Target, extra_places: Sequence[str] = ()) -> None:
        self._target = target
        self._extra_places = extra_places
        self._files: dict[_Place, SourceMaps | None] = {}
        self._name_caches: dict[str, NameCache | None] = {}
        self._in_use: dict[str, None] = {}

    def status(self) -> Iterable[str]:
        return self._in_use

    def origin(self, image_path: str | None, file: str, calls: Calls) -> Origin | None:
        """A file's true source, from the first source map that fits its calls.

        A map in the package was built with them.
        """
        was_refused = False
        for place in self._places(image_path, file):
            try:
                source_map = self._map_in(place, file)
                if source_map is None:
                    continue
                fits = place.member == _MAPS_IN_PACKAGE or source_map.fits(calls())
            except TargetError as error:
                self._target.report(
                    f"the source map in {place.path} is unusable, so positions are raw: {error}"
                )
                was_refused = True
                continue
            if fits is False:
                self._target.report(
                    f"the source map {place} does not fit the bytecode of {file}, so it is not applied; "
                    "supply the map of that build"
                )
                was_refused = True
                continue
            doubt = "" if fits else ", with no way to prove that it is this build's"
            self._in_use[f"source map: {place}{doubt}"] = None
            return Origin(source_map, self._names_for(image_path))
        if "|" in file and not was_refused:
            self._target.report(
                f"no source map was found for the module {_module_of(file)}, so its positions are raw; "
                f"put {_module_of(file)}-{_MAPS_NAME} or {_SYMBOLS_ARCHIVE} beside its package"
            )
        return None

    def _holders(self, image_path: str | None) -> list[str]:
        if image_path is not None:
            return [image_path]
        # An image in a buffer was copied from one of the packages.
        mapped = (mapping.path for mapping in self._target.mappings)
        return list(dict.fromkeys(path for path in mapped if path.endswith(PACKAGE_SUFFIXES)))

    def _places(self, image_path: str | None, file: str) -> Iterator[_Place]:
        """The places that may hold a file's source map.

        Release builds leave the maps out of the package, and hvigor names them after their module.
        """
        holders = self._holders(image_path)
        packages = [holder for holder in holders if holder.endswith(PACKAGE_SUFFIXES)]
        for package in packages:
            if local := self._target.find_file(package):
                yield _Place(local, _MAPS_IN_PACKAGE)
            else:
                self._target.report(
                    f"{package} is missing, so its source maps are not applied; {sysroot_remedy(package)}"
                )
        stems = (posixpath.splitext(posixpath.basename(package))[0] for package in packages)
        modules = [each for each in dict.fromkeys((_module_of(file), *stems)) if each.strip(".")]
        members = [f"{module}/{module}-{_MAPS_NAME}" for module in modules]
        names = [*map(posixpath.basename, members), *members]
        yield from map(_Place, self._local_files(holders, names))
        for archive in (*self._local_files(holders, [_SYMBOLS_ARCHIVE]), *self._extra_archives):
            yield from (_Place(archive, member) for member in members)
        yield from map(_Place, self._local_files(holders, [_MAPS_NAME, f"{posixpath.basename(file)}.map"]))

    @cached_property
    def _extra_archives(self) -> list[str]:
        return [place for place in self._extra_places if posixpath.isfile(place)]

    def _local_files(self, holders: Sequence[str], names: Sequence[str]) -> Iterator[str]:
        """The files of these names that lie beside a holder, or in an extra folder."""
        for folder in dict.fromkeys(map(posixpath.dirname, holders)):
            yield from filter(None, (self._target.find_file(posixpath.join(folder, name)) for name in names))
        for folder in self._extra_places:
            yield from filter(posixpath.isfile, (posixpath.join(folder, name) for name in names))

    def _map_in(self, place: _Place, file: str) -> SourceMap | None:
        if place not in self._files:
            from mixbt.formats.ark.source_map import read_source_maps

            self._files[place] = None
            self._files[place] = read_source_maps(*place)
        maps = self._files[place]
        return None if maps is None else maps.map_of(file)

    def _names_for(self, image_path: str | None) -> list[NameCache]:
        paths = list(self._local_files(self._holders(image_path), [_NAME_CACHE]))
        for path in paths:
            if path not in self._name_caches:
                from mixbt.formats.ark.name_cache import read_name_cache

                self._name_caches[path] = None
                try:
                    self._name_caches[path] = read_name_cache(path)
                    self._in_use[f"obfuscated names: {path}"] = None
                except TargetError as error:
                    self._target.report(f"{path} is unusable, so names stay obfuscated: {error}")
        return [cache for path in paths if (cache := self._name_caches[path])]


def _module_of(file: str) -> str:
    """The module that a file belongs to.

    A file is named `MODULE|PACKAGE|VERSION|PATH`, or in old bytecode `MODULE/PATH`.
    """
    return file.partition("|")[0].partition("/")[0]
