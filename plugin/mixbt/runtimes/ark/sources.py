"""Finds the source maps that lead from an application's intermediate code to what its developer wrote."""

import posixpath
from typing import TYPE_CHECKING

from mixbt.model.errors import TargetError
from mixbt.target.target import Target

if TYPE_CHECKING:
    from mixbt.formats.ark.source_map import Position, SourceMaps

_MAPS_NAME = "sourceMaps.map"
_MAPS_IN_PACKAGE = f"ets/{_MAPS_NAME}"


class Sources:
    """Keeps each file of maps for the process."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._files: dict[str, SourceMaps | None] = {}

    def original(self, image_path: str | None, file: str, line: int, column: int | None) -> "Position | None":
        """Release builds leave the maps out of the package, so one that lies beside it serves too."""
        if image_path is None:
            return None
        folder = posixpath.dirname(image_path)
        beside = (_MAPS_NAME, f"{posixpath.basename(file)}.map")
        paths = [posixpath.join(folder, name) for name in beside]
        for path in paths if image_path.endswith(".abc") else (image_path, *paths):
            try:
                if path not in self._files:
                    self._files[path] = None
                    self._files[path] = self._load(path, is_package=path == image_path)
                maps = self._files[path]
                if maps and (source_map := maps.map_of(file)):
                    return source_map.original(line, column)
            except TargetError as error:
                self._target.report(f"the source map in {path} is unusable, so positions are raw: {error}")
        return None

    def _load(self, path: str, *, is_package: bool) -> "SourceMaps | None":
        local = self._target.find_file(path)
        if local is None:
            if is_package:
                self._target.report(
                    f"{path} is missing, so its source maps are not applied; "
                    f"put the target's copy at DIR{path} and use DIR as the sysroot"
                )
            return None
        from mixbt.formats.ark.source_map import read_source_maps

        return read_source_maps(local, _MAPS_IN_PACKAGE if is_package else None)
