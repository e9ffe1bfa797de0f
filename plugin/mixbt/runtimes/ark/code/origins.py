"""What source maps and name caches say of one intermediate file."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from mixbt.formats.stored_file import StoredFile
from mixbt.model.errors import TargetError
from mixbt.process.symbol_store import SymbolStore
from mixbt.runtimes.common.caches import per_object

if TYPE_CHECKING:
    from mixbt.formats.ark.name_cache import NameCache
    from mixbt.formats.ark.source_map import Position, SourceMap, SourceMaps

MAPS_NAME = "sourceMaps.map"
MAPS_IN_PACKAGE = f"ets/{MAPS_NAME}"
SYMBOLS_ARCHIVE = "app-symbol.zip"
NAME_CACHE = "nameCache.json"

_NOT_IN_SOURCE = "no line: the source map has none for this code, which the compiler has added"
_SEVERAL_LINES = "no line: the bytecode has no column here, and its line was made from several of the source"
_MAPS_DIFFER = "no line: the symbols hold source maps of several builds, which differ here"


class Origin(NamedTuple):
    """Where several maps or caches may be the build's own, only what they agree on counts."""

    source_maps: Sequence[SourceMap]
    name_caches: Sequence[NameCache]

    @property
    def only_source(self) -> str | None:
        return self.source_maps[0].only_source

    def position(self, line: int, column: int | None) -> Position | str:
        """The place in the source, or why there is none."""
        if column is None and any(each.spans_lines(line) for each in self.source_maps):
            return _SEVERAL_LINES
        positions = [each.original(line, column) for each in self.source_maps]
        if len({position and position[:2] for position in positions}) > 1:
            return _MAPS_DIFFER
        return positions[0] or _NOT_IN_SOURCE

    def function(self, name: str, file: str | None, line: int | None) -> str:
        """What a function at a place in the source was called before obfuscation."""
        names = {cache.original(file, name, line) for cache in self.name_caches if file} - {None}
        return (len(names) == 1 and names.pop()) or name


class MapFiles:
    """Reads each file of maps or names once, and reports those that are damaged."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._maps: dict[StoredFile, SourceMaps | None] = {}
        self.damaged: set[StoredFile] = set()

    def source_map(self, place: StoredFile, file: str) -> SourceMap | None:
        from mixbt.formats.ark.source_map import read_source_maps

        try:
            if place not in self._maps:
                self._maps[place] = None
                self._maps[place] = read_source_maps(place)
            maps = self._maps[place]
            return None if maps is None else maps.map_of(file)
        except TargetError as error:
            self._report(f"the source map in {place.path} is unusable, so positions are raw: {error}")
            self.damaged.add(place)
            return None

    @per_object
    def name_cache(self, place: StoredFile) -> NameCache | None:
        from mixbt.formats.ark.name_cache import read_name_cache

        try:
            return read_name_cache(place)
        except TargetError as error:
            self._report(f"{place} is unusable, so names stay obfuscated: {error}")
            return None


def maps_in(store: SymbolStore, file: str) -> list[StoredFile]:
    """The files that may hold an intermediate file's map. Another module's count only if its own has none."""
    stem = MAPS_NAME.removesuffix(".map")
    maps = [each for each in store.files if stem in each.name and each.name.endswith(".map")]
    own = f"{module_of(file)}-{stem}"
    if any(each.name.startswith(own) for each in maps):
        maps = [each for each in maps if each.name.startswith((own, stem))]
    return maps + store.named(f"{posixpath.basename(file)}.map")


def module_of(file: str) -> str:
    """A file is named `MODULE|PACKAGE|VERSION|PATH`, or in old bytecode `MODULE/PATH`."""
    return file.partition("|")[0].partition("/")[0]
