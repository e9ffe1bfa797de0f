"""Finds the source maps that lead from an application's intermediate code to what its developer wrote."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mixbt.model.errors import TargetError
from mixbt.process.files import sysroot_remedy
from mixbt.process.target import Target

if TYPE_CHECKING:
    from mixbt.formats.ark.source_map import Position, SourceMaps

PACKAGE_SUFFIXES = (".hap", ".hsp", ".hqf")
_MAPS_NAME = "sourceMaps.map"
_MAPS_IN_PACKAGE = f"ets/{_MAPS_NAME}"


class Sources:
    """Keeps each file of maps for the process."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._files: dict[str, SourceMaps | None] = {}

    def original(self, image_path: str | None, file: str, line: int, column: int | None) -> Position | None:
        for path in self._places(image_path, file):
            try:
                if path not in self._files:
                    self._files[path] = None
                    self._files[path] = self._load(path, is_package=path.endswith(PACKAGE_SUFFIXES))
                maps = self._files[path]
                if maps and (source_map := maps.map_of(file)):
                    return source_map.original(line, column)
            except TargetError as error:
                self._target.report(f"the source map in {path} is unusable, so positions are raw: {error}")
        return None

    def _places(self, image_path: str | None, file: str) -> Iterator[str]:
        """Release builds leave the maps out of the package, so one that lies beside it serves too."""
        if image_path is None:
            # An image in a buffer was copied from one of the packages.
            mapped = (mapping.path for mapping in self._target.mappings)
            holders = list(dict.fromkeys(path for path in mapped if path.endswith(PACKAGE_SUFFIXES)))
        else:
            holders = [image_path]
        for holder in holders:
            if holder.endswith(PACKAGE_SUFFIXES):
                yield holder
            for name in (_MAPS_NAME, f"{posixpath.basename(file)}.map"):
                yield posixpath.join(posixpath.dirname(holder), name)

    def _load(self, path: str, *, is_package: bool) -> SourceMaps | None:
        local = self._target.find_file(path)
        if local is None:
            if is_package:
                self._target.report(
                    f"{path} is missing, so its source maps are not applied; {sysroot_remedy(path)}"
                )
            return None
        from mixbt.formats.ark.source_map import read_source_maps

        return read_source_maps(local, _MAPS_IN_PACKAGE if is_package else None)
